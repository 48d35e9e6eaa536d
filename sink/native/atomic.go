package native

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"millrace/sink"
)

// dropTimeout bounds the attempt to drop a stage. The next load clears one that is left.
const dropTimeout = 30 * time.Second

// A stage is an empty copy of a table, whose parts are moved across at the end.
type stage struct {
	*Table
	target  *Table
	replace sink.Replacement
	ledger  *ledger // nil if none is kept
}

// Stage implements sink.Stager.
func (t *Table) Stage(ctx context.Context, name string, replace sink.Replacement, kept sink.Ledger) (sink.Stage, error) {
	d, err := t.db.define(ctx, t.name)
	switch {
	case err != nil:
		return nil, err
	case !d.mergeTree() || d.shared() || len(t.db.hosts) > 1:
		return nil, errorf(sink.Invalid, "cannot load %s (%s) all or nothing: that needs a MergeTree table on one server", t.name, d.engine)
	case d.views != nil:
		return nil, errorf(sink.Invalid, "cannot load %s all or nothing: its materialized views would not see the rows", t.name)
	}
	// The random end means that when two loads collide, the one whose stage is dropped fails and publishes nothing.
	prefix := fmt.Sprintf("_millrace_stage_%016x_", xxh3.HashString(t.name.table+"\x00"+name))
	if err := t.dropStages(ctx, prefix); err != nil {
		return nil, err
	}
	copied := *t
	copied.name.table = prefix + strings.ToLower(rand.Text()[:8])
	if err := t.db.exec(ctx, "CREATE TABLE "+copied.name.sql()+" AS "+t.name.sql()); err != nil {
		return nil, err
	}
	s := &stage{Table: &copied, target: t, replace: replace}
	s.ledger, _ = kept.(*ledger)
	return s, nil
}

func (t *Table) dropStages(ctx context.Context, prefix string) error {
	left, err := t.db.query(ctx, "SELECT name FROM system.tables WHERE database = "+quote(t.name.database)+
		" AND startsWith(name, "+quote(prefix)+")")

	for _, row := range left {
		err = errors.Join(err, t.db.drop(ctx, tableName{database: t.name.database, table: row[0]}))
	}
	return err
}

func (db *DB) drop(ctx context.Context, name tableName) error {
	return db.exec(ctx, "DROP TABLE IF EXISTS "+name.sql()+" SETTINGS max_table_size_to_drop = 0")
}

func (s *stage) Publish(ctx context.Context, entries []sink.Entry) error {
	if changed, err := s.target.Changed(ctx); err != nil || changed {
		return errors.Join(err, errorf(sink.Changed, "cannot confirm that table %s is as it was when the load began", s.target.name))
	}
	switch s.replace {
	case sink.ReplaceRows:
		return s.exchange(ctx, entries)
	case sink.ReplacePartitions:
		return s.replacePartitions(ctx, entries)
	}
	return s.attach(ctx, entries)
}

// exchange leaves the old rows in the stage. They take the table's UUID with them, if it has one.
func (s *stage) exchange(ctx context.Context, entries []sink.Entry) error {
	if err := s.db.exec(ctx, "EXCHANGE TABLES "+s.name.sql()+" AND "+s.target.name.sql()); err != nil || s.ledger == nil {
		return err
	}
	d, err := s.db.define(ctx, s.target.name)
	if err == nil {
		s.ledger.target = d.ledgerTarget()
		err = s.ledger.startEpoch(ctx)
	}
	if err != nil {
		return unrecorded(err)
	}
	return s.recordPublished(ctx, entries)
}

// replacePartitions swaps each partition at once, but one after another. Running it again repairs a failure between two.
func (s *stage) replacePartitions(ctx context.Context, entries []sink.Entry) error {
	partitions, err := s.db.query(ctx, "SELECT DISTINCT _partition_id FROM "+s.name.sql())
	if err != nil {
		return err
	}
	for i, row := range partitions {
		if err := s.db.exec(ctx, "ALTER TABLE "+s.target.name.sql()+" REPLACE PARTITION ID "+quote(row[0])+" FROM "+s.name.sql()); err != nil {
			return &sink.Error{Cause: sink.CauseOf(err), InDoubt: i > 0 || sink.InDoubt(err), Err: err}
		}
	}
	return s.recordPublished(ctx, entries)
}

// attach adds the parts of all partitions under one lock.
func (s *stage) attach(ctx context.Context, entries []sink.Entry) error {
	if len(entries) > 0 {
		err := s.ledger.Write(ctx, sink.InState(sink.Claimed, entries))
		if err == nil {
			err = s.ledger.CheckClaim(ctx, entries)
		}
		if err != nil {
			return beforePublishing(errors.Join(err, s.ledger.Write(ctx, sink.InState(sink.Withdrawn, entries))))
		}
	}
	if err := s.db.exec(ctx, "ALTER TABLE "+s.target.name.sql()+" ATTACH PARTITION ALL FROM "+s.name.sql()); err != nil {
		if len(entries) > 0 && !sink.InDoubt(err) {
			_ = s.ledger.Write(ctx, sink.InState(sink.Withdrawn, entries)) // else the next run finds it in doubt, which is safe
		}
		return err
	}
	return s.recordPublished(ctx, entries)
}

func (s *stage) recordPublished(ctx context.Context, entries []sink.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	if err := s.ledger.Write(ctx, sink.InState(sink.Stored, entries)); err != nil {
		return unrecorded(err)
	}
	return nil
}

func unrecorded(err error) error {
	return &sink.Error{Cause: sink.CauseOf(err), InDoubt: true, Err: fmt.Errorf("the rows are in, but not recorded: %w", err)}
}

// beforePublishing keeps a doubt about the ledger from passing for one about the rows.
func beforePublishing(err error) error { return &sink.Error{Cause: sink.CauseOf(err), Err: err} }

func (s *stage) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), dropTimeout)
	defer cancel()
	_ = s.db.drop(ctx, s.name)
}
