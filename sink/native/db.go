// Package native writes batches to ClickHouse over its native protocol.
//
// A batch goes out as one block in one INSERT, under its token, straight from its
// column buffers. The package only reads those, and keeps no reference to them.
package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"millrace/sink"
	"millrace/sink/native/internal/chtype"
	"millrace/sink/native/internal/wire"
)

// A DB is a pool of connections to the hosts of one URL. It implements sink.Database.
type DB struct {
	config *config
	hosts  []*host
	peers  *peers
	// database holds the tables whose names are not qualified.
	database string
	// cluster, if set, is where DDL runs.
	cluster      string
	types        chtype.Parser
	major, minor int           // of the server's version
	roundTrip    time.Duration // of the first query
}

// Open connects to a clickhouse:// or clickhouses:// URL.
func Open(ctx context.Context, url string) (*DB, error) {
	c, err := parseURL(url)
	if err != nil {
		return nil, &sink.Error{Cause: sink.Invalid, Err: err}
	}
	return open(ctx, c)
}

func open(ctx context.Context, c *config) (*DB, error) {
	forPeers := *c
	forPeers.database = "" // a shard need not have it
	db := &DB{config: c, cluster: c.cluster, peers: &peers{config: &forPeers}}
	for _, addr := range c.hosts {
		db.hosts = append(db.hosts, &host{addr: addr, config: c})
	}
	err := tryEach(ctx, db.hosts, func(h *host) error {
		if err := h.warm(ctx); err != nil {
			return err
		}
		return h.use(ctx, func(conn *wire.Conn) (bool, error) { return false, db.learnServer(ctx, h, conn) })
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// learnServer also proves the URL's settings, which the server checks with each query.
func (db *DB) learnServer(ctx context.Context, h *host, conn *wire.Conn) error {
	start := time.Now()
	rows, err := conn.Select(ctx, h.statement(ctx, "SELECT currentDatabase(), timezone(), version()"), nil)
	db.roundTrip = time.Since(start)
	if err != nil {
		return err
	}
	if len(rows) != 1 || len(rows[0]) != 3 {
		return wire.ProtocolError("the server did not name its database and time zone")
	}
	zone, err := time.LoadLocation(rows[0][1])
	if err != nil {
		return &sink.Error{Cause: sink.Invalid, Err: fmt.Errorf("the server's time zone: %w", err)}
	}
	db.database, db.types = rows[0][0], chtype.Parser{Zone: zone, Prefixed: conn.Revision < wire.RevisionSizedStrings}
	_, _ = fmt.Sscanf(rows[0][2], "%d.%d", &db.major, &db.minor) // an odd version counts as old
	for _, h := range db.hosts {
		h.ancient = !db.since(21, 4)
	}
	return nil
}

// since reports whether the server's version is at least major.minor.
func (db *DB) since(major, minor int) bool {
	return db.major > major || db.major == major && db.minor >= minor
}

// Close ends the idle connections, and the others as their calls return.
func (db *DB) Close() error {
	for _, h := range db.hosts {
		h.close()
	}
	for _, h := range db.peers.hosts.Range {
		h.(*host).close()
	}
	return nil
}

// query runs a SELECT with a small result and returns its values as text. Booleans,
// dates and times give their stored number, and NULL is \N. Select composite types with toString.
func (db *DB) query(ctx context.Context, sql string) (rows [][]string, err error) {
	err = tryEach(ctx, db.hosts, func(h *host) error {
		rows, err = h.query(ctx, sql)
		return err
	})
	return rows, err
}

// exec runs DDL, or an INSERT ... SELECT, on the first host that answers. It never runs it twice.
func (db *DB) exec(ctx context.Context, sql string) error {
	var doubt error
	err := tryEach(ctx, db.hosts, func(h *host) error {
		err := h.exec(ctx, sql)
		if sink.InDoubt(err) {
			doubt, err = err, nil
		}
		return err
	})
	return cmp.Or(doubt, err)
}
