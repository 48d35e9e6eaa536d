// Package sniff works out how a text file is written, and what table would hold it.
//
// It decides once for each file, from the file's own evidence and the table's
// names and types. Where those cannot settle a question that would change a
// value, it fails with the line, the value and the flag that settles it. It
// keeps none of the bytes that it is shown.
package sniff

import (
	"bytes"
	"errors"
	"io"
	"path"
	"strings"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/scan"
)

// A File is text in UTF-8.
type File struct {
	Name string
	// Head is the start of the text, or all of it if Whole.
	Head  []byte
	Whole bool
	// Reopen, unless nil, reads the text again from its start. It is called only
	// if the head leaves a question open. A reader that can seek is sampled faster.
	Reopen func() (io.ReadCloser, error)
}

// Given is what the user has said of a file. What is left zero is worked out.
type Given struct {
	// Options.Header names the fields of a file that has no header, or in place
	// of its header if Header is HasHeader.
	Options convert.Options
	Header  Header
	Escapes Escapes
	// SkipLines counts lines at the top of CSV or TSV that are no part of the table.
	SkipLines int
}

// A Header says whether a file's first row names its fields.
type Header uint8

// The answers.
const (
	HasHeader Header = iota + 1
	NoHeader
)

// Escapes says how a field holds a separator or a line end.
type Escapes uint8

// The ways.
const (
	Backslashes Escapes = iota + 1
	Quotes
	NoEscapes
)

// A Layout says how to read a file.
type Layout struct {
	Options convert.Options
	// Start and Lines count the bytes and lines before the first record.
	Start, Lines int
	// Notes tells the user of lines that were passed over, and of likely readings
	// that the file did not prove.
	Notes []string
}

// ErrShortHead asks for a longer head, because the rows in this one are too few.
var ErrShortHead = errors.New("the head has too few whole records")

// Detect works out a file's layout. The schema is nil if the table is yet to be made.
func Detect(file File, schema *batch.Schema, given Given) (Layout, error) {
	d := &detector{file: file, given: given, table: table{schema, given.Options}}
	d.Options, d.types = given.Options, d.table.types()
	if bytes.HasPrefix(file.Head, []byte("\ufeff")) {
		d.Start = len("\ufeff")
	}
	if d.Options.Format == 0 {
		d.Options.Format = formatOf(file.Name, d.rest(), given)
	}
	if d.Options.Format == convert.JSON {
		d.Options.Array = scan.At(d.rest(), scan.SkipSpace(d.rest(), 0)) == '['
	} else if err := d.findDialect(); err != nil {
		return Layout{}, err
	}
	if err := d.findSpellings(); err != nil {
		return Layout{}, err
	}
	return d.Layout, nil
}

type detector struct {
	Layout
	file  File
	given Given
	table table
	// types is table.types.
	types map[string]*batch.Type
	// names has the name of each place in a CSV or TSV record.
	names []string
}

// rest returns what follows the part of the head that has been passed over.
func (d *detector) rest() []byte { return d.file.Head[d.Start:] }

// pass moves the start of the records on.
func (d *detector) pass(size int) {
	d.Lines += bytes.Count(d.rest()[:size], []byte{lineEnd(d.Options)})
	d.Start += size
}

func lineEnd(options convert.Options) byte {
	if options.BareCR {
		return '\r'
	}
	return '\n'
}

// formatOf tells JSON from delimited text, and which of those is likelier.
func formatOf(name string, text []byte, given Given) convert.Format {
	switch strings.ToLower(path.Ext(name)) {
	case ".json", ".jsonl", ".ndjson":
		return convert.JSON
	case ".tsv", ".tab":
		return convert.TSV
	case ".csv":
		return convert.CSV
	}
	first := scan.SkipSpace(text, 0)
	opening := string([]byte{scan.At(text, first), scan.At(text, scan.SkipSpace(text, first+1))})
	if given.Options.Delimiter == 0 && (opening == `{"` || opening == "{}" || opening == "[{" || opening == "[]") {
		return convert.JSON
	}
	return convert.CSV
}
