package cast

import (
	"encoding/binary"
	"fmt"
	"slices"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

// A tile of cells, and the text spelled for it, stay in the nearest caches.
const tileRows, tileBytes = 1024, 64 << 10

// text hands strings, or the exact text of other values, to the column's kernel.
type text struct {
	kernel kernel.Kernel
	// spell is nil for strings.
	spell func(dst []byte, v *Vector, row int) []byte
	// decodesJSON takes the value that a JSON text stands for, and not the text.
	decodesJSON bool

	cells   []kernel.Cell
	spelled []byte
}

func (c compiler) text(from *Type, to *batch.Type) *text {
	if from.Spells != nil {
		return &text{kernel: kernel.New(to, c.exact)}
	}
	if kind := geometries[to.Name]; kind != 0 && from.isBytes() {
		return &text{kernel: kernel.New(to, c.exact), spell: spellGeometry(kind)}
	}
	if from.isBytes() {
		return &text{kernel: kernel.New(to, c.spellings), decodesJSON: from.Kind == JSON && !to.Base().Kind.IsString()}
	}
	f := &text{kernel: kernel.New(to, c.exact), spell: AppendText}
	if to.Kind == batch.JSON {
		f.spell = AppendJSON
	} else if from.Kind == Float && (to.Kind == batch.Int || to.Kind == batch.UInt) {
		f.spell = appendWholeFloat
	}
	return f
}

var tooLarge = &kernel.Problem{Reason: kernel.Limit, What: fmt.Sprintf("is larger than %d MiB as JSON", convert.MaxRecord>>20), Fix: "split it"}

func (f *text) fill(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note {
	if f.spell == nil && borrowStrings(v, column) {
		return kernel.CheckText(column, 0, 0, notes)
	}
	if f.spell == nil && column.Type.Kind.IsString() {
		reserveStrings(v, column)
	}
	for done := 0; done < v.Len; done += len(f.cells) {
		var in kernel.Input
		if end := min(done+tileRows, v.Len); f.spell == nil {
			if in.Data = f.pointAtStrings(v, done, end); f.decodesJSON {
				decodeJSON(f.cells, in.Data)
			}
		} else {
			in.Data = f.spellValues(v, done, end)
		}
		kept := len(notes)
		notes = f.kernel.Run(in, f.cells, column, notes)
		for _, note := range notes[kept:] {
			if f.cells[note.Index].Size == kernel.Absent {
				note.Kind, note.Problem = kernel.IsBad, tooLarge
			}
			if note.Index += int32(done); v.given(int(note.Index)) {
				notes[kept] = note
				kept++
			}
		}
		notes = notes[:kept]
	}
	return notes
}

// reserveStrings spares the column from growing tile by tile.
func reserveStrings(v *Vector, column *batch.Column) {
	size := v.Len * (v.Type.Width + 1)
	for i, span := range v.Spans {
		if v.given(i) {
			size += int(span.Size)
		}
	}
	// The kernel asks for room for the longest prefixes of a tile.
	if size += binary.MaxVarintLen32 * min(v.Len, tileRows); cap(column.Data)-len(column.Data) < size {
		column.Data = slices.Grow(column.Data, size+size/16) // so that it also serves the next block
	}
}

// pointAtStrings makes cells that count as quoted, since a string is text whatever it looks like.
func (f *text) pointAtStrings(v *Vector, start, end int) (data []byte) {
	f.cells, data = Resize(f.cells, end-start), v.Data
	flag := uint32(kernel.Quoted)
	if v.Type.Kind == JSON {
		flag = 0
	}
	if width := v.Type.Width; width > 0 {
		data = data[start*width:]
		for i := range f.cells {
			f.cells[i] = kernel.Cell{Start: uint32(i * width), Size: uint32(width) | flag}
		}
	} else {
		cells := f.cells[:end-start]
		for i, span := range v.Spans[start:end] {
			cells[i] = kernel.Cell{Start: span.Start, Size: span.Size | flag}
		}
	}
	if len(v.States) > 0 {
		for i, state := range v.States[start:end] {
			if state != Given {
				f.cells[i] = kernel.Cell{Size: kernel.Null}
			}
		}
	}
	return data
}

// decodeJSON takes the quotes off the cells that are JSON strings, and marks those that are null.
func decodeJSON(cells []kernel.Cell, data []byte) {
	for i, cell := range cells {
		switch value := cell.Raw(data); {
		case string(value) == "null":
			cells[i].Size = kernel.Null
		case scan.At(value, 0) == '"' && value[len(value)-1] == '"' && scan.ValidJSON(value):
			cells[i] = kernel.Cell{Start: cell.Start + 1, Size: (cell.Size - 2) | kernel.Quoted | kernel.Escaped}
		}
	}
}

// spellValues makes cells for some or all of the rows. One that is too large is marked absent.
func (f *text) spellValues(v *Vector, start, end int) (data []byte) {
	f.cells, f.spelled = f.cells[:0], f.spelled[:0]
	for row := start; row < end && len(f.spelled) < tileBytes; row++ {
		cell := kernel.Cell{Size: kernel.Null}
		if _, _, state := v.value(row); state == Given {
			at := len(f.spelled)
			f.spelled = f.spell(f.spelled, v, row)
			cell = kernel.Cell{Start: uint32(at), Size: uint32(len(f.spelled) - at)}
			if len(f.spelled)-at > convert.MaxRecord {
				cell = kernel.Cell{Size: kernel.Absent}
			}
		}
		f.cells = append(f.cells, cell)
	}
	f.spelled = kernel.Pad(f.spelled)
	return f.spelled
}

// borrowStrings lends strings that touch to an empty column whose strings touch too.
func borrowStrings(v *Vector, column *batch.Column) bool {
	t := column.Type
	verbatim := t.Kind == batch.Bytes || t.Kind == batch.String && !t.Parsed
	if !v.Stable || !verbatim || t.Prefixed || column.Len > 0 || v.Type.Width > 0 {
		return false
	}
	start, end, touch := extent(v)
	if touch {
		column.Ends = appendEnds(column.Ends, v, 0)
		column.Borrow(v.Data[start:end], v.Len)
	}
	return touch
}

// extent reports whether each span of v starts where the last ended, and what they cover.
func extent(v *Vector) (start, end int, touch bool) {
	for i, span := range v.Spans {
		switch {
		case span.Size == 0 || !v.given(i):
			continue
		case end == 0:
			start = int(span.Start)
		case int(span.Start) != end:
			return 0, 0, false
		}
		end = int(span.Start) + int(span.Size)
	}
	return start, end, true
}

// appendEnds appends the running total of the sizes of v's spans.
func appendEnds(ends []uint64, v *Vector, total uint64) []uint64 {
	for i, span := range v.Spans {
		if v.given(i) {
			total += uint64(span.Size)
		}
		ends = append(ends, total)
	}
	return ends
}
