package sniff

import (
	"maps"
	"slices"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/kernel"
)

// A table is the destination as evidence. Its schema is nil if it does not exist yet.
type table struct {
	schema  *batch.Schema
	options convert.Options
}

// fieldOf returns the name of the field that fills a column, or "".
func (t table) fieldOf(column *batch.Field) string {
	switch source := t.options.Columns[column.Name]; {
	case source.Kind != convert.FromField || len(source.Path) > 1:
		return ""
	case len(source.Path) == 1:
		return source.Path[0]
	}
	return column.Name
}

// types returns the type that each field is read as, by its folded name. A name
// that the table knows but takes no value from has a nil type.
func (t table) types() map[string]*batch.Type {
	if t.schema == nil {
		return nil
	}
	types := make(map[string]*batch.Type, len(t.schema.Fields))
	for _, name := range slices.AppendSeq(slices.Clone(t.schema.Computed), maps.Keys(t.options.Columns)) {
		types[kernel.FoldName(name)] = nil
	}
	for i := range t.schema.Fields {
		if name := t.fieldOf(&t.schema.Fields[i]); name != "" {
			types[kernel.FoldName(name)] = t.schema.Fields[i].Type.Base()
		}
	}
	return types
}

// inOrder returns the names of the fields of a record that has no header.
func (t table) inOrder() []string {
	if t.options.Header != nil || t.schema == nil {
		return t.options.Header
	}
	var names []string
	listed := make(map[string]bool, len(t.schema.Fields))
	for i := range t.schema.Fields {
		column := &t.schema.Fields[i]
		if name := t.fieldOf(column); name != "" && !column.ByNameOnly && !listed[name] {
			names, listed[name] = append(names, name), true
		}
	}
	return names
}

// isText reports whether a type takes any word.
func isText(t *batch.Type) bool {
	return t == nil || t.Kind == batch.String || t.Kind == batch.Bytes || t.Kind == batch.FixedString || t.Kind == batch.Variant
}

// accepts reports whether text is a value of the type, or a null.
func accepts(t *batch.Type, text string, spellings convert.Values) bool {
	column := batch.NewColumn(t)
	in := kernel.Input{Data: []byte(text), Dialect: kernel.CSV}
	notes := kernel.New(t, &spellings).Run(in, []kernel.Cell{{Size: uint32(len(text))}}, &column, nil)
	return !slices.ContainsFunc(notes, func(note kernel.Note) bool { return note.Kind == kernel.IsBad })
}
