package load

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/batch"
	"millrace/sink"
)

// settleTimeout bounds the attempt to record an outcome after the load has been cut short.
const settleTimeout = 10 * time.Second

// An intentStore is for a database without transactions. It claims a batch's
// entries in the ledger, inserts the batch under a token, and settles the entries.
//
// Claims are made in order, so a process that loses a file to another stores nothing after that place.
type intentStore struct {
	*loader
	ledger sink.IntentLedger
	claims turns

	// dedup was read at the time checked. Both belong to the batch whose turn it is.
	dedup   sink.Deduplication
	checked time.Time
}

func (l *loader) newIntentStore(ctx context.Context) (*intentStore, error) {
	s := &intentStore{loader: l, checked: time.Now()}
	s.ledger, _ = l.ledger.(sink.IntentLedger)
	var err error
	s.dedup, err = s.deduplication(ctx)
	if s.dedup.Checks != "" {
		// The server may refuse a row. Nothing after it may be stored, or fixing it would move stored lines.
		l.Tuning.Writers = 1
	}
	return s, err
}

func (s *intentStore) deduplication(ctx context.Context) (sink.Deduplication, error) {
	table, ok := s.table.(sink.Deduplicator)
	if !ok {
		return sink.Deduplication{}, nil
	}
	dedup, err := table.Deduplication(ctx)
	if sink.CauseOf(err) == sink.Denied {
		return sink.Deduplication{}, nil // as if it had none, which is safe
	}
	return dedup, err
}

func (s *intentStore) write(ctx context.Context, in *insert) error {
	if err := s.claims.wait(ctx, in.number); err != nil {
		return err
	}
	claimed, err := s.claim(ctx, in)
	s.claims.end(err)
	if err == nil {
		err = s.insert(ctx, in, claimed)
	}
	s.conclude(in, err)
	if err != nil {
		s.claims.end(err)
	}
	return errors.Join(err, s.settle(ctx, in, claimed.written, err))
}

// A claim says when a batch was first tried, to judge whether the table still remembers its token.
type claim struct {
	written int64
	at      time.Time
}

func (s *intentStore) claim(ctx context.Context, in *insert) (c claim, err error) {
	err = s.retry(ctx, func() error {
		if s.dedup.Window > 0 && time.Since(s.checked) > partsRefresh {
			dedup, err := s.deduplication(ctx)
			if err != nil {
				return err
			}
			s.dedup, s.checked = dedup, time.Now()
		}
		c = claim{written: s.dedup.Parts, at: time.Now()}
		if !in.recorded() || !slices.ContainsFunc(in.jobs, func(j *job) bool { return j.piece != nil }) {
			return nil
		}
		return s.ledger.Claim(ctx, withWritten(in.entries(), c.written))
	})
	return c, err
}

func withWritten(entries []sink.Entry, written int64) []sink.Entry {
	for i := range entries {
		entries[i].Written = written
	}
	return entries
}

func (s *intentStore) insert(ctx context.Context, in *insert, c claim) error {
	var doubt error
	return s.retry(ctx, func() error {
		if doubt != nil {
			dedup, err := s.deduplication(ctx)
			if err != nil {
				return err
			}
			if forgets(dedup, c.written, time.Since(c.at)) != "" {
				return backoff.Permanent(doubt)
			}
		}
		return s.sifting(ctx, in, s.table, func(b *batch.Batch) error {
			if len(b.Blocks) == 0 {
				return nil
			}
			err := s.table.Insert(ctx, b)
			if sink.InDoubt(err) {
				doubt, in.inDoubt = err, true
			}
			return err
		})
	})
}

// forgets says why a table may not drop a repeat of a batch, or returns "".
func forgets(dedup sink.Deduplication, written int64, age time.Duration) string {
	switch {
	case dedup.Window == 0:
		return "the table does not drop repeated inserts"
	// Half is kept in hand for the parts that the repeat and other writers add meanwhile.
	case dedup.Parts-written > int64(dedup.Window)/2, dedup.MaxAge > 0 && age > dedup.MaxAge/2:
		return "the table may have forgotten it"
	}
	return ""
}

// settle records the outcome of an insert that ended with failure, unless it is in doubt.
func (s *intentStore) settle(ctx context.Context, in *insert, written int64, failure error) error {
	if !in.recorded() || failure != nil && in.inDoubt {
		return nil
	}
	entries := withWritten(in.entries(), written)
	if failure == nil && ctx.Err() == nil {
		return s.retry(ctx, func() error { return s.ledger.Settle(ctx, entries, sink.Stored) })
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	if failure == nil {
		return s.ledger.Settle(ctx, entries, sink.Stored)
	}
	// If this fails too, the next run finds the batch in doubt, which is safe.
	_ = s.ledger.Settle(ctx, entries, sink.Withdrawn)
	return nil
}
