package pgcopy

import (
	"fmt"

	"millrace/batch"
	"millrace/sink"
)

// A valueError is a value that cannot be sent.
type valueError struct{ column, problem string }

func (e *valueError) Error() string { return fmt.Sprintf("column %q: %s", e.column, e.problem) }

// check refuses rows if one of them cannot be sent.
func (t *Table) check(rows []span) error {
	for _, part := range rows {
		if err := t.checkDeletes(part); err != nil {
			return err
		}
		for i := range t.columns {
			c := &t.columns[i]
			if c.codec.op != opNumeric && c.codec.op != opArray {
				continue
			}
			if problem := unsendable(newSource(c.codec, &part.block.Columns[i]), part.from, part.to); problem != "" {
				return &sink.Error{Cause: sink.Refused, Err: &valueError{c.Name, problem}}
			}
		}
	}
	return nil
}

func (t *Table) checkDeletes(part span) error {
	for row := part.from; row < min(part.to, len(part.block.Deletes)); row++ {
		if !part.block.Deletes[row] {
			continue
		}
		if !t.upsert {
			return failure(sink.Invalid, "a row asks to delete its key from %s, which needs upserts to be on", t.Name())
		}
		for _, i := range t.key {
			if part.block.Absences[i].At(row) != batch.Given {
				return &sink.Error{Cause: sink.Refused, Err: &valueError{t.columns[i].Name, "a row to delete lacks this part of the key"}}
			}
		}
	}
	return nil
}

// unsendable says what is wrong with the first bad value in a range of rows, if any.
func unsendable(s *source, from, to int) string {
	if s.codec.op == opNumeric {
		for row := from; row < to; row++ {
			if whole, fraction := splitNumeric(s.bytes(row)); len(whole) > maxWholeDigits || len(fraction) > maxPlaces {
				return "the number has more digits than numeric can hold"
			}
		}
	}
	if s.codec.op != opArray {
		return ""
	}
	for row := from; row < to && s.codec.dimensions > 1; row++ {
		if s.ragged(row) {
			return "the parts of a multi-dimensional array differ in length"
		}
	}
	column := s.column
	for level := 0; level < s.codec.dimensions && from < to; level++ {
		from, _ = bounds(column.Ends, from)
		to, column = int(column.Ends[to-1]), &column.Children[0]
	}
	if from == to {
		return ""
	}
	return unsendable(newSource(s.codec.element, column), from, to)
}
