package kernel

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"millrace/batch"
	"millrace/convert/internal/scan"
)

// stringKernel is the kernel of every string kind.
type stringKernel struct {
	Reader
	typ     *batch.Type
	numbers numberReader
	built   []byte
	// longestNull bounds the unquoted cells that might spell null.
	longestNull uint32
}

// maxKeptScratch keeps one huge value from costing its room in every worker for good.
const maxKeptScratch = 1 << 20

func newStrings(t *batch.Type, spellings *Spellings) *stringKernel {
	k := &stringKernel{Reader: Reader{Spellings: spellings}, typ: t, numbers: numberReader{spellings: spellings}}
	for _, null := range spellings.Nulls {
		k.longestNull = max(k.longestNull, uint32(len(null)))
	}
	return k
}

func (k *stringKernel) Run(in Input, cells []Cell, column *batch.Column, notes []Note) []Note {
	verbatim := k.typ.Kind == batch.String && !k.typ.Parsed
	firstByte, firstRow := len(column.Data), column.Len
	total := 0
	for _, c := range cells {
		total += int(c.Size & MaxSize)
	}
	// Undoing escapes never lengthens text, so this is room for every cell.
	column.Data = slices.Grow(column.Data, total+len(cells)*binary.MaxVarintLen32+reach)
	if !k.typ.Prefixed {
		column.Ends = slices.Grow(column.Ends, len(cells))
	}
	for i := 0; i < len(cells); i++ {
		if verbatim && cells[i].Size&(Null|Absent) == 0 {
			if i += k.sprint(in, cells[i:], column, total/len(cells)); i == len(cells) {
				break
			}
		}
		text, note := k.careful(in, cells[i])
		if note.Kind >= IsAbsent {
			column.AppendZero()
		} else {
			column.AppendString(text)
		}
		if note.Kind != None {
			note.Index = int32(i)
			notes = append(notes, note)
		}
	}
	if cap(k.scratch) > maxKeptScratch {
		k.scratch = nil
	}
	return CheckText(column, firstRow, firstByte, notes)
}

// sprint copies cells until one has escapes or might be null.
func (k *stringKernel) sprint(in Input, cells []Cell, column *batch.Column, usualSize int) int {
	out := column.Data[:cap(column.Data)]
	src, dst, last := memoryOf(in.Data), memoryOf(out), lastStart(in.Data)
	at, prefixed, done := len(column.Data), k.typ.Prefixed, len(cells)
	ends := column.Ends[len(column.Ends):cap(column.Ends)]
	// Copying the same amount for nearly every cell spares a branch on its size.
	stride := uint32(min(usualSize*3/2+16, reach) &^ 15)
	for i, c := range cells {
		size := c.plainSize()
		if size > MaxSize || int(c.Start) > last ||
			c.Size <= max(k.longestNull, 2) && (size <= k.longestNull || src.byteAt(c.Start) == '\\') {
			done = i
			break
		}
		if prefixed {
			dst.putByte(at, byte(size))
			if at++; size >= 0x80 {
				at += binary.PutUvarint(out[at-1:], uint64(size)) - 1
			}
		} else {
			ends[i] = uint64(at + int(size))
		}
		if size <= stride {
			for n := uint32(0); n < stride; n += 16 {
				dst.copy16(at+int(n), src, c.Start+n)
			}
		} else {
			copy(out[at:], c.Raw(in.Data))
		}
		at += int(size)
	}
	if !prefixed {
		column.Ends = column.Ends[:len(column.Ends)+done]
	}
	column.Data = out[:at]
	column.Len += done
	return done
}

func (k *stringKernel) careful(in Input, c Cell) ([]byte, Note) {
	switch {
	case k.typ.Kind == batch.JSON:
		return k.json(in, c)
	case k.typ.Kind == batch.Numeric:
		text, note := k.value(in, c)
		if note.Kind == None {
			k.built, note = k.numbers.appendNumeric(k.built[:0], text, in.Dialect, k.typ)
		}
		return k.built, note
	case k.typ.Parsed:
		return k.value(in, c)
	}
	text, note := k.Text(in, c)
	if digits, ok := bytes.CutPrefix(text, []byte(`\x`)); ok && k.typ.Kind == batch.Bytes && in.Dialect != Plain {
		var err error
		if k.built, err = hex.AppendDecode(k.built[:0], digits); err != nil {
			return nil, refuse(invalid(`pairs of hexadecimal digits after \x`))
		}
		return k.built, note
	}
	if k.typ.Kind == batch.Bytes && in.Dialect != Plain && in.Dialect != JSON && bytes.IndexByte(text, '\\') >= 0 {
		return k.unescapeBytes(text)
	}
	return text, note
}

// unescapeBytes reads PostgreSQL's older spelling of bytea, with \\ and \ooo.
func (k *stringKernel) unescapeBytes(text []byte) ([]byte, Note) {
	k.built = k.built[:0]
	for len(text) > 0 {
		c, size := text[0], 1
		if bytes.HasPrefix(text, []byte(`\\`)) {
			size = 2
		} else if c == '\\' {
			octal, err := strconv.ParseUint(view(text[1:min(4, len(text))]), 8, 8)
			if err != nil || len(text) < 4 {
				return nil, refuse(invalid(`bytea, in which a backslash starts \x, \\ or three octal digits`))
			}
			c, size = byte(octal), 4
		}
		k.built, text = append(k.built, c), text[size:]
	}
	return k.built, Note{}
}

func (k *stringKernel) json(in Input, c Cell) ([]byte, Note) {
	text, note := k.value(in, c)
	if in.Dialect == JSON && c.Size&Quoted != 0 && !k.typ.ObjectsOnly {
		// A JSON string is a JSON value as it stands.
		text, note = in.Data[c.Start-1:c.Start+c.Size&MaxSize+1], Note{}
	}
	switch {
	case note.Kind == IsNull && in.Dialect != JSON && !k.typ.ObjectsOnly && string(c.Raw(in.Data)) == "null":
		return c.Raw(in.Data), Note{} // JSON's own null, which is a value
	case note.Kind != None:
		return nil, note
	case !scan.ValidJSON(text) || !scan.ValidUTF8(text):
		return nil, refuse(invalid("valid JSON"))
	case k.typ.ObjectsOnly && text[0] != '{':
		return nil, refuse(invalid("a JSON object"))
	case bytes.Contains(text, []byte(`\u`)):
		var problem *Problem
		k.built, problem = AppendJSONText(k.built[:0], text)
		if problem == nil && k.typ.StrictText && bytes.IndexByte(k.built, 0) >= 0 {
			problem = hasNUL
		}
		return text, refuse(problem)
	}
	return text, Note{}
}

var (
	hasNUL  = &Problem{Encoding, "has a NUL character, which PostgreSQL cannot store as text", "remove it, or make the column bytea"}
	notUTF8 = &Problem{Encoding, "is not valid UTF-8", "correct the text, or make the column bytea"}
)

// CheckText notes the values of a String column, from firstRow on, that its type
// does not allow. Those values start at firstByte, and are numbered from 0.
func CheckText(column *batch.Column, firstRow, firstByte int, notes []Note) []Note {
	t := column.Type
	if t.Kind != batch.String || !t.StrictText && t.MaxChars == 0 {
		return notes
	}
	all := column.Data[firstByte:]
	suspect := t.StrictText && (t.Prefixed || bytes.IndexByte(all, 0) >= 0 || !scan.ValidUTF8(all) || splitsCharacter(column, firstRow))
	if !suspect && (t.MaxChars == 0 || !t.Prefixed && longest(column.Ends[firstRow:], firstByte) <= t.MaxChars) {
		return notes
	}
	values := column.StringsFrom(firstRow, firstByte)
	for i := range int32(column.Len - firstRow) {
		text := values.Next()
		switch {
		case suspect && bytes.IndexByte(text, 0) >= 0:
			notes = append(notes, Note{i, IsBad, hasNUL})
		case suspect && !scan.ValidUTF8(text):
			notes = append(notes, Note{i, IsBad, notUTF8})
		case t.MaxChars > 0 && len(text) > t.MaxChars && utf8.RuneCount(text) > t.MaxChars:
			notes = append(notes, Note{i, IsBad, outOfRange(t, fmt.Sprint(t.MaxChars, " characters"))})
		}
	}
	return notes
}

// splitsCharacter reports whether a value ends inside a character, which is the
// only way for it to be invalid when all the values together are valid.
func splitsCharacter(column *batch.Column, firstRow int) bool {
	for _, end := range column.Ends[firstRow:] {
		if !utf8.RuneStart(scan.At(column.Data, int(end))) {
			return true
		}
	}
	return false
}

// longest returns the most bytes in any of the values that start at firstByte.
func longest(ends []uint64, firstByte int) int {
	most, start := uint64(0), uint64(firstByte)
	for _, end := range ends {
		most, start = max(most, end-start), end
	}
	return int(most)
}
