package kernel

import (
	"encoding/binary"
	"slices"

	"millrace/batch"
)

// A Sieve takes out the cells that have no value. Each of those would stop a
// fast loop and cost a note, so where they are many, the others are better
// converted side by side and then spread out.
type Sieve struct {
	// fates is indexed by a cell's flags Absent and Null, or by slashN or empty.
	fates [8]fate
}

const slashN, empty = 4, 5

type fate struct {
	// kept is 1 for a cell that the kernel must see, and 0 for one that takes its type's zero.
	kept uint8
	// absent is 1 unless absence is Given.
	absent  uint8
	absence batch.Absence
	_       byte
}

// NewSieve returns the sieve of a column. It keeps any cell that the column would refuse.
func NewSieve(field *batch.Field, spellings *Spellings) Sieve {
	kept, zero := fate{kept: 1}, fate{}
	absent, null, blank := kept, kept, kept
	if t := field.Type; t.Spreads() && !field.Required {
		absent = fate{absent: 1, absence: batch.Omitted}
		switch {
		case t.HoldsNull():
			null, blank = zero, zero
		case field.HasDefault:
			null = fate{absent: 1, absence: batch.Defaulted}
			blank = null
		case t.Base().Kind == batch.String && !t.Base().Parsed && !slices.Contains(spellings.Nulls, ""):
			blank = zero
		}
	}
	return Sieve{[8]fate{kept, absent, null, absent, slashN: null, empty: blank}}
}

// Sift sets the first of places to those of the cells that it keeps, and marks
// to the absence of each cell. It counts both, and has no branch on either.
func (s *Sieve) Sift(in Input, cells []Cell, places []int32, marks []batch.Absence) (kept, absent int) {
	places, marks = places[:len(cells)], marks[:len(cells)]
	if in.Dialect != CSV && in.Dialect != TSV || len(in.Data) < 2 {
		for i, c := range cells {
			f := &s.fates[c.Size/Absent&3]
			places[kept], marks[i] = int32(i), f.absence
			kept, absent = kept+int(f.kept), absent+int(f.absent)
		}
		return kept, absent
	}
	// In TSV an empty field is text.
	src, last, isTSV := memoryOf(in.Data), uint32(len(in.Data)-2), oneIf(in.Dialect == TSV)
	for i, c := range cells {
		pair := binary.LittleEndian.Uint16((*[2]byte)(src.from(int(min(c.Start, last))).base)[:])
		isSlashN := oneIf(uint32(pair^('\\'|'N'<<8))|(c.Size&^Escaped^2) == 0)
		f := &s.fates[(c.Size/Absent&3|slashN*isSlashN|empty*oneIf(c.Size|isTSV == 0))&7]
		places[kept], marks[i] = int32(i), f.absence
		kept, absent = kept+int(f.kept), absent+int(f.absent)
	}
	return kept, absent
}

// IsWorthwhile judges a column by its first cells.
func (s *Sieve) IsWorthwhile(in Input, cells []Cell) bool {
	var places [32]int32
	var marks [len(places)]batch.Absence
	cells = cells[:min(len(cells), len(places))]
	kept, _ := s.Sift(in, cells, places[:], marks[:])
	return len(cells)-kept > len(cells)/12
}
