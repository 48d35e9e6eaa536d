package shred

import (
	"errors"
	"slices"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/kernel"
)

// A Reader takes apart the records of one schema. One goroutine uses it at a time.
type Reader interface {
	// Read adds the record that is all of input[start:], or else adds nothing and
	// says why. Until Clear, each input is a start of the same bytes.
	Read(input []byte, start int) (Row, *convert.Reject)
	// Records and Clear are as for a Tree whose root is a Struct.
	Records(input []byte) *cast.Vector
	Clear()
}

// A Row describes a record that was read.
type Row struct {
	// Values is about how many it has.
	Values int
	// Deletes says that it asks to delete its key.
	Deletes bool
}

// A Layout is a reader, and the way from its fields to a table's columns.
type Layout struct {
	Reader
	record *cast.Record
	// extras names the fields that are left out, which have been reported if seen.
	extras []string
	seen   bool
}

// bind matches a reader's fields with the table's columns.
func bind(m *convert.Mapping, reader Reader) (*Layout, error) {
	t := reader.Records(nil).Type
	record, err := cast.NewRecord(m, t)
	l := &Layout{Reader: reader, record: record}
	for _, name := range t.Names {
		if m.Root.Find(name) == nil && m.IsExtra(name) {
			l.extras = append(l.extras, name)
		}
	}
	return l, err
}

// Fields describes the fields of a reader as new columns.
func Fields(reader Reader) []batch.Field { return reader.Records(nil).Type.Fields() }

// Needs reports whether any column might take a field. With no mapping, all do.
func Needs(m *convert.Mapping, name string) bool {
	return m == nil || m.Root.Find(name) != nil ||
		slices.ContainsFunc(m.Sources, func(s convert.Source) bool { return s.Kind == convert.FromRest })
}

// Inside returns the field of a name in parent, or nil if there is none or no parent.
func Inside(parent *convert.Field, name string) *convert.Field {
	if parent == nil {
		return nil
	}
	return parent.Find(name)
}

// Root returns the mapping's root, or nil if there is no mapping.
func Root(m *convert.Mapping) *convert.Field {
	if m == nil {
		return nil
	}
	return m.Root
}

// WantsIntegers reports whether a field, which may be nil, fills only columns of
// integers or of lists of them. That decides how to read what is both a number and a text.
func WantsIntegers(m *convert.Mapping, field *convert.Field) bool {
	return field != nil && len(field.Columns) > 0 && !slices.ContainsFunc(field.Columns, func(column int) bool {
		t := m.Schema.Fields[column].Type.Base()
		for t.Kind == batch.Array || t.Kind == batch.Map {
			t = t.Elems[len(t.Elems)-1].Base()
		}
		return t.Kind != batch.Int && t.Kind != batch.UInt
	})
}

// Unusable returns the reject for the messages of a schema that cannot be read or bound.
func Unusable(err error) *convert.Reject {
	if reject, ok := errors.AsType[*convert.Reject](err); ok {
		return reject
	}
	return &convert.Reject{Reason: kernel.Field, Problem: "the message's schema cannot be used", Fix: err.Error()}
}

// A tile is cast once it has so many rows or values, while it is still in the nearest caches.
const tileRows, tileValues = 256, 1 << 15

// mostTiles bounds the room that is made ahead, since a damaged file can claim any number of records.
const mostTiles = 256

// A Decoder fills a block from records of any number of layouts, in their order.
type Decoder struct {
	*convert.Builder
	input    []byte
	expected int
	// The tile has rows of one layout.
	layout       *Layout
	rows, values int
}

// NewDecoder returns a decoder for a table.
func NewDecoder(m *convert.Mapping) *Decoder { return &Decoder{Builder: m.NewBuilder()} }

// Start begins a chunk of so many records.
func (d *Decoder) Start(input []byte, records int) {
	d.Builder.Start()
	d.input, d.expected = input, records
}

// Use must come before a layout's reader reads a record.
func (d *Decoder) Use(l *Layout) {
	if l != d.layout || d.rows >= tileRows || d.values >= tileValues {
		d.Flush()
		d.layout = l
	}
}

// Add adds the row of the record that was read last.
func (d *Decoder) Add(origin batch.Origin, row Row) {
	if d.AddRow(origin); row.Deletes {
		d.MarkDelete()
	}
	d.rows++
	d.values += row.Values
}

// Flush casts the tile. It must come before Finish.
func (d *Decoder) Flush() {
	l := d.layout
	if l == nil {
		return
	}
	if d.rows > 0 {
		d.cast(l)
	}
	l.Clear()
	d.layout, d.rows, d.values = nil, 0, 0
}

func (d *Decoder) cast(l *Layout) {
	l.record.Fill(d.Builder, l.Records(d.input))
	for column, source := range d.Sources {
		if source.Kind == convert.FromField {
			d.OmitRest(column) // the next layout may have it
		}
	}
	if d.Result.ExtraValues += d.rows * len(l.extras); !l.seen {
		d.Result.NewFields, l.seen = append(d.Result.NewFields, l.extras...), true
	}
	if block := d.Result.Block; block.Rows() == d.rows && d.rows == tileRows {
		block.Reserve(min(float64(d.expected)/tileRows, mostTiles))
	}
}
