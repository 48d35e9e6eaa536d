package native

import (
	"context"
	"crypto/rand"
	"slices"

	"millrace/batch"
	"millrace/sink"
	"millrace/sink/native/internal/wire"
)

// Insert stores a batch as one block under its token.
func (t *Table) Insert(ctx context.Context, b *batch.Batch) error {
	s, err := t.shapeOf(b.Blocks)
	if err != nil || s.rows == 0 {
		return err
	}
	token := b.Token
	if token == "" {
		token = rand.Text()
	}
	return t.db.hosts[0].insert(ctx, t.name, s, token)
}

func (h *host) insert(ctx context.Context, target tableName, s *shape, token string) error {
	if !s.plain() {
		// The server would cast the SELECT to whatever the columns have become.
		if now, err := h.describe(ctx, target); err != nil {
			return err
		} else if !slices.Equal(now, s.table.columns) {
			return errorf(sink.Changed, "the columns of %s have changed", target)
		}
	}
	sql, data := s.insert(target)
	q := wire.Query{SQL: sql, Settings: h.config.insertSettings(token)}
	return h.use(ctx, func(conn *wire.Conn) (bool, error) { return conn.Insert(ctx, q, data) })
}
