package parquet

import (
	"slices"

	"millrace/convert/internal/buffer"
	"millrace/convert/internal/cast"
)

// An assembler makes the vector of a node from the slices of its leaves, and owns its memory.
type assembler struct {
	*node
	children []assembler

	vector  cast.Vector
	vectors []cast.Vector
	states  []cast.State
	spans   []cast.Span

	// A leaf has these too.
	levelsOf
	dense   cast.Vector
	indexes []uint32
	data    []byte
}

// levelsOf has the levels of a leaf's entries. Either list is empty if all its
// levels are alike: no entry repeats, or every one has a value.
type levelsOf struct {
	entries                  int
	repetitions, definitions []byte
}

func newAssembler(n *node) assembler {
	a := assembler{node: n, vectors: make([]cast.Vector, len(n.children))}
	for _, child := range n.children {
		a.children = append(a.children, newAssembler(child))
	}
	return a
}

// assemble sets the vector, and returns the levels of the node's first leaf.
func (a *assembler) assemble(leaves []slice) *levelsOf {
	if a.children == nil {
		a.assembleLeaf(leaves[a.leaf])
		return &a.levelsOf
	}
	var first *levelsOf
	for i := len(a.children) - 1; i >= 0; i-- {
		first = a.children[i].assemble(leaves)
		a.vectors[i] = a.children[i].vector
	}
	a.vector = cast.Vector{Type: a.typ, Children: a.vectors}
	a.findRows(first)
	want := a.vector.Len
	if a.typ.Kind != cast.Struct {
		want = a.findElements(first, a.children[0].levels)
	}
	if slices.ContainsFunc(a.vectors, func(v cast.Vector) bool { return v.Len != want }) {
		panic("the parts of a field differ in length")
	}
	return first
}

// findRows sets the vector's length and states.
func (a *assembler) findRows(l *levelsOf) {
	if a.vector.Len = l.entries; len(l.definitions) == 0 {
		return
	}
	states, rows, defined := cast.Resize(a.states, l.entries), 0, a.defined
	if len(l.repetitions) == 0 {
		for i, level := range l.definitions[:len(states)] {
			states[i] = cast.State(uint32(int32(level)-int32(defined)) >> 31) // IsNull if below
		}
		rows = len(states)
	}
	for i, repetition := range l.repetitions {
		if level := l.definitions[i]; repetition <= a.repetition && level >= a.present {
			states[rows] = cast.State(uint32(int32(level)-int32(defined)) >> 31)
			rows++
		}
	}
	if a.states, a.vector.Len = states[:rows], rows; slices.Contains(a.states, cast.IsNull) {
		a.vector.States = a.states
	}
}

// findElements sets the spans of a list, and returns the number of elements.
func (a *assembler) findElements(l *levelsOf, element levels) int {
	spans, count := a.spans[:0], uint32(0)
	for i, repetition := range l.repetitions {
		level := l.definitions[i]
		if repetition <= a.repetition && level >= a.present {
			spans = append(spans, cast.Span{Start: count})
		}
		if repetition <= element.repetition && level >= element.present {
			spans[len(spans)-1].Size++
			count++
		}
	}
	a.spans, a.vector.Spans = spans, spans
	return int(count)
}

func (a *assembler) assembleLeaf(s slice) {
	a.joinLevels(s)
	a.vector = cast.Vector{Type: a.typ}
	a.findRows(&a.levelsOf)
	v := &a.vector
	if a.typ.Kind == cast.Null {
		a.states = cast.Resize(a.states, v.Len)
		fill(a.states, cast.IsNull)
		v.States = a.states
		return
	}
	a.joinValues(s)
	rows, states := v.Len, v.States
	switch *v = a.dense; {
	case v.Len == rows:
	case len(states) == 0:
		panic("a page has the wrong number of values")
	case v.Dictionary != nil:
		a.indexes = spread(a.indexes, v.Indexes, states)
		v.Indexes = a.indexes
	case a.typ.Width == 0:
		a.spans = spread(a.spans, v.Spans, states)
		v.Spans = a.spans
	default:
		a.indexes = cast.Resize(a.indexes, rows)
		next := uint32(0)
		for i, state := range states {
			a.indexes[i], next = next, next+uint32(cast.IsNull-state)
		}
		if *v = (cast.Vector{Type: a.typ, Dictionary: &a.dense, Indexes: a.indexes}); int(next) != a.dense.Len {
			panic("a page has the wrong number of values")
		}
	}
	v.Len, v.States = rows, states
}

// spread moves values, which may be in dst already, to the rows that have one.
func spread[T any](dst, values []T, states []cast.State) []T {
	dst = cast.Resize(dst, len(states))
	next := len(values)
	for i := len(states) - 1; i >= 0; i-- {
		var value T
		if states[i] == cast.Given {
			next--
			value = values[next]
		}
		dst[i] = value
	}
	if next != 0 {
		panic("a page has the wrong number of values")
	}
	return dst
}

func (a *assembler) joinLevels(s slice) {
	l := &a.levelsOf
	l.entries, l.repetitions, l.definitions = 0, l.repetitions[:0], l.definitions[:0]
	needed := a.repetition > 0 || slices.ContainsFunc(s.segments, func(s segment) bool { return s.definitionLevels != nil })
	for _, s := range s.segments {
		if l.entries += s.end - s.start; a.repetition > 0 {
			l.repetitions = append(l.repetitions, s.repetitionLevels[s.start:s.end]...)
		}
		if known := len(l.definitions); s.definitionLevels != nil {
			l.definitions = append(l.definitions, s.definitionLevels[s.start:s.end]...)
		} else if needed {
			l.definitions = grow(l.definitions, s.end-s.start)
			fill(l.definitions[known:], a.defined)
		}
	}
}

func grow[T any](s []T, n int) []T { return slices.Grow(s, n)[:len(s)+n] }

// joinValues sets dense to the values of the entries that have one.
func (a *assembler) joinValues(s slice) {
	indexed := !slices.ContainsFunc(s.segments, func(s segment) bool { return !s.usesDictionary() })
	a.indexes, a.spans, a.data, a.dense = a.indexes[:0], a.spans[:0], a.data[:0], cast.Vector{Type: a.typ}
	for _, segment := range s.segments {
		first, count := segment.countValues(0, segment.start), segment.countValues(segment.start, segment.end)
		switch a.dense.Len += count; {
		case count == 0:
		case segment.usesDictionary():
			known := len(a.indexes)
			a.indexes = grow(a.indexes, count)
			if segment.decodeIndexes(a.indexes[known:], first) >= s.dictionary.entries {
				panic("a dictionary index is out of bounds")
			}
			if !indexed {
				a.appendIndexed(&s.dictionary.values, a.indexes[known:])
			}
		case len(s.segments) == 1:
			a.dense = segment.values.Slice(first, first+count)
			return
		default:
			a.appendValues(&segment.values, first, first+count)
		}
	}
	if indexed && a.dense.Len > 0 {
		a.dense.Dictionary, a.dense.Indexes = &s.dictionary.values, a.indexes
		return
	}
	if a.typ.Width == 0 {
		a.data = grow(a.data, buffer.Spare)
	}
	a.dense.Data, a.dense.Spans = a.data, a.spans
}

func (a *assembler) appendIndexed(dictionary *cast.Vector, indexes []uint32) {
	for _, index := range indexes {
		a.appendValues(dictionary, int(index), int(index)+1)
	}
}

func (a *assembler) appendValues(v *cast.Vector, start, end int) {
	if width := a.typ.Width; width > 0 {
		a.data = append(a.data, v.Data[start*width:end*width]...)
		return
	}
	// A page's strings are in order, so they are copied with whatever lies between them.
	spans := v.Spans[start:end]
	from, last := spans[0].Start, spans[len(spans)-1]
	shift := uint32(len(a.data)) - from
	if a.data = append(a.data, v.Data[from:last.Start+last.Size]...); len(a.data) > 4*cast.MaxValue {
		cast.Refuse("a few rows hold more than 1 GiB of text; write the file with smaller pages or values")
	}
	for _, span := range spans {
		a.spans = append(a.spans, cast.Span{Start: span.Start + shift, Size: span.Size})
	}
}
