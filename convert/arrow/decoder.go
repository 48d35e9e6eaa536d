// Package arrow converts Apache Arrow data to columns: record batches that a
// program holds, IPC files and streams, and messages whose values are such streams.
//
// Where an array already has a column's layout, the column is that array's
// memory. The array must then live, unchanged, until the block is released.
package arrow

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/arrowvec"
	"millrace/convert/internal/cast"
)

const formatName = "Arrow"

// A Decoder converts record batches of one schema. One goroutine uses it at a time.
type Decoder struct {
	schema  *arrow.Schema
	loader  *arrowvec.Loader
	record  *cast.Record
	builder *convert.Builder
}

// NewDecoder matches the fields of an Arrow schema with the columns of a table.
func NewDecoder(table *batch.Schema, schema *arrow.Schema, options convert.Options) (*Decoder, error) {
	mapping, err := convert.NewMapping(table, options)
	if err != nil {
		return nil, err
	}
	return newDecoder(mapping, schema)
}

func newDecoder(mapping *convert.Mapping, schema *arrow.Schema) (*Decoder, error) {
	var t *cast.Type
	if err := cast.Guard(formatName, func() { t = arrowvec.TypeOf(schema) }); err != nil {
		return nil, err
	}
	record, err := cast.NewFileRecord(mapping, t)
	if err != nil {
		return nil, err
	}
	return &Decoder{schema, arrowvec.NewLoader(t), record, mapping.NewBuilder()}, nil
}

// Decode converts a record batch, whose rows Origin.Record counts. The result's
// block retains the batch until it is released.
func (d *Decoder) Decode(records arrow.RecordBatch) (result convert.Result, err error) {
	switch {
	case !records.Schema().Equal(d.schema):
		return result, errors.New("the record batch does not have the decoder's schema; make a decoder for each schema")
	case records.NumRows() > cast.MaxValue:
		return result, errors.New("the record batch has too many rows for one block; decode it in slices")
	}
	err = cast.Guard(formatName, func() {
		result = d.record.Convert(d.builder, d.loader.Load(records, 0, int(records.NumRows()), true, d.record.Needs))
	})
	if err == nil {
		records.Retain()
		result.Block.OnRelease = records.Release
	}
	return result, err
}
