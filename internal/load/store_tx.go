package load

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/batch"
	"millrace/sink"
)

// A txStore commits each batch with its ledger entries. Batches are sent at
// once but commit in order, so what is stored is always the start of the input.
//
// A transaction that waits for its turn may hold a key that an earlier one
// needs, and the server sees no deadlock in that. So while it waits it asks
// whether it is in anyone's way, and if so rolls back and starts again in turn.
// The same rule makes the last row of an upsert win.
type txStore struct {
	*loader
	ledger sink.TxLedger
	// Transactions also begin in order, because a pooler may have only one connection to give.
	begins, commits turns
	// inTurn is set once batches have got in each other's way, since they are likely to again.
	inTurn atomic.Bool
}

var errInTheWay = errors.New("the transaction was in another's way")

func (l *loader) newTxStore() *txStore {
	ledger, _ := l.ledger.(sink.TxLedger)
	return &txStore{loader: l, ledger: ledger}
}

func (s *txStore) write(ctx context.Context, in *insert) error {
	err := s.commit(ctx, in)
	s.commits.end(err)
	s.conclude(in, err)
	return err
}

func (s *txStore) commit(ctx context.Context, in *insert) error {
	if err := s.begins.wait(ctx, in.number); err != nil {
		return err
	}
	begun := sync.OnceFunc(func() { s.begins.end(nil) })
	defer begun()
	if reached, _, err := s.commits.state(in.number); !reached && err == nil && !s.inTurn.Load() {
		// A failure out of turn proves nothing: the row that a foreign key needs may be in an earlier batch.
		b, _ := in.batch()
		if err := s.attempt(ctx, in, b, begun); err == nil || in.inDoubt && !in.recorded() {
			return err
		}
	}
	if err := s.commits.wait(ctx, in.number); err != nil {
		return err
	}
	return s.retry(ctx, func() error {
		err := s.sifting(ctx, in, s.table, func(b *batch.Batch) error { return s.attempt(ctx, in, b, begun) })
		if in.inDoubt && !in.recorded() {
			return backoff.Permanent(err)
		}
		return err
	})
}

func (s *txStore) attempt(ctx context.Context, in *insert, b *batch.Batch, begun func()) error {
	if in.inDoubt {
		if committed, err := s.wasCommitted(ctx, in); committed || err != nil {
			return err
		}
		in.inDoubt = false
	}
	tx, err := s.transactor.Begin(ctx)
	begun()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if len(b.Blocks) > 0 {
		if err := tx.Insert(ctx, s.table, b); err != nil {
			return err
		}
	}
	if err := s.awaitTurn(ctx, in, tx); err != nil {
		return err
	}
	if in.recorded() {
		if _, err := s.ledger.Record(ctx, tx, in.entries()); err != nil {
			return err
		}
	}
	err = tx.Commit(ctx)
	in.inDoubt = sink.InDoubt(err)
	return err
}

// wasCommitted asks the ledger after a lost answer. Recording the batch again waits for the first attempt to end.
func (s *txStore) wasCommitted(ctx context.Context, in *insert) (bool, error) {
	tx, err := s.transactor.Begin(ctx)
	if err != nil {
		return false, err
	}
	defer tx.Rollback()
	return s.ledger.Record(ctx, tx, in.entries())
}

func (s *txStore) awaitTurn(ctx context.Context, in *insert, tx sink.Tx) error {
	check := time.NewTicker(blockingCheck)
	defer check.Stop()
	for start := time.Now(); ; {
		reached, changed, err := s.commits.state(in.number)
		if reached || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-check.C:
			blocking, err := tx.(sink.Blocker).Blocking(ctx)
			if err != nil {
				return err
			}
			if blocking || time.Since(start) > maxTurnWait {
				s.inTurn.Store(true)
				return errInTheWay
			}
		}
	}
}
