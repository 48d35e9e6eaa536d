package native

import (
	"fmt"
	"slices"
	"strings"

	"millrace/batch"
	"millrace/sink/native/internal/wire"
)

// A nest is a Nested column n, which the server keeps as arrays n.a, n.b and so on, all
// of one length. The schema has those, and also n as an array of tuples, which is how
// most input spells it.
type nest struct {
	whole   int   // the field n, or -1
	members []int // the fields n.a, n.b
}

func (t *Table) addNests() {
	var names []string
	nests := map[string]*nest{}
	for i, f := range t.fields {
		name, _, dotted := strings.Cut(f.Name, ".")
		if !dotted || t.schema.Fields[i].Type.Kind != batch.Array || !strings.HasPrefix(f.Type, "Array(") {
			continue
		}
		if nests[name] == nil {
			names, nests[name] = append(names, name), &nest{whole: -1}
		}
		t.fields[i].nest = nests[name]
		nests[name].members = append(nests[name].members, i)
	}
	for _, name := range names {
		if !slices.ContainsFunc(t.columns, func(c column) bool { return c.Name == name }) {
			t.addWhole(name, nests[name])
		}
	}
}

func (t *Table) addWhole(name string, n *nest) {
	tuple := &batch.Type{Kind: batch.Tuple}
	var types []string
	for _, member := range n.members {
		f := t.fields[member]
		tuple.Names = append(tuple.Names, f.Name[len(name)+1:])
		tuple.Elems = append(tuple.Elems, t.schema.Fields[member].Type.Elems[0])
		types = append(types, f.Type[len("Array("):len(f.Type)-1])
	}
	tuple.Name = "Tuple(" + strings.Join(types, ", ") + ")"
	array := &batch.Type{Kind: batch.Array, Name: "Array(" + tuple.Name + ")", Elems: []*batch.Type{tuple}}
	n.whole = len(t.fields)
	t.fields = append(t.fields, field{column: column{Heading: wire.Heading{Name: name}}, sentAs: array.Name, nest: n})
	t.schema.Fields = append(t.schema.Fields, batch.Field{Name: name, Type: array, ByNameOnly: true})
}

// isWhole reports whether a field stands for a nest, and is no column of the table.
func (t *Table) isWhole(field int) bool {
	n := t.fields[field].nest
	return n != nil && n.whole == field
}

// fromWhole reports whether some rows give a field's nest as a whole.
func (s *shape) fromWhole(field int) bool {
	n := s.table.fields[field].nest
	return n != nil && n.whole >= 0 && s.given[n.whole] != inNoRow
}

// memberOfWhole wraps a member's value, for the rows that give its nest as a whole.
func (s *shape) memberOfWhole(field int, otherwise string) string {
	n := s.table.fields[field].nest
	absent := s.absent(n.whole)
	return fmt.Sprintf("if(%s + throwIf(NOT %[1]s AND NOT %s, 'a Nested column is given both whole and by member') > 0, "+
		"%s, arrayMap(x -> x.%d, %s))", absent, s.absent(field), otherwise, slices.Index(n.members, field)+1, valueName(n.whole))
}

// asLongAsNest pads an empty array to the length of the other members.
func (s *shape) asLongAsNest(field int, empty string) string {
	lengths := ""
	for _, member := range s.table.fields[field].nest.members {
		if member != field && s.given[member] != inNoRow {
			lengths += ", length(" + valueName(member) + ")"
		}
	}
	return "arrayResize(" + empty + ", greatest(0, 0" + lengths + "))"
}

// nestConstraints spells out what the server demands of nests.
func (t *Table) nestConstraints() (constraints []constraint) {
	for i, f := range t.fields {
		if f.nest != nil && !t.isWhole(i) && f.nest.members[0] != i {
			first := t.fields[f.nest.members[0]]
			constraints = append(constraints, constraint{"of Nested", fmt.Sprintf("length(%s) = length(%s)", quoteName(first.Name), quoteName(f.Name))})
		}
	}
	return constraints
}
