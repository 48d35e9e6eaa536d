package kernel

import (
	"bytes"
	"cmp"
	"slices"

	"millrace/batch"
	"millrace/convert/internal/scan"
)

// variant gives each value to the first member that holds it unchanged, trying
// the members from the most particular to text.
type variant struct {
	Reader
	typ     *batch.Type
	members []member // in the order tried
	hasText bool
	hasReal bool
	padded  []byte // a copy of the value at hand, if it may be an array
}

type member struct {
	index int
	kind  batch.Kind
	// The trial has a kernel of its own, because a kernel may remember its column.
	kernel, trialKernel Kernel
	trial               batch.Column
}

var preference = []batch.Kind{
	batch.Bool, batch.Int, batch.UInt, batch.Decimal, batch.Float, batch.UUID, batch.IPv4, batch.IPv6,
	batch.Date, batch.Timestamp, batch.Time, batch.Enum, batch.Array, batch.Tuple, batch.Map, batch.JSON,
	batch.FixedString, batch.String,
}

func newVariant(t *batch.Type, spellings *Spellings) *variant {
	k := &variant{Reader: Reader{Spellings: spellings}, typ: t}
	for i, elem := range t.Elems {
		kind := elem.Base().Kind
		k.members = append(k.members, member{i, kind, New(elem, spellings), New(elem, spellings), batch.NewColumn(elem)})
		k.hasText = k.hasText || kind == batch.String
		k.hasReal = k.hasReal || kind == batch.Float || kind == batch.Decimal
	}
	slices.SortStableFunc(k.members, func(a, b member) int {
		narrower := cmp.Compare(t.Elems[a.index].Width, t.Elems[b.index].Width)
		if isInteger(a.kind) && isInteger(b.kind) {
			return narrower
		}
		// Of two floats, the wider changes fewer values.
		wider := -narrower * int(oneIf(a.kind == batch.Float))
		return cmp.Or(cmp.Compare(slices.Index(preference, a.kind), slices.Index(preference, b.kind)), wider)
	})
	return k
}

func isInteger(kind batch.Kind) bool { return kind == batch.Int || kind == batch.UInt }

func (k *variant) Run(in Input, cells []Cell, column *batch.Column, notes []Note) []Note {
	chosen := column.Extend(len(cells), 1)
	for i := range cells {
		chosen[i] = batch.NullMember
		text, note := k.Text(in, cells[i])
		if note.Kind == None && (k.hasText || !k.spellsNull(text)) {
			quoted := cells[i].Size&Quoted != 0
			var m *member
			if m, note, notes = k.choose(in, cells[i:i+1], text, quoted, notes); m != nil {
				chosen[i] = byte(m.index)
				notes = m.kernel.Run(in, cells[i:i+1], &column.Children[m.index], notes)[:len(notes)]
			}
		}
		if note.Kind != None && !note.Kind.isNull() {
			note.Index = int32(i)
			notes = append(notes, note)
		}
	}
	return notes
}

// choose returns the member for a cell and its note. It uses notes as scratch space.
func (k *variant) choose(in Input, cell []Cell, text []byte, quoted bool, notes []Note) (*member, Note, []Note) {
	var best *member
	s, array := shapeOf(text, quoted), k.arrayFor(text)
	note, known := Note{}, len(notes)
	for i := range k.members {
		m := &k.members[i]
		if !k.suits(m.kind, s) || m.kind == batch.Array && array && !fits(k.typ.Elems[m.index], k.padded, Cell{Size: uint32(len(text))}) {
			continue
		}
		m.trial.Reset()
		if notes = m.trialKernel.Run(in, cell, &m.trial, notes[:known]); len(notes) == known {
			return m, Note{}, notes
		}
		if adjusted := !slices.ContainsFunc(notes[known:], func(n Note) bool { return n.Kind >= IsAbsent }); adjusted && best == nil {
			best, note = m, notes[known]
		}
	}
	if best == nil {
		note = refuse(invalid("of any type in " + k.typ.Name))
	}
	return best, note, notes[:known]
}

// arrayFor reports whether text is an array whose elements some member has the very kind for.
// The other array members are then passed over: they would read ["7"] as [7], or [1] as [true].
func (k *variant) arrayFor(text []byte) bool {
	if scan.At(text, 0) != '[' {
		return false
	}
	k.padded = Pad(append(k.padded[:0], text...))
	return slices.ContainsFunc(k.typ.Elems, func(t *batch.Type) bool {
		return t.Kind == batch.Array && fits(t, k.padded, Cell{Size: uint32(len(text))})
	})
}

// fits reports whether part of a literal is written as values of the type are.
func fits(t *batch.Type, data []byte, c Cell) bool {
	s := shapeOf(c.Raw(data), c.Size&Quoted != 0)
	switch kind := t.Base().Kind; {
	case c.Size&Null != 0:
		return t.HoldsNull()
	case kind == batch.Array && !s.quoted:
		l, ok := openLiteral(data, c, true)
		for ok && l.more() {
			ok = fits(t.Elems[0], data, l.element())
		}
		return ok && l.ok()
	case kind == batch.Variant:
		return true
	case kind == batch.Bool:
		return s.truth && !s.quoted
	case isInteger(kind) || kind == batch.Decimal || kind == batch.Float:
		return s.number && !s.quoted && (!s.fraction || !isInteger(kind)) && (!s.long || kind != batch.Float)
	case kind == batch.Tuple || kind == batch.Map || kind == batch.JSON || kind == batch.Array:
		return !s.quoted && !s.number && !s.truth
	}
	return s.quoted
}

// A shape is what a value looks like, before any member has tried it.
type shape struct {
	quoted, truth, object bool
	number, fraction      bool
	// code is digits that a number would change: 0042 or +4930, or more than a float holds.
	code, long bool
	// grouped is digits with other marks among them, as a telephone number has.
	grouped bool
}

func shapeOf(text []byte, quoted bool) shape {
	digits := bytes.TrimLeft(text, "+-")
	whole := scan.SkipDigits(digits, 0)
	s := shape{quoted: quoted, truth: isWord(text, "true", "false"), object: scan.At(text, 0) == '{'}
	s.number = whole > 0 && len(bytes.TrimLeft(digits, "0123456789.eE+-")) == 0 && scan.At(digits, whole) != '-'
	s.fraction = s.number && whole < len(digits)
	s.grouped = whole > 0 && !s.number && scan.At(digits, whole) != ','
	s.code = whole > 1 && (digits[0] == '0' || text[0] == '+' && whole == len(digits))
	s.long = whole > 15 && whole == len(digits)
	return s
}

// suits rules out the members that could read a value only by changing its meaning.
func (k *variant) suits(kind batch.Kind, s shape) bool {
	if s.quoted && k.hasText {
		return kind == batch.String
	}
	switch kind {
	case batch.Bool:
		return s.truth
	case batch.Int, batch.UInt:
		return !s.truth && (!s.code && !s.grouped || !k.hasText) && (!s.fraction || !k.hasReal)
	case batch.Decimal, batch.Float:
		return !k.hasText || !s.code && !s.grouped && (!s.long || kind == batch.Decimal)
	case batch.Date, batch.Timestamp, batch.Enum:
		return !s.number || !k.hasText
	case batch.Array:
		return !s.object
	}
	return true
}
