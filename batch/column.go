package batch

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
)

// A Column is a vector of values of one type. The Kind constants give each layout.
// Offsets and indexes count from the start of this column, so a sink that joins
// the columns of several blocks shifts them.
type Column struct {
	Type     *Type
	Len      int
	Data     []byte
	Ends     []uint64
	Children []Column
	// IndexWidth is the size of a LowCardinality index: 1, 2 or 4 bytes.
	// The dictionary may hold repeated and unused values.
	IndexWidth int

	own      []byte // the column's buffer, set aside while Data is borrowed
	borrowed bool
	serial   uint64 // of a LowCardinality column's dictionary
}

// NewColumn returns an empty column.
func NewColumn(t *Type) Column {
	c := Column{Type: t, IndexWidth: 1}
	for _, elem := range t.Elems {
		c.Children = append(c.Children, NewColumn(elem))
	}
	return c
}

// Reset empties the column and keeps its buffers.
func (c *Column) Reset() {
	if c.borrowed {
		c.Data, c.own, c.borrowed = c.own, nil, false
	}
	c.Len, c.Data, c.Ends, c.IndexWidth = 0, c.Data[:0], c.Ends[:0], 1
	for i := range c.Children {
		c.Children[i].Reset()
	}
}

// Borrow makes data, which holds n values, the contents of an empty column with
// no copy. The caller keeps data alive until the column is reset.
func (c *Column) Borrow(data []byte, n int) {
	c.own, c.borrowed = c.Data, true
	c.Data, c.Len = slices.Clip(data), n
}

// Extend adds n values of the given width and returns their bytes, which hold
// rubbish until the caller sets them.
func (c *Column) Extend(n, width int) []byte {
	start := len(c.Data)
	c.Data = slices.Grow(c.Data, n*width)[:start+n*width]
	c.Len += n
	return c.Data[start:]
}

// AppendString copies one value to a column of a string kind.
func (c *Column) AppendString(s []byte) {
	c.Len++
	if c.Type.Prefixed {
		c.Data = append(binary.AppendUvarint(c.Data, uint64(len(s))), s...)
		return
	}
	c.Data = append(c.Data, s...)
	c.Ends = append(c.Ends, uint64(len(c.Data)))
}

// A StringReader walks a column of a string kind from its first value.
type StringReader struct {
	column  *Column
	row, at int
}

// Strings returns a reader of the column's values.
func (c *Column) Strings() StringReader { return StringReader{column: c} }

// StringsFrom returns a reader that starts at a row whose place in Data is known.
func (c *Column) StringsFrom(row, at int) StringReader { return StringReader{c, row, at} }

// Next returns the next value, which aliases the column.
func (r *StringReader) Next() []byte {
	start := r.at
	if r.column.Type.Prefixed {
		size, n := binary.Uvarint(r.column.Data[start:])
		start += n
		r.at = start + int(size)
	} else {
		r.at = int(r.column.Ends[r.row])
		r.row++
	}
	return r.column.Data[start:r.at]
}

// AppendIndex adds a row to a LowCardinality column, widening its indexes if need be.
func (c *Column) AppendIndex(index uint32) {
	c.WidenFor(index)
	PutIndex(c.Extend(1, c.IndexWidth), index, c.IndexWidth)
}

// WidenFor makes a LowCardinality column's indexes wide enough for one more.
func (c *Column) WidenFor(index uint32) {
	for uint64(index) >= 1<<(8*c.IndexWidth) {
		c.widenIndexes()
	}
}

// Index returns the dictionary index of a row of a LowCardinality column.
func (c *Column) Index(row int) uint32 {
	switch c.IndexWidth {
	case 1:
		return uint32(c.Data[row])
	case 2:
		return uint32(binary.LittleEndian.Uint16(c.Data[2*row:]))
	}
	return binary.LittleEndian.Uint32(c.Data[4*row:])
}

// PutIndex stores a dictionary index in width bytes: 1, 2 or 4.
func PutIndex(dst []byte, index uint32, width int) {
	switch width {
	case 1:
		dst[0] = byte(index)
	case 2:
		binary.LittleEndian.PutUint16(dst, uint16(index))
	default:
		binary.LittleEndian.PutUint32(dst, index)
	}
}

func (c *Column) widenIndexes() {
	narrow := *c
	c.Data = append(c.Data, c.Data...)
	c.IndexWidth *= 2
	// Backwards, because the two views may share memory.
	for row := c.Len - 1; row >= 0; row-- {
		PutIndex(c.Data[row*c.IndexWidth:], narrow.Index(row), c.IndexWidth)
	}
}

// AppendZero adds the value that the type has by default: NULL if it can hold
// one, else zero or empty. Every database accepts it, so it is also the placeholder
// under a NULL and in an absent field.
func (c *Column) AppendZero() {
	t := c.Type
	switch {
	case t.Kind.IsFixed():
		t.PutZero(c.Extend(1, t.Width))
	case t.Kind == JSON:
		c.AppendString([]byte("{}"))
	case t.Kind == Numeric:
		c.AppendString([]byte("0"))
	case t.Kind.IsString():
		c.AppendString(nil)
	case t.Kind == Nullable:
		c.Extend(1, 1)[0] = 1
		c.Children[0].AppendZero()
	case t.Kind == LowCardinality:
		c.SeedDictionary()
		c.AppendIndex(0)
	case t.Kind == Variant:
		c.Extend(1, 1)[0] = NullMember
	case t.Kind == Tuple:
		c.Len++
		for i := range c.Children {
			c.Children[i].AppendZero()
		}
	default:
		c.Len++
		c.Ends = append(c.Ends, uint64(c.Children[0].Len))
	}
}

// SeedDictionary gives a LowCardinality column's empty dictionary its first
// entry, which AppendZero takes to be the zero value (or NULL). It returns a
// number that no other dictionary has, by which a writer can tell whether the
// indexes that it remembers still hold.
func (c *Column) SeedDictionary() (serial uint64) {
	if dictionary := &c.Children[0]; dictionary.Len == 0 {
		dictionary.AppendZero()
		c.serial = dictionaries.Add(1)
	}
	return c.serial
}

var dictionaries atomic.Uint64

// Size returns the bytes of the column's values.
func (c *Column) Size() int {
	size := len(c.Data) + 8*len(c.Ends)
	for i := range c.Children {
		size += c.Children[i].Size()
	}
	return size
}

// Footprint returns the memory that the column keeps in use.
func (c *Column) Footprint() int {
	size := cap(c.Data) + cap(c.own) + 8*cap(c.Ends)
	for i := range c.Children {
		size += c.Children[i].Footprint()
	}
	return size
}

// reserve makes room for the column to grow to factor times its size.
func (c *Column) reserve(factor float64) {
	c.Data = reserve(c.Data, factor)
	c.Ends = reserve(c.Ends, factor)
	if c.Type.Kind == LowCardinality {
		return // a dictionary does not grow with the rows
	}
	for i := range c.Children {
		c.Children[i].reserve(factor)
	}
}

func reserve[T byte | uint64 | Origin](s []T, factor float64) []T {
	want := int(float64(len(s)) * factor)
	if want <= cap(s) {
		return s
	}
	// The margin lets a pooled buffer serve the next, slightly larger, chunk.
	return append(make([]T, 0, want+want/8+64), s...)
}
