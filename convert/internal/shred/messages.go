package shred

import (
	"errors"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/kernel"
	"millrace/sources"
)

// A Finder tells how each message is to be read. One goroutine uses it at a time.
type Finder interface {
	// Find returns the layout of a message's value, or of its key if it has no
	// value, and where the record starts. A key that is plain text has no layout.
	// The error is a *convert.Reject if it is the message's fault.
	Find(messages *sources.Messages, message *sources.Message) (l *Layout, start int, err error)
}

// NewLayout is bind, with an error that is fit to reject messages. With no
// mapping, the layout is good only for its reader.
func NewLayout(m *convert.Mapping, reader Reader) (*Layout, error) {
	if m == nil {
		return &Layout{Reader: reader}, nil
	}
	l, err := bind(m, reader)
	if err != nil {
		return nil, Unusable(err)
	}
	return l, nil
}

// A Format is the convert.TypedFormat of a kind of finder. The mapping is nil
// when only the schemas are wanted.
type Format func(*convert.Mapping) (Finder, error)

// Compile implements convert.TypedFormat.
func (f Format) Compile(schema *batch.Schema, options convert.Options) (func() convert.MessageDecoder, error) {
	m, err := convert.NewMapping(schema, options)
	if err == nil {
		_, err = f(m)
	}
	return func() convert.MessageDecoder {
		finder, _ := f(m) // it has worked once
		return &messageDecoder{Decoder: NewDecoder(m), finder: finder}
	}, err
}

// Fields implements convert.TypedFormat. A field comes once for each schema that has it.
func (f Format) Fields(messages *sources.Messages) ([]batch.Field, error) {
	finder, err := f(nil)
	if err != nil {
		return nil, err
	}
	var fields []batch.Field
	seen := map[*Layout]bool{}
	for i := range messages.List {
		if messages.List[i].NullValue {
			continue
		}
		l, _, err := finder.Find(messages, &messages.List[i])
		if _, bad := errors.AsType[*convert.Reject](err); bad || seen[l] {
			continue
		}
		if err != nil {
			return nil, err
		}
		seen[l] = true
		fields = append(fields, Fields(l)...)
	}
	return fields, nil
}

type messageDecoder struct {
	*Decoder
	finder Finder
	// plainKeys reads the keys that have no schema.
	plainKeys *Layout
}

func (d *messageDecoder) DecodeMessages(messages *sources.Messages) (convert.Result, error) {
	d.Start(messages.Data, len(messages.List))
	for i := range messages.List {
		message := &messages.List[i]
		if message.NullValue && !d.Options.DeleteTombstones {
			d.Result.Tombstones++
			continue
		}
		if err := d.decode(messages, message, uint32(i)); err != nil {
			d.Flush()
			d.Result.Block.Release()
			return convert.Result{}, err
		}
	}
	d.Flush()
	return d.FinishMessages(messages), nil
}

func (d *messageDecoder) decode(messages *sources.Messages, message *sources.Message, record uint32) error {
	span := message.Value
	if message.NullValue {
		span = message.Key
	}
	origin := batch.Origin{Record: record, Start: span.Start, End: span.End}
	l, start, err := d.finder.Find(messages, message)
	if l == nil && err == nil {
		l, err = d.plainKeyLayout(message)
		start = int(span.Start)
	}
	if err == nil && span.End-span.Start > convert.MaxRecord {
		err = TooLong
	}
	if err != nil {
		reject, ok := errors.AsType[*convert.Reject](err)
		if !ok {
			return err
		}
		d.Reject(origin, reject)
		return nil
	}
	d.Use(l)
	row, fault := l.Read(messages.Data[:span.End], start)
	if fault != nil {
		d.Reject(origin, fault)
		return nil
	}
	row.Deletes = row.Deletes || message.NullValue
	d.Add(origin, row)
	return nil
}

var noKey = &convert.Reject{Reason: kernel.Missing, Problem: "the tombstone's key does not give the table's key", Fix: "send the key as a record of the key's fields"}

func (d *messageDecoder) plainKeyLayout(message *sources.Message) (l *Layout, err error) {
	if message.NullKey {
		return nil, noKey
	}
	if d.plainKeys == nil {
		r := &plainKeyReader{}
		r.Root.Children = []cast.Vector{{Type: &cast.Type{Kind: cast.Text}}}
		r.Borrow(&r.Root.Children[0])
		Nest(&r.Root, cast.Struct, []string{keyName(d.Mapping)})
		if d.plainKeys, err = NewLayout(d.Mapping, r); err != nil {
			return nil, noKey
		}
		d.plainKeys.extras = nil
	}
	return d.plainKeys, nil
}

// keyName returns the name of a field that fills a key column, which is what a key
// that is no record stands for.
func keyName(m *convert.Mapping) string {
	for i, source := range m.Sources {
		if m.Schema.Fields[i].Key && source.Kind == convert.FromField {
			return source.Path[0]
		}
	}
	return ""
}

type plainKeyReader struct{ Tree }

func (r *plainKeyReader) Read(input []byte, start int) (Row, *convert.Reject) {
	AddSpan(&r.Root.Children[0], start, len(input)-start)
	r.Root.Len++
	return Row{Values: 1}, nil
}
