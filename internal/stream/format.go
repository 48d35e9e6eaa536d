package stream

import (
	"fmt"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/sniff"
	"millrace/sink"
	"millrace/sources"
)

// A Format says how messages are written.
type Format struct {
	// Name is one of FormatNames.
	Name string
}

var textFormats = map[string]convert.Format{"json": convert.JSON, "csv": convert.CSV, "tsv": convert.TSV}

// FormatNames lists the formats that a pipeline can read.
func FormatNames() []string { return []string{"json", "csv", "tsv"} }

// compile returns a maker of decoders that fill the schema. It is called again
// whenever the table is opened again, and the maker once for each worker.
func (f Format) compile(schema *batch.Schema, options convert.Options) (func() convert.MessageDecoder, error) {
	format, known := textFormats[f.Name]
	if !known {
		return nil, fmt.Errorf("unknown format %q; use one of %q", f.Name, FormatNames())
	}
	options.Format = format
	plan, err := convert.Compile(schema, options)
	if err != nil {
		return nil, err
	}
	return func() convert.MessageDecoder { return plan.NewDecoder() }, nil
}

// A sample shows some messages to visit, a few at a time.
type sample func(visit func(*sources.Messages) error) error

// columns returns a column for each field of the messages.
func (f Format) columns(messages sample, options convert.Options, limits sniff.Limits) ([]sink.ColumnSpec, error) {
	if textFormats[f.Name] != convert.JSON {
		return nil, fatalf("columns cannot be worked out from %s messages; define them in the table", f.Name)
	}
	inference := sniff.NewInference(options.Values, limits)
	err := messages(func(m *sources.Messages) error {
		for i := range m.List {
			inference.AddJSON(m.List[i].Value.Of(m.Data))
		}
		return nil
	})
	return inference.Columns(), err
}
