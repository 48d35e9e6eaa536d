package arrow

import (
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/arrowvec"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/kernel"
	"millrace/sources"
)

// maxSchemas bounds the schemas that a message decoder remembers.
const maxSchemas = 64

// Messages is the format of messages whose values are each a whole IPC stream or
// file. Their schemas may differ. It implements convert.TypedFormat.
type Messages struct{}

// Compile returns a maker of decoders that fill a table.
func (Messages) Compile(table *batch.Schema, options convert.Options) (func() convert.MessageDecoder, error) {
	options.Evolving = true
	m, err := convert.NewMapping(table, options)
	return func() convert.MessageDecoder {
		return &messageDecoder{builder: m.NewBuilder(), allocator: allocator{limit: convert.MaxRecord}, schemas: map[string]*messageSchema{}}
	}, err
}

// Fields describes the fields of the messages that can be read.
func (Messages) Fields(messages *sources.Messages) (fields []batch.Field, _ error) {
	for _, message := range messages.List {
		_ = cast.Guard(formatName, func() { // a message that fails here is rejected when it is decoded
			all := openBytes(message.Value.Of(messages.Data), &allocator{limit: convert.MaxRecord})
			defer all.close()
			for _, field := range arrowvec.TypeOf(all.schema).Fields() {
				if !slices.ContainsFunc(fields, func(known batch.Field) bool { return known.Name == field.Name }) {
					fields = append(fields, field)
				}
			}
		})
	}
	return fields, nil
}

type messageDecoder struct {
	builder   *convert.Builder
	allocator allocator
	schemas   map[string]*messageSchema // by cast.Type.AppendIdentity
	identity  []byte
}

type messageSchema struct {
	loader *arrowvec.Loader
	record *cast.Record
	// extra counts the fields that the table lacks.
	extra   int
	refusal *convert.Reject
}

func (d *messageDecoder) DecodeMessages(messages *sources.Messages) (convert.Result, error) {
	b := d.builder
	b.Start()
	for i := range messages.List {
		message := &messages.List[i]
		if message.NullValue {
			d.tombstone(messages, uint32(i))
			continue
		}
		origin := batch.Origin{Record: uint32(i), Start: message.Value.Start, End: message.Value.End}
		if refusal := d.message(message.Value.Of(messages.Data), origin); refusal != nil {
			b.Reject(origin, refusal)
		}
	}
	return b.FinishMessages(messages), nil
}

func (d *messageDecoder) message(value []byte, origin batch.Origin) (refusal *convert.Reject) {
	const fix = "send each message as a whole Arrow IPC stream, with its schema"
	if !IsFile(value) && !IsStream(value) {
		return &convert.Reject{Reason: kernel.Syntax, Problem: "the message is not Arrow data", Fix: fix}
	}
	err := cast.Guard(formatName, func() {
		d.allocator.startBatch()
		all := openBytes(value, &d.allocator)
		defer all.close()
		s := d.schemaOf(all.schema)
		if refusal = s.refusal; refusal != nil {
			return
		}
		weight := 0.0
		for records := all.next(); records != nil; records = all.next() {
			if weight += arrowvec.Weight(records, 0, int(records.NumRows())) + float64(records.NumRows()); weight > convert.MaxRecord {
				tooLarge()
			}
			d.add(s, records, origin)
			records.Release()
		}
	})
	if err != nil {
		return &convert.Reject{Reason: kernel.Syntax, Problem: err.Error(), Fix: fix}
	}
	return refusal
}

func tooLarge() { cast.Refuse("the message expands to more than %d MiB", convert.MaxRecord>>20) }

func (d *messageDecoder) add(s *messageSchema, records arrow.RecordBatch, origin batch.Origin) {
	b := d.builder
	// Loading checks the arrays, so damage never leaves the columns half filled.
	rows := s.loader.Load(records, 0, int(records.NumRows()), false, s.record.Needs)
	for range rows.Len {
		b.AddRow(origin)
	}
	s.record.Fill(b, rows)
	d.omitUnfilled()
	b.Result.ExtraValues += s.extra * rows.Len
}

// omitUnfilled brings level the columns for which the last message had no field.
func (d *messageDecoder) omitUnfilled() {
	for column, source := range d.builder.Sources {
		if source.Kind == convert.FromField || source.Kind == convert.FromRest {
			d.builder.OmitRest(column)
		}
	}
}

// tombstone adds the row that deletes a key. The message's key is the text of
// the one key column that comes from a field.
func (d *messageDecoder) tombstone(messages *sources.Messages, record uint32) {
	b, message := d.builder, &messages.List[record]
	if !b.Options.DeleteTombstones {
		b.Result.Tombstones++
		return
	}
	b.AddRow(batch.Origin{Record: record, Start: message.Key.Start, End: message.Key.End})
	b.MarkDelete()
	var keys []int
	for column, field := range b.Schema.Fields {
		if field.Key && b.Sources[column].Kind == convert.FromField {
			keys = append(keys, column)
		}
	}
	if key := message.Key; len(keys) == 1 && !message.NullKey {
		b.Fill(keys[0], kernel.Input{Data: messages.Data}, []kernel.Cell{{Start: key.Start, Size: key.End - key.Start}})
	}
	d.omitUnfilled()
}

func (d *messageDecoder) schemaOf(schema *arrow.Schema) *messageSchema {
	b, t := d.builder, arrowvec.TypeOf(schema)
	d.identity = t.AppendIdentity(d.identity[:0])
	if s := d.schemas[string(d.identity)]; s != nil {
		return s
	}
	if len(d.schemas) == maxSchemas {
		clear(d.schemas)
	}
	s := &messageSchema{loader: arrowvec.NewLoader(t)}
	d.schemas[string(d.identity)] = s
	var err error
	if s.record, err = cast.NewRecord(b.Mapping, t); err != nil {
		if s.refusal, _ = errors.AsType[*convert.Reject](err); s.refusal == nil {
			s.refusal = &convert.Reject{Reason: kernel.Field, Problem: err.Error(), Fix: "or else correct the producer's schema"}
		}
		return s
	}
	extra := slices.DeleteFunc(slices.Clone(t.Names), func(name string) bool { return b.Root.Find(name) != nil || !b.IsExtra(name) })
	s.extra, b.Result.NewFields = len(extra), append(b.Result.NewFields, extra...)
	return s
}
