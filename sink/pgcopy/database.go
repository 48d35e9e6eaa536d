// Package pgcopy writes batches to PostgreSQL: by binary COPY straight from
// their columns, and by pipelined statements where COPY cannot do the job.
//
// It keeps no state in a session from one transaction to the next, so it works
// through a pooler in transaction mode. It only reads the batches it is given.
package pgcopy

import (
	"context"
	"errors"
	"regexp"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"

	"millrace/sink"
)

const (
	defaultConnectTimeout = 15 * time.Second
	// cleanupTimeout bounds the wait for a server to cancel or roll back.
	cleanupTimeout = 5 * time.Second
	// trustedIdleTime is how long an idle connection is reused without a ping.
	trustedIdleTime = time.Second
)

// A Database is a pool of connections that grows to the number used at once.
type Database struct {
	config *pgconn.Config
	wal    walWaker

	mu     sync.Mutex
	idle   []idleConn
	closed bool
}

type idleConn struct {
	*pgconn.PgConn
	since time.Time
}

// Open connects to a URL, reading the PG* variables, the password file and the
// service file as psql does.
func Open(ctx context.Context, url string) (*Database, error) {
	config, err := parseConfig(url)
	if err != nil {
		return nil, err
	}
	db := &Database{config: config}
	conn, err := db.acquire(ctx)
	if err != nil {
		return nil, err
	}
	db.release(ctx, conn)
	return db, nil
}

// spiltPassword matches a URL whose password has a bare @ or /. Part of it would be
// taken for the host or database, looked up, and quoted in errors.
var spiltPassword = regexp.MustCompile(`^\w+://[^@/]*[@/][^?]*(\?[^=]*)?@`)

func parseConfig(url string) (*pgconn.Config, error) {
	if spiltPassword.MatchString(url) {
		return nil, failure(sink.Invalid, "the PostgreSQL URL is malformed; in a user, password or database, write @ as %%40 and / as %%2F")
	}
	config, err := pgconn.ParseConfig(url)
	if err != nil {
		if parse, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			// In a malformed URL there is no telling which part is the password.
			parse.ConnString = "the PostgreSQL URL"
		}
		return nil, &sink.Error{Cause: sink.Invalid, Err: err}
	}
	// Columns hold UTF-8, and the server reads even binary text in this encoding.
	config.RuntimeParams["client_encoding"] = "UTF8"
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "millrace"
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = defaultConnectTimeout
	}
	keepsConnection := config.OnPgError
	config.OnPgError = func(conn *pgconn.PgConn, reply *pgconn.PgError) bool {
		// After a failover, only a new connection can find the primary.
		return reply.Code != readOnly && keepsConnection(conn, reply)
	}
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler { return canceller{conn} }
	return config, nil
}

// A canceller stops the running statement when its context ends. Unlike pgconn's
// own, it waits for the request to be answered: hanging up on it early crashes
// PgBouncer 1.18.
type canceller struct{ conn *pgconn.PgConn }

func (c canceller) HandleCancel(context.Context) {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	// If either fails, the other still ends the call.
	_ = c.conn.Conn().SetDeadline(time.Now().Add(cleanupTimeout))
	_ = c.conn.CancelRequest(ctx)
}

func (c canceller) HandleUnwatchAfterCancel() { _ = c.conn.Conn().SetDeadline(time.Time{}) }

// Close closes the idle connections, and the others as their calls return.
func (db *Database) Close() error {
	db.mu.Lock()
	db.closed = true
	db.mu.Unlock()
	db.dropIdle()
	return nil
}

func (db *Database) acquire(ctx context.Context) (*pgconn.PgConn, error) {
	if idle, ok := db.takeIdle(); ok {
		if time.Since(idle.since) < trustedIdleTime || idle.Ping(ctx) == nil {
			return idle.PgConn, nil
		}
		hangUp(idle.PgConn)
		db.dropIdle()
	}
	conn, err := pgconn.ConnectConfig(ctx, db.config)
	if err != nil {
		return nil, classify(ctx, err)
	}
	return conn, nil
}

func (db *Database) takeIdle() (idleConn, bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if len(db.idle) == 0 {
		return idleConn{}, false
	}
	conn := db.idle[len(db.idle)-1]
	db.idle = db.idle[:len(db.idle)-1]
	return conn, true
}

// release takes back a connection that was last used under ctx.
func (db *Database) release(ctx context.Context, conn *pgconn.PgConn) {
	if conn.IsClosed() {
		db.dropIdle() // whatever broke one has likely broken all
		return
	}
	db.mu.Lock()
	// A cancel request may still be on its way, and would hit the next statement.
	reusable := !db.closed && ctx.Err() == nil && conn.TxStatus() == 'I'
	if reusable {
		db.idle = append(db.idle, idleConn{conn, time.Now()})
	}
	db.mu.Unlock()
	if !reusable {
		hangUp(conn)
	}
}

func (db *Database) dropIdle() {
	for conn, ok := db.takeIdle(); ok; conn, ok = db.takeIdle() {
		hangUp(conn.PgConn)
	}
}

func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	_ = conn.Close(ctx) // the socket closes whether or not the farewell is sent
}
