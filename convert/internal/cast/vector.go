package cast

import "millrace/convert/internal/kernel"

// A State says whether a row of a vector has a value.
type State uint8

// The states.
const (
	Given State = iota
	IsNull
	// IsAbsent is a field that the record lacks, which takes the column's default.
	IsAbsent
)

// A Span is the bytes of a string in Vector.Data, or the elements of a list in
// its children. Its size is at most MaxValue, and has no flags.
type Span = kernel.Cell

// A Vector is a run of values of one type, laid out as the Kind constants say.
// A row without a value takes its place like any other, and what is there is
// ignored. The spans and indexes of the other rows must be in bounds.
type Vector struct {
	Type *Type
	Len  int
	// States has one entry a row, or none if every row has a value.
	States   []State
	Data     []byte
	Spans    []Span
	Children []Vector
	// Dictionary, if set, has the values, and Indexes has each row's place in it.
	// Then Data, Spans and Children are not used.
	Dictionary *Vector
	Indexes    []uint32
	// Stable says that Data outlives the block, whose columns may then borrow it.
	Stable bool
}

// NewVector returns an empty vector, with children to match its type.
func NewVector(t *Type) Vector {
	v := Vector{Type: t}
	for _, elem := range t.Elems {
		v.Children = append(v.Children, NewVector(elem))
	}
	return v
}

// Slice returns the rows from start to end, without copying them.
func (v *Vector) Slice(start, end int) Vector {
	s := *v
	if s.Len = end - start; s.Len == v.Len {
		return s
	}
	if len(v.States) > 0 {
		s.States = v.States[start:end]
	}
	switch t := v.Type; {
	case v.Dictionary != nil:
		s.Indexes = v.Indexes[start:end]
	case t.Width > 0:
		s.Data = v.Data[start*t.Width : end*t.Width]
	case t.Kind == Union:
		s.Data, s.Indexes = v.Data[start:end], v.Indexes[start:end]
	case t.Kind == Struct:
		s.Children = make([]Vector, len(v.Children))
		for i := range s.Children {
			s.Children[i] = v.Children[i].Slice(start, end)
		}
	case t.Kind != Null:
		s.Spans = v.Spans[start:end]
	}
	return s
}

// pick returns some rows of v, in any order, without copying them.
func (v *Vector) pick(rows []uint32, states []State) Vector {
	return Vector{Type: v.Type, Len: len(rows), States: states, Dictionary: v, Indexes: rows}
}

func (v *Vector) given(row int) bool { return len(v.States) == 0 || v.States[row] == Given }

// follow leads from a row through any dictionaries to its value.
func (v *Vector) follow(row int) (*Vector, int, State) {
	for v.given(row) {
		if v.Dictionary == nil {
			return v, row, Given
		}
		v, row = v.Dictionary, int(v.Indexes[row])
	}
	return v, 0, v.States[row]
}

// bytes returns a fixed-width value or a string, in a vector with no dictionary.
func (v *Vector) bytes(row int) []byte {
	if width := v.Type.Width; width > 0 {
		return v.Data[row*width:][:width]
	}
	return v.Spans[row].Raw(v.Data)
}

// A scratch is the memory for a rearranged vector, which is good until the next is made.
type scratch struct {
	vector   Vector
	states   []State
	indexes  []uint32
	data     []byte
	spans    []Span
	children []Vector
}

// shorten returns v with at most one dictionary, and with every state in its own States.
func (s *scratch) shorten(v *Vector) *Vector {
	last := v.Dictionary
	if last == nil || last.Dictionary == nil && len(last.States) == 0 {
		return v
	}
	s.states, s.indexes = Resize(s.states, v.Len), Resize(s.indexes, v.Len)
	for i := range v.Len {
		_, row, state := v.follow(i)
		s.indexes[i], s.states[i] = uint32(row), state
	}
	for last.Dictionary != nil {
		last = last.Dictionary
	}
	s.vector = last.pick(s.indexes, s.states)
	return &s.vector
}

// flatten returns a shortened vector without its dictionary. Its children may have their own.
func (s *scratch) flatten(v *Vector) *Vector {
	entries, t := v.Dictionary, v.Type
	if entries == nil {
		return v
	}
	flat := Vector{Type: t, Len: v.Len, States: v.States, Data: entries.Data, Children: entries.Children}
	switch {
	case t.Width > 0:
		s.data = Resize(s.data, v.Len*t.Width)
		gatherValues(s.data, entries.Data, t.Width, v.Indexes, v.States)
		flat.Data = s.data
	case t.Kind == Union:
		s.data, s.indexes = Resize(s.data, v.Len), Resize(s.indexes, v.Len)
		flat.Data, flat.Indexes = s.data, s.indexes
		gather(s.data, entries.Data, v.Indexes, v.States)
		gather(s.indexes, entries.Indexes, v.Indexes, v.States)
	case t.Kind == Struct:
		s.children = s.children[:0]
		for i := range entries.Children {
			s.children = append(s.children, entries.Children[i].pick(v.Indexes, v.States))
		}
		flat.Children = s.children
	case t.Kind != Null:
		s.spans = Resize(s.spans, v.Len)
		gather(s.spans, entries.Spans, v.Indexes, v.States)
		flat.Spans = s.spans
	}
	s.vector = flat
	return &s.vector
}
