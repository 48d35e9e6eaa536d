package stream

import (
	"context"
	"slices"

	"millrace/sink"
	"millrace/sources/kafka"
)

const (
	// A sample is the last sampleOffsets offsets of up to samplePartitions partitions.
	sampleOffsets    = 250
	samplePartitions = 16
	shownRejects     = 5
)

// A TableCheck is what a sample of messages would do to one table.
type TableCheck struct {
	Table  string
	Topics []string
	// Create is the statement that a run would make the missing table with.
	Create                               string
	Messages, Rows, Tombstones, Rejected int
	// Rejects describes the first few rejects, each with its place and reason.
	Rejects []string
	// ExtraFields names the fields that the table lacks.
	ExtraFields []string
}

// Check connects, makes the checks that Run makes at its start, and converts a
// sample of the latest messages. It writes nothing and joins no group.
func Check(ctx context.Context, o Options) ([]TableCheck, error) {
	s := newStream(o)
	defer s.close()
	var checks []TableCheck
	err := s.eachTable(ctx, func(name string, partitions []kafka.TopicPartition) error {
		check, err := s.checkTable(ctx, name, partitions)
		if err == nil {
			checks = append(checks, check)
		}
		return err
	})
	return checks, err
}

func (s *stream) checkTable(ctx context.Context, name string, partitions []kafka.TopicPartition) (TableCheck, error) {
	check := TableCheck{Table: name, Topics: topicsOf(partitions)}
	if _, err := s.readNotes(ctx, partitions); err != nil {
		return check, err
	}
	t, err := s.inspectTarget(ctx, name)
	if sink.CauseOf(err) == sink.Missing && s.CreateTable {
		spec, err := s.inferTable(ctx, name, partitions)
		if err == nil {
			check.Create, err = s.db.CreateSQL(spec)
		}
		if err == nil {
			err = s.db.CheckCreate(ctx, name)
		}
		return check, err
	}
	if err != nil {
		return check, err
	}
	if err := t.checkBookkeeping(ctx); err != nil {
		return check, err
	}
	ranges, err := s.sampleRanges(ctx, partitions)
	if err != nil {
		return check, err
	}
	l, err := t.readLoad(ctx, ranges)
	if err != nil {
		return check, err
	}
	defer l.release()
	check.Messages, check.Tombstones = int(l.counts.Messages), int(l.counts.Tombstones)
	check.Rows, check.Rejected, check.ExtraFields = l.rows(), len(l.rejects), l.newFields()
	for _, r := range l.rejects[:min(len(l.rejects), shownRejects)] {
		check.Rejects = append(check.Rejects, r.describe())
	}
	return check, nil
}

// checkBookkeeping checks that the tables beside this one are there, or can be created.
func (t *target) checkBookkeeping(ctx context.Context) error {
	var names []string
	if t.DeadLetterTopic == "" {
		names = append(names, t.rejectsName())
	}
	if keeper, ok := t.table.(sink.OffsetKeeper); ok && !t.AtLeastOnce {
		names = append(names, keeper.OffsetsTable())
	} else if t.usesTokens() {
		names = append(names, t.table.(sink.ProgressKeeper).ProgressTable().Name())
	}
	for _, name := range names {
		if err := t.db.CheckCreate(ctx, name); err != nil {
			return err
		}
	}
	if t.DeadLetterTopic == "" {
		if err := t.openRejects(ctx); sink.CauseOf(err) != sink.Missing {
			return err
		}
	}
	return nil
}

// sampleRanges returns the ends of some partitions that are not empty.
func (s *stream) sampleRanges(ctx context.Context, partitions []kafka.TopicPartition) ([]kafka.Range, error) {
	marks, err := s.client.Watermarks(ctx, partitions)
	// By number first, so that every topic gets its turn.
	partitions = slices.SortedStableFunc(slices.Values(partitions), func(a, b kafka.TopicPartition) int {
		return int(a.Partition - b.Partition)
	})
	var ranges []kafka.Range
	for _, p := range partitions {
		if m := marks[p]; m.Earliest < m.Stable && len(ranges) < samplePartitions {
			ranges = append(ranges, kafka.Range{TopicPartition: p, From: max(m.Earliest, m.Stable-sampleOffsets), To: m.Stable})
		}
	}
	return ranges, err
}
