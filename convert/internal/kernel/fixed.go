package kernel

import (
	"slices"

	"millrace/batch"
)

// A parser is the careful routine of a fixed-width type. It stores the value
// of text in dst, which is zeroed, or says why it cannot.
type parser interface {
	parse(text []byte, dialect Dialect, dst []byte) Note
}

// A sprinter is a parser with a fast loop. That stores the values of cells at
// dst until it meets one that is not in the usual spelling, and returns how
// many it stored.
type sprinter interface {
	sprint(in Input, cells []Cell, dst memory) int
}

// fixed is the kernel of every fixed-width type.
type fixed struct {
	Reader
	typ     *batch.Type
	careful parser
	fast    sprinter
}

func newFixed(t *batch.Type, spellings *Spellings) *fixed {
	k := &fixed{Reader: Reader{Spellings: spellings}, typ: t, careful: newParser(t, spellings)}
	// A chosen null may look like a value, as -999 and 0000-00-00 do.
	if !slices.ContainsFunc(spellings.Nulls, func(null string) bool { return k.parses(null) }) {
		k.fast, _ = k.careful.(sprinter)
	}
	if k.fast != nil && spellings.Exact && (isInteger(t.Kind) || t.Kind == batch.Float || t.Kind == batch.Decimal) {
		k.fast = unpadded{k.fast}
	}
	return k
}

func (k *fixed) parses(text string) bool {
	return k.careful.parse([]byte(text), CSV, make([]byte, k.typ.Width)).Kind != IsBad
}

func newParser(t *batch.Type, spellings *Spellings) parser {
	switch t.Kind {
	case batch.Bool:
		return boolean{}
	case batch.Int, batch.UInt:
		return newInteger(t, spellings)
	case batch.Float:
		return &float{typ: t, numbers: numberReader{spellings: spellings}}
	case batch.Decimal:
		return newDecimal(t, spellings)
	case batch.Date, batch.Timestamp:
		return NewClock(t, spellings)
	case batch.Time:
		return timeOfDay{t}
	case batch.Interval:
		return interval{t}
	case batch.Inet:
		return inet{t}
	case batch.UUID:
		return uuid{}
	case batch.IPv4:
		return ipv4{}
	case batch.IPv6:
		return ipv6{}
	case batch.Enum:
		return newEnum(t)
	case batch.FixedString:
		return fixedString{t}
	}
	panic("kernel: no parser for " + t.Name)
}

func (k *fixed) Run(in Input, cells []Cell, column *batch.Column, notes []Note) []Note {
	width := k.typ.Width
	column.Data = slices.Grow(column.Data, len(cells)*width+reach)
	values := column.Extend(len(cells), width)
	for i := 0; i < len(cells); i++ {
		if k.fast != nil {
			if i += k.fast.sprint(in, cells[i:], memoryOf(values[i*width:])); i == len(cells) {
				break
			}
		}
		if note := k.one(in, cells[i], values[i*width:][:width]); note.Kind != None {
			note.Index = int32(i)
			notes = append(notes, note)
		}
	}
	return notes
}

func (k *fixed) one(in Input, c Cell, dst []byte) Note {
	clear(dst)
	var text []byte
	var note Note
	if k.typ.Kind == batch.FixedString || k.isLabel(in, c) {
		text, note = k.Text(in, c)
	} else {
		text, note = k.value(in, c)
	}
	if note.Kind == None {
		note = k.careful.parse(text, in.Dialect, dst)
	}
	if note.Kind >= IsAbsent {
		k.typ.PutZero(dst)
	}
	return note
}

// isLabel reports whether a cell is exactly an enum's label, which may well be
// NA or have spaces around it.
func (k *fixed) isLabel(in Input, c Cell) bool {
	labels, ok := k.careful.(*enum)
	if !ok {
		return false
	}
	text, note := k.Text(in, c)
	_, found := labels.numbers[string(text)]
	return found && note.Kind == None
}
