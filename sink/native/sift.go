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
// SELECT that computes what an insert computes before it writes: defaults, constraints and
// the partition key. So it needs no privilege, and cannot store anything.
type sieve struct {
	table       *Table
	constraints []constraint
	computed    []string // expressions that must not throw
}

type constraint struct{ name, check string }

// Sift finds the rows that made Insert fail as Refused.
func (t *Table) Sift(ctx context.Context, b *batch.Batch, limit int) ([]sink.Refusal, error) {
	s, err := t.newSieve(ctx)
	if err != nil {
		return nil, err
	}
	var refusals []sink.Refusal
	for i, block := range b.Blocks {
		found, err := s.sift(ctx, block, limit-len(refusals))
		if err != nil {
			return nil, err
		}
		for _, refusal := range found {
			refusal.Block = i
			if refusals = append(refusals, refusal); len(refusals) > limit {
				return refusals, nil
			}
		}
	}
	return refusals, nil
}

func (t *Table) newSieve(ctx context.Context) (*sieve, error) {
	rows, err := t.db.Query(ctx, "SELECT create_table_query, partition_key FROM system.tables"+t.name.where("name"), nil)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errorf(sink.Missing, "table %s does not exist", t.name)
	}
	s := &sieve{table: t, constraints: parseConstraints(rows[0][0])}
	for _, c := range t.columns {
		if c.expression != "" && c.kind != "ALIAS" {
			s.computed = append(s.computed, QuoteName(c.Name))
		}
	}
	if key := rows[0][1]; key != "" {
		s.computed = append(s.computed, key)
	}
	return s, nil
}

// parseConstraints reads the CHECK constraints of a CREATE TABLE as the server spells it.
func parseConstraints(create string) (constraints []constraint) {
	_, elements, _, _ := chtype.CutCall(create)
	for _, element := range elements {
		if rest, ok := strings.CutPrefix(element, "CONSTRAINT "); ok {
			name, rest := chtype.CutName(rest, " ")
			if check, ok := strings.CutPrefix(rest, " CHECK "); ok {
				constraints = append(constraints, constraint{name, check})
			}
		}
	}
	return constraints
}

// sift halves a block for as long as some row makes the server throw.
func (s *sieve) sift(ctx context.Context, block *batch.Block, limit int) ([]sink.Refusal, error) {
	found, err := s.check(ctx, []*batch.Block{block}, false)
	if Code(err) == 0 || sink.CauseOf(err) != sink.Invalid {
		return found, err
	}
	if block.Rows() == 1 {
		if _, err := s.check(ctx, []*batch.Block{block}, true); err != nil {
			return nil, err // it fails with no row at all
		}
		exception, _ := errors.AsType[*wire.Exception](err)
		message, _, _ := strings.Cut(exception.Message, ": while executing")
		return []sink.Refusal{{Message: message}}, nil
	}
	middle := block.Rows() / 2
	for _, span := range [][2]int{{0, middle}, {middle, block.Rows()}} {
		if len(found) > limit {
			break
		}
		keep := make([]bool, block.Rows())
		for row := span[0]; row < span[1]; row++ {
			keep[row] = true
		}
		half := block.Select(keep)
		more, err := s.sift(ctx, half, limit-len(found))
		half.Release()
		if err != nil {
			return nil, err
		}
		for _, refusal := range more {
			refusal.Row += span[0]
			found = append(found, refusal)
		}
	}
	return found, nil
}

// check returns the rows that break a constraint. With dry, it sends their columns but no rows.
func (s *sieve) check(ctx context.Context, blocks []*batch.Block, dry bool) ([]sink.Refusal, error) {
	shape, err := s.table.shapeOf(blocks)
	if err != nil || shape.rows == 0 {
		return nil, err
	}
	data := shape.flagged()
	if data.Table = "_millrace_rows"; dry {
		data.Rows = 0
	}
	var rows [][]string
	err = tryEach(ctx, s.table.db.hosts, func(h *host) error {
		q := h.statement(ctx, shape.with()+s.selectBroken(data.Table), nil)
		q.Settings = slices.Concat(pinned, q.Settings, []wire.Setting{{Name: "max_threads", Value: "1"}})
		return h.use(ctx, func(conn *wire.Conn) (bool, error) {
			rows, err = conn.Select(ctx, q, data)
			return false, err
		})
	})
	if err != nil {
		return nil, err
	}
	var found []sink.Refusal
	for _, row := range rows {
		number, _ := strconv.Atoi(row[0])
		broken, _ := strconv.Atoi(row[1])
		c := s.constraints[broken-1]
		found = append(found, sink.Refusal{Row: number, Message: fmt.Sprintf("violates constraint %s: CHECK %s", c.name, c.check)})
	}
	return found, nil
}

// selectBroken selects each bad row's number and the first constraint that it breaks, from 1.
func (s *sieve) selectBroken(from string) string {
	var broken []string
	for _, c := range s.constraints {
		broken = append(broken, "ifNull(("+c.check+") != 1, 1)") // as the server does, NULL breaks it
	}
	// byteSize makes the server compute its arguments, which it could skip for ignore.
	broken = append(broken, "byteSize("+strings.Join(append(s.computed, "0"), ", ")+") = 0")
	return fmt.Sprintf(" SELECT arrayJoin(arrayFilter(x -> _millrace_broken > 0, [rowNumberInAllBlocks()])), "+
		"indexOf([%s], 1) AS _millrace_broken FROM %s", strings.Join(broken, ", "), from)
}
