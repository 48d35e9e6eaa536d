// Package debezium decodes Debezium's change events into rows that replace or
// delete the row with their key.
//
// An event in any encoding is rewritten as one flat Avro record: the row after
// the change, or before a delete, and then the facts about the change that some
// column asks for. So package avro is the one place that knows Debezium's types.
// A decoder copies what it keeps.
package debezium

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/avro"
	"millrace/convert/internal/shred"
	"millrace/sources"
	"millrace/sources/registry"
)

// A Format says how change events are written. It is safe for concurrent use.
type Format struct {
	// Registry is set for Avro, and nil for JSON.
	Registry *registry.Client
	// Types has, by field, the types that JSON without schemas does not state. See ParseType.
	Types map[string]*avro.Type
	// Placeholder is the connector's unavailable.value.placeholder, if it is not the default.
	Placeholder string
	// WiderKey vouches that the table's key has only fields that never change, and
	// that deletes give them all. Without it, see ErrWiderKey.
	WiderKey bool
}

// Versioned describes a table that takes every change as a new row, and keeps the
// last version of each key, as a ReplacingMergeTree does.
type Versioned struct {
	Version, Deleted string
	// Key and Partition name the columns that decide where a row belongs.
	Key, Partition []string
}

// A target is what the readers need to know of a table.
type target struct {
	// upserts says that a row updates the one with its key, so it may leave a column alone.
	upserts bool
	// keys has the columns without which a row cannot be placed, and kept all that a delete gives.
	keys, kept  []int
	placeholder *placeholder
}

// Compile returns a maker of decoders that fill a table, which takes upserts if versioned is nil.
func (f *Format) Compile(schema *batch.Schema, options convert.Options, versioned *Versioned) (func() convert.MessageDecoder, error) {
	t := &target{upserts: versioned == nil, placeholder: newPlaceholder(cmp.Or(f.Placeholder, defaultPlaceholder))}
	for i, column := range schema.Fields {
		isKey := column.Key || versioned != nil && slices.Contains(versioned.Key, column.Name)
		if isKey {
			t.keys = append(t.keys, i)
		}
		if isKey || versioned != nil && slices.Contains(versioned.Partition, column.Name) {
			t.kept = append(t.kept, i)
		}
	}
	if len(t.keys) == 0 {
		return nil, errors.New("it has no key for changes to find their rows by; give it the source table's primary key")
	}
	options.Evolving = true
	if versioned != nil {
		var err error
		if options.Columns, err = versioned.mapColumns(schema, options.Columns); err != nil {
			return nil, err
		}
	}
	return f.typed(t).Compile(schema, options)
}

// mapColumns fills the version with the offset, which is in order for every connector.
func (v *Versioned) mapColumns(schema *batch.Schema, given map[string]convert.Source) (map[string]convert.Source, error) {
	columns := map[string]convert.Source{
		v.Version: {Kind: convert.FromOffset},
		v.Deleted: {Path: []string{deletedField}},
	}
	maps.Copy(columns, given)
	for _, column := range schema.Fields {
		if kind := column.Type.Base().Kind; column.Name == v.Version && columns[v.Version].Kind == convert.FromOffset && kind != batch.UInt && kind != batch.Int {
			return nil, fmt.Errorf("its version column %q takes each change's offset; make it a UInt64", v.Version)
		}
	}
	return columns, nil
}

// Fields is as for a convert.TypedFormat. JSON without schemas has none.
func (f *Format) Fields(messages *sources.Messages) ([]batch.Field, error) {
	return f.typed(&target{}).Fields(messages)
}

func (f *Format) typed(t *target) shred.Format {
	newFinder := func(m *convert.Mapping) (shred.Finder, error) { //nolint:unparam // It is a shred.Format.
		return &jsonFinder{target: t, mapping: m, declared: f.Types}, nil
	}
	if f.Registry != nil {
		newFinder = (&shred.Registered{Client: f.Registry, Type: "AVRO", Parse: func(s *registry.Schema) (shred.Schema, error) {
			envelope, err := avro.Parse(s.Text, s.References...)
			return avroSchema{envelope, t}, err
		}}).NewFinder
	}
	if f.WiderKey {
		return newFinder
	}
	return func(m *convert.Mapping) (shred.Finder, error) {
		finder, err := newFinder(m)
		return keyChecker{finder, f.Registry}, err
	}
}
