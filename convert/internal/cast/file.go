package cast

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"millrace/batch"
	"millrace/convert"
	"millrace/internal/mapped"
)

const (
	// RunBytes is the size of input that a run of rows aims at.
	RunBytes = 1 << 20
	// SampleRows is how many rows of a file are looked at for a new table.
	SampleRows = 1 << 18
)

// A Refusal is the cause of a panic that Guard returns as it stands.
type Refusal struct{ error }

// Refuse abandons the work of the nearest Guard.
func Refuse(format string, args ...any) { panic(Refusal{fmt.Errorf(format, args...)}) }

// Guard runs work, which reads data of a format that nothing has checked. Such
// code leaves bounds to the language, so that a panic means damaged data.
func Guard(format string, work func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		failure, _ := cause.(error)
		if refusal, refused := errors.AsType[Refusal](failure); refused {
			err = refusal.error
		} else if mapped.IsFault(cause) {
			err = mapped.ErrChanged
		} else if cause != nil {
			err = fmt.Errorf("the %s data is damaged (%.300s); fetch or write it again", format, fmt.Sprint(cause))
		}
	}()
	work()
	return nil
}

// Must abandons the work of the nearest Guard as damaged, if there is an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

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
