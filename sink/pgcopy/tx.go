package pgcopy

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/batch"
	"millrace/sink"
)

// A Tx is one transaction, used by one goroutine at a time. After an error it
// can only be rolled back, as a whole or to a savepoint.
type Tx struct {
	db   *Database
	conn *pgconn.PgConn // nil once the transaction has ended
	// lastUse is the context of the latest call, which decides whether the
	// connection may have a cancel request coming.
	lastUse context.Context
}

// Begin implements sink.Transactor.
func (db *Database) Begin(ctx context.Context) (sink.Tx, error) {
	tx, err := db.beginTx(ctx)
	if err != nil {
		return nil, err
	}
	return tx, nil
}

// beginTx starts a transaction, which holds a connection until it ends.
func (db *Database) beginTx(ctx context.Context) (*Tx, error) {
	conn, err := db.acquire(ctx)
	if err != nil {
		return nil, err
	}
	tx := &Tx{db: db, conn: conn}
	if err := tx.script(ctx, "BEGIN"); err != nil {
		tx.end()
		return nil, err
	}
	return tx, nil
}

// Transact runs work in a transaction, and commits unless it fails.
func (db *Database) Transact(ctx context.Context, work func(*Tx) error) error {
	tx, err := db.beginTx(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// Insert writes to a table of the same database.
func (tx *Tx) Insert(ctx context.Context, table sink.Table, b *batch.Batch) error {
	t, err := tx.hold(ctx, table, b)
	if err != nil {
		return err
	}
	rows := wholeBatch(b)
	// Rows that draw on a sequence must not collide with those that bring a key.
	// Otherwise it moves last, so that the key of a refused row cannot move it.
	if err := tx.moveSequences(ctx, t, rows, true); err != nil {
		return err
	}
	if err := tx.write(ctx, t, rows); err != nil {
		return err
	}
	return tx.moveSequences(ctx, t, rows, false)
}

// Commit ends the transaction. Deferred constraints can make it fail as Refused.
// The error is in doubt unless the server said that it rolled back.
func (tx *Tx) Commit(ctx context.Context) error {
	defer tx.Rollback()
	if err := tx.use(ctx); err != nil {
		return err
	}
	if tx.conn.TxStatus() != 'T' {
		return failure(sink.Invalid, "cannot commit a transaction that has failed")
	}
	err := tx.conn.Exec(ctx, "COMMIT").Close()
	if err == nil {
		return nil
	}
	failed := classify(ctx, err)
	reply, replied := errors.AsType[*pgconn.PgError](err)
	// A pooler reports the loss of its server as an error of class 08.
	failed.InDoubt = !replied || reply.SeverityUnlocalized != "ERROR" || class(reply) == "08"
	return failed
}

// Rollback ends the transaction unless it has ended.
func (tx *Tx) Rollback() {
	if tx.conn == nil {
		return
	}
	if !tx.conn.IsClosed() && tx.conn.TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
		defer cancel()
		_ = tx.conn.Exec(ctx, "ROLLBACK").Close() // if it fails, release hangs up, which also rolls back
	}
	tx.end()
}

// Blocking reports whether another session waits for this transaction's locks.
// One that waits for its turn to commit must ask now and then, and roll back if
// so: the other may be the one whose turn it is, and the server cannot see that
// deadlock.
func (tx *Tx) Blocking(ctx context.Context) (bool, error) {
	rows, err := tx.Query(ctx, `SELECT 1 FROM pg_catalog.pg_locks
		WHERE CASE WHEN NOT granted THEN pg_backend_pid() = ANY (pg_blocking_pids(pid)) END LIMIT 1`)
	return len(rows) > 0, err
}

func (tx *Tx) end() {
	tx.db.release(tx.lastUse, tx.conn)
	tx.conn = nil
}

// use checks that the transaction can run a statement under ctx.
func (tx *Tx) use(ctx context.Context) error {
	if tx.conn == nil {
		return failure(sink.Invalid, "the transaction has ended")
	}
	tx.lastUse = ctx
	if err := ctx.Err(); err != nil {
		return classify(ctx, err)
	}
	if tx.conn.IsClosed() {
		return classify(ctx, pgconn.ErrConnClosed)
	}
	return nil
}

// script runs statements that have no arguments, in one round trip.
func (tx *Tx) script(ctx context.Context, sql string) error {
	if err := tx.use(ctx); err != nil {
		return err
	}
	if err := tx.conn.Exec(ctx, sql).Close(); err != nil {
		return classify(ctx, err)
	}
	return nil
}
