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
		// Of two floats, the wider changes fewer values.
		wider := cmp.Compare(t.Elems[b.index].Width, t.Elems[a.index].Width) * int(oneIf(a.kind == batch.Float))
		return cmp.Or(cmp.Compare(slices.Index(preference, a.kind), slices.Index(preference, b.kind)), wider)
	})
	return k
}

func (k *variant) Run(in Input, cells []Cell, column *batch.Column, notes []Note) []Note {
	chosen := column.Extend(len(cells), 1)
	for i := range cells {
		chosen[i] = batch.NullMember
		text, note := k.Text(in, cells[i])
		if note.Kind == None && (k.hasText || !k.spellsNull(text)) {
			quoted := cells[i].Size&Quoted != 0
			var m *member
			if m, note, notes = k.choose(in, cells[i:i+1], shapeOf(text, quoted), notes); m != nil {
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
func (k *variant) choose(in Input, cell []Cell, s shape, notes []Note) (*member, Note, []Note) {
	var best *member
	note, known := Note{}, len(notes)
	for i := range k.members {
		m := &k.members[i]
		if !k.suits(m.kind, s) {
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

// A shape is what a value looks like, before any member has tried it.
type shape struct {
	quoted, truth, object bool
	number, fraction      bool
	// code is digits that a number would change: 0042, or more than a float holds.
	code, long bool
}

func shapeOf(text []byte, quoted bool) shape {
	digits := bytes.TrimLeft(text, "+-")
	whole := scan.SkipDigits(digits, 0)
	s := shape{quoted: quoted, truth: isWord(text, "true", "false"), object: scan.At(text, 0) == '{'}
	s.number = whole > 0 && len(bytes.TrimLeft(digits, "0123456789.eE+-")) == 0 && scan.At(digits, whole) != '-'
	s.fraction = s.number && whole < len(digits)
	s.code = whole > 1 && digits[0] == '0'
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
		return !s.truth && (!s.code || !k.hasText) && (!s.fraction || !k.hasReal)
	case batch.Decimal, batch.Float:
		return !k.hasText || !s.code && (!s.long || kind == batch.Decimal)
	case batch.Date, batch.Timestamp, batch.Enum:
		return !s.number || !k.hasText
	case batch.Array:
		return !s.object
	}
	return true
}
