package arrowvec

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"millrace/convert/internal/buffer"
	"millrace/convert/internal/cast"
)

const intervalWidth = 16

// A Loader makes vectors of the rows of record batches of one type.
type Loader struct {
	root node
	hash uint64
}

// A node loads the arrays of one type, and owns the memory of their vector.
type node struct {
	typ      *cast.Type
	children []node
	// values loads the dictionary or the runs of an array that is encoded.
	values *encoded

	vector  cast.Vector
	vectors []cast.Vector
	states  []cast.State
	spans   []cast.Span
	indexes []uint32
	data    []byte
}

// A pass is what the nodes share while they load one vector.
type pass struct {
	// hash, if set, takes in all that decides the values.
	hash   *uint64
	stable bool
}

// NewLoader returns a loader for the records of a struct type.
func NewLoader(t *cast.Type) *Loader { return &Loader{root: newNode(t)} }

func newNode(t *cast.Type) node {
	n := node{typ: t, vectors: make([]cast.Vector, len(t.Elems))}
	for _, elem := range t.Elems {
		n.children = append(n.children, newNode(elem))
	}
	return n
}

// Load returns some rows of the wanted fields, good until the next call. Stable
// says that the batch will outlive the columns that are made of them.
func (l *Loader) Load(batch arrow.RecordBatch, start, end int, stable bool, wanted func(field int) bool) *cast.Vector {
	return l.load(batch, start, end, pass{stable: stable}, wanted)
}

// LoadHashed is Load for all fields, and also digests them.
func (l *Loader) LoadHashed(batch arrow.RecordBatch, start, end int, stable bool) (*cast.Vector, uint64) {
	l.hash = 0
	v := l.load(batch, start, end, pass{&l.hash, stable}, func(int) bool { return true })
	return v, l.hash
}

func (l *Loader) load(batch arrow.RecordBatch, start, end int, p pass, wanted func(int) bool) *cast.Vector {
	root := &l.root
	for i, column := range batch.Columns() {
		if wanted(i) {
			root.vectors[i] = *root.children[i].load(column.Data(), start, end, p)
		}
	}
	root.vector = cast.Vector{Type: root.typ, Len: end - start, Children: root.vectors}
	return &root.vector
}

// see adds values to the hash, and returns them.
func see[T any](p pass, values []T) []T {
	if p.hash != nil && len(values) > 0 {
		var pair [16]byte
		data := unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*int(unsafe.Sizeof(values[0])))
		*p.hash = xxh3.Hash(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(pair[:0], *p.hash), xxh3.Hash(data)))
	}
	return values
}

// bufferOf returns an array's buffer, with no capacity for a wrong offset to reach into.
func bufferOf[T any](data arrow.ArrayData, i int) []T {
	if b := data.Buffers()[i]; b != nil {
		return cast.View[T](b.Bytes())
	}
	return nil
}

func storageOf(data arrow.ArrayData) arrow.DataType {
	if extension, ok := data.DataType().(arrow.ExtensionType); ok {
		return extension.StorageType()
	}
	return data.DataType()
}

func (n *node) load(data arrow.ArrayData, start, end int, p pass) *cast.Vector {
	n.vector = cast.Vector{Type: n.typ, Len: end - start, Children: n.vectors, Stable: p.stable}
	if start == end {
		n.vector = cast.NewVector(n.typ)
		return &n.vector
	}
	if start < 0 || start > end || end > data.Len() {
		panic("an offset is out of bounds")
	}
	if end-start > cast.MaxValue {
		cast.Refuse("a list or dictionary has more than %d entries", cast.MaxValue)
	}
	start, end = start+data.Offset(), end+data.Offset()
	n.loadStates(data, start, p)
	switch dt := storageOf(data).(type) {
	case *arrow.DictionaryType:
		n.loadDictionary(data, dt, start, end, p)
	case *arrow.RunEndEncodedType:
		n.loadRuns(data, start, end, p)
	case arrow.UnionType:
		n.loadUnion(data, dt, start, end, p)
	case *arrow.StructType:
		n.loadChildren(data.Children(), start, end, p)
	case arrow.ListLikeType:
		n.loadList(data, dt, start, end, p)
	case arrow.BinaryViewDataType:
		n.loadViews(data, start, end, p)
	case arrow.BinaryDataType:
		n.loadStrings(data, dt, start, end, p)
	case arrow.FixedWidthDataType:
		n.loadFixed(data, dt, start, end, p)
	}
	return &n.vector
}

func (n *node) loadStates(data arrow.ArrayData, start int, p pass) {
	switch v := &n.vector; {
	case n.typ.Kind == cast.Null:
		n.states = cast.Resize(n.states, v.Len)
		for i := range n.states {
			n.states[i] = cast.IsNull
		}
		v.States = n.states
	case data.NullN() != 0 && len(data.Buffers()) > 0 && data.Buffers()[0] != nil:
		n.states = cast.Resize(n.states, v.Len)
		cast.ExpandBits(n.states, bufferOf[byte](data, 0), start, true)
		if slices.Contains(n.states, cast.IsNull) {
			v.States = see(p, n.states)
		}
	}
}

func (n *node) given(row int) bool {
	return len(n.vector.States) == 0 || n.vector.States[row] == cast.Given
}

func (n *node) loadChildren(children []arrow.ArrayData, start, end int, p pass) {
	for i := range n.children {
		n.vectors[i] = *n.children[i].load(children[i], start, end, p)
	}
}

func (n *node) loadFixed(data arrow.ArrayData, dt arrow.FixedWidthDataType, start, end int, p pass) {
	v, width := &n.vector, dt.BitWidth()/8
	if dt.ID() == arrow.BOOL {
		n.data = cast.Resize(n.data, v.Len)
		cast.ExpandBits(n.data, bufferOf[byte](data, 1), start, false)
		v.Data, v.Stable = see(p, n.data), false
		return
	}
	v.Data = see(p, bufferOf[byte](data, 1)[start*width:end*width])
	switch {
	case width == 0:
		n.spans = append(n.spans[:0], make([]cast.Span, v.Len)...)
		v.Spans = n.spans
	case n.typ.Kind == cast.Bool: // in which any number but 0 is true
		n.data = n.data[:0]
		for _, b := range v.Data {
			n.data = append(n.data, min(b, 1))
		}
		v.Data, v.Stable = n.data, false
	case n.typ.Kind == cast.Interval && width < intervalWidth:
		n.data = widenIntervals(n.data[:0], cast.View[int32](v.Data), width == 4)
		v.Data, v.Stable = n.data, false
	}
}

// widenIntervals takes counts of months, or else pairs of days and milliseconds.
func widenIntervals(dst []byte, numbers []int32, months bool) []byte {
	for i := 0; i < len(numbers); i++ {
		monthsAndDays, nanos := uint64(uint32(numbers[i])), int64(0)
		if !months {
			i++
			monthsAndDays, nanos = monthsAndDays<<32, int64(numbers[i])*1e6
		}
		dst = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, monthsAndDays), uint64(nanos))
	}
	return dst
}

func isLarge(dt arrow.DataType) bool { return dt.Layout().Buffers[1].ByteWidth == 8 }

// loadOffsets sets spans that count from the first offset, and returns that and the last.
func (n *node) loadOffsets(data arrow.ArrayData, large bool, start, end int, p pass) (first, last int) {
	n.spans = cast.Resize(n.spans, end-start)
	n.vector.Spans = n.spans
	if large {
		return spansOf(n.spans, see(p, bufferOf[int64](data, 1)[start:end+1]))
	}
	return spansOf(n.spans, see(p, bufferOf[int32](data, 1)[start:end+1]))
}

func spansOf[T int32 | int64](spans []cast.Span, offsets []T) (first, last int) {
	base, at := int64(offsets[0]), int64(offsets[0])
	var sizes int64
	for i, next := range offsets[1:][:len(spans)] {
		size := int64(next) - at
		spans[i] = cast.Span{Start: uint32(at - base), Size: uint32(size)}
		at, sizes = int64(next), sizes|size
	}
	if sizes < 0 {
		panic("offsets run backwards")
	}
	checkSize(sizes, at-base)
	return int(base), int(at)
}

// checkSize takes the size of one value, or several that are ORed, and that of them all.
func checkSize(one, all int64) {
	if one > cast.MaxValue || all >= 1<<32-buffer.Spare {
		cast.Refuse("a string or list is longer than %d MiB; split it", (cast.MaxValue+1)>>20)
	}
}

func (n *node) loadStrings(data arrow.ArrayData, dt arrow.DataType, start, end int, p pass) {
	first, last := n.loadOffsets(data, isLarge(dt), start, end, p)
	all := bufferOf[byte](data, 2)
	see(p, all[first:last])
	n.vector.Data = all[first:min(last+buffer.Spare, len(all))]
}

// loadViews copies strings together, since views may point into many buffers.
func (n *node) loadViews(data arrow.ArrayData, start, end int, p pass) {
	const viewSize, inlineSize = 16, 12
	views := bufferOf[byte](data, 1)[start*viewSize : end*viewSize]
	n.spans, n.data = cast.Resize(n.spans, end-start), n.data[:0]
	for i := range n.spans {
		view, text := views[i*viewSize:][:viewSize], []byte(nil)
		switch fields := cast.View[uint32](view); {
		case !n.given(i):
		case fields[0] <= inlineSize:
			text = view[4:][:fields[0]]
		default:
			text = bufferOf[byte](data, 2+int(fields[2]))[fields[3]:][:fields[0]]
		}
		checkSize(int64(len(text)), int64(len(n.data)+len(text)))
		n.spans[i] = cast.Span{Start: uint32(len(n.data)), Size: uint32(len(text))}
		n.data = append(n.data, text...)
	}
	n.data = append(see(p, n.data), make([]byte, buffer.Spare)...)
	n.vector.Data, n.vector.Spans, n.vector.Stable = n.data, see(p, n.spans), false
}
