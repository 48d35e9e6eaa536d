package native

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"millrace/batch"
	"millrace/sink"
	"millrace/sink/native/internal/chtype"
	"millrace/sink/native/internal/wire"
)

// A sieve finds the rows that a table refuses. It sends them as the external table of a
// SELECT that computes what an insert computes. So it cannot store anything.
type sieve struct {
	table       *Table
	constraints []constraint
	computed    []string // expressions that must not throw
	partitioned bool
}

// A miss is a refused row, counted through all the blocks at hand.
type miss struct {
	row     int
	message string
}

// Sift finds the rows that made Insert fail as Refused.
func (t *Table) Sift(ctx context.Context, b *batch.Batch, limit int) ([]sink.Refusal, error) {
	early, late, err := t.sieves(ctx)
	if err != nil {
		return nil, err
	}
	most := min(limit, b.Rows()) + 1
	misses, err := late.sift(ctx, b.Blocks, most)
	if err != nil && sink.CauseOf(err) == sink.Invalid { // a key may read what only the stored table has
		misses, err = early.sift(ctx, b.Blocks, most)
	}
	var refusals []sink.Refusal
	block, first := 0, 0
	for _, m := range misses {
		for m.row >= first+b.Blocks[block].Rows() {
			first += b.Blocks[block].Rows()
			block++
		}
		refusals = append(refusals, sink.Refusal{Block: block, Row: m.row - first, Message: m.message})
	}
	return refusals, err
}

// refusal returns a Refused error if the table would refuse one of the rows.
func (s *sieve) refusal(ctx context.Context, rows *shape) error {
	misses, thrown, err := s.check(ctx, rows.blocks, 1)
	if misses != nil {
		thrown = misses[0].message
	}
	if thrown != "" {
		return errorf(sink.Refused, "table %s refuses a row: %s", s.table.name, thrown)
	}
	return err
}

// sieves returns one for what the server computes before it writes: defaults, constraints and
// the partition key. The other also has what it computes for each partition as it writes.
func (t *Table) sieves(ctx context.Context) (early, late *sieve, err error) {
	var definitions []definition
	err = tryEach(ctx, t.db.hosts, func(h *host) (err error) {
		definitions, err = site{host: h}.define(ctx, t.name)
		if d := t.distribution; err == nil && d != nil {
			var local []definition
			local, err = site{h, d.cluster}.define(ctx, d.local)
			definitions = append(definitions, local...)
		}
		return err
	})
	s := &sieve{table: t, constraints: append(constraintsOf(definitions), t.nestConstraints()...), computed: []string{"0"}}
	for _, c := range t.columns {
		if c.expression != "" && c.kind != "ALIAS" {
			s.computed = append(s.computed, quoteName(c.Name))
		}
	}
	for i, f := range t.fields {
		if !t.isWhole(i) && (f.sentAs != f.Type || f.nest != nil) {
			s.computed = append(s.computed, quoteName(f.Name))
		}
	}
	for _, d := range definitions {
		if d.partitionKey != "" {
			s.computed = append(s.computed, d.partitionKey)
		}
	}
	late = &sieve{table: t, constraints: slices.Clone(s.constraints), computed: slices.Clone(s.computed)}
	for _, d := range definitions {
		late.addWriting(d)
	}
	return s, late, err
}

func (s *sieve) addWriting(d definition) {
	s.partitioned = s.partitioned || d.partitionKey != ""
	if strings.Contains(d.sortingKey, "(") {
		s.computed = append(s.computed, d.sortingKey)
	}
	for _, element := range d.elements {
		if rest, ok := strings.CutPrefix(element, "INDEX "); ok {
			_, rest = chtype.CutName(rest, " ")
			s.computed = append(s.computed, rest[:max(0, strings.LastIndex(rest, " TYPE "))])
		}
	}
	if columns := d.engineColumns("CollapsingMergeTree"); len(columns) == 1 {
		s.constraints = append(s.constraints, constraint{"of " + d.engine, columns[0] + " IN (-1, 1)"})
	}
	if columns := d.engineColumns("ReplacingMergeTree"); len(columns) == 2 {
		s.constraints = append(s.constraints, constraint{"of " + d.engine, columns[1] + " IN (0, 1)"})
	}
}

// sift finds up to most rows. It halves the rows for as long as one makes the server throw.
func (s *sieve) sift(ctx context.Context, blocks []*batch.Block, most int) ([]miss, error) {
	misses, thrown, err := s.check(ctx, blocks, most)
	if thrown == "" {
		return misses, err
	}
	if len(blocks) == 1 {
		if blocks[0].Rows() == 1 {
			return []miss{{message: thrown}}, nil
		}
		blocks = halve(blocks[0])
		defer blocks[0].Release()
		defer blocks[1].Release()
	}
	left, right := batch.Batch{Blocks: blocks[:len(blocks)/2]}, blocks[len(blocks)/2:]
	if misses, err = s.sift(ctx, left.Blocks, most); err != nil || len(misses) == most {
		return misses, err
	}
	more, err := s.sift(ctx, right, most-len(misses))
	for _, m := range more {
		misses = append(misses, miss{left.Rows() + m.row, m.message})
	}
	return misses, err
}

func halve(block *batch.Block) []*batch.Block {
	first, second := make([]bool, block.Rows()), make([]bool, block.Rows())
	for row := range first {
		first[row] = row < len(first)/2
		second[row] = !first[row]
	}
	return []*batch.Block{block.Select(first), block.Select(second)}
}

// check returns up to most rows that break a constraint, or else what some row makes the server throw.
func (s *sieve) check(ctx context.Context, blocks []*batch.Block, most int) (misses []miss, thrown string, err error) {
	shape, err := s.table.shapeOf(blocks)
	if err != nil || shape.rows == 0 {
		return nil, "", err
	}
	data := shape.flagged()
	data.Table = "_millrace_rows"
	sql := shape.with() + s.selectBroken(data.Table, most)
	rows, err := s.ask(ctx, sql, data)
	if e, ok := errors.AsType[*wire.Exception](err); ok && (sink.CauseOf(err) == sink.Invalid || cutShort(e.Code)) {
		data.Rows = 0
		if _, err := s.ask(ctx, sql, data); err != nil {
			return nil, "", err // no row is to blame
		}
		thrown, _, _ = strings.Cut(e.Message, ": while executing")
		return nil, thrown, nil
	}
	for _, row := range rows {
		number, _ := strconv.Atoi(row[0])
		broken, _ := strconv.Atoi(row[1])
		c := s.constraints[broken-1]
		misses = append(misses, miss{number, fmt.Sprintf("violates constraint %s: CHECK %s", c.name, c.check)})
	}
	return misses, "", err
}

func (s *sieve) ask(ctx context.Context, sql string, data *wire.Data) (rows [][]string, err error) {
	err = tryEach(ctx, s.table.db.hosts, func(h *host) error {
		settings := slices.Concat(h.config.insertSettings(""), readSettings, []wire.Setting{{Name: "max_threads", Value: "1"}})
		return h.use(ctx, func(conn *wire.Conn) (bool, error) {
			rows, err = conn.Select(ctx, h.config.query(ctx, sql, settings), data)
			return false, err
		})
	})
	return rows, err
}

// selectBroken selects each bad row's number and the first constraint that it breaks, from 1.
func (s *sieve) selectBroken(from string, most int) string {
	var broken []string
	for _, c := range s.constraints {
		broken = append(broken, "ifNull(("+c.check+") != 1, 1)") // as the server does, NULL breaks it
	}
	// This is never true, but makes the server compute the expressions.
	broken = append(broken, "byteSize("+strings.Join(s.computed, ", ")+") = 0")
	// A WHERE would be applied before the rows are numbered.
	return fmt.Sprintf(" SELECT arrayJoin(arrayFilter(x -> _millrace_broken > 0, [rowNumberInAllBlocks()])), "+
		"indexOf([%s], 1) AS _millrace_broken FROM %s LIMIT %d", strings.Join(broken, ", "), from, most)
}
