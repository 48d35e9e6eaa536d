package stream

import (
	"context"
	"log/slog"
	"time"

	"millrace/internal/clock"
	"millrace/sources/kafka"
)

// A Position is how far the group has come in a partition.
type Position struct {
	kafka.TopicPartition
	kafka.Watermarks
	// Committed is the next offset to store, or kafka.NoOffset.
	Committed int64
	// Intent is the id of the unfinished batch that starts at Committed, if any.
	Intent string
}

// Lag returns the number of offsets still to store.
func (p Position) Lag() int64 { return max(0, p.High-max(p.Committed, p.Earliest)) }

// An Intent describes a batch that was begun and is not yet recorded as finished.
type Intent struct {
	ID      string
	Written time.Time
	Ranges  []kafka.Range
}

// A GroupStatus is what a pipeline's group has stored.
type GroupStatus struct {
	Positions []Position
	Intents   []Intent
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

// openTransactions has the partitions that cannot be read to their ends.
type openTransactions map[kafka.TopicPartition]*openTransaction

type openTransaction struct {
	offset int64
	seen   time.Time
	logged bool
}

// report logs each transaction that stays open, once.
func (open openTransactions) report(log *slog.Logger, positions []Position) {
	for _, p := range positions {
		switch t := open[p.TopicPartition]; {
		case p.Stable == p.High:
			delete(open, p.TopicPartition)
		case t == nil || t.offset != p.Stable:
			open[p.TopicPartition] = &openTransaction{offset: p.Stable, seen: time.Now()}
		case !t.logged && time.Since(t.seen) > patience:
			t.logged = true
			log.Warn("waiting for a producer to end its transaction", "partition", p.TopicPartition, "offset", p.Stable, "offsets_behind", p.High-p.Stable)
		}
	}
}
