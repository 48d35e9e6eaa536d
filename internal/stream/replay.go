package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"millrace/convert"
	"millrace/sink"
	"millrace/sources/kafka"
)

// A settlement is an operator's word on whether an intent's rows are in the table.
type settlement uint8

const (
	unsettled settlement = iota
	rowsStored
	rowsNotStored
)

// replay makes an intent's batch again, stores whatever of it is not stored, and finishes it.
func (d *intents) replay(ctx context.Context, in *intent, word settlement) error {
	defer d.watch("replaying a batch for " + d.name)()
	siblings, err := d.siblingsWaiting(ctx, in)
	if err != nil {
		return err
	}
	// A member that is already fenced may have read its successor's intent, and must
	// find that out before it writes to the backup.
	if err := d.commitAnchor(ctx, in, in.Ranges[0].From, in.anchorNote()); err != nil {
		return err
	}
	a := attempt{intents: d, intent: in, siblings: siblings, token: in.ID}
	if err := a.confirm(ctx); err != nil {
		return err
	}
	d.Log.Info("replaying an unfinished batch", "intent", in.ID, "ranges", describeRanges(in.Ranges))
	if err := a.storeAgain(ctx, word); err != nil {
		return err
	}
	return a.finish(ctx)
}

func (a *attempt) storeAgain(ctx context.Context, word settlement) error {
	trap("replaying")
	// Rejects follow the rows, and in a table they are one block: if any is there, all is.
	sent, err := a.findRejects(ctx, a.intent)
	if err != nil || len(sent) > 0 && a.rejectsTable != nil {
		return err
	}
	l, err := a.reread(ctx)
	if err != nil {
		return err
	}
	defer l.release()
	switch {
	case word == rowsStored || len(sent) > 0:
		// A message that only now fails to convert is among the rows.
		l.dropRejects(func(p place) bool { return a.intent.digest == "" && !a.intent.lists(p) })
	case word == rowsNotStored:
		err = a.insertUnderPresentChecks(ctx, l)
	default:
		err = a.replayRows(ctx, l)
	}
	if err != nil {
		return err
	}
	trap("replayed")
	l.dropRejects(func(p place) bool { return sent[p] })
	if err := a.insertRejects(ctx, l); err != nil {
		return err
	}
	a.report(l)
	return nil
}

// reread makes the intent's load again.
func (a *attempt) reread(ctx context.Context) (*load, error) {
	ranges := slices.Clone(a.intent.Ranges)
	marks, err := a.client.Watermarks(ctx, partitionsOf(ranges))
	for i := 0; i < len(ranges) && err == nil; i++ {
		ranges[i], err = a.withinLog(ranges[i], marks[ranges[i].TopicPartition])
	}
	if err != nil {
		return nil, err
	}
	l, err := a.readLoad(ctx, ranges)
	if err != nil {
		return nil, err
	}
	l.id, l.counts.Replayed = a.intent.ID, true

	return l, a.rejectAsBefore(ctx, l)
}

// rejectAsBefore rejects the messages that convert but were kept out of the
// table. They stay out even if it would take them now: the rows may be stored.
func (a *attempt) rejectAsBefore(ctx context.Context, l *load) error {
	verdicts := map[place]verdict{}
	for _, p := range l.pieces() {
		for row := range p.block.Rows() {
			if at := p.placeOf(row); a.intent.lists(at) {
				verdicts[at] = verdict{reason: reasonEarlier, message: "was rejected before the table or the config changed; reload it"}
			}
		}
	}
	unlisted := a.intent.digest != "" && a.intent.digest != a.intent.digestOf(l.rejected())
	if len(verdicts) == 0 && !unlisted {
		return nil
	}
	refused, err := a.refusals(ctx, l)
	if err != nil {
		return err
	}
	for at, why := range refused {
		if unlisted || a.intent.lists(at) {
			verdicts[at] = why
		}
	}
	return a.reject(ctx, l, verdicts)
}

// replayRows sends the rows again if the token is sure to drop a repeat of
// exactly these rows. Otherwise it asks the table what it holds.
func (a *attempt) replayRows(ctx context.Context, l *load) error {
	dedup, err := a.deduplication(ctx, 0)
	if err != nil {
		return err
	}
	doubt := a.intent.doubt(l, dedup)
	if doubt == "" {
		if err := a.insertRows(ctx, l); !errors.Is(err, errChecksChanged) {
			return err
		}
		doubt = "a constraint or a default added since refuses some of its rows"
	}
	stored, known, err := a.findRows(ctx, dedup)
	if err != nil {
		return err
	}
	if !known {
		return fatalf("cannot tell whether batch %s (%s) is in table %s: %s. Look for its rows, stop the pipeline everywhere, and run "+
			"`ingestd settle --config FILE --pipeline %s --intent %[1]s` with --stored if they are there or --not-stored if they are not",
			a.intent.ID, describeRanges(a.intent.Ranges), a.table.Name(), doubt, a.Name)
	}
	a.Log.Info("settled a batch from the table", "intent", a.intent.ID, "why", doubt, "stored", len(stored))
	isStored := func(p place) bool { return stored[p] }
	l.dropRows(isStored)
	l.dropRejects(isStored)
	if len(stored) > 0 {
		a.token += "-after-" + strconv.Itoa(len(stored)) // the first token has served other rows
	}
	return a.insertUnderPresentChecks(ctx, l)
}

// doubt says why sending the load again might repeat or lose a message, or is empty.
func (in *intent) doubt(l *load, now sink.Deduplication) string {
	since := now.Parts - in.parts
	switch {
	case now.Parts == 0 && now.KeepsRows:
		return "" // an empty table holds nothing to repeat
	case in.parts == partsUnknown:
		return "an attempt to settle it was cut short"
	case since < 0:
		return "parts were removed from the table, which may have forgotten the batch's token"
	// The margins are for what happens before the replay arrives.
	case since > int64(now.Window)*3/4:
		return fmt.Sprintf("up to %d parts were written since, and the table remembers the tokens of %d", since, now.Window)
	case now.MaxAge > 0 && time.Since(in.Written) > now.MaxAge*3/4:
		return fmt.Sprintf("it was begun %s ago, and the table remembers tokens for %s", time.Since(in.Written).Round(time.Second), now.MaxAge)
	case in.digest != "" && in.digest != in.digestOf(l.rejected()),
		in.digest == "" && slices.ContainsFunc(l.rejected(), func(p place) bool { return !in.lists(p) }):
		return "the table or the config has changed since, and other messages are rejected now"
	}
	return ""
}

// insertUnderPresentChecks stores rows that are known not to be in the table.
// They are not the block that the intent describes, so it is first put in doubt
// for good: even if the cause of the doubt is undone, its token proves nothing.
func (a *attempt) insertUnderPresentChecks(ctx context.Context, l *load) error {
	a.intent.parts, a.confirmed = partsUnknown, time.Time{}
	if err := a.confirm(ctx); err != nil {
		return err
	}
	return a.sifting(ctx, l, func() error { return a.target.insertRows(ctx, a.insert, l, a.token) })
}

// findRows returns the intent's messages that the table holds, if it shows that.
func (a *attempt) findRows(ctx context.Context, dedup sink.Deduplication) (stored map[place]bool, known bool, err error) {
	columns := map[convert.SourceKind]string{}
	for name, source := range a.Convert.Columns {
		columns[source.Kind] = name
	}
	topic, partition, offset := columns[convert.FromTopic], columns[convert.FromPartition], columns[convert.FromOffset]
	if !dedup.KeepsRows || partition == "" || offset == "" {
		return nil, false, nil
	}
	if topic == "" {
		tables, err := a.subscribedTables(ctx)
		if err != nil || len(topicsOf(tables[a.name])) != 1 {
			return nil, false, err
		}
	}
	stored, err = findStored(ctx, a.table, a.intent.Ranges, func(span kafka.Range) sink.OffsetSearch {
		equal := map[string]string{partition: strconv.Itoa(int(span.Partition))}
		if topic != "" {
			equal[topic] = span.Topic
		}
		return sink.OffsetSearch{Column: offset, From: span.From, To: span.To, Equal: equal, Current: true}
	})
	if sink.CauseOf(err) == sink.Denied {
		return nil, false, nil
	}
	// Rows from elsewhere have the columns' defaults, and pass for the very first message.
	first := place{TopicPartition: kafka.TopicPartition{Topic: a.intent.Ranges[0].Topic}}
	return stored, topic != "" || len(stored) != 1 || !stored[first], err
}

func findStored(ctx context.Context, table sink.Table, ranges []kafka.Range, search func(kafka.Range) sink.OffsetSearch) (map[place]bool, error) {
	stored := map[place]bool{}
	for _, span := range ranges {
		found, err := table.(sink.OffsetFinder).FindOffsets(ctx, search(span))
		if err != nil {
			return nil, err
		}
		for _, offset := range found {
			stored[place{span.TopicPartition, offset}] = true
		}
	}
	return stored, nil
}

// siblingsWaiting returns those that still carry the intent. The others have
// moved on, or were moved on purpose.
func (d *intents) siblingsWaiting(ctx context.Context, in *intent) ([]kafka.Range, error) {
	notes, err := d.backup.readNotes(ctx, partitionsOf(in.Ranges[1:]))
	return slices.DeleteFunc(slices.Clone(in.Ranges[1:]), func(span kafka.Range) bool {
		return notes[span.TopicPartition].id != in.ID
	}), err
}
