package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"millrace/internal/destination"
	"millrace/sink"
	"millrace/sources/kafka"
)

// Run streams until stop is closed, and then stores what it has read, commits
// and leaves the group. It also returns nil once Drain or End is reached. Ending
// ctx leaves at once, which is as safe as a crash.
//
// A wrong password, a missing topic or a table that does not suit is an error at
// the start. Later it is waited out, like every failure of a server.
func Run(ctx context.Context, stop <-chan struct{}, o Options) error {
	s := newStream(o)
	defer s.close()
	defer s.Observer.Ready(false)
	if s.End.After(time.Now()) {
		return fmt.Errorf("the end time %s has not come yet", s.End.Format(time.RFC3339))
	}
	defer s.Budget.Join()() // this share is for fetched bytes; each lane has one for its batches
	running, cancel := until(ctx, stop)
	defer cancel()

	s.Log.Info("starting the pipeline", "group", s.Group.Name, "to", destination.Display(s.To))
	w := s.newWaiter()
	w.trouble(true)
	for {
		err := s.prepare(running)
		switch {
		case running.Err() != nil:
			return ctx.Err()
		case err == nil:
			defer s.keepFlushing(ctx)()
			return s.runMember(ctx, running, w)
		case s.Drain || !passes(err):
			return err
		}
		w.wait(running, err)
	}
}

// passes reports whether a failure at the start is likely to end by itself.
func passes(err error) bool {
	cause := sink.CauseOf(err)
	return cause == sink.Unavailable || cause == sink.Missing || cause == sink.Changed || kafka.Temporary(err) ||
		errors.Is(err, errNoSample)
}

// prepare fixes the run's bounds and opens every table once, to fail early.
func (s *stream) prepare(ctx context.Context) error {
	defer s.watch("checking the topics and tables")()
	partitions, err := s.client.Partitions(ctx, s.Group.Subscription)
	if err != nil {
		return err
	}
	tables, err := s.byTable(partitions)
	if err != nil {
		return err
	}
	if err := s.fixBounds(ctx, partitions); err != nil {
		return err
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	for name, partitions := range tables {
		t, err := s.openTarget(ctx, name, partitions)
		if err == nil && !s.AtLeastOnce {
			err = t.prepareOffsets(ctx)
		}
		// One topic whose table is yet to come must not hold up the others.
		if err != nil && (s.Drain || !passes(err) || len(tables) == 1) {
			return err
		}
	}
	return nil
}

// prepareOffsets opens the database's record of the group. A topic in that has been
// begun, even if Kafka has forgotten so, and Start.Latest no longer applies to it.
func (t *target) prepareOffsets(ctx context.Context) error {
	begun := map[string]bool{}
	if keeper, ok := t.table.(sink.OffsetKeeper); ok {
		rows, err := keeper.Offsets(ctx, t.Group.Name)
		if err != nil {
			return err
		}
		for _, row := range rows {
			begun[row.Topic] = true
		}
	} else {
		b := t.newBackup()
		if _, err := b.read(ctx, nil, false); err != nil {
			return err
		}
		for p := range b.copies {
			begun[p.Topic] = true
		}
	}
	maps.DeleteFunc(t.latest, func(p kafka.TopicPartition, _ int64) bool { return begun[p.Topic] })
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
