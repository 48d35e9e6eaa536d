package pgcopy

import (
	"iter"
	"slices"

	"millrace/batch"
)

const (
	// tileBytes of encoded rows stay in a core's cache.
	tileBytes = 48 << 10
	// minTileRows make each column's loop, and its first miss in the cache, worth starting.
	minTileRows = 64
	// overrun is how far past its end the writing of a value may scribble.
	overrun = 32
)

// An encoder turns chosen columns of a table into rows, a tile of them at a time.
//
// Each row has a slot with room for the most that it could need. So one tight loop
// a column can add its value to every row, with no pass to measure the values first.
//
//	| row 0 ....... spare | row 1 ..... spare | row 2 ......... spare |
//	starts[0]    ends[0]  starts[1]  ends[1]
type encoder struct {
	sources []source
	// prefix starts every row. It has two bytes at most.
	prefix []byte

	columns  []int
	block    *batch.Block
	tileRows int

	slots        []byte
	starts, ends []int
	before       []int // ends, before a column that has NULLs
}

func newEncoder(t *Table, columns []int) *encoder {
	e := &encoder{columns: columns, sources: make([]source, len(columns))}
	for place, i := range columns {
		e.sources[place].codec = t.columns[i].codec
	}
	return e
}

// next encodes the first rows of a span, at least one, and takes them off it.
func (e *encoder) next(part *span) (rows int) {
	if part.block != e.block {
		e.block = part.block
		for place, i := range e.columns {
			e.sources[place].point(&part.block.Columns[i])
		}
		e.sizeTiles()
	}
	rows = min(part.to-part.from, e.tileRows)
	e.encode(part.from, part.from+rows)
	part.from += rows
	return rows
}

// each yields the rows of a span, each valid until the next.
func (e *encoder) each(part span) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for part.from < part.to {
			for i := range e.next(&part) {
				if !yield(e.row(i)) {
					return
				}
			}
		}
	}
}

// row returns a row of the tile, which the next tile overwrites.
func (e *encoder) row(i int) []byte { return e.slots[e.starts[i]:e.ends[i]] }

func (e *encoder) sizeTiles() {
	rowBytes := overrun
	for i := range e.sources {
		column := e.sources[i].column
		rowBytes += 4 + column.Size()/max(1, column.Len)
	}
	e.tileRows = max(minTileRows, tileBytes/rowBytes)
}

func (e *encoder) encode(from, to int) {
	e.layOut(from, to)
	for i := range e.sources {
		s := &e.sources[i]
		if s.nulls == nil {
			s.put(e.slots, e.ends, from)
			continue
		}
		// Writing placeholders and then NULLs over them keeps the test out of every loop.
		e.before = append(e.before[:0], e.ends...)
		s.put(e.slots, e.ends, from)
		for row, null := range s.nulls[from:to] {
			if null != 0 {
				be.PutUint32(e.slots[e.before[row]:], nullLength)
				e.ends[row] = e.before[row] + 4
			}
		}
	}
}

// layOut gives each row its slot and its prefix.
func (e *encoder) layOut(from, to int) {
	rows, fixed := to-from, len(e.prefix)+overrun
	starts, ends := slices.Grow(e.starts[:0], rows)[:rows], slices.Grow(e.ends[:0], rows)[:rows]
	// At first, ends has the bytes of varying size up to the end of each row.
	clear(ends)
	for i := range e.sources {
		s := &e.sources[i]
		fixed += s.codec.op.fixedBytes()
		base, varying := s.prepare(from, to)
		for row, end := range varying {
			ends[row] += int(end - base)
		}
	}
	size := rows*fixed + ends[rows-1]
	slots := slices.Grow(e.slots[:0], size)[:size]
	var prefix [2]byte
	copy(prefix[:], e.prefix)
	at := 0
	for row, varying := range ends {
		*(*[2]byte)(slots[at:]) = prefix
		starts[row], ends[row] = at, at+len(e.prefix)
		at = (row+1)*fixed + varying
	}
	e.slots, e.starts, e.ends = slots, starts, ends
}
