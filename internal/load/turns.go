package load

import (
	"context"
	"sync"
)

// turns lets batches take a step in the order of their numbers. Once one fails, no later one takes it.
type turns struct {
	mu      sync.Mutex
	next    int
	err     error
	changed chan struct{}
}

// state says whether a batch's turn has come or never will. If neither, changed closes when that may differ.
func (t *turns) state(number int) (reached bool, changed <-chan struct{}, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed == nil {
		t.changed = make(chan struct{})
	}
	return t.next == number, t.changed, t.err
}

// wait returns at a batch's turn, or with the error of an earlier batch.
func (t *turns) wait(ctx context.Context, number int) error {
	for {
		reached, changed, err := t.state(number)
		if reached || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// end ends the present turn, or with an error all turns.
func (t *turns) end(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		t.next, t.err = t.next+1, err
	}
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}
