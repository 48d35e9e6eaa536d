package cast

import (
	"fmt"
	"slices"

	"millrace/batch"
	"millrace/convert"
)

const (
	// RunBytes is the size of input that a run of rows aims at.
	RunBytes = 1 << 20
	// SampleRows is how many rows of a file are looked at for a new table.
	SampleRows = 1 << 18
)

// NewFileRecord is NewRecord for a file, whose records have no bytes of their own.
func NewFileRecord(m *convert.Mapping, t *Type) (*Record, error) {
	if i := slices.IndexFunc(m.Sources, func(s convert.Source) bool { return s.Kind == convert.FromRaw }); i >= 0 {
		return nil, fmt.Errorf("column %q: the rows of this format have no raw text; gather the fields that no column takes instead", m.Schema.Fields[i].Name)
	}
	return NewRecord(m, t)
}

// Convert makes a result of records alone, which are numbered from 0.
func (r *Record) Convert(b *convert.Builder, records *Vector) convert.Result {
	b.Start()
	block := b.Result.Block
	block.Origins = Resize(block.Origins, records.Len)
	for i := range block.Origins {
		block.Origins[i] = batch.Origin{Record: uint32(i)}
	}
	r.Fill(b, records)
	b.Result.Lines = records.Len
	return b.Finish(nil)
}

// NoteNulls marks as Nullable the parts of t in which v has a null. Most writers
// declare every list nullable, which ClickHouse pays for, so only the data can tell.
func (t *Type) NoteNulls(v *Vector, start, end int) {
	for i := start; i < end; i++ {
		switch v, row, state := v.follow(i); {
		case state != Given:
			t.Nullable = true
		case t.isNested():
			span := Span{Start: uint32(row), Size: 1}
			if t.Kind != Struct {
				span = v.Spans[row]
			}
			for i, elem := range t.Elems {
				if elem.isNested() && v.Children[i].Len > 0 {
					elem.NoteNulls(&v.Children[i], int(span.Start), int(span.Start+span.Size))
				}
			}
		}
	}
}

// HasNested reports whether a struct has a field that NoteNulls needs to see.
func (t *Type) HasNested() bool { return slices.ContainsFunc(t.Elems, (*Type).isNested) }

// Fields returns the columns of a new table for a struct's fields.
func (t *Type) Fields() []batch.Field {
	fields := make([]batch.Field, len(t.Elems))
	for i, elem := range t.Elems {
		fields[i] = batch.Field{Name: t.Names[i], Type: elem.Column()}
	}
	return fields
}
