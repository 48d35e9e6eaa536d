package pgcopy

import (
	"context"
	"fmt"
	"strconv"

	"millrace/batch"
	"millrace/sink"
)

// A sequence gives a serial or identity column its default.
type sequence struct {
	Name       string // as SQL
	Descending bool
	Min, Max   int64
}

// moveSequences moves sequences past the values that rows bring, so that later
// inserts do not collide with them. It handles either the sequences that some of
// these rows draw on, or the others.
func (tx *Tx) moveSequences(ctx context.Context, t *Table, rows []span, drawnOn bool) error {
	for i := range t.columns {
		c := &t.columns[i]
		if c.Sequence == nil || c.codec.typ.Kind != batch.Int || anyAbsent(rows, i) != drawnOn {
			continue
		}
		if value, found := c.furthest(rows, i); found {
			if err := tx.moveSequence(ctx, c, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func anyAbsent(rows []span, column int) bool {
	for _, part := range rows {
		if part.block.Absences[column].Count > 0 {
			return true
		}
	}
	return false
}

// furthest returns, of the rows' values that the sequence can give, the one that
// it would give last.
func (c *column) furthest(rows []span, index int) (value int64, found bool) {
	for _, part := range rows {
		block := part.block
		s := newSource(c.codec, &block.Columns[index])
		for row := part.from; row < part.to; row++ {
			if s.isNull(row) || block.Absences[index].At(row) != batch.Given || len(block.Deletes) > 0 && block.Deletes[row] {
				continue
			}
			n := s.integer(row)
			if n >= c.Sequence.Min && n <= c.Sequence.Max && (!found || (n < value) == c.Sequence.Descending) {
				value, found = n, true
			}
		}
	}
	return value, found
}

func (s *source) integer(row int) int64 {
	switch s.codec.op {
	case opSwap2:
		return int64(int16(le.Uint16(s.column.Data[2*row:])))
	case opSwap4:
		return int64(int32(le.Uint32(s.column.Data[4*row:])))
	}
	return int64(le.Uint64(s.column.Data[8*row:]))
}

// moveSequence never moves a sequence back. A lock keeps another loader from
// coming between the comparison and the move. Rolling back to the savepoint frees
// the lock at once and keeps the move, as sequences ignore transactions.
func (tx *Tx) moveSequence(ctx context.Context, c *column, value int64) error {
	name, behind := c.Sequence.Name, "<="
	if c.Sequence.Descending {
		behind = ">="
	}
	if err := tx.script(ctx, "SAVEPOINT millrace_sequence"); err != nil {
		return err
	}
	const lockSpace = "1296649292" // "MILL"
	if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock("+lockSpace+", $1::regclass::oid::int)", name); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, "SELECT setval($1::regclass, $2::int8) FROM "+name+" WHERE last_value "+behind+" $2::int8",
		name, strconv.FormatInt(value, 10))
	if sink.CauseOf(err) == sink.Denied {
		return &sink.Error{Cause: sink.Denied, Err: fmt.Errorf("%w; the rows bring values for column %q, so its sequence "+
			"must move past them: GRANT SELECT, UPDATE ON SEQUENCE %s to this user", err, c.Name, name)}
	}
	if err != nil {
		return err
	}
	return tx.script(ctx, "ROLLBACK TO millrace_sequence; RELEASE millrace_sequence")
}
