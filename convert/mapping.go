package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"millrace/batch"
	"millrace/convert/internal/kernel"
)

// A Mapping says which part of the input fills each column of a table. Every
// format matches names through it. It is safe for concurrent use.
type Mapping struct {
	Schema  *batch.Schema
	Options Options
	// Root stands for the record. Its fields are those that some column takes.
	Root *Field
	// Sources has each column's source, in the schema's order.
	Sources []Source

	fields []*Field // all but Root, by number
	// takesAll says that a column gathers whatever the others leave.
	takesAll bool
}

// A Field is a part of a record that fills columns, or holds fields that do.
type Field struct {
	Name string
	// Columns has indexes into the schema.
	Columns []int
	Fields  []*Field

	number        int
	exact, folded map[string]*Field
}

// NewMapping checks the options against a table.
func NewMapping(schema *batch.Schema, options Options) (*Mapping, error) {
	m := &Mapping{Schema: schema, Options: options, Root: &Field{}}
	for _, name := range slices.Sorted(maps.Keys(options.Columns)) {
		if !slices.ContainsFunc(schema.Fields, func(f batch.Field) bool { return f.Name == name }) {
			return nil, fmt.Errorf("the table has no column %q to fill%s", name, m.nearest(name))
		}
	}
	for i, column := range schema.Fields {
		source := options.Columns[column.Name]
		if source.Kind == FromField && len(source.Path) == 0 {
			source.Path = []string{column.Name}
		}
		m.Sources = append(m.Sources, source)
		if source.Kind != FromField {
			m.takesAll = m.takesAll || source.Kind == FromRaw || source.Kind == FromRest
			continue
		}
		field := m.Root
		for _, name := range source.Path {
			field = m.add(field, name)
		}
		field.Columns = append(field.Columns, i)
	}
	return m, nil
}

// add returns the parent's field of that name, which it makes if need be.
func (m *Mapping) add(parent *Field, name string) *Field {
	if parent.exact == nil {
		parent.exact, parent.folded = map[string]*Field{}, map[string]*Field{}
	}
	if field := parent.exact[name]; field != nil {
		return field
	}
	field := &Field{Name: name, number: len(m.fields)}
	m.fields, parent.Fields = append(m.fields, field), append(parent.Fields, field)
	parent.exact[name] = field
	folded := kernel.FoldName(name)
	if _, taken := parent.folded[folded]; taken {
		parent.folded[folded] = nil // such names match only exactly
	} else {
		parent.folded[folded] = field
	}
	return field
}

// Find returns the field that a name in the input stands for, or nil. Names match
// exactly, else ignoring case, surrounding spaces, and space or hyphen against underscore.
func (f *Field) Find(name string) *Field {
	if field := f.exact[name]; field != nil {
		return field
	}
	return f.folded[kernel.FoldName(name)]
}

// IsExtra reports whether a name that Root lacks is one that nothing accounts
// for. A field is not extra if its column was given another source.
func (m *Mapping) IsExtra(name string) bool {
	folded := kernel.FoldName(name)
	for column := range m.Options.Columns {
		if kernel.FoldName(column) == folded {
			return false
		}
	}
	return !m.takesAll
}

// Bind matches the names that all records share, as in a header or a schema. It
// returns each one's field, or nil if no column takes it.
func (m *Mapping) Bind(names []string) ([]*Field, error) {
	if len(names) > MaxFields {
		return nil, ErrTooManyFields
	}
	fields := make([]*Field, len(names))
	bound := map[*Field]string{}
	for i, name := range names {
		field := m.Root.Find(name)
		if field == nil {
			if m.IsExtra(name) && !m.Options.IgnoreExtra {
				return nil, m.extraField(name)
			}
			continue
		}
		if first, taken := bound[field]; taken {
			return nil, fmt.Errorf("the fields %q and %q are both for the column %q; rename one", first, name, field.Name)
		}
		fields[i], bound[field] = field, name
	}
	if len(bound) == 0 && m.needsMatch() {
		return nil, noMatch()
	}
	for i, column := range m.Schema.Fields {
		source := m.Sources[i]
		if source.Kind != FromField || m.Options.Evolving {
			continue
		}
		_, named := m.Options.Columns[column.Name]
		if _, found := bound[m.Root.exact[source.Path[0]]]; !found && (column.Required || named) {
			return nil, fmt.Errorf("the input has no field %q, which the column %q needs; add the field, or take the column from another or from a constant", source.Path[0], column.Name)
		}
	}
	return fields, nil
}

// needsMatch reports whether a record that fills no column is a mistake.
func (m *Mapping) needsMatch() bool { return len(m.Root.Fields) > 0 && !m.takesAll }

func noMatch() *Reject {
	return &Reject{Reason: kernel.Field, Problem: "no field matches a column of the table", Fix: "check the table's name and the fields' names"}
}

func (m *Mapping) extraField(name string) *Reject {
	problem := fmt.Sprintf("the table has no column for the field %.64q%s", name, m.nearest(name))
	if slices.ContainsFunc(m.Schema.Computed, func(column string) bool { return kernel.FoldName(column) == kernel.FoldName(name) }) {
		problem = fmt.Sprintf("the field %q is for a column that the table computes itself", name)
	}
	return &Reject{Reason: kernel.Field, Problem: problem, Fix: "rename the field, add the column, or leave it out with --ignore-extra"}
}

func (m *Mapping) nearest(name string) string {
	const compared = 100
	name = kernel.FoldName(name[:min(len(name), compared)])
	best, least := "", 0
	for _, column := range m.Schema.Fields {
		if distance := levenshtein.ComputeDistance(name, strings.ToLower(column.Name)); best == "" || distance < least {
			best, least = column.Name, distance
		}
	}
	return fmt.Sprintf(" (the nearest is %q)", best)
}

// inOrder returns the names of the fields of a record that names none.
func (m *Mapping) inOrder() []string {
	var names []string
	for i, column := range m.Schema.Fields {
		if source := m.Sources[i]; source.Kind == FromField && !column.ByNameOnly && !slices.Contains(names, source.Path[0]) {
			names = append(names, source.Path[0])
		}
	}
	return names
}
