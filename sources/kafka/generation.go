package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/heartbeat"

	"millrace/internal/clock"
)

const (
	// Members learn of a rebalance from a heartbeat's reply, so this is also
	// how long a newcomer waits for them.
	maxHeartbeatInterval = 500 * time.Millisecond
	maxWatchInterval     = 5 * time.Second
)

var (
	errRebalance     = errors.New("the group is rebalancing")
	errTopicsChanged = errors.New("topics or partitions were added or removed")
)

// A Generation is the time between two rebalances, during which a member owns
// a fixed set of partitions. It is safe for concurrent use.
type Generation struct {
	ID int32
	// Partitions are this member's, in order. There may be none.
	Partitions []TopicPartition

	group      *Group
	memberID   string
	ending     context.Context
	end        context.CancelCauseFunc
	stop       func()
	fenced     atomic.Bool
	committing sync.Mutex
}

// Done is closed when the member should finish its work, commit and Join again.
// Heartbeats go on until it does.
func (g *Generation) Done() <-chan struct{} { return g.ending.Done() }

// Err says why Done was closed, and is nil before.
func (g *Generation) Err() error { return context.Cause(g.ending) }

// Fenced reports whether the partitions may be another member's already, so
// that work should be dropped rather than finished. False proves nothing: only
// a Commit does.
func (g *Generation) Fenced() bool { return g.fenced.Load() }

func (g *Generation) fence(why error) {
	g.fenced.Store(true)
	g.end(why)
}

func (g *Generation) start(ctx context.Context, subscribed []TopicPartition) {
	g.ending, g.end = context.WithCancelCause(ctx)
	beating, stopBeating := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { g.beat(beating) })
	running.Go(func() { g.watch(g.ending, subscribed) })
	g.stop = func() {
		g.fence(ErrFenced)
		stopBeating()
		running.Wait()
	}
}

func (g *Generation) beat(ctx context.Context) {
	config := g.group.config
	request := &heartbeat.Request{GroupID: config.Name, GenerationID: g.ID, MemberID: g.memberID}
	heard := time.Now()
	for clock.Sleep(ctx, min(config.SessionTimeout/4, maxHeartbeatInterval)) == nil {
		sent := time.Now()
		attempt, cancel := context.WithTimeout(ctx, config.SessionTimeout/2)
		_, err := askCoordinator(attempt, g.group.client, request.GroupID, request, requestTimeout,
			func(r *heartbeat.Response) error { return codeError(r.ErrorCode) })
		cancel()
		switch {
		case err == nil:
			heard = sent
		case errors.Is(err, kafkago.RebalanceInProgress):
			heard = sent
			g.end(errRebalance)
		case evicted(err) || time.Since(heard) > config.SessionTimeout:
			g.fence(fmt.Errorf("%w: %w", ErrFenced, err))
			return
		}
	}
}

// watch ends the generation when the subscription's partitions change, which
// the broker does not do by itself.
func (g *Generation) watch(ctx context.Context, subscribed []TopicPartition) {
	config := g.group.config
	for clock.Sleep(ctx, min(config.SessionTimeout/4, maxWatchInterval)) == nil {
		now, err := g.group.client.Partitions(ctx, config.Subscription)
		if _, missing := errors.AsType[*MissingTopicError](err); missing || err == nil && !slices.Equal(now, subscribed) {
			g.end(errTopicsChanged)
		}
	}
}
