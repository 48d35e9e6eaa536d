package parquet

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"millrace/convert/internal/arrowvec"
	"millrace/convert/internal/cast"
)

// The physical types.
const (
	physicalBool = iota
	physicalInt32
	physicalInt64
	physicalInt96
	physicalFloat
	physicalDouble
	physicalBytes
	physicalFixed
)

// The logical types that change what a value means. Any other, such as a
// geometry or one that is newer than this list, is read as it is stored.
const (
	logicalString    = 1
	logicalMap       = 2
	logicalList      = 3
	logicalEnum      = 4
	logicalDecimal   = 5
	logicalDate      = 6
	logicalTime      = 7
	logicalTimestamp = 8
	logicalInterval  = 9
	logicalInteger   = 10
	logicalNull      = 11
	logicalJSON      = 12
	logicalUUID      = 14
	logicalFloat16   = 15
)

// The repetitions, other than required.
const optional, repeated = 1, 2

// converted gives the meaning of each annotation from before logical types.
var converted = [...]element{
	{logical: logicalString}, {logical: logicalMap}, {logical: logicalMap}, {logical: logicalList},
	{logical: logicalEnum}, {logical: logicalDecimal}, {logical: logicalDate},
	{logical: logicalTime, scale: 3}, {logical: logicalTime, scale: 6},
	{logical: logicalTimestamp, scale: 3, flag: true}, {logical: logicalTimestamp, scale: 6, flag: true},
	{logical: logicalInteger, bits: 8}, {logical: logicalInteger, bits: 16},
	{logical: logicalInteger, bits: 32}, {logical: logicalInteger, bits: 64},
	{logical: logicalInteger, bits: 8, flag: true}, {logical: logicalInteger, bits: 16, flag: true},
	{logical: logicalInteger, bits: 32, flag: true}, {logical: logicalInteger, bits: 64, flag: true},
	{logical: logicalJSON}, {}, {logical: logicalInterval},
}

// A node is a field or a part of one, as a vector sees it.
type node struct {
	typ *cast.Type
	levels
	children []*node
	// The node's leaves are those from leaf up to endLeaf. Any of them has its levels.
	leaf, endLeaf int
}

// levels says how a leaf's entries bear on a node. An entry starts a row of the
// node if its repetition level is at most repetition and its definition level at
// least present. That row has a value if the level is at least defined.
type levels struct{ repetition, present, defined byte }

func (l levels) inList() levels { return levels{l.repetition + 1, l.defined + 1, l.defined + 1} }

// A leaf is a column of the file.
type leaf struct {
	*node
	path     string
	physical int
	// width is the size of a stored value, or 0 if that varies.
	width int
}

// A schemaReader makes nodes of a footer's elements.
type schemaReader struct {
	rest   []element
	leaves []leaf
	path   []string
}

func readSchema(f *footer) (root *node, leaves []leaf) {
	r := schemaReader{rest: f.schema[1:]}
	root = r.group(f.schema[0], levels{})
	// Without the writer's own schema, which only refines ours, the values are still right.
	_ = cast.Guard(formatName, func() {
		stream := cast.Must(base64.StdEncoding.DecodeString(f.arrowSchema))
		message := bytes.TrimPrefix(stream, []byte("\xff\xff\xff\xff"))
		arrowvec.CheckMessage(message[4:][:binary.LittleEndian.Uint32(message)])
		refine(root.typ, arrowvec.TypeOf(cast.Must(ipc.NewReader(bytes.NewReader(stream), ipc.WithBodySizeLimit(1))).Schema()))
	})
	return root, r.leaves
}

// refine adds what only the Arrow schema in a file's footer says.
func refine(t, arrow *cast.Type) {
	switch {
	case arrow.Kind == cast.Duration && t.Kind == cast.Int && t.Width == 8:
		t.Kind, t.Scale = cast.Duration, arrow.Scale
	case arrow.Kind == cast.UUID && t.Kind == cast.Binary && t.Width == 16:
		t.Kind = cast.UUID
	case arrow.Kind != t.Kind || len(arrow.Elems) != len(t.Elems):
	case t.Zone != nil && arrow.Zone != nil, t.Width == int96Width:
		t.Zone = arrow.Zone
	default:
		t.Repetitive = arrow.Repetitive
		for i, elem := range t.Elems {
			if t.Kind != cast.Struct || t.Names[i] == arrow.Names[i] {
				refine(elem, arrow.Elems[i])
			}
		}
	}
}

// enter takes the next element, until leave is called.
func (r *schemaReader) enter() element {
	e := r.rest[0]
	if r.rest, r.path = r.rest[1:], append(r.path, e.name); len(r.path) > cast.MaxDepth {
		cast.Refuse("the field %q is nested more than %d deep; flatten it", r.path[0], cast.MaxDepth)
	}
	if e.logical == 0 && e.converted >= 0 && e.converted < len(converted) {
		meaning := converted[e.converted]
		if e.logical, e.bits, e.flag = meaning.logical, meaning.bits, meaning.flag; e.logical != logicalDecimal {
			e.scale = meaning.scale
		}
	}
	return e
}

func (r *schemaReader) leave() { r.path = r.path[:len(r.path)-1] }

func (r *schemaReader) field(l levels) *node {
	e := r.enter()
	defer r.leave()
	if e.repetition == repeated {
		return parent(cast.List, l, r.value(e, l.inList()))
	}
	if e.repetition == optional {
		l.defined++
	}
	n := r.value(e, l)
	// Whether a nested field needs room for nulls is for cast.Type.NoteNulls to say.
	n.typ.Nullable = e.repetition == optional && n.children == nil
	return n
}

func (r *schemaReader) value(e element, l levels) *node {
	switch {
	case e.children == 0:
		return r.leaf(e, l)
	case e.children > 1 || r.rest[0].repetition != repeated || e.logical != logicalList && e.logical != logicalMap:
		return r.group(e, l)
	}
	inner := r.enter()
	defer r.leave()
	switch {
	case e.logical == logicalMap && inner.children == 2:
		return parent(cast.Map, l, r.field(l.inList()), r.field(l.inList()))
	case inner.children != 1 || r.rest[0].repetition == repeated || inner.name == "array" || inner.name == e.name+"_tuple":
		return parent(cast.List, l, r.value(inner, l.inList())) // older writers have no level between list and element
	}
	return parent(cast.List, l, r.field(l.inList()))
}

func (r *schemaReader) group(e element, l levels) *node {
	var children []*node
	var names []string
	for range e.children {
		names = append(names, r.rest[0].name)
		children = append(children, r.field(l))
	}
	n := parent(cast.Struct, l, children...)
	n.typ.Names = names
	return n
}

func parent(kind cast.Kind, l levels, children ...*node) *node {
	n := &node{typ: &cast.Type{Kind: kind}, levels: l, children: children}
	for _, child := range children {
		n.typ.Elems, n.leaf, n.endLeaf = append(n.typ.Elems, child.typ), children[0].leaf, child.endLeaf
	}
	return n
}

const int96Width = 12

var physicalTypes = [...]cast.Type{
	physicalBool:  {Kind: cast.Bool, Width: 1},
	physicalInt32: {Kind: cast.Int, Width: 4}, physicalInt64: {Kind: cast.Int, Width: 8},
	physicalInt96: {Kind: cast.Timestamp, Width: int96Width, Scale: 9, Zone: time.UTC},
	physicalFloat: {Kind: cast.Float, Width: 4}, physicalDouble: {Kind: cast.Float, Width: 8},
	physicalBytes: {Kind: cast.Binary}, physicalFixed: {Kind: cast.Binary},
}

func (r *schemaReader) leaf(e element, l levels) *node {
	path := strings.Join(r.path, ".")
	if e.physical < 0 || e.physical >= len(physicalTypes) || e.physical == physicalFixed && (e.length < 1 || e.length > cast.MaxValue) {
		cast.Refuse("the Parquet field %q has no type that can be read", path)
	}
	t := physicalTypes[e.physical]
	if e.physical == physicalFixed {
		t.Width = e.length
	}
	n := &node{typ: &t, levels: l, leaf: len(r.leaves), endLeaf: len(r.leaves) + 1}
	r.leaves = append(r.leaves, leaf{n, path, e.physical, t.Width})
	if !annotate(&t, e) {
		cast.Refuse("the Parquet field %q has a logical type that does not suit how it is stored", path)
	}
	return n
}

// annotate turns a physical type into the element's logical type, and reports whether the two agree.
func annotate(t *cast.Type, e element) bool {
	isInt, isBytes, stored := t.Kind == cast.Int, t.Kind == cast.Binary, t.Width
	become := func(kind cast.Kind, suits bool) bool {
		t.Kind = kind
		return suits
	}
	switch e.logical {
	case logicalString, logicalEnum:
		return become(cast.Text, isBytes)
	case logicalJSON:
		return become(cast.JSON, isBytes)
	case logicalInteger:
		if t.Width = e.bits / 8; !e.flag {
			t.Kind = cast.UInt
		}
		return isInt && (t.Width == stored || stored == 4 && (e.bits == 8 || e.bits == 16))
	case logicalDecimal:
		if t.Precision, t.Scale = e.precision, e.scale; isBytes {
			t.Width = decimalWidth(stored, e.precision)
		}
		return become(cast.Decimal, (isInt || isBytes) && max(e.scale, -e.scale) <= cast.MaxScale)
	case logicalDate:
		return become(cast.Date, isInt && stored == 4)
	case logicalTime:
		t.Scale = e.scale
		return become(cast.Time, isInt && e.scale >= 3 && e.scale <= 9)
	case logicalTimestamp:
		if t.Scale = e.scale; e.flag {
			t.Zone = time.UTC
		}
		return become(cast.Timestamp, isInt && stored == 8 && e.scale >= 3 && e.scale <= 9)
	case logicalInterval:
		t.Width = 16
		return become(cast.Interval, isBytes && stored == 12)
	case logicalUUID:
		return become(cast.UUID, isBytes && stored == 16)
	case logicalFloat16:
		return become(cast.Float, isBytes && stored == 2)
	case logicalNull:
		*t = cast.Type{Kind: cast.Null}
	}
	return true
}

func decimalWidth(stored, precision int) int {
	switch {
	case stored > 16 || stored == 0 && precision > 38:
		return 32
	case stored > 8 || stored == 0:
		return 16
	case stored > 4:
		return 8
	}
	return 4
}
