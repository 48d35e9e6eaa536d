package stream

import (
	"context"

	"millrace/sources/kafka"
)

// atLeastOnce commits offsets after their batch is stored, so a failure between
// the two repeats the batch.
type atLeastOnce struct {
	*target
	commit committer
}

func (d *atLeastOnce) resume(ctx context.Context, partitions []kafka.TopicPartition) (offsets, error) {
	notes, err := d.readNotes(ctx, partitions)
	return offsetsOf(notes), err
}

func (d *atLeastOnce) move(ctx context.Context, next offsets) error {
	return d.commit.all(ctx, next, "")
}

func (d *atLeastOnce) store(ctx context.Context, l *load) error {
	if err := d.sifting(ctx, l, func() error { return d.insertRows(ctx, insertAlone, l, l.id) }); err != nil {
		return err
	}
	if err := d.insertRejects(ctx, insertAlone, l); err != nil {
		return err
	}
	return d.move(ctx, endsOf(l.ranges))
}
