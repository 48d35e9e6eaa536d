package pgtest

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/internal/testserver"
)

var shared = map[Version]func() (*Server, error){
	V15: sync.OnceValues(func() (*Server, error) { return Start(Options{Version: V15}) }),
	V18: sync.OnceValues(func() (*Server, error) { return Start(Options{Version: V18}) }),
}

var sharedBouncer = sync.OnceValues(func() (*Server, error) {
	s, err := shared[V15]()
	if err != nil {
		return nil, err
	}
	return s.StartBouncer()
})

// Shared returns this test binary's one default server of a version, which starts on first use. Do not stop it.
func Shared(t testing.TB, version Version) *Server {
	t.Helper()
	return testserver.Must(t, shared[version])
}

// SharedBouncer returns PgBouncer, in transaction mode, in front of the shared PostgreSQL 15.
func SharedBouncer(t testing.TB) *Server {
	t.Helper()
	return testserver.Must(t, sharedBouncer)
}

// New starts a server that lasts as long as the test.
func New(t testing.TB, opts Options) *Server {
	t.Helper()
	return testserver.ForTest(t, Start, opts)
}

// Database is one database of a server.
type Database struct {
	Server *Server
	Name   string
	URL    string // as our commands take it
}

// Database refers to an existing database.
func (s *Server) Database(name string) *Database {
	return &Database{Server: s, Name: name, URL: s.URL(name)}
}

// NewDatabase creates an empty database on the shared PostgreSQL 15.
func NewDatabase(t testing.TB) *Database {
	t.Helper()
	return Shared(t, V15).NewDatabase(t)
}

var databases atomic.Int64

// NewDatabase creates an empty database that lasts as long as the test.
func (s *Server) NewDatabase(t testing.TB) *Database {
	t.Helper()
	name, owner := fmt.Sprintf("test_%d", databases.Add(1)), cmp.Or(s.upstream, s)
	_, err := owner.Do("CREATE DATABASE " + name)
	testserver.Check(t, err)
	t.Cleanup(func() { _, _ = owner.Do("DROP DATABASE " + name + " (FORCE)") }) // the test may have stopped the server
	return s.Database(name)
}

// Do runs statements on a new connection and returns the rows of the last one: a line for each row,
// with no last newline, tabs between values, \N for NULL, and nothing escaped.
func (d *Database) Do(sql string) (string, error) {
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, d.URL+"?sslmode=disable")
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(ctx) }()
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results) == 0 {
		return "", err
	}
	var lines []string
	for _, row := range results[len(results)-1].Rows {
		values := make([]string, len(row))
		for i, value := range row {
			if values[i] = string(value); value == nil {
				values[i] = `\N`
			}
		}
		lines = append(lines, strings.Join(values, "\t"))
	}
	return strings.Join(lines, "\n"), nil
}

// Query is Do, and ends the test on an error.
func (d *Database) Query(t testing.TB, sql string) string {
	t.Helper()
	text, err := d.Do(sql)
	if err != nil {
		t.Fatalf("%.300s: %v", sql, err)
	}
	return text
}

// Psql returns the server's own psql, set to connect to this database, not yet started.
func (d *Database) Psql(args ...string) *exec.Cmd {
	fixed := []string{"--no-psqlrc", "--quiet", "--set", "ON_ERROR_STOP=1", "--dbname", d.URL}
	return d.Server.programs.command("psql", append(fixed, args...)...)
}
