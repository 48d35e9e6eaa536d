package batch

import (
	"reflect"
	"testing"
)

func TestIndexesSurviveWidening(t *testing.T) {
	c := NewColumn(&Type{Kind: LowCardinality, Elems: []*Type{{Kind: String}}})
	want := []uint32{3, 255, 256, 7, 65535, 65536, 1}
	for _, index := range want {
		c.AppendIndex(index)
	}
	for row, index := range want {
		if got := c.Index(row); got != index {
			t.Errorf("row %d: got %d, want %d", row, got, index)
		}
	}
}

func TestBorrowedBytesAreNeverWritten(t *testing.T) {
	schema := &Schema{Fields: []Field{{Type: &Type{Kind: UInt, Width: 1}}}}
	source, released := []byte{1, 2, 3}, false
	block := schema.NewBlock()
	block.OnRelease = func() { released = true }
	column := &block.Columns[0]
	column.Borrow(source[:2], 2)
	if &column.Data[0] != &source[0] {
		t.Error("the bytes were copied")
	}
	column.AppendZero()
	block.Release()
	column.AppendZero()
	if string(source) != "\x01\x02\x03" || !released {
		t.Errorf("the source is %v and released is %v", source, released)
	}
}

func TestSelectKeepsNestedValuesAndMarks(t *testing.T) {
	text := &Type{Kind: String, Prefixed: true}
	list := &Type{Kind: Array, Elems: []*Type{{Kind: Variant, Elems: []*Type{text}}}}
	schema := &Schema{Fields: []Field{{Type: list}}}
	// Row n has n elements, of which the first is NULL.
	build := func(rows ...int) *Block {
		b := schema.NewBlock()
		for i, n := range rows {
			lists := &b.Columns[0]
			elements := &lists.Children[0]
			elements.AppendZero()
			for range n - 1 {
				elements.Extend(1, 1)[0] = 0
				elements.Children[0].AppendString([]byte{byte(n)})
			}
			lists.AppendZero()
			if n == 4 {
				b.Absences[0].Set(i, Defaulted)
			}
			b.Origins, b.Deletes = append(b.Origins, Origin{Record: uint32(n)}), append(b.Deletes, n == 2)
		}
		return b
	}
	if got, want := build(1, 2, 3, 4, 5).Select([]bool{false, true, false, true, false}), build(2, 4); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestBlockRowsShrinksWithTheWidthOfARow(t *testing.T) {
	wide := &Schema{Fields: []Field{{Type: &Type{Kind: FixedString, Width: 4096 - originSize - 1}}}}
	if got := wide.BlockRows(); got != 1024 {
		t.Errorf("got %d rows of 4 KiB, want 1024", got)
	}
}
