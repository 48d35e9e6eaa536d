package batch

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// Spreads reports whether AppendSpread serves columns of the type.
func (t *Type) Spreads() bool {
	if t.Kind == Nullable {
		t = t.Elems[0]
	}
	return t.Kind == LowCardinality || t.Kind == String || t.Kind.IsFixed() && bits.OnesCount(uint(t.Width)) == 1 && t.Width <= 16
}

// AppendSpread adds rows of which only some have values. It calls add, which
// appends those side by side, and then moves each to its place among the new
// rows. The other rows get what AppendZero would give them.
func (c *Column) AppendSpread(rows int, places []int32, add func()) {
	t, firstByte, gaps := c.Type, len(c.Data), rows-len(places)
	if t.Kind == Nullable {
		c.Children[0].AppendSpread(rows, places, add)
	} else {
		add()
	}
	if gaps == 0 {
		return
	}
	switch {
	case t.Kind == Nullable:
		nulls := c.Extend(gaps, 1)
		nulls[0] = 1
		for done := 1; done < gaps; done *= 2 {
			copy(nulls[done:], nulls[:done])
		}
		c.spreadFixed(rows, places, 1)
	case t.Kind == LowCardinality:
		c.SeedDictionary()
		clear(c.Extend(gaps, c.IndexWidth))
		c.spreadFixed(rows, places, c.IndexWidth)
	case t.Kind.IsFixed():
		t.PutZero(c.Extend(gaps, t.Width))
		c.spreadFixed(rows, places, t.Width)
	case t.Prefixed:
		c.Extend(gaps, 1)
		spreadPrefixed(c.Data[firstByte:], gaps, places)
	default:
		c.Len, c.Ends = c.Len+gaps, append(c.Ends, make([]uint64, gaps)...)
		spreadEnds(c.Ends[c.Len-rows:], uint64(firstByte), places)
	}
}

// spreadFixed rearranges the last rows, which are the values and then the zeros.
func (c *Column) spreadFixed(rows int, places []int32, width int) {
	switch data := c.Data[len(c.Data)-rows*width:]; width {
	case 1:
		swapIntoPlace[[1]byte](data, places)
	case 2:
		swapIntoPlace[[2]byte](data, places)
	case 4:
		swapIntoPlace[[4]byte](data, places)
	case 8:
		swapIntoPlace[[8]byte](data, places)
	default:
		swapIntoPlace[[16]byte](data, places)
	}
}

func swapIntoPlace[T [1]byte | [2]byte | [4]byte | [8]byte | [16]byte](data []byte, places []int32) {
	values := unsafe.Slice((*T)(unsafe.Pointer(&data[0])), len(data)/len(*new(T)))
	zero := values[len(values)-1]
	for i := len(places) - 1; i >= 0; i-- {
		values[i], values[places[i]] = zero, values[i]
	}
}

// spreadPrefixed rearranges values, which as many spare bytes follow as there are gaps.
func spreadPrefixed(data []byte, gaps int, places []int32) {
	copy(data[gaps:], data)
	to, from, row := 0, gaps, 0
	for _, place := range places {
		clear(data[to:][:int(place)-row])
		to, row = to+int(place)-row, int(place)+1
		size, prefix := binary.Uvarint(data[from:])
		moved := copy(data[to:], data[from:][:prefix+int(size)])
		to, from = to+moved, from+moved
	}
	clear(data[to:])
}

// spreadEnds rearranges the ends of values, which zeros follow. A gap ends where the row before it does.
func spreadEnds(ends []uint64, start uint64, places []int32) {
	for i := len(places) - 1; i >= 0; i-- {
		ends[i], ends[places[i]] = 0, ends[i]
	}
	for i, end := range ends {
		start = max(start, end)
		ends[i] = start
	}
}
