package convert

import (
	"fmt"

	"millrace/batch"
	"millrace/convert/internal/kernel"
	"millrace/sources"
)

// A Result is what became of one chunk. Each record is in Block, in Rejects or,
// as a tombstone, counted.
type Result struct {
	// Block belongs to the caller, who releases it. It may have no rows.
	Block *batch.Block
	// Rejects is in the order of the input. A message is rejected once and as a
	// whole, however many rows it holds.
	Rejects []Reject
	// Lines counts the line ends in a chunk of text.
	Lines int
	// EmptyRows counts the lines that were skipped for having only separators.
	EmptyRows int
	// Tombstones counts the messages that were skipped for having no value.
	Tombstones int
	Adjusted   Adjustments
	// ExtraValues counts the values left out because the table lacks their field.
	ExtraValues int
	// NewFields has those of their names that this decoder had not met before.
	NewFields []string
}

// Adjustments counts the values that the rules allow to differ from their input.
type Adjustments struct {
	// Rounded decimals had more places than the column.
	Rounded int64
	// Cut times had more second digits than the column.
	Cut int64
	// Repeated local times were taken as the earlier of the two.
	Repeated int64
}

// Add adds other's counts.
func (a *Adjustments) Add(other Adjustments) {
	a.Rounded += other.Rounded
	a.Cut += other.Cut
	a.Repeated += other.Repeated
}

// A Reason is one of a few words that sort rejects, fit for a metric's label.
type Reason = kernel.Reason

// A Reject is a record that was not converted.
type Reject struct {
	Origin batch.Origin
	// Column and Value are empty if the fault is in the record as a whole.
	// Value is cut short if it is long.
	Column, Value string
	Reason        Reason
	Problem, Fix  string
}

// Error gives all but the record's place, which only the source can name.
func (r *Reject) Error() string {
	switch {
	case r.Column == "":
		return fmt.Sprintf("%s; %s", r.Problem, r.Fix)
	case r.Reason == kernel.Missing:
		return fmt.Sprintf("column %q: %s; %s", r.Column, r.Problem, r.Fix)
	}
	return fmt.Sprintf("column %q: value %.64q %s; %s", r.Column, r.Value, r.Problem, r.Fix)
}

// A MessageDecoder converts messages of some format. One goroutine uses it at a time.
type MessageDecoder interface {
	// DecodeMessages fails only for a reason that is not the messages' fault and
	// may pass, such as a schema registry that is down.
	DecodeMessages(messages *sources.Messages) (Result, error)
}

// A TypedFormat is a format of messages whose fields have types. It is safe for concurrent use.
type TypedFormat interface {
	// Compile returns a maker of decoders that fill a table.
	Compile(schema *batch.Schema, options Options) (func() MessageDecoder, error)
	// Fields describes, as new columns, the fields of the messages' schemas. It
	// passes over a message that cannot be read, and fails as DecodeMessages does.
	Fields(messages *sources.Messages) ([]batch.Field, error)
}
