package convert

import (
	"errors"
	"fmt"
	"slices"

	"millrace/batch"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
	"millrace/sources"
)

const (
	// MaxRecord is the size in bytes of the largest record that is converted.
	MaxRecord = 64 << 20
	// MaxFields is the most fields that a header or a schema may have.
	MaxFields = 1 << 14
)

// ErrTooManyFields refuses an input that is past MaxFields.
var ErrTooManyFields = fmt.Errorf("the records have more than %d fields; split them, or check the separator and the line ends", MaxFields)

// A Plan says how to convert one text format into one table. It is safe for concurrent use.
type Plan struct {
	mapping *Mapping
	// For CSV and TSV, names and fields describe each place in a record.
	names   []string
	fields  []*Field
	dialect separators
}

// Compile matches the input's fields with the table's columns.
func Compile(schema *batch.Schema, options Options) (*Plan, error) {
	mapping, err := NewMapping(schema, options)
	if err != nil {
		return nil, err
	}
	p := &Plan{mapping: mapping, names: options.Header}
	if options.Format == JSON {
		return p, nil
	}
	if p.dialect, err = separatorsOf(options); err != nil {
		return nil, err
	}
	if p.names == nil {
		p.names = mapping.inOrder()
	}
	if len(p.names) == 0 {
		return nil, errors.New("no column takes a field of the input; name the fields")
	}
	if len(p.names) > MaxFields {
		return nil, ErrTooManyFields
	}
	if options.Trailing {
		p.names = append(slices.Clip(p.names), "")
	}
	if i := slices.IndexFunc(mapping.Root.Fields, func(f *Field) bool { return len(f.Fields) > 0 }); i >= 0 {
		return nil, fmt.Errorf("a column is mapped to a path inside %q, but CSV and TSV fields have no parts", mapping.Root.Fields[i].Name)
	}
	named, err := mapping.Bind(slices.DeleteFunc(slices.Clone(p.names), func(name string) bool { return name == "" }))
	if err != nil {
		return nil, err
	}
	p.fields = make([]*Field, len(p.names))
	for place, name := range p.names {
		if name != "" {
			p.fields[place], named = named[0], named[1:]
		}
	}
	return p, nil
}

// Cut returns the length of the longest run of whole records at the start of
// data, which must begin at a record. It is 0 if the first has not ended.
// Decoding gives the same rows wherever the input is cut.
func (p *Plan) Cut(data []byte) int {
	if p.mapping.Options.Format == JSON {
		return cutJSON(data, p.mapping.Options.Array)
	}
	return p.dialect.cut(data)
}

// A Decoder runs a plan. One goroutine uses it at a time.
type Decoder struct {
	tile   *tile
	format textFormat
}

// A textFormat finds fields and puts them in a tile.
type textFormat interface {
	// file reads a chunk of a file, and returns the number of line ends.
	file(data []byte) int
	// message reads the records of a message, which are data[start:].
	message(data []byte, start int, record uint32)
}

// NewDecoder returns a decoder for the plan.
func (p *Plan) NewDecoder() *Decoder {
	if p.mapping.Options.Format == JSON {
		t := newTile(p.mapping, kernel.JSON, p.mapping.fields)
		return &Decoder{t, newJSON(t)}
	}
	t := newTile(p.mapping, p.dialect.kernel, slices.DeleteFunc(slices.Clone(p.fields), func(f *Field) bool { return f == nil }))
	return &Decoder{t, newDelimited(t, p)}
}

// Decode converts whole records of a file, after any header. The last need not
// end in a line end. Blank lines are skipped.
func (d *Decoder) Decode(data []byte) Result {
	d.tile.start(data)
	d.tile.Result.Lines = d.format.file(data)
	d.tile.end()
	return d.tile.Finish(data)
}

var noRecord = &Reject{Reason: kernel.Syntax, Problem: "the message holds no record", Fix: "send a record, or a null value for a tombstone"}

// DecodeMessages converts messages of one or more records each. It never fails.
func (d *Decoder) DecodeMessages(messages *sources.Messages) (Result, error) {
	t := d.tile
	t.start(messages.Data)
	if list := messages.List; len(list) > 0 {
		first, last := list[0], list[len(list)-1]
		t.from, t.to = int(max(first.Key.End, first.Value.Start)), int(max(last.Key.End, last.Value.End))
	}
	for i := range messages.List {
		message, record := &messages.List[i], uint32(i)
		before := t.outcomes()
		switch {
		case !message.NullValue:
			d.format.message(messages.Data[:message.Value.End], int(message.Value.Start), record)
		case t.Options.DeleteTombstones:
			d.deleteKey(messages.Data, message, record)
		default:
			t.Result.Tombstones++
			continue
		}
		if t.outcomes() == before {
			t.Reject(batch.Origin{Record: record, Start: message.Value.Start, End: message.Value.End}, noRecord)
		}
	}
	t.end()
	return t.FinishMessages(messages), nil
}

// deleteKey adds the row of a tombstone. Its key is a JSON object of the key's
// fields, or else the value of the one key column that comes from a field.
func (d *Decoder) deleteKey(data []byte, message *sources.Message, record uint32) {
	t, key := d.tile, message.Key
	t.deleting = true
	defer func() { t.deleting = false }()
	var keyFields []*Field
	for _, field := range t.fields {
		if slices.ContainsFunc(field.Columns, func(column int) bool { return t.Schema.Fields[column].Key }) {
			keyFields = append(keyFields, field)
		}
	}
	if len(keyFields) > 0 && t.dialect == kernel.JSON && scan.At(key.Of(data), 0) == '{' {
		d.format.message(data[:key.End], int(key.Start), record)
		return
	}
	origin := batch.Origin{Record: record, Start: key.Start, End: key.End}
	t.clearRow()
	if len(keyFields) == 1 {
		*t.cell(keyFields[0]) = spanCell(key, message.NullKey)
		// Kernels take brackets in JSON to have been checked.
		if t.dialect == kernel.JSON && scan.At(key.Of(data), 0) == '[' {
			if end, ok := t.index.SkipValue(data[:key.End], int(key.Start), 0); !ok || end != int(key.End) {
				t.Reject(origin, syntaxError(key.Of(data), end-int(key.Start)))
				return
			}
		}
	}
	t.addRow(origin)
}
