package stream

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/batch"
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
	backup *backup
	// stopping is closed when there is no more point in waiting for other members.
	stopping <-chan struct{}
}

func (d *intents) move(ctx context.Context, next offsets) error {
	err := d.commit.all(ctx, next, "")
	if err == nil {
		d.backup.record(commitsOf(next, ""))
	}
	return err
}

func (d *intents) store(ctx context.Context, l *load) error {
	dedup, err := d.deduplication(ctx, dedupInterval)
	if err != nil {
		return err
	}
	in := newIntent(l, dedup)
	if err := d.commit.all(ctx, startsOf(in.Ranges[1:]), in.siblingNote()); err != nil {
		return err
	}
	trap("siblings-marked")

	a := attempt{intents: d, intent: in, siblings: in.Ranges[1:], token: in.ID}
	if err = a.confirm(ctx); err == nil {
		trap("intent-written")
		err = a.insertRows(ctx, l)
	}
	if err != nil {
		// Withdrawn, the batch cannot fall into doubt however long the wait. If that
		// fails the intent stays, which is safe, and the generation ends.
		if !a.inDoubt && d.commitAnchor(ctx, in, in.Ranges[0].From, "") == nil {
			d.backup.record(commitsOf(startsOf(in.Ranges), ""))
		}
		return err
	}
	trap("rows-stored")
	if err := a.insertRejects(ctx, l); err != nil {
		return err
	}
	return a.finish(ctx)
}

func (d *intents) commitAnchor(ctx context.Context, in *intent, offset int64, metadata string) error {
	return d.commit.all(ctx, offsets{in.Ranges[0].TopicPartition: offset}, metadata)
}

// An attempt is one member's try at storing the batch of an intent.
type attempt struct {
	*intents
	intent *intent
	// siblings are those that wait for the intent.
	siblings []kafka.Range
	token    string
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
	anchor, note := a.intent.Ranges[0], a.intent.anchorNote()
	commits := commitsOf(startsOf(a.siblings), a.intent.siblingNote())
	commits[anchor.TopicPartition] = kafka.Commit{Offset: anchor.From, Metadata: note}
	a.backup.record(commits)
	var both errgroup.Group
	both.Go(func() error { return a.backup.recorder.flush(ctx) })
	both.Go(func() error { return a.commitAnchor(ctx, a.intent, anchor.From, note) })
	return both.Wait()
}

// finish moves the siblings and then the anchor past a stored batch.
func (a *attempt) finish(ctx context.Context) error {
	trap("rejects-stored")
	anchor, ends := a.intent.Ranges[0], endsOf(a.siblings)
	if err := a.commit.all(ctx, ends, ""); err != nil {
		return err
	}
	trap("siblings-committed")
	if err := a.commitAnchor(ctx, a.intent, anchor.To, ""); err != nil {
		return err
	}
	ends[anchor.TopicPartition] = anchor.To
	a.backup.record(commitsOf(ends, ""))
	return nil
}

// errChecksChanged means that the server may not refuse the rows that it refused
// when the intent was written.
var errChecksChanged = fmt.Errorf("%w: its constraints or defaults are not the same", errTableChanged)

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
		if problem == nil && checksOf(now) != a.intent.checks {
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
