package convert

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"millrace/batch"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

const (
	// tileBytes of input are converted at a time, so that the kernels find the
	// text in the nearest cache, where the search for fields left it.
	tileBytes = 24 << 10
	// minTileRows keeps the kernels' loops worth entering when rows are long.
	minTileRows = 32
)

// A tile holds the cells of the rows that have been found but not yet converted.
type tile struct {
	*Builder
	dialect kernel.Dialect
	data    []byte
	index   scan.Index // of data, for JSON
	// from and to bound the part of data that the chunk's records are in.
	from, to int
	// fields has those that the format can find, and cells their cells, by
	// Field.number and then by row.
	fields []*Field
	cells  [][]kernel.Cell
	// absent has an absent cell for each row that the tile can hold.
	absent []kernel.Cell
	// rows and bytes count what the tile holds.
	rows, bytes int
	// written is the row from which all cells are absent.
	written int
	// deleting marks the rows added as deletes.
	deleting bool

	// restColumns take the object of leftover fields that rest has for each row.
	restColumns []int
	rest        []byte
	restCells   []kernel.Cell
	restStart   int
}

func newTile(m *Mapping, dialect kernel.Dialect, fields []*Field) *tile {
	t := &tile{Builder: m.NewBuilder(), dialect: dialect, fields: fields, cells: make([][]kernel.Cell, len(m.fields))}
	for i, source := range m.Sources {
		if source.Kind == FromRest {
			t.restColumns = append(t.restColumns, i)
		}
	}
	return t
}

func (t *tile) start(data []byte) {
	t.from, t.to = 0, len(data)
	t.Start()
	t.data = data
	if t.dialect == kernel.JSON {
		t.index.Reset(data)
	}
}

// end converts the last rows and lets go of the chunk, which may be huge.
func (t *tile) end() {
	t.flush()
	t.data = nil
}

// outcomes grows with every record that is added or rejected.
func (t *tile) outcomes() int { return t.Result.Block.Rows() + len(t.Result.Rejects) }

// makeRoom lets the tile hold a number of rows. A cell that no format has set is absent.
func (t *tile) makeRoom(rows int) {
	if rows <= len(t.absent) {
		return
	}
	rows += rows/4 + 1
	added := slices.Repeat([]kernel.Cell{{Size: kernel.Absent}}, rows-len(t.absent))
	for _, field := range t.fields {
		t.cells[field.number] = append(t.cells[field.number], added...)
	}
	t.absent = append(t.absent, added...)
}

// cell returns a field's cell in the next row.
func (t *tile) cell(field *Field) *kernel.Cell { return &t.cells[field.number][t.rows] }

// clearRow makes every field of the next row absent.
func (t *tile) clearRow() {
	if t.rows == len(t.absent) {
		t.makeRoom(t.rows + 1)
	}
	if t.rows < t.written {
		for _, field := range t.fields {
			copy(t.cells[field.number][t.rows:t.written], t.absent)
		}
	}
	t.written, t.rest = t.rows+1, t.rest[:t.restStart]
}

// addRest adds a leftover field to the next row. Both parts are JSON.
func (t *tile) addRest(name, value []byte) {
	separator := byte(',')
	if len(t.rest) == t.restStart {
		separator = '{'
	}
	t.rest = append(append(append(append(t.rest, separator), name...), ':'), value...)
}

// addRow keeps the next row, whose cells are set.
func (t *tile) addRow(origin batch.Origin) {
	t.AddRow(origin)
	if t.deleting {
		t.MarkDelete()
	}
	if len(t.restColumns) > 0 {
		if len(t.rest) == t.restStart {
			t.rest = append(t.rest, '{')
		}
		t.rest = append(t.rest, '}')
		t.restCells = append(t.restCells, kernel.Cell{Start: uint32(t.restStart), Size: uint32(len(t.rest) - t.restStart)})
		t.restStart = len(t.rest)
	}
	t.rows++
	if t.bytes += int(origin.End - origin.Start); t.bytes >= tileBytes && t.rows >= minTileRows {
		t.flush()
	}
}

// flush converts the tile's rows.
func (t *tile) flush() {
	if t.rows == 0 {
		return
	}
	in := kernel.Input{Data: t.data, Dialect: t.dialect}
	if t.dialect == kernel.JSON {
		in.Index = &t.index
	}
	for _, field := range t.fields {
		for _, column := range field.Columns {
			t.Fill(column, in, t.cells[field.number][:t.rows])
		}
	}
	for _, column := range t.restColumns {
		t.Fill(column, kernel.Input{Data: t.rest, Dialect: kernel.JSON}, t.restCells)
	}
	if block := t.Result.Block; block.Rows() == t.rows {
		block.Reserve(float64(t.to-t.from) / float64(max(int(block.Origins[t.rows-1].End)-t.from, 1)))
	}
	t.rows, t.bytes, t.rest, t.restCells, t.restStart = 0, 0, t.rest[:0], t.restCells[:0], 0
}

const encodingFix = "save the text as UTF-8, or name a file's encoding with --encoding"

// checkRecord returns what is wrong with a record whatever its format, or nil.
func checkRecord(record []byte) *Reject {
	if len(record) > MaxRecord {
		return &Reject{Reason: kernel.Limit, Problem: fmt.Sprintf("the record is larger than %d MiB", MaxRecord>>20), Fix: "split it, or look for a quote that is never closed"}
	}
	if scan.ValidUTF8(record) {
		return nil
	}
	at := 0
	for r, size := utf8.DecodeRune(record); r != utf8.RuneError || size > 1; r, size = utf8.DecodeRune(record[at:]) {
		at += size
	}
	return &Reject{
		Reason:  kernel.Encoding,
		Problem: fmt.Sprintf("byte %d of the record, 0x%02x after %q, is not valid UTF-8", at+1, record[at], record[max(at-16, 0):at]),
		Fix:     encodingFix,
	}
}
