package convert

import (
	"bytes"
	"fmt"
	"strings"

	"millrace/batch"
	"millrace/convert/internal/kernel"
)

// delimited finds the fields of CSV and TSV. A stretch of regular rows goes by
// the vector path in grid.go, and any other by the careful one here.
type delimited struct {
	*tile
	separators
	grid
	plan *Plan
	// leftover lists the places in a record that no column takes.
	leftover []int
	// unnamed lists the places that have no name, and so must be empty.
	unnamed []int
	// blankIsRow holds if a blank line is the only way to write an empty value.
	blankIsRow bool
	found      []kernel.Cell
	reader     kernel.Reader
	restText   []byte
	extra      []string
	announced  bool
}

func newDelimited(t *tile, p *Plan) *delimited {
	d := &delimited{tile: t, separators: p.dialect, plan: p, reader: kernel.Reader{Spellings: &t.Options.Values}}
	for place, field := range p.fields {
		if p.names[place] == "" {
			d.unnamed = append(d.unnamed, place)
		} else if field == nil {
			d.leftover = append(d.leftover, place)
			if t.IsExtra(p.names[place]) {
				d.extra = append(d.extra, p.names[place])
			}
		}
	}
	if only := p.fields[0]; len(p.fields) == 1 && only != nil {
		typ := t.Schema.Fields[only.Columns[0]].Type
		d.blankIsRow = typ.HoldsNull() || typ.Base().Kind == batch.String
	}
	return d
}

func (d *delimited) file(data []byte) int {
	size := max(tileBytes, 256*len(d.plan.fields))
	line := uint32(0)
	for at := 0; at < len(data); {
		limit := min(at+size, len(data))
		if len(d.restColumns) == 0 {
			if end, lines := d.regularRows(data[:limit], at, line); end > at {
				at, line = end, line+lines
				continue
			}
		}
		for at < limit {
			end := d.carefulRow(data, at, line, true)
			line += uint32(bytes.Count(data[at:end], []byte{d.lineEnd}))
			at = end
		}
		d.flush()
	}
	d.countExtra(d.Result.Block.Rows())
	return int(line)
}

func (d *delimited) message(data []byte, start int, record uint32) {
	before := d.Result.Block.Rows()
	for start < len(data) {
		start = d.carefulRow(data, start, record, false)
	}
	d.countExtra(d.Result.Block.Rows() - before)
}

func (d *delimited) countExtra(rows int) {
	d.Result.ExtraValues += rows * len(d.extra)
	if !d.announced {
		d.Result.NewFields, d.announced = d.extra, true
	}
}

// carefulRow adds, skips or rejects one record, and returns the place of the next.
func (d *delimited) carefulRow(data []byte, start int, record uint32, inFile bool) int {
	fields := d.plan.fields
	var count, end int
	var fault *Reject
	d.found, count, end, fault = d.record(data, start, d.found[:0], len(fields))
	next := min(end+1, len(data))
	text := bytes.TrimRight(data[start:end], "\r")
	origin := batch.Origin{Record: record, Start: uint32(start), End: uint32(start + len(text))}
	if !d.blankIsRow && d.isEmptyRow(text) && (inFile || count == 1) {
		if count > 1 {
			d.Result.EmptyRows++
		}
		return next
	}
	if fault == nil {
		fault = checkRecord(text)
	}
	if fault == nil && count != len(fields) {
		fault = &Reject{
			Reason:  kernel.Field,
			Problem: fmt.Sprintf("the record has %d fields where %d are expected", count, len(fields)),
			Fix:     fmt.Sprintf("add or remove fields, and quote or escape any %q inside a value", d.delimiter),
		}
	}
	if fault == nil {
		fault = d.checkUnnamed(data)
	}
	if fault != nil {
		d.Reject(origin, fault)
		return next
	}
	d.clearRow()
	for place, field := range fields {
		if field != nil {
			*d.cell(field) = d.found[place]
		}
	}
	if len(d.restColumns) > 0 {
		d.gatherRest()
	}
	d.addRow(origin)
	return next
}

func (d *delimited) checkUnnamed(data []byte) *Reject {
	for _, place := range d.unnamed {
		if value := bytes.TrimSpace(d.found[place].Raw(data)); len(value) > 0 {
			return &Reject{
				Reason:  kernel.Field,
				Problem: fmt.Sprintf("field %d has the value %.64q but no name", place+1, value),
				Fix:     "remove the value, or name the field in the header",
			}
		}
	}
	return nil
}

// isEmptyRow reports whether a record has only separators and spaces.
func (d *delimited) isEmptyRow(text []byte) bool {
	for _, c := range text {
		if c != d.delimiter && c != ' ' {
			return false
		}
	}
	return true
}

func (d *delimited) gatherRest() {
	for _, place := range d.leftover {
		if text, note := d.reader.Text(kernel.Input{Data: d.data, Dialect: d.dialect}, d.found[place]); note.Kind == kernel.None {
			d.restText = kernel.AppendJSONString(d.restText[:0], []byte(strings.TrimSpace(d.plan.names[place])))
			nameSize := len(d.restText)
			d.restText = kernel.AppendJSONString(d.restText, text)
			d.addRest(d.restText[:nameSize], d.restText[nameSize:])
		}
	}
}
