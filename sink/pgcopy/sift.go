package pgcopy

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/batch"
	"millrace/sink"
)

// Sift finds the rows that the server refuses, and stores nothing. Of two rows
// with one unique key it refuses the later.
func (t *Table) Sift(ctx context.Context, b *batch.Batch, limit int) ([]sink.Refusal, error) {
	tx, err := t.db.beginTx(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	return tx.Sift(ctx, t, b, limit)
}

// Sift is Table.Sift in view of what the transaction has written, which it
// leaves as it was.
func (tx *Tx) Sift(ctx context.Context, table sink.Table, b *batch.Batch, limit int) ([]sink.Refusal, error) {
	t, err := tx.hold(ctx, table, b)
	if err != nil {
		return nil, err
	}
	if err := tx.script(ctx, "SAVEPOINT millrace_sift; SET CONSTRAINTS ALL IMMEDIATE; SAVEPOINT millrace_try"); err != nil {
		return nil, err
	}
	s := &sifter{tx: tx, table: t, batch: b, limit: limit}
	if references := t.layout.SelfReferences; references != "" {
		shapes := t.divide(wholeBatch(b)).shapes
		s.seesLaterRows = references == "deferred" || len(shapes) == 1 && t.canCopy(shapes[0])
	}
	if err := s.siftAll(ctx); err != nil {
		return nil, err
	}
	slices.SortFunc(s.refused, func(a, b sink.Refusal) int { return cmp.Or(a.Block-b.Block, a.Row-b.Row) })
	return s.refused, tx.script(ctx, "ROLLBACK TO millrace_sift; RELEASE millrace_sift")
}

// A sifter writes rows in ever smaller groups under a savepoint until a refused
// one stands alone, and in ever larger groups while none is refused.
type sifter struct {
	tx    *Tx
	table *Table
	batch *batch.Batch
	limit int
	// seesLaterRows says that in a whole insert a row may refer to a later one.
	seesLaterRows bool
	// orphans lack a parent so far, and get another try if seesLaterRows.
	refused, orphans []sink.Refusal
}

// A place is a row of the batch.
type place struct{ block, row int32 }

func (s *sifter) siftAll(ctx context.Context) error {
	places := make([]place, 0, s.batch.Rows())
	for i, block := range s.batch.Blocks {
		for row := range block.Rows() {
			places = append(places, place{int32(i), int32(row)})
		}
	}
	for {
		if err := s.sift(ctx, places); err != nil || len(s.refused) > s.limit {
			return err
		}
		if len(s.orphans) == len(places) {
			room := min(len(s.orphans)-1, s.limit-len(s.refused)) + 1
			slices.SortFunc(s.orphans, func(a, b sink.Refusal) int { return cmp.Or(a.Block-b.Block, a.Row-b.Row) })
			s.refused = append(s.refused, s.orphans[:room]...)
			return nil
		}
		// Backwards, because their parents come after them.
		places = places[:0]
		for _, orphan := range slices.Backward(s.orphans) {
			places = append(places, place{int32(orphan.Block), int32(orphan.Row)})
		}
		s.orphans = s.orphans[:0]
	}
}

func (s *sifter) sift(ctx context.Context, places []place) error {
	// suspects counts the first places, if they are known to include a refused row.
	size, suspects := len(places), 0
	for len(places) > 0 && len(s.refused) <= s.limit {
		size = min(size, len(places))
		if suspects > 0 {
			size = (suspects + 1) / 2
		}
		refusal, err := s.try(ctx, places[:size])
		switch {
		case err != nil:
			return err
		case refusal == nil:
			places, suspects, size = places[size:], max(0, suspects-size), 2*size
		case size > 1:
			suspects = size
		default:
			s.record(places[0], refusal)
			places, suspects = places[1:], 0
		}
	}
	return nil
}

// try writes rows, and takes them back if the server refuses one.
func (s *sifter) try(ctx context.Context, places []place) (refusal, err error) {
	var rows []span
	for _, at := range places {
		rows = appendSpan(rows, span{s.batch.Blocks[at.block], int(at.row), int(at.row) + 1})
	}
	switch err := s.tx.write(ctx, s.table, rows); {
	case err == nil:
		return nil, s.tx.script(ctx, "RELEASE millrace_try; SAVEPOINT millrace_try")
	case sink.CauseOf(err) == sink.Refused:
		return err, s.tx.script(ctx, "ROLLBACK TO millrace_try")
	default:
		return nil, err
	}
}

func (s *sifter) record(at place, err error) {
	const foreignKeyViolation = "23503"
	refusal := sink.Refusal{Block: int(at.block), Row: int(at.row), Message: err.Error()}
	if reply, ok := errors.AsType[*pgconn.PgError](err); ok {
		row := span{s.batch.Blocks[at.block], int(at.row), int(at.row) + 1}
		refusal.Column, refusal.Message = s.table.blamedColumn(reply, row), replyText(reply)
	} else if value, ok := errors.AsType[*valueError](err); ok {
		refusal.Column, refusal.Message = value.column, value.problem
	}
	if s.seesLaterRows && sqlState(err) == foreignKeyViolation {
		s.orphans = append(s.orphans, refusal)
		return
	}
	s.refused = append(s.refused, refusal)
}

// The server names a value that it cannot read only in the context of the error.
var (
	columnInContext    = regexp.MustCompile(`(?m)^COPY .*, line \d+, column (.*)$`)
	parameterInContext = regexp.MustCompile(`(?m)^unnamed portal parameter \$(\d+)`)
)

// blamedColumn returns the column that an error about one row names, if any.
func (t *Table) blamedColumn(reply *pgconn.PgError, row span) string {
	if match := columnInContext.FindStringSubmatch(reply.Where); match != nil {
		return match[1]
	}
	if match := parameterInContext.FindStringSubmatch(reply.Where); match != nil {
		if given, n := t.divide([]span{row}).shapes[0].given, int(number(match[1])); n >= 1 && n <= len(given) {
			return t.columns[given[n-1]].Name
		}
	}
	return reply.ColumnName
}
