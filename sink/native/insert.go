package native

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/batch"
	"millrace/sink"
	"millrace/sink/native/internal/wire"
)

// Insert stores a batch as one block under its token. It goes on to another host
// only if that one would know the token.
func (t *Table) Insert(ctx context.Context, b *batch.Batch) error {
	s, err := t.shapeOf(b.Blocks)
	if err != nil || s.rows == 0 {
		return err
	}
	token := b.Token
	if token == "" {
		token = sink.NewToken(ctx, t)
	}
	if s.stopClock(token); t.distribution != nil {
		return t.insertSharded(ctx, s, token)
	}
	return t.onHostsFor(ctx, token, func(h *host) error { return h.insert(ctx, t.name, s, token) })
}

func (h *host) insert(ctx context.Context, target tableName, s *shape, token string, extra ...wire.Setting) error {
	if !s.plain() {
		if !s.table.db.since(19, 15) {
			return errorf(sink.Invalid, "ClickHouse at %s is too old to fill a DEFAULT in only some rows: give that column in all rows or in none", h.addr)
		}
		// The server would cast the SELECT to whatever the columns have become.
		if now, err := h.describe(ctx, target); err != nil {
			return err
		} else if !slices.Equal(now, s.table.columns) {
			return errorf(sink.Changed, "the columns of %s have changed", target)
		}
	}
	sql, data := s.insert(target)
	if s.table.tokenless != "" {
		extra = slices.Concat(extra, keepRepeats)
	}
	if s.now != "" {
		extra = append(extra, wire.Setting{Name: "insert_allow_materialized_columns", Value: "1"})
	}
	q := h.config.query(ctx, sql, append(h.config.insertSettings(token), extra...))
	delivered := false
	err := h.use(ctx, func(conn *wire.Conn) (_ bool, err error) {
		delivered, err = conn.Insert(ctx, q, data)
		return delivered, err
	})
	if errorCode(err) == 0 {
		return err
	}
	return s.explain(ctx, err, delivered, s.table.distribution == nil || target != s.table.name)
}

// explain works out whether the server's exception was caused by a row, and whether
// it came before anything was stored. onSpot says that the server does not forward rows.
func (s *shape) explain(ctx context.Context, err error, delivered, onSpot bool) error {
	exception, _ := errors.AsType[*wire.Exception](err)
	cause := sink.CauseOf(err)
	switch {
	case exception.Code == codeTooManyParts && onSpot && !exception.InView:
		return &sink.Error{Cause: cause, Err: err}
	case cause != sink.Invalid && !cutShort(exception.Code):
		return err
	case exception.InView && !delivered:
		return err
	case exception.InView:
		// The table and other views may have the row, so it can no longer be a reject.
		return failsOnRow(err, "make the view and its target take every row, with ALTER TABLE view MODIFY QUERY and functions such as "+
			"toUInt32OrZero and intDivOrZero (a view that is dropped and made again misses the rows in between)")
	case exception.Code == codeViolatedConstraint && onSpot:
		return &sink.Error{Cause: sink.Refused, Err: err}
	}
	// Any function can throw, so ask whether the rows also fail a statement that stores nothing.
	early, late, problem := s.table.sieves(ctx)
	if problem == nil {
		problem = early.refusal(ctx, s)
	}
	if sink.CauseOf(problem) == sink.Refused {
		return &sink.Error{Cause: sink.Refused, InDoubt: delivered && !onSpot, Err: err}
	}
	if problem == nil {
		problem = late.refusal(ctx, s)
	}
	switch {
	case sink.CauseOf(problem) == sink.Refused:
		// Partitions without such a row may be stored. They stay the same, so the token covers them.
		return &sink.Error{Cause: sink.Refused, InDoubt: delivered && (!onSpot || late.partitioned), Err: err}
	case problem == nil && delivered && strings.Contains(exception.Message, ": while executing"):
		return failsOnRow(err, "change the TTL, projection or sharding key that holds this expression so that it takes every row")
	}
	return err
}

func failsOnRow(err error, fix string) error {
	return &sink.Error{Cause: sink.Invalid, InDoubt: true, Err: fmt.Errorf("%w: %w; %s, then run again", sink.ErrDefinition, err, fix)}
}
