package pgcopy

import (
	"context"
	"hash/maphash"
	"slices"
)

// There are three routes, from the fastest to the most general:
//
//	copy      one COPY, for plain inserts of one shape
//	stage     a COPY to a temporary table and one statement, for many rows of one shape
//	pipeline  a statement for each row, in order
//
// The last defines what a batch means. The others are taken where they give the same.

// minStagedRows is where staging pays for its temporary table.
const minStagedRows = 1000

// write sends rows by the fastest routes that keep their meaning.
func (tx *Tx) write(ctx context.Context, t *Table, rows []span) error {
	if err := t.check(rows); err != nil {
		return err
	}
	if !t.upsert || countRows(rows) < minStagedRows || !t.showsRepeats(rows) {
		return tx.writeShapes(ctx, t.divide(rows), false)
	}
	// One statement cannot touch a row twice. So the first row of each key goes in
	// one round and its second in the next, for as long as rounds are large.
	for {
		first, later := t.firstOfEachKey(rows)
		if len(later) == 0 {
			return tx.writeShapes(ctx, t.divide(first), true)
		}
		if !t.keysAreIndependent() || countRows(first) < max(minStagedRows, countRows(later)/64) {
			return tx.pipe(ctx, t, t.divide(rows).runs)
		}
		if err := tx.writeShapes(ctx, t.divide(first), true); err != nil {
			return err
		}
		rows = later
	}
}

// writeShapes sends each shape by its own route, unless their order matters.
func (tx *Tx) writeShapes(ctx context.Context, s *shaper, distinctKeys bool) error {
	t := s.table
	if s.orderMatters(distinctKeys) {
		return tx.pipe(ctx, t, s.runs)
	}
	var rest []run
	for _, sh := range s.shapes {
		var err error
		sent := true
		switch {
		case t.canCopy(sh):
			err = tx.copy(ctx, t, sh, t.Name()+" ("+t.columnList(sh.given)+")", func() { tx.db.wal.wake(tx.db) })
		case t.canStage(sh, distinctKeys):
			sent, err = tx.stage(ctx, t, sh)
		default:
			sent = false
		}
		if err != nil {
			return err
		}
		for i := 0; !sent && i < len(sh.rows); i++ {
			rest = append(rest, run{sh.rows[i], sh})
		}
	}
	return tx.pipe(ctx, t, rest)
}

func (s *shaper) orderMatters(distinctKeys bool) bool {
	t := s.table
	if t.upsert {
		return len(s.shapes) > 1 && (!distinctKeys || !t.keysAreIndependent())
	}
	return len(s.shapes) > 1 && (t.layout.Triggers || t.layout.SelfReferences != "")
}

func (t *Table) canCopy(sh *shape) bool {
	parsed := func(i int) bool { return t.columns[i].codec.text }
	return !t.upsert && !t.layout.Intercepted && len(sh.given) > 0 && !slices.ContainsFunc(sh.given, parsed)
}

func (t *Table) canStage(sh *shape, distinctKeys bool) bool {
	// A reference to a later row must not pass or fail by the size of its batch.
	return t.layout.MayStage && t.layout.SelfReferences != "immediate" && len(sh.given) > 0 &&
		countRows(sh.rows) >= minStagedRows && (distinctKeys || !t.updatesFirst(sh))
}

// keysAreIndependent reports whether rows with different keys may change places.
func (t *Table) keysAreIndependent() bool {
	return !t.layout.Triggers && t.layout.SelfReferences == "" && t.layout.UniqueIndexes == 1
}

// showsRepeats reports whether rows that have one key have the same bytes for it.
func (t *Table) showsRepeats(rows []span) bool {
	return !t.layout.Triggers && !slices.ContainsFunc(t.key, func(i int) bool {
		return !t.columns[i].codec.exact || t.columns[i].LooseCollation || anyAbsent(rows, i)
	})
}

// firstOfEachKey divides rows, keeping their order. Two keys with one hash only
// put a row off to a later round.
func (t *Table) firstOfEachKey(rows []span) (first, later []span) {
	encoder := newEncoder(t, t.key)
	seed, seen := maphash.MakeSeed(), make(map[uint64]struct{}, countRows(rows))
	for _, part := range rows {
		row := part.from
		for key := range encoder.each(part) {
			known := len(seen)
			if seen[maphash.Bytes(seed, key)] = struct{}{}; len(seen) > known {
				first = appendSpan(first, span{part.block, row, row + 1})
			} else {
				later = appendSpan(later, span{part.block, row, row + 1})
			}
			row++
		}
	}
	return first, later
}
