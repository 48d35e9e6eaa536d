package cast

import (
	"slices"

	"millrace/batch"
	"millrace/convert/internal/kernel"
)

// union casts each run of rows with the cast of their member.
type union struct {
	// A member that makes no sense in the column has a problem in place of a cast.
	casts    []*Cast
	problems []*kernel.Problem
	run      Vector
}

func (c compiler) union(from *Type, to *batch.Type) (filler, error) {
	f := &union{casts: make([]*Cast, len(from.Elems)), problems: make([]*kernel.Problem, len(from.Elems))}
	for i, elem := range from.Elems {
		var err error
		if f.casts[i], err = c.cast(elem, to); err != nil {
			what := "is of type " + elem.String() + ", which cannot be stored as " + to.Name
			f.problems[i] = &kernel.Problem{Reason: kernel.Invalid, What: what, Fix: "make the column text"}
		}
	}
	if !slices.Contains(f.problems, nil) {
		return nil, senseless(from, to)
	}
	return f, nil
}

func (f *union) fill(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note {
	for start, end := 0, 1; start < v.Len; start, end = end, end+1 {
		if !v.given(start) {
			column.AppendZero()
			continue
		}
		member := v.Data[start]
		if problem := f.problems[member]; problem != nil {
			column.AppendZero()
			notes = refuseUnlessNull(v, start, column, problem, notes)
			continue
		}
		for end < v.Len && v.given(end) && v.Data[end] == member {
			end++
		}
		known := len(notes)
		f.run = v.Children[member].pick(v.Indexes[start:end], nil)
		notes = f.casts[member].Run(&f.run, column, notes)
		for i := known; i < len(notes); i++ {
			notes[i].Index += int32(start)
		}
	}
	return notes
}

func refuseUnlessNull(v *Vector, row int, column *batch.Column, problem *kernel.Problem, notes []kernel.Note) []kernel.Note {
	switch _, _, state := v.value(row); {
	case state == Given:
		return append(notes, kernel.Note{Index: int32(row), Kind: kernel.IsBad, Problem: problem})
	case column.Type.HoldsNull():
		return notes
	}
	return append(notes, kernel.Note{Index: int32(row), Kind: kernel.IsNull})
}

// variant gives every value to the member of its own kind.
type variant struct {
	member int
	values *Cast
	rows   []uint32
	given  Vector
}

func (c compiler) variant(from *Type, to *batch.Type) (filler, error) {
	best := -1
	for i, elem := range to.Elems {
		if (isOwnKind(from, elem) || from.isNested() && len(to.Elems) == 1) && (best < 0 || elem.Base().Width < to.Elems[best].Base().Width) {
			best = i
		}
	}
	if best < 0 {
		return c.text(from, to), nil // whose kernel chooses value by value
	}
	values, err := c.cast(from, to.Elems[best])
	return &variant{member: best, values: values}, err
}

// isOwnKind reports whether a column is of the values' kind, and as wide and as fine.
func isOwnKind(from *Type, to *batch.Type) bool {
	to = to.Base()
	kind := columnKinds[from.Kind]
	switch {
	case from.Kind == Binary || from.Kind == Null:
		return to.Kind == batch.String || from.Kind == Binary && to.Kind == batch.FixedString && to.Width == from.Width
	case from.Kind == UInt && to.Kind == batch.Int:
		return to.Width > from.Width
	case to.Kind != kind || from.Kind == JSON || from.Kind == Union:
		return false
	case from.Kind == Decimal:
		return to.Scale >= from.Scale && to.Precision-to.Scale >= from.Precision-from.Scale
	case from.Kind == Date:
		return to.Width == 4
	case from.Kind == Struct && to.Names != nil && !slices.Equal(from.Names, to.Names):
		return false
	}
	return to.Width >= min(from.Width, 8) && to.Scale >= from.Scale && slices.EqualFunc(from.Elems, to.Elems, isOwnKind)
}

func (f *variant) fill(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note {
	chosen := column.Extend(v.Len, 1)
	f.rows = f.rows[:0]
	for i := range chosen {
		if chosen[i] = batch.NullMember; v.given(i) {
			chosen[i], f.rows = byte(f.member), append(f.rows, uint32(i))
		}
	}
	known := len(notes)
	f.given = v.pick(f.rows, nil)
	notes = f.values.Run(&f.given, &column.Children[f.member], notes)
	for i := known; i < len(notes); i++ {
		notes[i].Index = int32(f.rows[notes[i].Index])
	}
	return notes
}
