// Package convert decodes records into typed columns, or rejects a row with a
// reason. It does not know where records come from or where columns go.
//
// Compile makes a Plan from a table's schema once. Each worker then runs its
// own Decoder on chunk after chunk. A decoder copies what it keeps, so the
// caller may reuse a chunk's memory at once.
package convert

import "millrace/convert/internal/kernel"

// A Format is a way of writing records as text.
type Format uint8

// The text formats.
const (
	// CSV has quoted fields, as in RFC 4180.
	CSV Format = iota + 1
	// TSV has backslash escapes, as ClickHouse and PostgreSQL's COPY write them.
	TSV
	// JSON is a series of objects. A message may also be one array of them.
	JSON
)

// Options says how to read the input.
type Options struct {
	Format Format
	// Delimiter separates CSV or TSV fields. The default is a comma or a tab.
	Delimiter byte
	// BareCR says that CSV or TSV lines end in a carriage return alone, and not
	// in a line feed with or without one.
	BareCR bool
	// Verbatim makes a quote in CSV a character like any other, wherever it stands.
	Verbatim bool
	// Trailing says that each record with no Header ends in a separator.
	Trailing bool
	// Array passes over the brackets and commas between the objects of a JSON file.
	Array bool
	// Header names the fields of a CSV or TSV record. With none they are the
	// table's unmapped columns, in order. A field with no name must be empty.
	Header []string
	// Values has the spellings of values.
	Values Values
	// Inexact names the columns that Values.Exact does not apply to.
	Inexact []string
	// Columns says, by column name, where values come from. Any other column takes
	// the field of the same name.
	Columns map[string]Source
	// IgnoreExtra leaves out fields that the table lacks, where they would
	// otherwise be an error.
	IgnoreExtra bool
	// Evolving says that the input has a series of schemas, so that a field which
	// one of them lacks is absent, where it would otherwise be an error.
	Evolving bool
	// DeleteTombstones turns a message with no value into a row that deletes its
	// key, where it would otherwise be skipped.
	DeleteTombstones bool
}

// Values has the spellings of values. The zero value is the default.
type Values = kernel.Spellings

// A DateOrder says how to read a date such as 03/04/2026.
type DateOrder = kernel.DateOrder

// The date orders. With none, a date that reads two ways is rejected.
const (
	DayFirst   = kernel.DayFirst
	MonthFirst = kernel.MonthFirst
)

// A Source is where a column's values come from.
type Source struct {
	Kind SourceKind
	// Path leads through nested objects to a field, for FromField.
	Path []string
	// Text is the value for FromConstant and the header's name for FromHeader.
	Text string
}

// A SourceKind is a part of a record or of its envelope.
type SourceKind uint8

// The kinds of source. Those from FromTopic on exist only for messages.
const (
	FromField    SourceKind = iota
	FromNothing             // the column is left to its default
	FromConstant            // the same text for every row
	FromRaw                 // the whole record
	FromRest                // an object of the fields that no column takes
	FromTopic
	FromPartition
	FromOffset
	FromTimestamp
	FromKey
	FromHeader
	FromHeaders // an object of all the headers
)
