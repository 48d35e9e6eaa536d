package pgcopy

import (
	"slices"

	"millrace/batch"
)

// A span is the rows of a block from one index up to another.
type span struct {
	block    *batch.Block
	from, to int
}

func wholeBatch(b *batch.Batch) []span {
	var spans []span
	for _, block := range b.Blocks {
		if block.Rows() > 0 {
			spans = append(spans, span{block, 0, block.Rows()})
		}
	}
	return spans
}

func countRows(spans []span) (rows int) {
	for _, s := range spans {
		rows += s.to - s.from
	}
	return rows
}

// appendSpan adds a span to a list, joining it to the last if they touch.
func appendSpan(spans []span, s span) []span {
	if last := len(spans) - 1; last >= 0 && spans[last].block == s.block && spans[last].to == s.from {
		spans[last].to = s.to
		return spans
	}
	return append(spans, s)
}

// A shape says which columns some rows give. Rows of one shape can share a statement.
type shape struct {
	absences []batch.Absence // one a column
	deletes  bool
	// given lists the columns whose values are sent.
	given []int
	// rows has the rows of this shape, in order.
	rows []span
}

// A run is rows of one shape that follow each other.
type run struct {
	span
	shape *shape
}

// A shaper divides rows by their shape.
type shaper struct {
	table  *Table
	shapes []*shape // in the order first met
	runs   []run
	byKey  map[string]*shape
	// key is each column's absence, then 1 for a delete.
	key, lastKey []byte
}

func (t *Table) divide(rows []span) *shaper {
	s := &shaper{table: t, byKey: map[string]*shape{}, key: make([]byte, len(t.columns)+1)}
	for _, part := range rows {
		s.addSpan(part)
	}
	return s
}

func (s *shaper) addSpan(part span) {
	block := part.block
	var varying []int
	for i := range s.table.columns {
		switch c, absences := &s.table.columns[i], &block.Absences[i]; {
		// The placeholder of a column that can hold NULL is NULL.
		case absences.Count == 0, absences.Count < block.Rows() && c.nullByDefault && !s.table.upsert:
			s.key[i] = byte(batch.Given)
		// An insert stores the default whatever the reason for the absence.
		case absences.Count == block.Rows() && !s.table.upsert:
			s.key[i] = byte(batch.Omitted)
		default:
			varying = append(varying, i)
		}
	}
	s.key[len(s.key)-1] = 0
	if len(varying) == 0 && len(block.Deletes) == 0 {
		s.addRun(part)
		return
	}
	for row := part.from; row < part.to; row++ {
		for _, i := range varying {
			s.key[i] = byte(block.Absences[i].At(row))
		}
		s.key[len(s.key)-1] = 0
		if len(block.Deletes) > 0 && block.Deletes[row] {
			s.key[len(s.key)-1] = 1
		}
		s.addRun(span{block, row, row + 1})
	}
}

// addRun adds rows of the shape that s.key describes.
func (s *shaper) addRun(part span) {
	var found *shape
	last := len(s.runs) - 1
	if slices.Equal(s.key, s.lastKey) {
		found = s.runs[last].shape
	} else if found = s.byKey[string(s.key)]; found == nil {
		found = s.newShape()
	}
	s.lastKey = append(s.lastKey[:0], s.key...)
	found.rows = appendSpan(found.rows, part)
	if last >= 0 && s.runs[last].shape == found && s.runs[last].block == part.block && s.runs[last].to == part.from {
		s.runs[last].to = part.to
		return
	}
	s.runs = append(s.runs, run{part, found})
}

func (s *shaper) newShape() *shape {
	made := &shape{deletes: s.key[len(s.key)-1] == 1}
	for i, field := range s.table.schema.Fields {
		absence := batch.Absence(s.key[i])
		made.absences = append(made.absences, absence)
		if absence == batch.Given && (field.Key || !made.deletes) {
			made.given = append(made.given, i)
		}
	}
	s.byKey[string(s.key)] = made
	s.shapes = append(s.shapes, made)
	return made
}
