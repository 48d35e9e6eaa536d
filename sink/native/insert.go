package native

import (
	"context"
	"errors"
	"slices"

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
	if t.distribution != nil {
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
	q := h.config.query(ctx, sql, append(h.config.insertSettings(token), extra...))
	delivered := false
	err := h.use(ctx, func(conn *wire.Conn) (_ bool, err error) {
		delivered, err = conn.Insert(ctx, q, data)
		return delivered, err
	})
	if Code(err) == 0 {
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
	case exception.InView:
		return err // the table and other views may have their rows
	case exception.Code == codeTooManyParts && onSpot:
		return &sink.Error{Cause: cause, Err: err}
	case exception.Code == codeViolatedConstraint && onSpot:
		return &sink.Error{Cause: sink.Refused, Err: err}
	case cause != sink.Invalid && !cutShort(exception.Code):
		return err
	}
	// Any function can throw, so ask whether the rows also fail a statement that stores nothing.
	if sink.CauseOf(s.table.refusal(ctx, s)) == sink.Refused {
		return &sink.Error{Cause: sink.Refused, InDoubt: delivered && !onSpot, Err: err}
	}
	return err
}
