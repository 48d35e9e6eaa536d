package avro

import (
	"errors"
	"fmt"
	"sync"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/shred"
)

// Fields describes as new columns the fields of the schema's records.
func (t *Type) Fields() ([]batch.Field, error) {
	var records []*Type
	for _, branch := range t.Elems {
		if t.Kind == "union" && branch.Kind != "null" {
			records = append(records, branch)
		}
	}
	switch len(records) {
	case 0:
		return shred.Fields(NewReader(t, shred.ValueName, nil)), nil
	case 1:
		return records[0].Fields()
	}
	return nil, errors.New("the Avro schema has several types of record; create the table yourself")
}

// A Plan converts the blocks of files of one schema into one table. It is safe for concurrent use.
type Plan struct {
	schema   *Type
	decoders sync.Pool
}

type fileDecoder struct {
	*shred.Decoder
	layouts shred.Layouts
}

// Compile matches a schema's fields with the table's columns.
func Compile(schema *Type, table *batch.Schema, options convert.Options) (*Plan, error) {
	options.Evolving = schema.Kind == "union"
	m, err := convert.NewMapping(table, options)
	if err != nil {
		return nil, err
	}
	layouts := shred.Layouts{Schema: schema, Mapping: m, Name: shred.ValueName}
	p := &Plan{schema: schema}
	p.decoders.New = func() any { return &fileDecoder{shred.NewDecoder(m), layouts} }
	return p, layouts.Check()
}

// Decode converts blocks of a file, once. The origins point into records, for which
// it uses the buffer's memory. A record that cannot be read is an error, because
// nothing shows where the next begins. Result.Lines then counts those before it.
func (p *Plan) Decode(f *File, b *Blocks, buffer []byte) (result convert.Result, records []byte, err error) {
	if records, err = b.expand(buffer[:0], f.Codec); err != nil {
		return result, nil, err
	}
	d := p.decoders.Get().(*fileDecoder)
	defer p.decoders.Put(d)
	d.Start(records, int(b.Records))
	start := 0
	for i := 0; i < len(b.blocks) && err == nil; i++ {
		err = d.decodeBlock(records[:b.blocks[i].end], start, b.blocks[i].records)
		start = b.blocks[i].end
	}
	if d.Flush(); err != nil {
		d.Result.Block.Release()
		return convert.Result{Lines: d.Result.Lines}, nil, err
	}
	return d.Finish(records), records, nil
}

func (d *fileDecoder) decodeBlock(data []byte, at, count int) error {
	if count > len(data)-at+maxEmptyRecords {
		return fmt.Errorf("%w: a block claims %d records in %d bytes", errDamaged, count, len(data)-at)
	}
	for range count {
		l, size, err := d.layouts.Find(data[at:])
		if err != nil {
			return err
		}
		d.Use(l)
		end, row, fault := l.Reader.(*Reader).ReadNext(data, at+size)
		if fault != nil {
			return fault
		}
		d.Add(batch.Origin{Record: uint32(d.Result.Lines), Start: uint32(at), End: uint32(end)}, row)
		d.Result.Lines++
		at = end
	}
	if at != len(data) {
		return fmt.Errorf("%w: a block goes on after its last record", errDamaged)
	}
	return nil
}

// JSON spells a record that has been decoded as a JSON object.
func (p *Plan) JSON(record []byte) []byte {
	choice, size, _ := p.schema.Choose(record)
	r := NewReader(p.schema.Chosen(choice), shred.ValueName, nil)
	if _, fault := r.Read(record, size); fault != nil {
		return nil
	}
	return cast.AppendJSON(nil, r.Records(record), 0)
}
