package native

import (
	"fmt"
	"slices"
	"strings"

	"millrace/batch"
	"millrace/sink"
	"millrace/sink/native/internal/wire"
)

// A shape is what some blocks give for each field, which decides how they are sent.
//
// A field that no row gives is left out, and the server fills it. A native block cannot
// say that only some rows want the default. For that we send a flag beside the values,
// and insert a SELECT that picks between each value and the default's expression.
type shape struct {
	table  *Table
	blocks []*batch.Block
	rows   int
	given  []presence // by field
	// now, if set, is the expression that defaults read in place of the clock.
	now string
}

type presence uint8

const (
	inNoRow presence = iota
	inSomeRows
	// inAllRows includes rows whose placeholder is what the server would fill in.
	inAllRows
)

var flagType = &batch.Type{Kind: batch.UInt, Name: "UInt8", Width: 1}

func (t *Table) shapeOf(blocks []*batch.Block) (*shape, error) {
	s := &shape{table: t, blocks: blocks, given: make([]presence, len(t.fields))}
	for _, block := range blocks {
		if block.Schema != t.schema {
			return nil, errorf(sink.Changed, "the rows were converted for another description of table %s", t.name)
		}
		s.rows += block.Rows()
	}
	for i, f := range t.fields {
		absent := 0
		for _, block := range blocks {
			absent += block.Absences[i].Count
		}
		switch {
		case absent == s.rows:
			s.given[i] = inNoRow
		case f.unwritable != nil:
			return nil, errorf(sink.Invalid, "column %q of %s: %w; leave it out of the input", f.Name, t.name, f.unwritable)
		case absent > 0 && (f.expression != "" || f.sentAs != f.Type || f.nest != nil):
			s.given[i] = inSomeRows
		default:
			s.given[i] = inAllRows
		}
	}
	return s, nil
}

// withBlocks returns the shape for some of its rows.
func (s *shape) withBlocks(blocks []*batch.Block) *shape {
	return &shape{table: s.table, blocks: blocks, rows: (&batch.Batch{Blocks: blocks}).Rows(), given: s.given, now: s.now}
}

// plain reports whether the rows can be inserted as they are, with no SELECT.
func (s *shape) plain() bool {
	for i, f := range s.table.fields {
		if s.given[i] != inNoRow && f.sentAs != f.Type {
			return false
		}
	}
	return s.now == "" && slices.Contains(s.given, inAllRows) && !slices.Contains(s.given, inSomeRows)
}

// insert returns the statement that stores the rows in target, and its block.
func (s *shape) insert(target tableName) (string, *wire.Data) {
	var names []string
	if s.plain() {
		data := &wire.Data{Rows: s.rows}
		for i, f := range s.table.fields {
			if s.given[i] != inNoRow {
				names = append(names, quoteName(f.Name))
				data.Columns = append(data.Columns, s.values(i, f.Name))
			}
		}
		return fmt.Sprintf("INSERT INTO %s (%s) VALUES", target.sql(), strings.Join(names, ", ")), data
	}
	for i, f := range s.table.fields {
		// Defaults are all selected, so that one which uses another sees the value stored.
		if !s.table.isWhole(i) && (s.given[i] != inNoRow || f.expression != "" || s.fromWhole(i) || i == 0) {
			names = append(names, quoteName(f.Name))
		}
	}
	for _, c := range s.table.columns {
		if s.now != "" && c.kind == "MATERIALIZED" {
			names = append(names, quoteName(c.Name))
		}
	}
	list, data := strings.Join(names, ", "), s.flagged()
	var structure []string
	for _, c := range data.Columns {
		structure = append(structure, c.Name+" "+c.Type)
	}
	return fmt.Sprintf("INSERT INTO %s (%s) %s SELECT %[2]s FROM input(%[4]s) FORMAT Native",
		target.sql(), list, s.with(), quote(strings.Join(structure, ", "))), data
}

func valueName(field int) string { return fmt.Sprint("_millrace_value_", field) }
func flagName(field int) string  { return fmt.Sprint("_millrace_absent_", field) }

// flagged returns the block that the expressions of with read.
func (s *shape) flagged() *wire.Data {
	data := &wire.Data{Rows: s.rows}
	for i, given := range s.given {
		if given != inNoRow {
			data.Columns = append(data.Columns, s.values(i, valueName(i)))
		}
		if given == inSomeRows {
			data.Columns = append(data.Columns, s.flags(i))
		}
	}
	if data.Columns == nil {
		data.Columns = append(data.Columns, s.flags(0)) // a block needs a column to have rows
	}
	return data
}

// with returns a WITH clause that gives each of the table's columns its value.
func (s *shape) with() string {
	var aliases []string
	for i, f := range s.table.fields {
		if !s.table.isWhole(i) {
			// A constant would make a default that uses it throw with no row to blame. And
			// a cast straight from a cast to Nullable turns NULL into zero.
			aliases = append(aliases, "materialize("+cast(s.valueOf(i), f.Type)+") AS "+quoteName(f.Name))
		}
	}
	for _, c := range s.table.columns {
		if c.computed() {
			aliases = append(aliases, cast(s.stopped(c.expression), c.Type)+" AS "+quoteName(c.Name))
		}
	}
	return "WITH " + strings.Join(aliases, ", ")
}

func cast(expression, to string) string { return "CAST((" + expression + "), " + quote(to) + ")" }

func (s *shape) valueOf(field int) string {
	f := s.table.fields[field]
	value := s.stopped(f.expression)
	if value == "" {
		if value = "defaultValueOfTypeName(" + quote(f.Type) + ")"; f.nest != nil {
			value = s.asLongAsNest(field, value)
		}
	}
	switch s.given[field] {
	case inAllRows:
		value = valueName(field)
	case inSomeRows:
		value = fmt.Sprintf("if(%s, %s, %s)", flagName(field), cast(value, f.sentAs), valueName(field))
	}
	if s.fromWhole(field) {
		value = s.memberOfWhole(field, value)
	}
	return value
}

// absent returns the condition that a row lacks a field.
func (s *shape) absent(field int) string {
	return [...]string{inNoRow: "1", inSomeRows: flagName(field), inAllRows: "0"}[s.given[field]]
}

func (s *shape) values(field int, name string) wire.Column {
	parts := make([]*batch.Column, len(s.blocks))
	for i, block := range s.blocks {
		parts[i] = &block.Columns[field]
	}
	return wire.Column{Heading: wire.Heading{Name: name, Type: s.table.fields[field].sentAs}, Parts: parts}
}

func (s *shape) flags(field int) wire.Column {
	flags := &batch.Column{Type: flagType, Len: s.rows, Data: make([]byte, 0, s.rows)}
	for _, block := range s.blocks {
		for row := range block.Rows() {
			flags.Data = append(flags.Data, byte(block.Absences[field].At(row)))
		}
	}
	return wire.Column{Heading: wire.Heading{Name: flagName(field), Type: flagType.Name}, Parts: []*batch.Column{flags}}
}
