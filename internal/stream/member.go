package stream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/internal/clock"
	"millrace/sources/kafka"
)

const (
	// finishTimeout bounds the work done after a stop or a rebalance begins. It is
	// less than the 30 seconds that Kubernetes allows by default.
	finishTimeout = 20 * time.Second
	leaveTimeout  = 5 * time.Second
	// pollInterval is how often a member looks at the progress of others that it waits for.
	pollInterval     = 100 * time.Millisecond
	positionInterval = 2 * time.Second
)

// errFinished ends a bounded run.
var errFinished = errors.New("the end is reached")

// runMember takes part in one generation of the group after another, until
// running ends. Work in hand may go on until ctx ends.
func (s *stream) runMember(ctx, running context.Context, w *waiter) error {
	group := s.client.NewGroup(s.Group)
	defer func() {
		leaving, cancel := context.WithTimeout(ctx, leaveTimeout)
		defer cancel()
		if err := group.Leave(leaving); err != nil {
			s.Log.Warn("could not leave the group, which will wait for the session timeout", "error", err)
		}
		s.Observer.Positions(nil)
	}()
	for running.Err() == nil {
		generation, err := group.Join(running)
		if err == nil {
			s.Log.Info("joined the group", "generation", generation.ID, "partitions", len(generation.Partitions))
			w.trouble(false)
			err = s.runGeneration(ctx, running, generation, w)
			if err != nil {
				if errors.Is(err, errFinished) {
					return nil
				}
				return err
			}
			if !generation.Fenced() {
				continue
			}
			err = generation.Err()
		}
		if running.Err() == nil {
			w.wait(running, err)
		}
	}
	return ctx.Err()
}

// runGeneration runs a route for each table. It returns only fatal errors and errFinished.
func (s *stream) runGeneration(ctx, running context.Context, generation *kafka.Generation, w *waiter) error {
	tables, err := s.byTable(generation.Partitions)
	if err != nil {
		return err
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	running, cancel := until(running, generation.Done())
	defer cancel()
	helpers.Go(func() { s.reportPositions(running, generation.Partitions) })
	helpers.Go(func() {
		<-running.Done()
		if !generation.Fenced() {
			_ = clock.Sleep(ctx, finishTimeout)
		}
		abort()
	})

	var routes errgroup.Group
	for name, partitions := range tables {
		r := &route{
			stream: s, name: name, partitions: partitions, generation: generation,
			routes: len(tables), member: w, waiter: s.newWaiter(),
		}
		routes.Go(func() error {
			err := r.run(ctx, running)
			if err != nil {
				cancel()
			}
			return err
		})
	}
	if err := routes.Wait(); err != nil {
		return err
	}
	if s.ends == nil {
		<-running.Done()
	}
	for ; running.Err() == nil; _ = clock.Sleep(running, pollInterval) {
		if s.groupFinished(running) {
			return errFinished
		}
	}
	return nil
}

// fixBounds notes the offsets that "latest", Drain and End stand for.
func (s *stream) fixBounds(ctx context.Context, partitions []kafka.TopicPartition) error {
	positions, _, err := s.positions(ctx, partitions)
	if err != nil {
		return err
	}
	stable, high, begun := offsets{}, offsets{}, map[string]bool{}
	for _, p := range positions {
		stable[p.TopicPartition], high[p.TopicPartition] = p.Stable, p.High
		begun[p.Topic] = begun[p.Topic] || p.Committed != kafka.NoOffset
	}
	if s.Start.Latest && s.latest == nil {
		// A partition added to a topic that the group has begun is all news.
		s.latest = offsets{}
		for p, offset := range stable {
			if !begun[p.Topic] {
				s.latest[p] = offset
			}
		}
	}
	switch {
	case !s.End.IsZero():
		s.ends, err = s.client.OffsetsAt(ctx, partitions, s.End)
	case s.Drain:
		s.ends = high // committed messages may lie behind an open transaction
	}
	return err
}

// groupFinished reports whether every partition is known to be stored up to its end.
func (s *stream) groupFinished(ctx context.Context) bool {
	partitions, err := s.client.Partitions(ctx, s.Group.Subscription)
	if err != nil {
		return false
	}
	commits, err := s.client.Committed(ctx, s.Group.Name, partitions)
	return err == nil && !slices.ContainsFunc(partitions, func(p kafka.TopicPartition) bool {
		return max(0, commits[p].Offset) < s.ends[p]
	})
}

func (s *stream) reportPositions(ctx context.Context, partitions []kafka.TopicPartition) {
	open := openTransactions{}
	for ; ctx.Err() == nil; _ = clock.Sleep(ctx, positionInterval) {
		if positions, _, err := s.positions(ctx, partitions); err == nil {
			s.Observer.Positions(positions)
			open.report(s.Log, positions)
		}
	}
}

// positions reads what the group has stored, and the intents among it.
func (s *stream) positions(ctx context.Context, partitions []kafka.TopicPartition) ([]Position, []*intent, error) {
	notes, err := s.readNotes(ctx, partitions)
	if err != nil {
		return nil, nil, err
	}
	marks, err := s.client.Watermarks(ctx, partitions)
	if err != nil {
		return nil, nil, err
	}
	var intents []*intent
	pending := map[string]bool{}
	for _, p := range partitions {
		if in := notes[p].intent; in != nil {
			intents, pending[in.ID] = append(intents, in), true
		}
	}
	positions := make([]Position, len(partitions))
	for i, p := range partitions {
		note := notes[p]
		positions[i] = Position{TopicPartition: p, Watermarks: marks[p], Committed: note.offset}
		if _, known := notes[note.anchor]; pending[note.id] || !known {
			positions[i].Intent = note.id
		}
	}
	return positions, intents, nil
}

// Status reads the group's offsets and intents. It needs no database.
func Status(ctx context.Context, o Options) (GroupStatus, error) {
	s := newStream(o)
	defer s.close()
	partitions, err := s.client.Partitions(ctx, s.Group.Subscription)
	if err != nil {
		return GroupStatus{}, err
	}
	positions, intents, err := s.positions(ctx, partitions)
	status := GroupStatus{Positions: positions}
	for _, in := range intents {
		status.Intents = append(status.Intents, in.Intent)
	}
	return status, err
}
