package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/sources/kafka"
)

// Settle finishes an intent that the pipeline stopped at, on the operator's word
// that its rows are in the table or are not. The group must have no members.
func Settle(ctx context.Context, o Options, id string, stored bool) error {
	o.SkipExpired = o.SkipExpired || stored
	s := newStream(o)
	defer s.close()
	partitions, err := s.client.Partitions(ctx, s.Group.Subscription)
	if err != nil {
		return err
	}
	_, pending, err := s.positions(ctx, partitions)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(pending, func(in *intent) bool { return in.ID == id })
	if i < 0 {
		return fmt.Errorf("group %q has no unfinished batch %q; `ingestd status` lists those it has", s.Group.Name, id)
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	if !s.usesTokens() {
		return errors.New("only exactly-once delivery to ClickHouse has batches to settle")
	}
	in := pending[i]
	t, err := s.openTarget(ctx, s.tableOf(in.Ranges[0].Topic), partitionsOf(in.Ranges[:1]))
	if err != nil {
		return err
	}
	d := intents{target: t, backup: t.newBackup(), commit: s.commitFromOutside}
	if err := d.backup.open(ctx, partitionsOf(in.Ranges[:1])); err != nil {
		return err
	}
	word := rowsNotStored
	if stored {
		word = rowsStored
	}
	if err := d.replay(ctx, d.backup.withoutDeleted(in), word); err != nil {
		return err
	}
	return d.backup.recorder.flush(ctx)
}

func (s *stream) commitFromOutside(ctx context.Context, commits map[kafka.TopicPartition]kafka.Commit) error {
	return s.client.Commit(ctx, s.Group.Name, commits)
}
