package convert

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"millrace/batch"
	"millrace/convert/internal/kernel"
	"millrace/sources"
)

// A Builder makes the Result of one chunk after another, whatever the format.
// The format adds rows and fills the columns that come from fields. The builder
// applies the rules for nulls and absent values, fills the other columns, and
// takes the bad rows out. One goroutine uses it at a time.
type Builder struct {
	*Mapping
	// Result is the one being made. Its block keeps the bad rows until Finish.
	Result Result

	kernels  []kernel.Kernel
	notes    []kernel.Note
	bad      []bool // by row, ending at the last bad one
	adjusted []kernel.Note
	cells    []kernel.Cell
	text     []byte

	sieves []kernel.Sieve
	// sparse marks the columns that go through their sieves in this chunk.
	sparse []bool
	// given and places are the cells that fillSparse keeps, and where they were.
	given  []kernel.Cell
	places []int32
}

// NewBuilder returns a builder for the mapping.
func (m *Mapping) NewBuilder() *Builder {
	b := &Builder{Mapping: m, sparse: make([]bool, len(m.Schema.Fields))}
	for i, column := range m.Schema.Fields {
		spellings := m.Options.Values
		spellings.Exact = m.isExact(&column)
		if m.Sources[i].Kind == FromTimestamp {
			spellings.EpochUnit = time.Millisecond
		}
		b.kernels = append(b.kernels, kernel.New(column.Type, &spellings))
		b.sieves = append(b.sieves, kernel.NewSieve(&column, &spellings))
	}
	return b
}

func (m *Mapping) isExact(column *batch.Field) bool {
	return m.Options.Values.Exact && !slices.ContainsFunc(m.Options.Inexact, func(name string) bool { return strings.EqualFold(name, column.Name) })
}

// Start begins a chunk.
func (b *Builder) Start() {
	b.Result = Result{Block: b.Schema.NewBlock()}
	b.bad, b.adjusted = b.bad[:0], b.adjusted[:0]
}

// AddRow adds a row, whose values come later.
func (b *Builder) AddRow(origin batch.Origin) {
	b.Result.Block.Origins = append(b.Result.Block.Origins, origin)
}

// MarkDelete makes the last row added ask to delete its key. It needs no other value.
func (b *Builder) MarkDelete() {
	block := b.Result.Block
	block.Deletes = padded(block.Deletes, block.Rows())
	block.Deletes[block.Rows()-1] = true
}

func padded(marks []bool, n int) []bool { return append(marks, make([]bool, max(n-len(marks), 0))...) }

func isMarked(marks []bool, i int) bool { return i < len(marks) && marks[i] }

// Reject refuses a record that has no row. In a message, that refuses its other records too.
func (b *Builder) Reject(origin batch.Origin, why *Reject) {
	b.Result.Rejects = append(b.Result.Rejects, *why)
	b.Result.Rejects[len(b.Result.Rejects)-1].Origin = origin
}

// Fill converts cells into the next values of a column.
func (b *Builder) Fill(column int, in kernel.Input, cells []kernel.Cell) {
	values := &b.Result.Block.Columns[column]
	first := values.Len
	if first == 0 {
		b.sparse[column] = b.sieves[column].IsWorthwhile(in, cells)
	}
	if b.sparse[column] && len(b.Result.Block.Deletes) == 0 {
		b.fillSparse(column, in, cells)
	} else {
		b.notes = b.kernels[column].Run(in, cells, values, b.notes[:0])
	}
	b.Settle(column, first, b.notes, func(i int) []byte { return cells[i].Raw(in.Data) })
}

// fillSparse leaves notes only on the cells that the column's sieve keeps.
func (b *Builder) fillSparse(column int, in kernel.Input, cells []kernel.Cell) {
	values, absences := &b.Result.Block.Columns[column], &b.Result.Block.Absences[column]
	b.given, b.places = slices.Grow(b.given[:0], len(cells)), slices.Grow(b.places[:0], len(cells))
	kept, absent := b.sieves[column].Sift(in, cells, b.places, absences.Cover(values.Len + len(cells))[values.Len:])
	absences.Count += absent
	given, places := b.given[:kept], b.places[:kept]
	for i, place := range places {
		given[i] = cells[place]
	}
	values.AppendSpread(len(cells), places, func() { b.notes = b.kernels[column].Run(in, given, values, b.notes[:0]) })
	for i := range b.notes {
		b.notes[i].Index = places[b.notes[i].Index]
	}
}

var (
	nullNotAllowed = &kernel.Problem{Reason: kernel.Missing, What: "the value is null, which the column cannot hold", Fix: "give a value, make the column nullable, or give it a default"}
	valueNeeded    = &kernel.Problem{Reason: kernel.Missing, What: "the record has no value for it", Fix: "give a value, or give the column a default"}
)

// Settle acts on the notes about the values of a column from firstRow on.
// spell returns the text of one of those values, for a message.
func (b *Builder) Settle(column, firstRow int, notes []kernel.Note, spell func(i int) []byte) {
	block, field := b.Result.Block, &b.Schema.Fields[column]
	absences, optional := &block.Absences[column], !field.Required && len(block.Deletes) == 0
	if len(notes) > 0 {
		absences.Cover(block.Columns[column].Len)
	}
	for _, note := range notes {
		row := firstRow + int(note.Index)
		if note.Kind == kernel.IsAbsent && optional {
			absences.Set(row, batch.Omitted)
			continue
		}
		unused := isMarked(block.Deletes, row) && !field.Key
		switch {
		case (note.Kind == kernel.Rounded || note.Kind == kernel.Cut) && b.isExact(field):
			b.refuse(row, field, spell(int(note.Index)), kernel.Inexact)
		case note.Kind < kernel.IsAbsent:
			b.adjusted = append(b.adjusted, kernel.Note{Index: int32(row), Kind: note.Kind})
		case note.Kind == kernel.IsBad:
			b.refuse(row, field, spell(int(note.Index)), note.Problem)
		case note.Kind == kernel.IsAbsent || unused:
			b.omit(column, row)
		case field.HasDefault:
			block.Absences[column].Set(row, batch.Defaulted)
		case note.Kind == kernel.IsNull:
			b.refuse(row, field, nil, nullNotAllowed)
		}
	}
}

// OmitRest leaves a column out of the rows for which it has no value yet.
func (b *Builder) OmitRest(column int) {
	block := b.Result.Block
	for values := &block.Columns[column]; values.Len < block.Rows(); values.AppendZero() {
		b.omit(column, values.Len)
	}
}

func (b *Builder) omit(column, row int) {
	block, field := b.Result.Block, &b.Schema.Fields[column]
	if deletes := isMarked(block.Deletes, row); deletes && field.Key || !deletes && field.Required {
		b.refuse(row, field, nil, valueNeeded)
	}
	block.Absences[column].Set(row, batch.Omitted)
}

// refuse rejects a row, unless that has been done.
func (b *Builder) refuse(row int, field *batch.Field, value []byte, p *kernel.Problem) {
	if isMarked(b.bad, row) {
		return
	}
	b.bad = padded(b.bad, row+1)
	b.bad[row] = true
	const kept = 256
	b.Reject(b.Result.Block.Origins[row], &Reject{
		Column: field.Name, Value: string(value[:min(len(value), kept)]), Reason: p.Reason, Problem: p.What, Fix: p.Fix,
	})
}

// Finish completes a chunk of a file. Origins point into data.
func (b *Builder) Finish(data []byte) Result { return b.finish(data, nil) }

// FinishMessages completes a chunk of messages.
func (b *Builder) FinishMessages(messages *sources.Messages) Result {
	return b.finish(messages.Data, messages)
}

func (b *Builder) finish(data []byte, messages *sources.Messages) Result {
	block := b.Result.Block
	if len(block.Deletes) > 0 {
		block.Deletes = padded(block.Deletes, block.Rows())
	}
	for i := range block.Columns {
		b.fillFromEnvelope(i, data, messages)
		b.OmitRest(i)
	}
	if len(b.Result.Rejects) > 0 {
		b.dropRejected(messages != nil)
	}
	for _, note := range b.adjusted {
		if !isMarked(b.bad, int(note.Index)) {
			b.Result.Adjusted.count(note.Kind)
		}
	}
	result := b.Result
	b.Result = Result{}
	return result
}

func (a *Adjustments) count(kind kernel.NoteKind) {
	switch kind {
	case kernel.Rounded:
		a.Rounded++
	case kernel.Cut:
		a.Cut++
	default:
		a.Repeated++
	}
}

func (b *Builder) dropRejected(wholeMessages bool) {
	block, rejects := b.Result.Block, b.Result.Rejects
	slices.SortStableFunc(rejects, func(x, y Reject) int {
		return cmp.Or(cmp.Compare(x.Origin.Record, y.Origin.Record), cmp.Compare(x.Origin.Start, y.Origin.Start))
	})
	b.bad = padded(b.bad, block.Rows())
	if wholeMessages {
		b.Result.Rejects = slices.CompactFunc(rejects, func(x, y Reject) bool { return x.Origin.Record == y.Origin.Record })
		for row, origin := range block.Origins {
			_, b.bad[row] = slices.BinarySearchFunc(b.Result.Rejects, origin.Record, func(r Reject, record uint32) int {
				return cmp.Compare(r.Origin.Record, record)
			})
		}
	}
	if !slices.Contains(b.bad, true) {
		return
	}
	keep := make([]bool, block.Rows())
	for row, bad := range b.bad {
		keep[row] = !bad
	}
	b.Result.Block = block.Select(keep)
	block.Release()
}
