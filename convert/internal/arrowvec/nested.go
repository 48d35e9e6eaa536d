package arrowvec

import (
	"math"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"millrace/convert/internal/cast"
)

func (n *node) loadList(data arrow.ArrayData, dt arrow.DataType, start, end int, p pass) {
	var first, last int
	switch dt := dt.(type) {
	case *arrow.FixedSizeListType:
		size := int(dt.Len())
		n.spans = cast.Resize(n.spans, end-start)
		for i := range n.spans {
			n.spans[i] = cast.Span{Start: uint32(i * size), Size: uint32(size)}
		}
		n.vector.Spans, first, last = n.spans, start*size, end*size
	case *arrow.ListViewType:
		first, last = loadListViews[int32](n, data, start, end, p)
	case *arrow.LargeListViewType:
		first, last = loadListViews[int64](n, data, start, end, p)
	default:
		first, last = n.loadOffsets(data, isLarge(dt), start, end, p)
	}
	children := data.Children()
	if entries := children[0]; n.typ.Kind == cast.Map {
		children, first, last = entries.Children(), first+entries.Offset(), last+entries.Offset()
	}
	n.loadChildren(children, first, last, p)
}

func loadListViews[T int32 | int64](n *node, data arrow.ArrayData, start, end int, p pass) (first, last int) {
	offsets, sizes := see(p, bufferOf[T](data, 1)[start:end]), see(p, bufferOf[T](data, 2)[start:end])
	first = math.MaxInt
	for i, size := range sizes {
		if n.given(i) && size != 0 {
			if size < 0 || offsets[i] < 0 || int64(size) > cast.MaxValue || int(offsets[i]) > data.Children()[0].Len() {
				panic("a list view is out of bounds")
			}
			first, last = min(first, int(offsets[i])), max(last, int(offsets[i])+int(size))
		}
	}
	first, n.spans = min(first, last), n.spans[:0]
	for i, size := range sizes {
		n.spans = append(n.spans, cast.Span{Start: uint32(max(int(offsets[i])-first, 0)), Size: uint32(size)})
	}
	n.vector.Spans = n.spans
	return first, last
}

func (n *node) loadUnion(data arrow.ArrayData, dt arrow.UnionType, start, end int, p pass) {
	n.data, n.indexes = cast.Resize(n.data, end-start), cast.Resize(n.indexes, end-start)
	n.vector.Data, n.vector.Indexes = n.data, n.indexes
	members := dt.ChildIDs()
	for i, code := range see(p, bufferOf[int8](data, 1)[start:end]) {
		if n.data[i], n.indexes[i] = byte(members[code]), uint32(i); members[code] < 0 {
			panic("a union has no such member")
		}
	}
	if dt.Mode() == arrow.SparseMode {
		n.loadChildren(data.Children(), start, end, p)
		return
	}
	offsets := see(p, bufferOf[uint32](data, 2)[start:end])
	var extents [256]struct{ first, last int }
	for i, offset := range offsets {
		e := &extents[n.data[i]]
		if e.last == 0 {
			e.first = int(offset)
		}
		e.first, e.last = min(e.first, int(offset)), max(e.last, int(offset)+1)
	}
	for i, offset := range offsets {
		n.indexes[i] = offset - uint32(extents[n.data[i]].first)
	}
	for i := range n.children {
		n.vectors[i] = *n.children[i].load(data.Children()[i], extents[i].first, extents[i].last, p)
	}
}

// encoded loads the values that the rows of an array refer to.
type encoded struct {
	node
	// A dictionary is loaded once, however many batches share it.
	dictionary arrow.ArrayData
	hash       [1]uint64
}

func (n *node) encoded() *encoded {
	if n.values == nil {
		n.values = &encoded{node: newNode(n.typ)}
	}
	n.vector.Dictionary = &n.values.vector
	return n.values
}

func (n *node) loadDictionary(data arrow.ArrayData, dt *arrow.DictionaryType, start, end int, p pass) {
	e, dictionary := n.encoded(), data.Dictionary()
	if p.hash == nil { // then the arrays are a caller's, who may have reused this one
		e.dictionary = nil
		e.load(dictionary, 0, dictionary.Len(), pass{})
	} else if e.dictionary != dictionary {
		e.dictionary, e.hash[0] = nil, 0
		e.load(dictionary, 0, dictionary.Len(), pass{hash: &e.hash[0]})
		e.dictionary = dictionary
	}
	see(p, e.hash[:])
	n.indexes = cast.Resize(n.indexes, end-start)
	n.vector.Indexes = n.indexes
	// Indexes are read as unsigned, so the limit must rule out the negative ones.
	limit := uint64(dictionary.Len())
	if bits := dt.IndexType.(arrow.FixedWidthDataType).BitWidth(); arrow.IsSignedInteger(dt.IndexType.ID()) {
		limit = min(limit, 1<<(bits-1))
	}
	switch dt.IndexType.(arrow.FixedWidthDataType).BitWidth() {
	case 8:
		copyIndexes(n, see(p, bufferOf[uint8](data, 1)[start:end]), limit)
	case 16:
		copyIndexes(n, see(p, bufferOf[uint16](data, 1)[start:end]), limit)
	case 32:
		copyIndexes(n, see(p, bufferOf[uint32](data, 1)[start:end]), limit)
	default:
		copyIndexes(n, see(p, bufferOf[uint64](data, 1)[start:end]), limit)
	}
}

func copyIndexes[T uint8 | uint16 | uint32 | uint64](n *node, src []T, limit uint64) {
	dst := n.indexes[:len(src)]
	for i, index := range src {
		if dst[i] = uint32(index); uint64(index) >= limit && n.given(i) {
			panic("a dictionary index is out of bounds")
		}
	}
}

func (n *node) loadRuns(data arrow.ArrayData, start, end int, p pass) {
	first, last := runsOf(data, start, end)
	n.indexes = n.indexes[:0]
	for run := first; run < last; run++ {
		for range min(runEnd(data, run), end) - start - len(n.indexes) {
			n.indexes = append(n.indexes, uint32(run-first))
		}
	}
	if len(n.indexes) != end-start {
		panic("the runs end before the array does")
	}
	n.vector.Indexes = see(p, n.indexes)
	n.encoded().load(data.Children()[1], first, last, pass{hash: p.hash})
}

// runsOf returns the runs that cover some rows.
func runsOf(data arrow.ArrayData, start, end int) (first, last int) {
	runs := data.Children()[0].Len()
	first = sort.Search(runs, func(run int) bool { return runEnd(data, run) > start })
	return first, min(sort.Search(runs, func(run int) bool { return runEnd(data, run) >= end })+1, runs)
}

func runEnd(data arrow.ArrayData, run int) int {
	ends := data.Children()[0]
	switch run += ends.Offset(); ends.DataType().ID() {
	case arrow.INT16:
		return int(bufferOf[int16](ends, 1)[run])
	case arrow.INT32:
		return int(bufferOf[int32](ends, 1)[run])
	}
	return int(bufferOf[int64](ends, 1)[run])
}
