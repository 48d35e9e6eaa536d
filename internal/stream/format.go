package stream

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/arrow"
	"millrace/convert/debezium"
	"millrace/convert/sniff"
	"millrace/sink"
	"millrace/sources"
	"millrace/sources/registry"
)

// A Format says how messages are written.
type Format struct {
	// Name is one of FormatNames.
	Name string
	// Typed is set for avro and protobuf, and Changes for debezium-json and debezium-avro.
	Typed   convert.TypedFormat
	Changes *debezium.Format
}

// framedJSON is JSON behind a registry's schema ID.
const framedJSON = "json-schema"

var textFormats = map[string]convert.Format{"json": convert.JSON, framedJSON: convert.JSON, "csv": convert.CSV, "tsv": convert.TSV}

// FormatNames lists the formats that a pipeline can read.
func FormatNames() []string {
	return []string{"json", "csv", "tsv", "arrow", "avro", "protobuf", framedJSON, "debezium-json", "debezium-avro"}
}

func (f Format) typed() convert.TypedFormat {
	if f.Name == "arrow" {
		return arrow.Messages{}
	}
	return f.Typed
}

// compile returns a maker of decoders that fill the table. It is called again
// whenever the table is opened again, and the maker once for each worker.
func (f Format) compile(ctx context.Context, table sink.Table, options convert.Options) (func() convert.MessageDecoder, error) {
	switch {
	case f.Changes != nil:
		return f.compileChanges(ctx, table, options)
	case f.typed() != nil:
		return f.typed().Compile(table.Schema(), options)
	}
	format, known := textFormats[f.Name]
	if !known {
		return nil, fmt.Errorf("the format %q is unknown, or has no schema; use one of %q", f.Name, FormatNames())
	}
	options.Format = format
	plan, err := convert.Compile(table.Schema(), options)
	if f.Name == framedJSON {
		return func() convert.MessageDecoder { return &unframer{decoder: plan.NewDecoder()} }, err
	}
	return func() convert.MessageDecoder { return plan.NewDecoder() }, err
}

func (f Format) compileChanges(ctx context.Context, table sink.Table, options convert.Options) (func() convert.MessageDecoder, error) {
	replacer, ok := table.(sink.Replacer)
	if !ok {
		return f.Changes.Compile(table.Schema(), options, nil)
	}
	columns, err := replacer.Replacing(ctx)
	if err != nil {
		return nil, err
	}
	return f.Changes.Compile(table.Schema(), options, (*debezium.Versioned)(&columns))
}

// An unframer drops the schema's ID, which JSON does not need and never starts with.
type unframer struct {
	decoder convert.MessageDecoder
	bare    sources.Messages
}

func (u *unframer) DecodeMessages(messages *sources.Messages) (convert.Result, error) {
	list := u.bare.List[:0]
	list = append(list, messages.List...)
	for i := range list {
		list[i].Value = unframed(list[i].Value, messages.Data)
		// A key is read only to delete it, and one that is not JSON may start with any bytes.
		if key := unframed(list[i].Key, messages.Data); list[i].NullValue && bytes.HasPrefix(key.Of(messages.Data), []byte("{")) {
			list[i].Key = key
		}
	}
	u.bare = *messages
	u.bare.List = list
	return u.decoder.DecodeMessages(&u.bare)
}

func unframed(span sources.Span, data []byte) sources.Span {
	if _, rest, ok := registry.CutID(span.Of(data)); ok {
		span.Start = span.End - uint32(len(rest))
	}
	return span
}

// A sample shows some messages to visit, a few at a time.
type sample func(visit func(*sources.Messages) error) error

// columns returns a column for each field of the messages.
func (f Format) columns(messages sample, options convert.Options, limits sniff.Limits) ([]sink.ColumnSpec, error) {
	switch {
	case f.Changes != nil:
		return statedColumns(messages, f.Changes.Fields, limits)
	case f.typed() != nil:
		return statedColumns(messages, f.typed().Fields, limits)
	case textFormats[f.Name] != convert.JSON:
		return nil, fatalf("columns cannot be worked out from %s messages; define them in the table", f.Name)
	}
	inference := sniff.NewInference(options.Values, limits)
	err := messages(func(m *sources.Messages) error {
		for i := range m.List {
			inference.AddJSON(unframed(m.List[i].Value, m.Data).Of(m.Data))
		}
		return nil
	})
	return sink.ColumnsOf(inference.Columns()), err
}

// statedColumns takes the types that schemas state. Of two for one field, the later stands.
func statedColumns(messages sample, describe func(*sources.Messages) ([]batch.Field, error), limits sniff.Limits) (columns []sink.ColumnSpec, err error) {
	err = messages(func(m *sources.Messages) error {
		fields, err := describe(m)
		for _, field := range fields {
			column := sink.ColumnSpec{Name: field.Name, Type: field.Type}
			// Another schema may lack the field. ClickHouse then leaves a composite empty.
			if kind := field.Type.Base().Kind; !field.Type.HoldsNull() && (kind.IsFixed() || kind.IsString() || limits == sniff.PostgreSQL) {
				column.Type = &batch.Type{Kind: batch.Nullable, Elems: []*batch.Type{field.Type}}
			}
			if i := slices.IndexFunc(columns, func(c sink.ColumnSpec) bool { return c.Name == field.Name }); i >= 0 {
				columns[i] = column
			} else {
				columns = append(columns, column)
			}
		}
		return err
	})
	return columns, err
}
