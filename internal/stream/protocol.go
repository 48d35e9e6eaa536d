package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"millrace/batch"
	"millrace/internal/clock"
	"millrace/sink"
	"millrace/sources/kafka"
)

// intents delivers exactly once to a table that drops repeated tokens.
//
// Kafka may apply a commit to only some of its partitions, so the anchor is
// always written last, in a commit of its own. That keeps two invariants:
//
//   - While the anchor carries an intent, every sibling carries it too or has
//     moved past it because the batch is stored.
//   - A sibling that carries an intent which its anchor lacks is in a batch of
//     which nothing was stored.
//
// Only the anchor's owner finishes an intent, and it commits for the siblings,
// whose owners leave them alone until it has.
type intents struct {
	*target
	commit committer
	// stopping is closed when there is no more point in waiting for other members.
	stopping <-chan struct{}
}

func (d *intents) move(ctx context.Context, next offsets) error { return d.commit.all(ctx, next, "") }

func (d *intents) store(ctx context.Context, l *load) error {
	dedup, err := d.deduplication(ctx, dedupInterval)
	if err != nil {
		return err
	}
	in := newIntent(l, dedup)
	starts := offsets{}
	for _, span := range in.Ranges[1:] {
		starts[span.TopicPartition] = span.From
	}
	if err := d.commit.all(ctx, starts, in.siblingNote()); err != nil {
		return err
	}
	trap("siblings-marked")

	a := attempt{intents: d, intent: in, token: in.ID}
	if err := a.confirm(ctx); err != nil {
		return err
	}
	trap("intent-written")
	if err := a.insertRows(ctx, l); err != nil {
		if !a.inDoubt {
			// Withdrawn, the batch cannot fall into doubt however long the wait. If this
			// fails the intent stays, which is safe, and the generation ends.
			_ = d.commitAnchor(ctx, in, in.Ranges[0].From, "")
		}
		return err
	}
	trap("rows-stored")
	if err := a.insertRejects(ctx, l); err != nil {
		return err
	}
	return d.finish(ctx, in, in.Ranges[1:])
}

func (d *intents) commitAnchor(ctx context.Context, in *intent, offset int64, metadata string) error {
	return d.commit.all(ctx, offsets{in.Ranges[0].TopicPartition: offset}, metadata)
}

// finish moves the given siblings and then the anchor past a stored batch.
func (d *intents) finish(ctx context.Context, in *intent, siblings []kafka.Range) error {
	trap("rejects-stored")
	ends := offsets{}
	for _, span := range siblings {
		ends[span.TopicPartition] = span.To
	}
	if err := d.move(ctx, ends); err != nil {
		return err
	}
	trap("siblings-committed")
	return d.commitAnchor(ctx, in, in.Ranges[0].To, "")
}

// An attempt is one member's try at storing the batch of an intent.
type attempt struct {
	*intents
	intent *intent
	token  string
	// confirmed is when this member was last known to own the anchor, by the wall
	// clock, which runs on while a machine is suspended.
	confirmed time.Time
	// inDoubt says that rows of this attempt may be in the table.
	inDoubt bool
}

// confirm writes the intent to its anchor, which only a current member can do,
// unless that was done so lately that the group cannot have moved on. It is how
// a member that was paused comes to abandon its batch.
func (a *attempt) confirm(ctx context.Context) error {
	now := time.Now().Round(0)
	if now.Sub(a.confirmed).Abs() < a.Group.SessionTimeout/2 {
		return nil
	}
	a.confirmed = now
	return a.commitAnchor(ctx, a.intent, a.intent.Ranges[0].From, a.intent.anchorNote())
}

// errChecksChanged means that the server may not refuse the rows that it refused
// when the intent was written.
var errChecksChanged = fmt.Errorf("%w: its constraints are not the same", errTableChanged)

// insertRows stores the rows that the server accepts. Those that it refuses are
// added to the intent before the rest is sent, so every attempt sends the same block.
func (a *attempt) insertRows(ctx context.Context, l *load) error {
	listed := len(l.rejects)
	return a.sifting(ctx, l, func() error {
		if len(l.rejects) > listed {
			a.intent.setRejected(l.rejected())
			listed, a.confirmed = len(l.rejects), time.Time{}
		}
		err := a.target.insertRows(ctx, a.insert, l, a.token)
		if sink.CauseOf(err) != sink.Refused {
			return err
		}
		now, problem := a.deduplication(ctx, 0)
		if problem == nil && fingerprint([]byte(now.Checks)) != a.intent.checks {
			problem = errChecksChanged
		}
		if problem != nil {
			return problem
		}
		return err
	})
}

func (a *attempt) insertRejects(ctx context.Context, l *load) error {
	if len(l.rejects) == 0 {
		return nil
	}
	if err := a.confirm(ctx); err != nil {
		return err
	}
	return a.target.insertRejects(ctx, a.insert, l)
}

func (a *attempt) insert(ctx context.Context, table sink.Table, b *batch.Batch) error {
	if err := a.confirm(ctx); err != nil {
		return err
	}
	trap("inserting")
	if disabled("token") {
		b.Token = ""
	}
	err := table.Insert(ctx, b)
	a.inDoubt = a.inDoubt || !provesNothingStored(err)
	return err
}

// resume replays the intents anchored in the partitions, and then waits for
// those anchored elsewhere. In that order, two members cannot wait for each other.
func (d *intents) resume(ctx context.Context, partitions []kafka.TopicPartition) (offsets, error) {
	notes, err := d.readNotes(ctx, partitions)
	if err != nil || disabled("replay") {
		return offsetsOf(notes), err
	}
	for _, p := range partitions {
		if in := notes[p].intent; in != nil {
			if err := d.replay(ctx, in, unsettled); err != nil {
				return nil, err
			}
		}
	}
	waiting, cancel := until(ctx, d.stopping)
	defer cancel()
	for began := time.Now(); ; _ = clock.Sleep(waiting, pollInterval) {
		pending, err := d.pendingAmong(waiting, notes)
		if err != nil {
			return nil, err
		}
		// Read after the anchors, a sibling shows the outcome of an intent that they lacked.
		if notes, err = d.readNotes(waiting, partitions); err != nil || pending == nil {
			return offsetsOf(notes), err
		}
		if time.Since(began) > finishTimeout {
			return nil, fmt.Errorf("batch %s must first be finished by the member that reads %v", pending.ID, pending.Ranges[0].TopicPartition)
		}
		if waiting.Err() != nil {
			return nil, errors.New("stopped while waiting for another member")
		}
	}
}

// pendingAmong returns an intent that one of the notes names and whose anchor
// still carries it, or nil.
func (d *intents) pendingAmong(ctx context.Context, notes map[kafka.TopicPartition]note) (*intent, error) {
	named, seen := map[string]bool{}, map[kafka.TopicPartition]bool{}
	var anchors []kafka.TopicPartition
	for _, n := range notes {
		if n.id == "" {
			continue
		}
		if named[n.id] = true; !seen[n.anchor] {
			anchors, seen[n.anchor] = append(anchors, n.anchor), true
		}
	}
	current, err := d.readNotes(ctx, anchors)
	for _, n := range current {
		if n.intent != nil && named[n.id] {
			return n.intent, nil
		}
	}
	return nil, err
}
