package stream

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"millrace/sink"
	"millrace/sources/kafka"
)

const (
	// Commits take even steps, so that marking a row as emptied never ties with its successor.
	versionStep = 2
	// versionLead is more than an earlier owner can still write once it is fenced.
	versionLead = 1000
)

// A backup is the database's copy of a group's commits for one table. Kafka has the
// last word: a copy stands in only for a commit that Kafka has forgotten.
//
// An intent is in the copy before any of its rows are inserted. Its end may lag,
// which at worst causes a replay. No row can be fenced, so versions decide: each
// owner of a partition starts well above the one before.
type backup struct {
	*target
	recorder *recorder

	// read sets these, and they stay as they were then.
	topicIDs map[string]string
	// copies has the notes of latest, which has the row that counts for each partition.
	copies notes
	latest map[kafka.TopicPartition]sink.Progress
	// deleted has, by id, the partitions of intents that have gone with their topics.
	deleted map[string][]kafka.TopicPartition
	// orphans has, by id, what is left of intents whose anchors have gone.
	orphans map[string]*intent

	versionsMu sync.Mutex
	versions   map[kafka.TopicPartition]int64
}

func (t *target) newBackup() *backup {
	return &backup{target: t, recorder: t.recorderFor(t.table.(sink.ProgressKeeper).ProgressTable())}
}

// open reads the copy for the owner of some partitions.
func (b *backup) open(ctx context.Context, partitions []kafka.TopicPartition) error {
	defer b.turn(ctx, "reading the offsets of "+b.name)()
	// What an earlier attempt left queued has versions that this one must see.
	if err := b.recorder.flush(ctx); err != nil && sink.CauseOf(err) != sink.Missing {
		return err
	}
	inKafka, err := b.target.readNotes(ctx, partitions)
	if err != nil {
		return err
	}
	forgotten := slices.DeleteFunc(slices.Clone(partitions), func(p kafka.TopicPartition) bool { return inKafka[p].offset != kafka.NoOffset })
	rows, err := b.read(ctx, partitions, len(forgotten) > 0)
	if err != nil {
		return err
	}
	if len(forgotten) > 0 && !b.Start.Latest && slices.ContainsFunc(rows, func(row sink.Progress) bool { return !row.Emptied }) {
		if err := b.markIfEmptied(ctx, rows); err != nil {
			return err
		}
		// If the table has rows because another member is filling it again, its marks show now.
		if _, err = b.read(ctx, partitions, true); err != nil {
			return err
		}
	}
	if err := b.checkRestored(ctx, forgotten); err != nil {
		return err
	}
	return b.reconcile(ctx, partitions)
}

// read returns the rows of all groups, and keeps what they say of this one.
func (b *backup) read(ctx context.Context, partitions []kafka.TopicPartition, whole bool) ([]sink.Progress, error) {
	rows, err := b.recorder.table.Read(ctx, b.table.Name(), whole)
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(slices.Clone(rows), func(row sink.Progress) bool { return row.Group != b.Group.Name })
	topics := topicsOf(partitions)
	for _, row := range own {
		topics = append(topics, row.Topic)
	}
	if b.topicIDs, err = b.client.TopicIDs(ctx, topics); err != nil {
		return nil, err
	}
	for _, p := range partitions {
		if _, exists := b.topicIDs[p.Topic]; !exists {
			return nil, &kafka.MissingTopicError{Topic: p.Topic}
		}
	}
	return rows, b.index(own)
}

// index sorts the group's rows into those that count and those of deleted topics.
func (b *backup) index(rows []sink.Progress) error {
	b.copies, b.latest, b.versions = notes{}, map[kafka.TopicPartition]sink.Progress{}, map[kafka.TopicPartition]int64{}
	b.deleted, b.orphans = map[string][]kafka.TopicPartition{}, map[string]*intent{}
	slices.SortFunc(rows, func(a, b sink.Progress) int { return cmp.Compare(a.Version, b.Version) })
	for _, row := range rows {
		p := partitionOf(row)
		n, err := parseNote(p, kafka.Commit{Offset: row.Next, Metadata: row.Metadata})
		if err != nil {
			return fatalf("table %s, for group %q and %v: %w", b.recorder.table.Name(), row.Group, p, err)
		}
		if b.isCurrent(row) || b.latest[p].TopicID == "" { // any later row outdates one with no ID
			delete(b.copies, p)
		}
		switch {
		case b.isCurrent(row):
			b.latest[p], b.versions[p] = row, row.Version+row.Version%versionStep
			// To begin again at the latest offset would load nothing again, and skip what is new.
			if !row.Emptied || b.Start.Latest {
				b.copies[p] = n
			}
		case n.id != "":
			if b.deleted[n.id] = append(b.deleted[n.id], p); n.intent != nil {
				b.orphans[n.id] = n.intent
			}
		}
	}
	return nil
}

func partitionOf(row sink.Progress) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: row.Topic, Partition: row.Partition}
}

// isCurrent reports whether a row is of this group, and of a topic that still exists.
// Brokers begin to give IDs in the course of an upgrade, so no ID matches any.
func (b *backup) isCurrent(row sink.Progress) bool {
	id, exists := b.topicIDs[row.Topic]
	return row.Group == b.Group.Name && exists && (id == row.TopicID || id == "" || row.TopicID == "")
}

// markIfEmptied takes an empty table and no offsets for a wish to load it again. It
// marks the rows of all members and groups, which will not find the table empty. The
// rows must have been read before, so that none tells of an insert made since.
func (b *backup) markIfEmptied(ctx context.Context, rows []sink.Progress) error {
	emptied, err := b.table.(sink.ProgressKeeper).Emptied(ctx)
	if err != nil || !emptied {
		return err
	}
	inKafka, err := b.target.readNotes(ctx, slices.Collect(maps.Keys(b.copies)))
	if err != nil {
		return err
	}
	var marked []sink.Progress
	for _, row := range rows {
		if inUse := b.isCurrent(row) && inKafka[partitionOf(row)].offset != kafka.NoOffset; !inUse && !row.Emptied {
			row.Emptied, row.Version = true, row.Version+1
			marked = append(marked, row)
		}
	}
	b.Log.Info("the table is empty, so its earlier offsets no longer count", "table", b.name)
	b.recorder.add(marked)
	return b.recorder.flush(ctx)
}

// checkRestored vets and logs the copies that will stand in for forgotten commits.
func (b *backup) checkRestored(ctx context.Context, forgotten []kafka.TopicPartition) error {
	restored := 0
	for _, p := range forgotten {
		if _, copied := b.copies[p]; !copied {
			continue
		}
		restored++
		if row := b.latest[p]; row.TopicID == "" || b.topicIDs[p.Topic] == "" {
			if err := b.requireSameTopic(ctx, p, row.Next, row.Updated); err != nil {
				return err
			}
		}
	}
	if restored > 0 {
		b.Log.Warn("Kafka has forgotten the group's offsets, so going on from the database's copy; to load messages again, reset the offsets",
			"table", b.name, "partitions", restored, "copy", b.recorder.table.Name())
	}
	return nil
}

// reconcile mends the intents that the copy and Kafka disagree on.
func (b *backup) reconcile(ctx context.Context, partitions []kafka.TopicPartition) error {
	now, err := b.restoredNotes(ctx, slices.Collect(maps.Keys(b.copies)))
	if err != nil {
		return err
	}
	// The first partition that still waits takes the place of a deleted anchor.
	for id, in := range b.orphans {
		if b.orphans[id] = in.only(func(p kafka.TopicPartition) bool { return now[p].id == id }); len(b.orphans[id].Ranges) == 0 {
			delete(b.orphans, id)
		}
	}
	// The copy may have an intent that Kafka never took, so a sibling that has gone on
	// proves nothing. Without it the batch keeps its token, and is right stored or not.
	for p, n := range b.copies {
		if n.intent != nil {
			n.intent = n.intent.only(func(q kafka.TopicPartition) bool { return q == p || now[q].id == n.id })
			b.copies[p] = n
		}
	}
	// An anchor's copy must not lose its intent while that of a stored sibling keeps its mark.
	moved := offsets{}
	for p, n := range b.copies {
		if n.id != "" && n.intent == nil && now[p].id != n.id && slices.Contains(partitions, n.anchor) {
			moved[p] = now[p].offset
		}
	}
	b.record(commitsOf(moved, ""))
	return nil
}

// restoredNotes reads Kafka's notes, and fills in those that it has forgotten.
func (b *backup) restoredNotes(ctx context.Context, partitions []kafka.TopicPartition) (notes, error) {
	notes, err := b.target.readNotes(ctx, partitions)
	for p, n := range notes {
		if copied, ok := b.copies[p]; ok && n.offset == kafka.NoOffset && !disabled("backup") {
			notes[p] = copied
		}
	}
	return notes, err
}

// readNotes is restoredNotes with deleted topics taken out of the intents. The rest
// of such a batch keeps its token, so it is dropped if the whole was stored.
func (b *backup) readNotes(ctx context.Context, partitions []kafka.TopicPartition) (notes, error) {
	notes, err := b.restoredNotes(ctx, partitions)
	for p, n := range notes {
		if n.intent != nil {
			n.intent = b.withoutDeleted(n.intent)
		} else if orphan := b.orphans[n.id]; orphan != nil {
			if n.anchor = orphan.Ranges[0].TopicPartition; n.anchor == p {
				n.intent = orphan
			}
		}
		notes[p] = n
	}
	return notes, err
}

// withoutDeleted takes an intent that its anchor carries.
func (b *backup) withoutDeleted(in *intent) *intent {
	return in.only(func(p kafka.TopicPartition) bool {
		return p == in.Ranges[0].TopicPartition || !slices.Contains(b.deleted[in.ID], p)
	})
}

// takeOver chooses the partitions' first versions. The clock orders two owners of
// which the later could not see the earlier's rows.
func (b *backup) takeOver(partitions []kafka.TopicPartition) {
	b.versionsMu.Lock()
	defer b.versionsMu.Unlock()
	for _, p := range partitions {
		b.versions[p] = max(b.versions[p]+versionLead, time.Now().UnixMicro()*versionStep)
	}
}

// record queues copies of some commits.
func (b *backup) record(commits map[kafka.TopicPartition]kafka.Commit) {
	b.versionsMu.Lock()
	defer b.versionsMu.Unlock()
	rows := make([]sink.Progress, 0, len(commits))
	for p, commit := range commits {
		b.versions[p] += versionStep
		rows = append(rows, sink.Progress{
			ProgressKey: sink.ProgressKey{Table: b.table.Name(), Group: b.Group.Name, Topic: p.Topic, TopicID: b.topicIDs[p.Topic], Partition: p.Partition},
			Next:        commit.Offset, Metadata: commit.Metadata, Version: b.versions[p],
		})
	}
	b.recorder.add(rows)
}
