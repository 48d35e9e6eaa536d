package stream

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"millrace/internal/clock"
	"millrace/sink"
)

// recordInterval is how long a row may wait for another to take it along.
const recordInterval = 250 * time.Millisecond

// A recorder writes to one progress table for all of a pipeline's lanes. An insert
// costs the server the same for one row or many, so rows gather until one must be stored.
type recorder struct {
	table sink.ProgressTable
	// writing is held from taking the queue until it is stored or put back.
	writing chan struct{}

	mu    sync.Mutex
	queue map[sink.ProgressKey]sink.Progress
}

func (s *stream) recorderFor(table sink.ProgressTable) *recorder {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recorders[table.Name()] == nil {
		s.recorders[table.Name()] = &recorder{table: table, writing: make(chan struct{}, 1), queue: map[sink.ProgressKey]sink.Progress{}}
	}
	return s.recorders[table.Name()]
}

// add queues rows, which will be stored in one insert.
func (r *recorder) add(rows []sink.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, row := range rows {
		if row.Version > r.queue[row.ProgressKey].Version {
			r.queue[row.ProgressKey] = row
		}
	}
}

// flush stores all that was added before the call. After a failure it is still queued.
func (r *recorder) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	select {
	case r.writing <- struct{}{}:
		defer func() { <-r.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	r.mu.Lock()
	rows := slices.Collect(maps.Values(r.queue))
	clear(r.queue)
	r.mu.Unlock()
	if len(rows) == 0 {
		return nil
	}
	err := r.table.Write(ctx, rows)
	if err != nil {
		r.add(rows)
	}
	return err
}

// keepFlushing stores the rows that nothing waits for, now and then and once more at stop.
func (s *stream) keepFlushing(ctx context.Context) (stop func()) {
	ticking, cancel := context.WithCancel(ctx)
	var flushing sync.WaitGroup
	flushing.Go(func() {
		for clock.Sleep(ticking, recordInterval) == nil {
			if s.flushRecorders(ticking) != nil { // the next batch meets the failure too, and reports it
				_ = clock.Sleep(ticking, positionInterval)
			}
		}
	})
	return func() {
		cancel()
		flushing.Wait()
		leaving, cancel := context.WithTimeout(ctx, leaveTimeout)
		defer cancel()
		if err := s.flushRecorders(leaving); err != nil {
			s.Log.Warn("could not copy the last offsets to the database; the next run will", "error", err)
		}
	}
}

func (s *stream) flushRecorders(ctx context.Context) (failure error) {
	s.mu.Lock()
	recorders := slices.Collect(maps.Values(s.recorders))
	s.mu.Unlock()
	for _, r := range recorders {
		if err := r.flush(ctx); err != nil {
			failure = err
		}
	}
	return failure
}
