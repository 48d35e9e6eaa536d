package stream

import "millrace/convert"

// A Format says how messages are written.
type Format struct {
	// Name is a key of textFormats.
	Name string
}

var textFormats = map[string]convert.Format{"json": convert.JSON, "csv": convert.CSV, "tsv": convert.TSV}

// FormatNames lists the formats that a pipeline can read.
func FormatNames() []string { return []string{"json", "csv", "tsv"} }
