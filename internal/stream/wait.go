package stream

import (
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/internal/clock"
)

// patience is how long the pipeline waits for something before it says so. Tests shorten it.
var patience = 30 * time.Second

// until returns a context that also ends when done is closed.
func until(ctx context.Context, done <-chan struct{}) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-done:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// A waiter paces the retries of one activity, and keeps the pipeline unready
// while that is failing. It is safe for concurrent use.
type waiter struct {
	*stream
	// The stream's mutex guards these.
	pause    *backoff.ExponentialBackOff
	troubled bool
}

func (s *stream) newWaiter() *waiter {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.Multiplier, pause.MaxInterval = 50*time.Millisecond, 2, 10*time.Second
	return &waiter{stream: s, pause: pause}
}

func (w *waiter) wait(ctx context.Context, err error) {
	w.trouble(true)
	w.mu.Lock()
	pause := w.pause.NextBackOff()
	w.mu.Unlock()
	w.Observer.Retried(causeLabel(err))
	w.Log.Warn("waiting to try again", "error", err, "pause", pause.Round(time.Millisecond))
	_ = clock.Sleep(ctx, pause)
}

// succeeded makes the next failure's pause a short one again.
func (w *waiter) succeeded() {
	w.trouble(false)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pause.Reset()
}

func (w *waiter) trouble(troubled bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if troubled == w.troubled {
		return
	}
	if w.troubled = troubled; troubled {
		w.troubles++
	} else {
		w.troubles--
	}
	w.Observer.Ready(w.troubles == 0)
}

// watch logs a task that neither fails nor ends, as behind a lock, and keeps the
// pipeline unready meanwhile.
func (s *stream) watch(task string) (done func()) {
	ended, w := make(chan struct{}), s.newWaiter()
	var watching sync.WaitGroup
	watching.Go(func() {
		defer w.trouble(false)
		for began := time.Now(); ; {
			select {
			case <-ended:
				return
			case <-time.After(patience):
				w.trouble(true)
				s.Log.Warn("still waiting for a server, which may be locked or overloaded", "task", task, "for", time.Since(began).Round(time.Second))
			}
		}
	})
	return func() {
		close(ended)
		watching.Wait()
	}
}
