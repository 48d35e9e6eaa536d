package chtest

import (
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"millrace/internal/testserver"
)

var shared = sync.OnceValues(func() (*Server, error) { return Start(Options{}) })

// Shared returns this test binary's one default server, which starts on first use. Do not stop it.
func Shared(t testing.TB) *Server {
	t.Helper()
	return testserver.Must(t, shared)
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

// NewDatabase creates an empty database on the shared server.
func NewDatabase(t testing.TB) *Database {
	t.Helper()
	return Shared(t).NewDatabase(t)
}

var databases atomic.Int64

// NewDatabase creates an empty database that lasts as long as the test.
func (s *Server) NewDatabase(t testing.TB) *Database {
	t.Helper()
	name := fmt.Sprintf("test_%d", databases.Add(1))
	_, err := s.Do("CREATE DATABASE " + name)
	testserver.Check(t, err)
	t.Cleanup(func() { _, _ = s.Do("DROP DATABASE " + name) }) // the test may have stopped the server
	return s.Database(name)
}

// Do runs one statement and returns its result, tab-separated unless it names a format, less the last newline.
func (d *Database) Do(sql string) (string, error) {
	text, err := d.Server.Post(url.Values{"database": {d.Name}}, strings.NewReader(sql))
	return strings.TrimSuffix(text, "\n"), err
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

// Export returns the exact bytes of a query's result in a format such as Native, Arrow or Parquet.
func (d *Database) Export(t testing.TB, sql, format string) []byte {
	t.Helper()
	text, err := d.Server.Post(url.Values{"database": {d.Name}}, strings.NewReader(sql+"\nFORMAT "+format))
	testserver.Check(t, err)
	return []byte(text)
}
