package pgcopy

import (
	"cmp"
	"context"

	"millrace/batch"
	"millrace/sink"
)

// An atomicLoad is one transaction that spans the whole load. It implements sink.Stage.
type atomicLoad struct {
	table  *Table
	tx     *Tx
	ledger *ledger // nil if none is kept
	// replacing voids what the ledger says of the table's earlier rows.
	replacing bool
}

// Stage implements sink.Stager.
func (t *Table) Stage(ctx context.Context, _ string, replace sink.Replacement, kept sink.Ledger) (sink.Stage, error) {
	switch {
	case t.layout.Kind == "f":
		return nil, failure(sink.Invalid, "%s is a foreign table, whose rows a transaction here cannot take back", t.Name())
	case replace == sink.ReplacePartitions:
		return nil, failure(sink.Invalid, "only ClickHouse replaces partitions; in PostgreSQL, name the partition as the table and replace its rows")
	}
	tx, err := t.db.beginTx(ctx)
	if err != nil {
		return nil, err
	}
	s := &atomicLoad{table: t, tx: tx, replacing: replace == sink.ReplaceRows}
	s.ledger, _ = kept.(*ledger)
	// DELETE would let readers carry on, but would also cascade into other tables unasked.
	if s.replacing {
		if err := tx.script(ctx, "TRUNCATE "+t.Name()); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

func (s *atomicLoad) Insert(ctx context.Context, b *batch.Batch) error {
	if err := s.tx.script(ctx, "SAVEPOINT batch"); err != nil {
		return err
	}
	err := s.tx.Insert(ctx, s.table, b)
	switch {
	case err == nil:
		return s.tx.script(ctx, "RELEASE batch")
	case sink.CauseOf(err) == sink.Refused:
		return cmp.Or(s.tx.script(ctx, "ROLLBACK TO batch; RELEASE batch"), err)
	}
	return err
}

func (s *atomicLoad) Sift(ctx context.Context, b *batch.Batch, limit int) ([]sink.Refusal, error) {
	return s.tx.Sift(ctx, s.table, b, limit)
}

func (s *atomicLoad) Publish(ctx context.Context, entries []sink.Entry) error {
	if s.ledger != nil && s.replacing {
		if _, err := s.tx.Exec(ctx, "DELETE FROM "+s.ledger.name+" WHERE target = $1::oid", s.table.oid); err != nil {
			return err
		}
	}
	if len(entries) > 0 {
		// Deferred checks can take long, and are better made before the ledger is locked.
		if err := s.tx.script(ctx, "SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
			return err
		}
		if _, err := s.ledger.Record(ctx, s.tx, entries); err != nil {
			return err
		}
	}
	return s.tx.Commit(ctx)
}

func (s *atomicLoad) Close() { s.tx.Rollback() }
