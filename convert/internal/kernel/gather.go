package kernel

import (
	"slices"
	"unsafe"
)

// Unquote returns the cell of the field from start to end.
func Unquote(start, end uint32, quoted bool) Cell {
	q := oneIf(quoted)
	return Cell{start + q, (end - start - 2*q) | q*Quoted}
}

// Trimming says, by a field's first byte, what to add to its cell taken as one
// word. It takes off the separator after the field, and the quotes around it.
type Trimming [256]uint64

// The trimmings of the two dialects. In TSV a quote is a character.
var (
	TrimTSV = Trimming(slices.Repeat([]uint64{1<<64 - 1<<32}, 256))
	TrimCSV = func() Trimming {
		t := TrimTSV
		t['"'] = 1 + (Quoted-3)<<32
		return t
	}()
)

// Gather sets cells to the fields of one column of regular rows. The field of
// row r and its separator reach from starts[r*width] to starts[r*width+1] in data.
func Gather(cells []Cell, data []byte, starts []uint32, width int, trimming *Trimming) {
	src, places := memoryOf(data), unsafe.Pointer(&starts[:(len(cells)-1)*width+2][0])
	for row := range cells {
		pair := (*[2]uint32)(unsafe.Add(places, 4*row*width))
		cell := uint64(pair[0]) + uint64(pair[1]-pair[0])<<32 + trimming[src.byteAt(pair[0])]
		cells[row] = Cell{uint32(cell), uint32(cell >> 32)}
	}
}
