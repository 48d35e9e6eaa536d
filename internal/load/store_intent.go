package load

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/batch"
	"millrace/sink"
)

// An intentStore is for a database without transactions. It claims a batch's
// entries in the ledger, inserts the batch under a token, and settles the entries.
//
// Each statement costs the server as much as thousands of rows, so a batch
// usually makes just one: its claim, which also settles the batches before it.
type intentStore struct {
	*loader
	// Claims are made in order, so a process that loses a file to another stores nothing after that place.
	claims turns

	// firstDedup is being read while the load starts.
	firstDedup func() (sink.Deduplication, error)

	// These belong to the batch whose turn it is.
	dedup        sink.Deduplication
	checked      time.Time // when dedup was read
	sinceChecked int       // batches
	latest       sink.Entry
	latestAt     time.Time // just before latest was claimed

	// flushing is held while the ledger is written, so that no outcome is recorded before an earlier claim.
	flushing  sync.Mutex
	settling  sync.Mutex // guards unsettled
	unsettled []sink.Entry
}

// newIntentStore starts to ask how the table drops repeats.
func (l *loader) newIntentStore(ctx context.Context) *intentStore {
	s := &intentStore{loader: l, checked: time.Now()}
	first := sync.OnceValues(func() (sink.Deduplication, error) { return s.deduplication(ctx) })
	go func() { _, _ = first() }() // refreshParts takes the result
	s.firstDedup = first
	return s
}

func (l *loader) intentLedger() sink.IntentLedger { return l.ledger.(sink.IntentLedger) }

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
	// If the server may refuse a row, nothing after it may be stored, or fixing it would move stored lines.
	alone := s.dedup.Checks != ""
	if !alone {
		s.claims.end(err)
	}
	if err == nil {
		err = s.insert(ctx, in, claimed)
	}
	if alone || err != nil {
		s.claims.end(err)
	}
	s.conclude(in, err)
	state := sink.Stored
	if err != nil {
		state = sink.Withdrawn
	}
	if in.recorded() && (err == nil || !in.inDoubt) {
		s.settleSoon(ctx, sink.InState(state, in.entries()))
	}
	return err
}

// A claim says when a batch was first tried, to judge whether the table still remembers its token.
type claim struct {
	written int64
	at      time.Time
}

func (s *intentStore) claim(ctx context.Context, in *insert) (c claim, err error) {
	err = s.retry(ctx, func() error {
		if err := s.refreshParts(ctx); err != nil {
			return err
		}
		c = claim{written: s.dedup.Parts, at: time.Now()}
		if !in.recorded() || !slices.ContainsFunc(in.jobs, func(j *job) bool { return j.piece != nil }) {
			return nil
		}
		entries := sink.InState(sink.Claimed, in.entries())
		for i := range entries {
			entries[i].Written = c.written
		}
		if err := s.flush(ctx, entries); err != nil {
			return err
		}
		if err := s.checkClaim(ctx, in, entries); err != nil {
			return err
		}
		s.latest, s.latestAt = entries[len(entries)-1], c.at
		return nil
	})
	return c, err
}

// refreshParts lets the count of parts go stale by only a small share of the window.
func (s *intentStore) refreshParts(ctx context.Context) error {
	if s.firstDedup != nil {
		dedup, err := s.firstDedup()
		if err != nil {
			return s.readParts(ctx)
		}
		s.dedup, s.firstDedup = dedup, nil
	}
	s.sinceChecked++
	if s.dedup.Window == 0 || time.Since(s.checked) < partsRefresh && s.sinceChecked <= 1+s.dedup.Window/windowPerBatch {
		return nil
	}
	return s.readParts(ctx)
}

func (s *intentStore) readParts(ctx context.Context) error {
	if s.firstDedup != nil {
		_, _ = s.firstDedup() // so that its older count cannot come after this one
	}
	dedup, err := s.deduplication(ctx)
	if err == nil {
		s.dedup, s.firstDedup, s.checked, s.sinceChecked = dedup, nil, time.Now(), 1
	}
	return err
}

// checkClaim looks for a rival, unless the claim promptly continues the last one. A rival for that
// place must have seen the last claim, and it waits out the lease before it looks, so it will see this one.
func (s *intentStore) checkClaim(ctx context.Context, in *insert, entries []sink.Entry) error {
	if len(entries) == 1 && entries[0].Path == s.latest.Path && entries[0].Start == s.latest.End && time.Since(s.latestAt) < claimLease {
		return nil
	}
	if slices.ContainsFunc(in.jobs, func(j *job) bool { return j.file.past.mayBeRunning() }) {
		s.history.awaitLease()
	}
	return s.intentLedger().CheckClaim(ctx, entries)
}

func (s *intentStore) insert(ctx context.Context, in *insert, c claim) error {
	var doubt error
	remembered := func() error {
		dedup, err := s.deduplication(ctx)
		if err == nil && forgets(dedup, c.written, time.Since(c.at)) != "" {
			err = backoff.Permanent(doubt)
		}
		return err
	}
	return s.retry(ctx, func() error {
		if doubt != nil {
			if err := remembered(); err != nil {
				return err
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
			if sink.InDoubt(err) && sink.CauseOf(err) == sink.Refused && remembered() == nil {
				return &sink.Error{Cause: sink.Refused, Err: err} // the token covers the good rows that are in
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

// settleSoon leaves outcomes for the next claim to carry, if that comes soon.
func (s *intentStore) settleSoon(ctx context.Context, entries []sink.Entry) {
	s.settling.Lock()
	defer s.settling.Unlock()
	s.unsettled = append(s.unsettled, entries...)
	token := entries[0].Token
	time.AfterFunc(settleDelay, func() {
		s.settling.Lock()
		waiting := slices.ContainsFunc(s.unsettled, func(e sink.Entry) bool { return e.Token == token })
		s.settling.Unlock()
		if waiting {
			_ = s.flush(ctx, nil) // if it fails, the next one tries again
		}
	})
}

// flush writes the unsettled outcomes, and any claims with them.
func (s *intentStore) flush(ctx context.Context, claims []sink.Entry) error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.settling.Lock()
	outcomes := s.unsettled
	s.settling.Unlock()
	if len(outcomes)+len(claims) == 0 {
		return nil
	}
	if err := s.intentLedger().Write(ctx, slices.Concat(outcomes, claims)); err != nil {
		return err
	}
	s.settling.Lock()
	defer s.settling.Unlock()
	s.unsettled = s.unsettled[len(outcomes):]
	return nil
}

// finish settles the last batches of a load that ended with failure, which it returns.
func (s *intentStore) finish(ctx context.Context, failure error) error {
	if failure == nil {
		return s.retry(ctx, func() error { return s.flush(ctx, nil) })
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	_ = s.flush(ctx, nil) // if this fails too, the next run finds the batches in doubt, which is safe
	return failure
}
