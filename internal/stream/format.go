package stream

import (
	"fmt"

	"millrace/batch"
	"millrace/convert"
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
