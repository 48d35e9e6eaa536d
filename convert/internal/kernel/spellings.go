package kernel

import "time"

// Spellings says how the input writes its values.
type Spellings struct {
	// Nulls, unless nil, replaces NULL, NA and N/A, and applies to text columns too.
	Nulls []string
	// Zone, if set, is where times with no offset are read.
	Zone *time.Location
	// EpochUnit, if set, is what a bare number counts in a date or time column.
	EpochUnit time.Duration
	// DecimalComma reads 1.234,5 where the default reads 1234.5.
	DecimalComma bool
	// Grouped lets the mark that is not the decimal one group digits, as in
	// 1,234,567. Spaces and apostrophes always may.
	Grouped bool
	// UnsureMark rejects 1.234, for input in which its point might group digits.
	UnsureMark bool
	// UnsureEscapes rejects C:\temp in TSV, for input whose backslashes might be text.
	UnsureEscapes bool
	DateOrder     DateOrder
	// FirstYear, if set, starts the hundred years that two digits can name.
	FirstYear int
	// Exact rejects a value that would be rounded or cut, or lose leading zeros or a float's digits.
	Exact bool
}

// A DateOrder says how to read a date such as 03/04/2026.
type DateOrder uint8

// The date orders.
const (
	DayFirst DateOrder = iota + 1
	MonthFirst
)

// A Reason is one of a few words that sort rejects.
type Reason string

// The reasons.
const (
	Syntax    Reason = "syntax"    // the record cannot be read
	Encoding  Reason = "encoding"  // the text is not valid
	Invalid   Reason = "invalid"   // the value is not of the column's type
	Range     Reason = "range"     // the value does not fit the column
	Ambiguous Reason = "ambiguous" // the value can be read two ways
	Missing   Reason = "missing"   // the column needs a value
	Field     Reason = "field"     // the record's fields do not match the table
	Limit     Reason = "limit"     // the record is too large or too deep
)
