package pgcopy

import (
	"slices"

	"millrace/batch"
)

// appendArray appends the dimension count, a flag that the server works out
// anew, the element type, each dimension's size and lower bound, and the elements.
func (s *source) appendArray(dst []byte, row int) []byte {
	var shape batch.Shape
	column, from, to := s.column, row, row+1
	for level := range s.codec.dimensions {
		if from < to {
			start, end := bounds(column.Ends, from)
			shape[level], from, to = uint32(end-start), start, int(column.Ends[to-1])
		}
		column = &column.Children[0]
	}
	sizes := shape[:s.codec.dimensions]
	if own := s.column.Shape(row); own[0] > 0 {
		sizes = slices.DeleteFunc(own[:], func(size uint32) bool { return size == 0 })
	}
	dst = be.AppendUint32(dst, uint32(len(sizes)))
	dst = be.AppendUint32(be.AppendUint32(dst, 0), s.codec.elementOID)
	for _, size := range sizes {
		dst = be.AppendUint32(be.AppendUint32(dst, size), 1)
	}
	return s.appendElements(dst, column, from, to)
}

// appendElements encodes them as rows of one column. A tile runs on into later
// arrays, so most calls find their elements ready.
func (s *source) appendElements(dst []byte, column *batch.Column, from, to int) []byte {
	if s.elements == nil {
		s.elements = &elementTile{encoder: encoder{sources: []source{{codec: s.codec.element}}}}
	}
	e := s.elements
	if e.column != column {
		e.column, e.from, e.to = column, 0, 0
		e.sources[0].point(column)
		e.sizeTiles()
	}
	for i := from; i < to; i++ {
		if i < e.from || i >= e.to {
			e.from, e.to = i, min(i+e.tileRows, column.Len)
			e.encode(e.from, e.to)
		}
		dst = append(dst, e.row(i-e.from)...)
	}
	return dst
}

// An elementTile holds the encoded elements of a column from one index up to another.
type elementTile struct {
	encoder
	column   *batch.Column
	from, to int
}

// ragged reports whether a row's array has parts of different lengths, which
// the server cannot store.
func (s *source) ragged(row int) bool {
	column := s.column
	from, to := bounds(column.Ends, row)
	for level := 1; level < s.codec.dimensions && from < to; level++ {
		column = &column.Children[0]
		first, end := bounds(column.Ends, from)
		for i := from + 1; i < to; i++ {
			if int(column.Ends[i]-column.Ends[i-1]) != end-first {
				return true
			}
		}
		from, to = first, int(column.Ends[to-1])
	}
	return false
}
