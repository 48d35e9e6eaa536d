package stream

import (
	"context"
	"maps"
	"slices"
	"sync"

	"millrace/sink"
	"millrace/sources/kafka"
)

// transactions delivers exactly once by committing rows, rejects and offsets
// together. The database's offsets are the truth, and Kafka's follow them.
type transactions struct {
	*target
	commit committer
	keeper sink.OffsetKeeper

	versionsMu sync.Mutex
	versions   map[kafka.TopicPartition]int64
}

// resume takes the database's offsets, except where someone has reset the
// group's on purpose, which erases their note.
func (d *transactions) resume(ctx context.Context, partitions []kafka.TopicPartition) (offsets, error) {
	defer d.turn(ctx, "taking over the offsets of "+d.name)()
	// The database is read first, so that a member that is paused after seeing a
	// reset cannot apply it again once its successor has.
	rows, err := d.keeper.Offsets(ctx, d.Group.Name)
	if err != nil {
		return nil, err
	}
	notes, err := d.readNotes(ctx, partitions)
	if err != nil {
		return nil, err
	}
	next := offsetsOf(notes)
	d.versions = map[kafka.TopicPartition]int64{}
	for _, row := range rows {
		p := kafka.TopicPartition{Topic: row.Topic, Partition: row.Partition}
		note, mine := notes[p]
		if !mine {
			continue
		}
		d.versions[p] = row.Version
		switch {
		case note.offset == kafka.NoOffset:
			if err := d.requireSameTopic(ctx, p, row.Next, row.Updated); err != nil {
				return nil, err
			}
			next[p] = row.Next
		case note.follows && !disabled("offsets"):
			next[p] = row.Next
		case note.offset != row.Next:
			d.Log.Info("the group's offset was moved; following it", "partition", p, "from", row.Next, "to", note.offset)
		}
	}
	// Writing them back fences the earlier owner now, rather than at the first batch.
	return next, d.move(ctx, known(next))
}

func (d *transactions) move(ctx context.Context, next offsets) error {
	if len(next) == 0 {
		return nil
	}
	return d.transact(ctx, &load{}, next)
}

func (d *transactions) store(ctx context.Context, l *load) error {
	return d.sifting(ctx, l, func() error { return d.transact(ctx, l, endsOf(l.ranges)) })
}

// transact commits a load together with the offsets that follow it.
func (d *transactions) transact(ctx context.Context, l *load, next offsets) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	tx, err := d.db.(sink.Transactor).Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := d.insertRows(ctx, tx.Insert, l, ""); err != nil {
		return err
	}
	trap("rows-written")
	// After the rows, so that a member that is paused among them holds no lock on the
	// offsets. Before the rejects, so that one that is overtaken sends no dead letters.
	if err := d.keeper.SetOffsets(ctx, tx, d.Group.Name, d.advance(next)); err != nil {
		return err
	}
	if err := d.insertRejects(ctx, tx.Insert, l); err != nil {
		return err
	}
	trap("offsets-set")
	if err := tx.Commit(ctx); err != nil {
		return err
	}
	d.versionsMu.Lock()
	for p := range next {
		d.versions[p]++
	}
	d.versionsMu.Unlock()
	trap("transaction-committed")
	return d.commit.all(ctx, next, followsNote)
}

// advance lists the offsets in one order for all members, which rules out a deadlock on them.
func (d *transactions) advance(next offsets) []sink.Offset {
	d.versionsMu.Lock()
	defer d.versionsMu.Unlock()
	var rows []sink.Offset
	for _, p := range slices.SortedFunc(maps.Keys(next), kafka.TopicPartition.Compare) {
		rows = append(rows, sink.Offset{Topic: p.Topic, Partition: p.Partition, Next: next[p], Version: d.versions[p]})
	}
	return rows
}
