package cast

import (
	"fmt"
	"slices"
	"sort"
	"strconv"

	"millrace/batch"
	"millrace/convert/internal/kernel"
)

// nested returns the filler of an array, map or tuple.
func (c compiler) nested(from *Type, to *batch.Type) (filler, error) {
	isPair := func(t *Type) bool { return t.Kind == Struct && len(t.Elems) == 2 }
	switch {
	case from.Kind == Struct && to.Kind == batch.Tuple:
		return c.tuple(from, to)
	case from.Kind == List && to.Kind == batch.Array, from.Kind == Map && to.Kind == batch.Map:
		return c.list(from.Elems, to, &list{})
	case from.Kind == List && isPair(from.Elems[0]) && to.Kind == batch.Map:
		return c.list(from.Elems[0].Elems, to, &list{unpair: true})
	case from.Kind == Map && to.Kind == batch.Array && to.Elems[0].Kind == batch.Tuple:
		pair := &Type{Kind: Struct, Elems: from.Elems, Names: []string{"1", "2"}}
		return c.list([]*Type{pair}, to, &list{pair: pair})
	case to.Kind == batch.Array || from.Kind == List && to.Kind == batch.Map || from.contains(Binary):
		return nil, senseless(from, to)
	}
	return c.text(from, to), nil // a struct as a map; a list or a map as a tuple
}

// A part fills one child of a composite column.
type part struct {
	*Cast
	vector Vector
	text   []byte
}

// run casts the part's vector, and makes its notes notes on the rows that rowOf names.
func (p *part) run(column *batch.Column, notes []kernel.Note, rowOf func(element int32) int32) []kernel.Note {
	kept := len(notes)
	notes = p.Run(&p.vector, column, notes)
	for _, note := range notes[kept:] {
		if note.Kind == kernel.IsAbsent { // which leaves its type's zero
			continue
		}
		if note.Problem != nil {
			p.text = AppendText(p.text[:0], &p.vector, int(note.Index))
		}
		notes[kept] = kernel.AboutElement(note, p.text)
		notes[kept].Index = rowOf(note.Index)
		kept++
	}
	return notes[:kept]
}

// list fills an array or a map.
type list struct {
	parts []part
	// A map's keys and values may be paired into structs, or a list's structs taken apart.
	pair   *Type
	unpair bool
	fields [2]field
	rows   []uint32
}

func (c compiler) list(elems []*Type, to *batch.Type, f *list) (filler, error) {
	for i, elem := range elems {
		cast, err := c.cast(elem, to.Elems[i])
		if err != nil {
			return nil, err
		}
		f.parts = append(f.parts, part{Cast: cast})
	}
	return f, nil
}

func (f *list) fill(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note {
	base, firstRow := uint64(column.Children[0].Len), column.Len
	column.Ends = appendEnds(column.Ends, v, base)
	column.Len += v.Len
	ends := column.Ends[firstRow:]
	start, end, touch := extent(v)
	if !touch {
		f.listRows(v)
	}
	for i := range f.parts {
		p := &f.parts[i]
		if elements := f.elements(v, i); touch {
			p.vector = elements.Slice(start, end)
		} else {
			p.vector = elements.pick(f.rows, nil)
		}
		notes = p.run(&column.Children[i], notes, func(element int32) int32 {
			return int32(sort.Search(len(ends), func(row int) bool { return ends[row] > base+uint64(element) }))
		})
	}
	return notes
}

func (f *list) elements(v *Vector, part int) *Vector {
	switch {
	case f.unpair:
		return f.fields[part].of(&v.Children[0], part, IsNull)
	case f.pair != nil:
		f.fields[0].vector = Vector{Type: f.pair, Len: v.Children[0].Len, Children: v.Children}
		return &f.fields[0].vector
	}
	return &v.Children[part]
}

func (f *list) listRows(v *Vector) {
	f.rows = f.rows[:0]
	for i, span := range v.Spans {
		for n := uint32(0); n < span.Size && v.given(i); n++ {
			f.rows = append(f.rows, span.Start+n)
		}
	}
}

// A field is the memory for one field of a struct.
type field struct {
	short, flat scratch
	vector      Vector
	states      []State
}

// of returns a struct's field, which has the state missing where the struct has no value.
func (f *field) of(parent *Vector, i int, missing State) *Vector {
	parent = f.flat.flatten(f.short.shorten(parent))
	child := &parent.Children[i]
	if len(parent.States) == 0 {
		return child
	}
	f.states = Resize(f.states, parent.Len)
	clear(f.states[copy(f.states, child.States):])
	for row, state := range parent.States {
		if state != Given {
			f.states[row] = missing
		}
	}
	f.vector = *child
	f.vector.States = f.states
	return &f.vector
}

type tuple struct{ members []member }

// A member with no cast is one that the struct lacks.
type member struct {
	part
	field  field
	source int
}

func (c compiler) tuple(from *Type, to *batch.Type) (filler, error) {
	f := &tuple{members: make([]member, len(to.Elems))}
	numbered := true // as ClickHouse exports a tuple without names
	for i, name := range from.Names {
		numbered = numbered && name == strconv.Itoa(i+1)
	}
	inOrder := to.Names == nil || numbered
	if inOrder && len(from.Elems) != len(to.Elems) {
		return nil, senseless(from, to)
	}
	for i, name := range from.Names {
		at := i
		if !inOrder {
			at = findName(to.Names, name)
		}
		if at < 0 || f.members[at].Cast != nil {
			return nil, fmt.Errorf("%s has no member for the field %q", to.Name, name)
		}
		cast, err := c.cast(from.Elems[i], to.Elems[at])
		if err != nil {
			return nil, err
		}
		f.members[at].Cast, f.members[at].source = cast, i
	}
	return f, nil
}

func findName(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	name = kernel.FoldName(name)
	return slices.IndexFunc(names, func(other string) bool { return kernel.FoldName(other) == name })
}

func (f *tuple) fill(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note {
	column.Len += v.Len
	for i := range f.members {
		m := &f.members[i]
		if m.Cast == nil {
			placeholders{}.fill(v, &column.Children[i], nil)
			continue
		}
		m.vector = *m.field.of(v, m.source, IsAbsent)
		notes = m.run(&column.Children[i], notes, func(row int32) int32 { return row })
	}
	return notes
}
