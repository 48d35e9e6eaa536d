// Package shred is what the formats that come one typed record after another
// have in common. A format's Reader takes records apart into a tree of vectors,
// and a Decoder casts those to columns a tile at a time.
//
// Strings stay in the input until the tile is cast, and nothing refers to them after.
package shred

import (
	"encoding/binary"
	"fmt"
	"slices"

	"millrace/convert"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/kernel"
)

const (
	// MaxDepth is how deeply the records in a record may nest, as in Protobuf's own libraries.
	MaxDepth = 100
	// MaxValues bounds the values in a record. A byte of input can stand for many.
	MaxValues = 1 << 23
	// MaxVectorDepth is how deep a record can be and have vectors of its own. One
	// that is deeper, or inside itself, is read as JSON.
	MaxVectorDepth = 16
	// MaxVectors is the size of a tree past which further records are read as JSON too.
	MaxVectors = 10_000
)

// The faults that any format can find.
var (
	TooDeep = &convert.Reject{Reason: kernel.Limit, Problem: fmt.Sprintf("the record is nested more than %d deep", MaxDepth), Fix: "flatten it"}
	TooMany = &convert.Reject{Reason: kernel.Limit, Problem: fmt.Sprintf("the record has more than %d values", MaxValues), Fix: "split it"}
	TooLong = &convert.Reject{Reason: kernel.Limit, Problem: fmt.Sprintf("the record is larger than %d MiB", convert.MaxRecord>>20), Fix: "split it"}
)

// A Tree is the vectors of the records that have been read but not yet cast.
//
// While it is being filled, a vector's States may end at its last row without a
// value. The span of every list, even a null one, starts where the last ended.
type Tree struct {
	Root cast.Vector
	// Vectors counts the tree's vectors, for whoever builds it.
	Vectors int

	borrowing []*cast.Vector
	owning    []owner
}

type owner struct {
	vector *cast.Vector
	kept   int // the bytes that it had from the start
}

// Borrow says that the spans of v point into the input.
func (t *Tree) Borrow(v *cast.Vector) { t.borrowing = append(t.borrowing, v) }

// Own says that the spans of v point into what it has now, or is given by AddSpelled.
func (t *Tree) Own(v *cast.Vector) { t.owning = append(t.owning, owner{v, len(v.Data)}) }

// Records returns the root, ready to cast, given the input that was read.
func (t *Tree) Records(input []byte) *cast.Vector {
	for _, v := range t.borrowing {
		v.Data = input
	}
	completeStates(&t.Root)
	return &t.Root
}

// Clear forgets the records.
func (t *Tree) Clear() {
	Truncate(&t.Root, 0)
	for _, v := range t.borrowing {
		v.Data = nil
	}
	for _, o := range t.owning {
		o.vector.Data = o.vector.Data[:o.kept]
	}
}

// MoveAsJSON takes the one record out of the tree, and adds its JSON to v.
// It returns what that counts for towards MaxValues.
func (t *Tree) MoveAsJSON(v *cast.Vector, input []byte) (values int) {
	defer t.Clear()
	data := cast.AppendJSON(v.Data, t.Records(input), 0)
	if len(data) > convert.MaxRecord { // past which AppendJSON gives up
		return MaxValues + 1
	}
	return AddSpelled(v, data)
}

func completeStates(v *cast.Vector) {
	if len(v.States) > 0 {
		v.States = append(v.States, make([]cast.State, v.Len-len(v.States))...)
	}
	for i := range v.Children {
		completeStates(&v.Children[i])
	}
}

// Add8 adds a value of one byte.
func Add8(v *cast.Vector, n byte) {
	v.Data = append(v.Data, n)
	v.Len++
}

// Add32 adds a value of four bytes.
func Add32(v *cast.Vector, n uint32) {
	v.Data = append(v.Data, byte(n), byte(n>>8), byte(n>>16), byte(n>>24))
	v.Len++
}

// Add64 adds a value of eight bytes.
func Add64(v *cast.Vector, n uint64) {
	v.Data = binary.LittleEndian.AppendUint64(v.Data, n)
	v.Len++
}

// AddSpan adds a string, or a list.
func AddSpan(v *cast.Vector, start, size int) {
	v.Spans = append(v.Spans, cast.Span{Start: uint32(start), Size: uint32(size)})
	v.Len++
}

// AddSpelled adds the string that has been appended to v.Data to make data.
// It returns what that counts for towards MaxValues.
func AddSpelled(v *cast.Vector, data []byte) (values int) {
	size := len(data) - len(v.Data)
	AddSpan(v, len(v.Data), size)
	v.Data = data
	return size / (convert.MaxRecord / MaxValues)
}

// AddZero adds a zero or empty value in some state. A union's must not be Given.
func AddZero(v *cast.Vector, state cast.State) {
	switch t := v.Type; {
	case t.Width > 0:
		v.Data = append(v.Data, make([]byte, t.Width)...)
	case t.Kind == cast.Struct:
		for i := range v.Children {
			AddZero(&v.Children[i], cast.IsAbsent)
		}
	case t.Kind == cast.Union:
		v.Data, v.Indexes = append(v.Data, 0), append(v.Indexes, 0)
	case t.Kind == cast.List || t.Kind == cast.Map:
		v.Spans = append(v.Spans, cast.Span{Start: uint32(v.Children[0].Len)})
	case t.Kind != cast.Null:
		v.Spans = append(v.Spans, cast.Span{})
	}
	if state != cast.Given {
		v.States = append(append(v.States, make([]cast.State, v.Len-len(v.States))...), state)
	}
	v.Len++
}

// IsGiven reports whether a row has a value.
func IsGiven(v *cast.Vector, row int) bool {
	return row >= len(v.States) || v.States[row] == cast.Given
}

// Truncate keeps the first rows of v, and drops the rest even if they are half made.
func Truncate(v *cast.Vector, rows int) {
	rows = min(rows, v.Len)
	inner := rows
	switch t := v.Type; {
	case t.Width > 0:
		v.Data = v.Data[:rows*t.Width]
	case t.Kind == cast.Union:
		for row := v.Len - 1; row >= rows && rows > 0; row-- {
			if IsGiven(v, row) {
				Truncate(&v.Children[v.Data[row]], int(v.Indexes[row]))
			}
		}
		v.Data, v.Indexes = v.Data[:rows], v.Indexes[:rows]
	case t.Kind != cast.Struct && t.Kind != cast.Null:
		if v.Spans = v.Spans[:rows]; rows > 0 {
			inner = int(v.Spans[rows-1].Start + v.Spans[rows-1].Size)
		}
	}
	for i := 0; i < len(v.Children) && (v.Type.Kind != cast.Union || rows == 0); i++ {
		Truncate(&v.Children[i], inner)
	}
	v.Len, v.States = rows, v.States[:min(rows, len(v.States))]
}

// Nest makes v a vector of a nested kind, over children that have their types.
func Nest(v *cast.Vector, kind cast.Kind, names []string) {
	v.Type = &cast.Type{Kind: kind, Names: names}
	for i := range v.Children {
		v.Type.Elems = append(v.Type.Elems, v.Children[i].Type)
	}
}

// Weight returns how many values one of the type counts for, leaving out the elements of lists.
func Weight(t *cast.Type) int {
	weight := 1 + t.Width/16
	if t.Kind == cast.Struct || t.Kind == cast.Union {
		for _, elem := range t.Elems {
			weight += Weight(elem)
		}
	}
	return weight
}

// Labels is the names of an enum's values, which any number of vectors can share.
type Labels struct {
	text  []byte
	Spans []cast.Span
}

// NewLabels returns labels whose spans are in the order of the names.
func NewLabels(names []string) Labels {
	var l Labels
	for _, name := range names {
		l.Spans = append(l.Spans, cast.Span{Start: uint32(len(l.text)), Size: uint32(len(name))})
		l.text = append(l.text, name...)
	}
	l.text = slices.Clip(kernel.Pad(l.text)) // so that a vector which adds to it makes a copy
	return l
}

// SetLabels makes v a vector of text, in which the labels' spans hold.
func (t *Tree) SetLabels(v *cast.Vector, l Labels) {
	v.Type, v.Data = &cast.Type{Kind: cast.Text, Repetitive: true}, l.text
	t.Own(v)
}
