package wire

import (
	"encoding/binary"

	"millrace/batch"
)

// dictionary writes a LowCardinality column. The server takes a dictionary with
// repeats, so the parts' dictionaries are sent end to end and the indexes shifted.
func (e *encoder) dictionary(parts []*batch.Column) {
	const ownDictionary = 0x600
	rows, entries := 0, childLen(parts, 0)
	for _, part := range parts {
		rows += part.Len
	}
	if rows == 0 {
		return
	}
	widthCode := 0
	for uint64(entries) > 1<<(8<<widthCode) {
		widthCode++
	}
	e.w.uint64(ownDictionary + uint64(widthCode))
	e.w.uint64(uint64(entries))
	sized := e.sized
	e.sized = false // a dictionary keeps the older layout of strings
	e.children(parts, (*encoder).values)
	e.sized = sized
	e.w.uint64(uint64(rows))
	base := 0
	for _, part := range parts {
		e.indexes(part, uint32(base), 1<<widthCode)
		base += part.Children[0].Len
	}
}

func (e *encoder) indexes(part *batch.Column, base uint32, width int) {
	if base == 0 && width == part.IndexWidth {
		e.w.share(part.Data)
		return
	}
	for start := 0; start < part.Len; start += tile {
		n := min(tile, part.Len-start)
		out, row := e.w.extend(n*width), 0
		if part.IndexWidth == 1 && width <= 2 && !part.Type.NullIndex {
			row = shiftBytes(out, part.Data[start:start+n], uint64(base), width)
		}
		for ; row < n; row++ {
			index := part.Index(start + row)
			if index != 0 || !part.Type.NullIndex { // NULL is 0 in every part
				index += base
			}
			batch.PutIndex(out[row*width:], index, width)
		}
	}
}

// shiftBytes adds base to one-byte indexes a word at a time, and returns how many it did.
// No sum carries into the next, since each fits the width.
func shiftBytes(out, indexes []byte, base uint64, width int) (done int) {
	if width == 1 {
		for ; done+8 <= len(indexes); done += 8 {
			binary.LittleEndian.PutUint64(out[done:], binary.LittleEndian.Uint64(indexes[done:])+base*0x0101010101010101)
		}
		return done
	}
	for ; done+4 <= len(indexes); done += 4 {
		word := uint64(binary.LittleEndian.Uint32(indexes[done:]))
		word = (word | word<<16) & 0x0000ffff0000ffff
		word = (word | word<<8) & 0x00ff00ff00ff00ff
		binary.LittleEndian.PutUint64(out[2*done:], word+base*0x0001000100010001)
	}
	return done
}
