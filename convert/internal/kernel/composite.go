package kernel

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"strings"

	"millrace/batch"
	"millrace/convert/internal/scan"
)

// composite is what the kernels of arrays, maps and tuples share: each divides
// its cells among the kernels of its parts.
type composite struct {
	Reader
	typ   *batch.Type
	parts []Kernel
	cells [][]Cell // by part
	// texts has each cell's place in the input of the parts.
	texts  []Cell
	copied []byte
	found  []Cell // the parts of one cell
}

func newComposite(t *batch.Type, spellings *Spellings) composite {
	k := composite{Reader: Reader{Spellings: spellings}, typ: t, cells: make([][]Cell, len(t.Elems))}
	for _, elem := range t.Elems {
		k.parts = append(k.parts, New(elem, spellings))
	}
	return k
}

// open returns the input of the parts and sets texts, in which a cell with no
// value is flagged Null. Cells are copied only if some have escapes to undo.
func (k *composite) open(in Input, cells []Cell, notes []Note) (Input, []Note) {
	for i := range k.cells {
		k.cells[i] = k.cells[i][:0]
	}
	bracketed := func(c Cell) bool {
		return c.Size >= 2 && c.Size <= MaxSize && (in.Data[c.Start] == '[' || in.Data[c.Start] == '{')
	}
	k.texts = append(k.texts[:0], cells...)
	if in.Dialect == JSON && !slices.ContainsFunc(cells, func(c Cell) bool { return !bracketed(c) && c.Size&(Null|Absent) == 0 }) {
		for i, c := range cells {
			if !bracketed(c) {
				_, note := k.Text(in, c)
				notes = k.skip(i, note, notes)
			}
		}
		return in, notes
	}
	k.copied = k.copied[:0]
	for i, c := range cells {
		if in.Dialect == TSV && k.isClickHouseLiteral(c.Raw(in.Data)) {
			c.Size &^= Escaped
		}
		text, note := k.value(in, c)
		k.texts[i] = Cell{uint32(len(k.copied)), uint32(len(text))}
		k.copied = append(k.copied, text...)
		if note.Kind != None {
			notes = k.skip(i, note, notes)
		}
	}
	k.copied = Pad(k.copied)
	return Input{Data: k.copied, Dialect: Literal}, notes
}

// isClickHouseLiteral tells the one kind of TSV field whose escapes belong to
// the strings inside it. PostgreSQL escapes those a second time.
func (k *composite) isClickHouseLiteral(raw []byte) bool {
	at := bytes.IndexAny(raw, `'"`)
	return at >= 0 && raw[at] == '\'' && (raw[0] != '{' || k.typ.Kind == batch.Map)
}

func (k *composite) skip(i int, note Note, notes []Note) []Note {
	k.texts[i].Size = Null
	note.Index = int32(i)
	return append(notes, note)
}

// runParts runs the kernels of the parts, and makes their notes notes on the
// cells that rowOf names.
func (k *composite) runParts(in Input, column *batch.Column, notes []Note, rowOf func(element int32) int32) []Note {
	kept := len(notes)
	for i, part := range k.parts {
		first := len(notes)
		notes = part.Run(in, k.cells[i], &column.Children[i], notes)
		for j := first; j < len(notes); j++ {
			notes[j] = AboutElement(notes[j], k.cells[i][notes[j].Index].Raw(in.Data))
			notes[j].Index = rowOf(notes[j].Index)
		}
	}
	// A member left out of a tuple is its type's zero.
	return append(notes[:kept], slices.DeleteFunc(notes[kept:], func(n Note) bool { return n.Kind == IsAbsent })...)
}

var nullElement = &Problem{Invalid, "holds a null where its type allows none", "remove the null, or make the element nullable"}

// AboutElement turns a note on an element into one on the value that holds it.
func AboutElement(note Note, element []byte) Note {
	switch p := note.Problem; {
	case note.Kind.isNull():
		return Note{note.Index, IsBad, nullElement}
	case p != nil:
		note.Problem = &Problem{p.Reason, fmt.Sprintf("holds %.32q, which %s", element, p.What), p.Fix}
	}
	return note
}

// list is the kernel of arrays and maps.
type list struct{ composite }

func (k *list) Run(in Input, cells []Cell, column *batch.Column, notes []Note) []Note {
	in, notes = k.open(in, cells, notes)
	base, firstRow := uint64(column.Children[0].Len), column.Len
	for i, text := range k.texts {
		known := len(k.cells[0])
		if problem := k.add(in, text, column, firstRow+i); problem != nil {
			k.dropFrom(known)
			notes = k.skip(i, refuse(problem), notes)
		}
		column.Ends = append(column.Ends, base+uint64(len(k.cells[0])))
	}
	column.Len += len(cells)
	ends := column.Ends[firstRow:]
	return k.runParts(in, column, notes, func(element int32) int32 {
		return int32(sort.Search(len(ends), func(row int) bool { return ends[row] > base+uint64(element) }))
	})
}

// add takes the elements of one row.
func (k *list) add(in Input, text Cell, column *batch.Column, row int) *Problem {
	if text.Size == Null {
		return nil
	}
	if dimensions := k.dimensions(in.Data, text); dimensions > 1 {
		var shape batch.Shape
		if dimensions > len(shape) || !k.flatten(in.Data, text, shape[:dimensions]) {
			return irregular
		}
		column.SetShape(row, shape)
	} else if !k.sprint(in, text) && !k.split(in.Data, text) {
		return k.malformed()
	}
	return nil
}

func (k *list) malformed() *Problem {
	if k.typ.Kind == batch.Map {
		return invalid(`a map such as {"a": 1}`)
	}
	return &Problem{Invalid, "is not an array such as [1, 2] or {1,2}, with as many dimensions as the column",
		"correct the value, or declare the column with the value's dimensions"}
}

// sprint splits JSON that the decoder has checked.
func (k *list) sprint(in Input, text Cell) (ok bool) {
	if len(k.cells) == 1 {
		k.cells[0], ok = appendJSONParts(k.cells[0], in, text, '[')
		return ok
	}
	k.found, ok = appendJSONParts(k.found[:0], in, text, '{')
	for i := 1; i < len(k.found); i += 2 {
		k.cells[0], k.cells[1] = append(k.cells[0], k.found[i-1]), append(k.cells[1], k.found[i])
	}
	return ok
}

func (k *list) dropFrom(element int) {
	for part := range k.cells {
		k.cells[part] = k.cells[part][:element]
	}
}

func (k *list) split(data []byte, text Cell) bool {
	isMap := k.typ.Kind == batch.Map
	l, ok := openLiteral(data, text, !isMap)
	if !ok || isMap && l.closer != '}' {
		return false
	}
	for l.more() {
		if isMap {
			k.cells[0] = append(k.cells[0], l.key())
		}
		last := len(k.cells) - 1
		if l.braced && scan.At(l.data, scan.SkipSpace(l.data, l.at)) == '{' && k.typ.Elems[0].Base().Kind != batch.Array {
			return false // another dimension, which must not pass for text
		}
		element := l.element()
		if t := k.typ.Elems[last].Base(); l.closer == ']' && element.Size&Quoted != 0 && t.Kind == batch.JSON && !t.ObjectsOnly {
			// In a JSON array a string is itself the value, where in PostgreSQL's it holds one.
			element = Cell{element.Start - 1, element.Size&MaxSize + 2}
		}
		k.cells[last] = append(k.cells[last], element)
	}
	return l.ok()
}

type tuple struct {
	composite
	members map[string]int
}

func newTuple(t *batch.Type, spellings *Spellings) *tuple {
	k := &tuple{composite: newComposite(t, spellings), members: map[string]int{}}
	for i, name := range t.Names {
		k.members[name] = i
	}
	return k
}

func (k *tuple) Run(in Input, cells []Cell, column *batch.Column, notes []Note) []Note {
	in, notes = k.open(in, cells, notes)
	for row, text := range k.texts {
		k.setAbsent(row)
		if text.Size == Null || k.sprint(in, text, row) {
			continue
		}
		if problem := k.split(in, text, row); problem != nil {
			k.setAbsent(row)
			notes = k.skip(row, refuse(problem), notes)
		}
	}
	column.Len += len(cells)
	return k.runParts(in, column, notes, func(row int32) int32 { return row })
}

// sprint splits checked JSON that has every member in order.
func (k *tuple) sprint(in Input, text Cell, row int) (ok bool) {
	opener, step := in.Data[text.Start], 1
	if opener == '{' {
		step = 2
	}
	k.found, ok = appendJSONParts(k.found[:0], in, text, opener)
	if !ok || len(k.found) != step*len(k.cells) || step == 2 && k.typ.Names == nil {
		return false
	}
	for i := 0; step == 2 && i < len(k.cells); i++ {
		if name := k.found[2*i]; name.Size&Escaped != 0 || string(name.Raw(in.Data)) != k.typ.Names[i] {
			return false
		}
	}
	for i := range k.cells {
		k.cells[i][row] = k.found[step*i+step-1]
	}
	return true
}

func (k *tuple) setAbsent(row int) {
	for i := range k.cells {
		k.cells[i] = append(k.cells[i][:row], Cell{Size: Absent})
	}
}

func (k *tuple) split(in Input, text Cell, row int) *Problem {
	l, ok := openLiteral(in.Data, text, false)
	count := 0
	for ; ok && l.more(); count++ {
		member := count
		if l.closer == '}' {
			name, _ := k.Text(in, l.key())
			if member, ok = k.member(name); !ok || k.cells[member][row].Size != Absent {
				what := fmt.Sprintf("has the field %.32q twice, or %s lacks it", name, k.typ.Name)
				return &Problem{Field, what, "remove the field, or add it to the tuple"}
			}
		}
		if ok = member < len(k.cells); ok {
			k.cells[member][row] = l.element()
		}
	}
	if !ok || !l.ok() || l.closer != '}' && count != len(k.cells) {
		return invalid(fmt.Sprintf("a tuple of %d values", len(k.cells)))
	}
	return nil
}

func (k *tuple) member(name []byte) (int, bool) {
	if i, ok := k.members[string(name)]; ok {
		return i, true
	}
	folded := FoldName(string(name))
	i := slices.IndexFunc(k.typ.Names, func(member string) bool { return FoldName(member) == folded })
	return i, i >= 0
}

var nameSeparators = strings.NewReplacer(" ", "_", "-", "_")

// FoldName returns the form in which two names match if they differ only in
// letter case, surrounding spaces, and space or hyphen against underscore.
func FoldName(name string) string {
	return nameSeparators.Replace(strings.ToLower(strings.TrimSpace(name)))
}
