// Package cast turns vectors of typed values into columns, for every format
// whose values have types. The common pairs of types have a tight loop. Every
// other pair, and every value that a loop passes up, goes through the routines
// of package kernel, so that each rule for a value is still written once.
//
// A cast only reads its vector, and copies from it unless it is marked Stable.
// Casts keep scratch space, so each goroutine has its own.
package cast

import (
	"fmt"
	"slices"
	"strings"

	"millrace/batch"
	"millrace/convert/internal/kernel"
)

// A Cast fills columns of one type from vectors of another.
type Cast struct {
	values  filler
	scratch scratch
}

// A filler appends a value to column for each row of a shortened vector. A row
// whose state is not Given gets a placeholder and no note.
type filler interface {
	fill(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note
}

// Compile returns the cast for a pair of types, or says that the pair makes no sense.
func Compile(from *Type, to *batch.Type, spellings *kernel.Spellings) (*Cast, error) {
	// The user's spellings are for text that others wrote, not for what we spell.
	exact := *spellings
	exact.Nulls, exact.DecimalComma, exact.Grouped = []string{}, false, false
	return compiler{spellings, &exact}.cast(from, to)
}

// Run appends v to column, and to notes what Builder.Settle needs to know.
func (c *Cast) Run(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note {
	v = c.scratch.shorten(v)
	notes = c.values.fill(v, column, notes)
	holdsNull := column.Type.HoldsNull()
	for i, state := range v.States {
		if state == IsAbsent {
			notes = append(notes, kernel.Note{Index: int32(i), Kind: kernel.IsAbsent})
		} else if !holdsNull && state == IsNull {
			notes = append(notes, kernel.Note{Index: int32(i), Kind: kernel.IsNull})
		}
	}
	return notes
}

type compiler struct{ spellings, exact *kernel.Spellings }

func (c compiler) cast(from *Type, to *batch.Type) (*Cast, error) {
	values, err := c.filler(from, to)
	return &Cast{values: values}, err
}

func (c compiler) filler(from *Type, to *batch.Type) (filler, error) {
	switch {
	case from.Kind == Null:
		return placeholders{}, nil
	case to.Kind == batch.Nullable:
		values, err := c.filler(from, to.Elems[0])
		return nullable{values}, err
	case to.Kind == batch.LowCardinality:
		return c.lowCardinality(from, to)
	}
	flat, err := c.flatFiller(from, to)
	return &decoder{flat: flat, entries: batch.NewColumn(to)}, err
}

// flatFiller returns the filler for vectors that have no dictionary.
func (c compiler) flatFiller(from *Type, to *batch.Type) (filler, error) {
	switch {
	case from.Kind == Union && to.Kind != batch.JSON:
		return c.union(from, to)
	case to.Kind == batch.Variant:
		return c.variant(from, to)
	case from.isNested() && !to.Kind.IsFixed() && !to.Kind.IsString():
		return c.nested(from, to)
	}
	if f := c.fixed(from, to); f != nil {
		return f, nil
	}
	if !readsAsText(from, to) {
		return nil, senseless(from, to)
	}
	return c.text(from, to), nil
}

func senseless(from *Type, to *batch.Type) error {
	return fmt.Errorf("values of type %.200s cannot be stored as %s", from, to.Name)
}

// readsAsText reports whether the text of a value can mean the same in the column.
func readsAsText(from *Type, to *batch.Type) bool {
	is := func(kinds ...batch.Kind) bool { return slices.Contains(kinds, to.Kind) }
	if from.Kind == Binary && is(batch.Float) && to.Width == 2 {
		return false // ClickHouse exports a BFloat16 as its two bytes, which could pass for digits
	}
	if from.isBytes() || is(batch.String) {
		return true
	}
	if is(batch.JSON) {
		return !to.ObjectsOnly || from.Kind == Struct || from.Kind == Map || from.Kind == Union
	}
	switch from.Kind {
	case Bool:
		return is(batch.Enum, batch.FixedString)
	case Int, UInt, Float, Decimal:
		return is(batch.Bool, batch.Int, batch.UInt, batch.Float, batch.Decimal, batch.Numeric,
			batch.Date, batch.Timestamp, batch.Enum, batch.FixedString)
	case Time, Duration, Interval:
		return is(batch.Interval, batch.FixedString)
	}
	return is(batch.FixedString)
}

// countsSameUnit reports whether an integer column can take the count of a
// duration. ClickHouse's Interval types are integers that name their own unit.
func countsSameUnit(from *Type, to *batch.Type) bool {
	units := map[int]string{0: "Second", 3: "Millisecond", 6: "Microsecond", 9: "Nanosecond"}
	unit, named := strings.CutPrefix(to.Name, "Interval")
	return !named || unit == units[from.Scale]
}

type placeholders struct{}

func (placeholders) fill(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note {
	for range v.Len {
		column.AppendZero()
	}
	return notes
}

type nullable struct{ values filler }

func (f nullable) fill(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note {
	nulls := column.Extend(v.Len, 1)
	if len(v.States) == 0 {
		clear(nulls)
	}
	for i, state := range v.States {
		nulls[i] = byte(state|state>>1) & 1
	}
	kept := len(notes)
	notes = f.values.fill(v, &column.Children[0], notes)
	for _, note := range notes[kept:] {
		if note.Kind >= kernel.IsAbsent {
			nulls[note.Index] = 1
		}
		if note.Kind != kernel.IsNull {
			notes[kept] = note
			kept++
		}
	}
	return notes[:kept]
}
