// Package kernel turns fields of text into column values. Every format calls
// the same kernels, so each rule for a value is written once.
//
// A kernel runs down one column of cells. A tight loop takes the usual
// spelling, and hands anything else to one careful routine. A kernel always
// appends one value a cell, if only a placeholder, and leaves a Note on each
// cell that is null, bad or adjusted. The kernel around it, or the caller,
// decides what that means for the row.
//
// Kernels keep scratch space, so each goroutine has its own.
package kernel

import (
	"fmt"

	"millrace/batch"
	"millrace/convert/internal/scan"
)

// A Cell is the place of one field in Input.Data, without any quotes around it.
type Cell struct {
	Start uint32
	// Size is the length in bytes, plus flags.
	Size uint32
}

// The flags of a cell.
const (
	Quoted  = 1 << 31 // the text stood in quotes
	Escaped = 1 << 30 // the text has escapes of the input's syntax
	Null    = 1 << 29
	Absent  = 1 << 28

	// MaxSize is the longest text of a cell.
	MaxSize = 1<<28 - 1
)

// Raw returns the cell's bytes as they stand in data.
func (c Cell) Raw(data []byte) []byte { return data[c.Start : c.Start+c.Size&MaxSize] }

// plainSize returns the length of a cell that needs no special care, and a
// number above MaxSize for any other.
func (c Cell) plainSize() uint32 { return c.Size &^ Quoted }

// A Dialect says how an input escapes text and spells null.
type Dialect uint8

// The dialects.
const (
	Plain Dialect = iota // no escapes, and no text means null
	CSV
	TSV
	JSON
	Literal // the elements of an array, map or tuple that is written inside a field
)

// Input is what cells point into.
type Input struct {
	Data    []byte
	Dialect Dialect
	// Index, if set, is one of Data.
	Index *scan.Index
}

// A Kernel fills columns of one type.
type Kernel interface {
	// Run appends a value to column for each cell, and to notes what it has to
	// say about them, in any order.
	Run(in Input, cells []Cell, column *batch.Column, notes []Note) []Note
}

// A Note is a remark on one cell.
type Note struct {
	// Index is the cell's place among those given to Run.
	Index   int32
	Kind    NoteKind
	Problem *Problem
}

// A NoteKind says what a note is about.
type NoteKind uint8

// The kinds of note. After those from IsAbsent on, the value is a placeholder.
const (
	None     NoteKind = iota
	Rounded           // surplus decimal places
	Cut               // surplus second digits
	Repeated          // a local time that happened twice
	IsAbsent
	IsNull
	IsEmpty // an empty CSV field in a text column: null, or else the empty string
	IsBad
)

// A Problem says why a value was refused. What follows the value in a sentence.
type Problem struct {
	Reason    Reason
	What, Fix string
}

// Inexact is the problem of a value that Spellings.Exact refuses.
var Inexact = &Problem{Range, "has more digits than the column keeps", "widen the column, or do without --create or create_table, which forbid rounding"}

func invalid(what string) *Problem {
	return &Problem{Invalid, "is not " + what, "correct the value, or make the column text"}
}

func outOfRange(t *batch.Type, bounds string) *Problem {
	return &Problem{Range, fmt.Sprintf("does not fit %s (%s)", t.Name, bounds), "correct the value, or widen the column"}
}

// New returns the kernel for a type.
func New(t *batch.Type, spellings *Spellings) Kernel {
	switch t.Kind {
	case batch.Nullable:
		return &nullable{New(t.Elems[0], spellings)}
	case batch.LowCardinality:
		return &dictionary{values: New(t.Elems[0], spellings)}
	case batch.Array, batch.Map:
		return &list{composite: newComposite(t, spellings)}
	case batch.Tuple:
		return newTuple(t, spellings)
	case batch.Variant:
		return newVariant(t, spellings)
	}
	if t.Kind.IsString() {
		return newStrings(t, spellings)
	}
	return newFixed(t, spellings)
}

// nullable marks as NULL the cells in which the kernel inside finds no value.
type nullable struct{ values Kernel }

func (k *nullable) Run(in Input, cells []Cell, column *batch.Column, notes []Note) []Note {
	nulls := column.Extend(len(cells), 1)
	clear(nulls)
	kept := len(notes)
	notes = k.values.Run(in, cells, &column.Children[0], notes)
	for _, note := range notes[kept:] {
		if note.Kind >= IsAbsent {
			nulls[note.Index] = 1
		}
		if !note.Kind.isNull() {
			notes[kept] = note
			kept++
		}
	}
	return notes[:kept]
}

func (k NoteKind) isNull() bool { return k == IsNull || k == IsEmpty }
