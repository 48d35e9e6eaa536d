package native

import (
	"encoding/binary"
	"strings"
	"sync"
	"testing"

	"millrace/batch"
	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/sink"
)

const withWindow = " ENGINE = MergeTree ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 10000"

func openDB(t testing.TB, url string) *DB {
	t.Helper()
	db, err := Open(t.Context(), url)
	testserver.Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func tableOf(t testing.TB, db *DB, name string) *Table {
	t.Helper()
	table, err := db.Table(t.Context(), name, sink.TableOptions{})
	testserver.Check(t, err)
	return table.(*Table)
}

// newTable creates table t, from the text that follows its name, in a new database.
func newTable(t testing.TB, definition string) (*chtest.Database, *Table) {
	t.Helper()
	server := chtest.NewDatabase(t)
	server.Query(t, "CREATE TABLE t "+definition)
	return server, tableOf(t, openDB(t, server.URL), "t")
}

// A row has an int, a string, nil or absent for each field. Missing ones are absent.
type row []any

type absence struct{}

var absent absence

// blockOf fills a block by hand, so that a test does not rest on a converter.
func blockOf(table *Table, rows ...row) *batch.Block {
	block := table.Schema().NewBlock()
	for n, r := range rows {
		for i := range block.Columns {
			if i < len(r) && r[i] != absent {
				appendValue(&block.Columns[i], r[i])
				continue
			}
			block.Columns[i].AppendZero()
			block.Absences[i].Set(n, batch.Omitted)
		}
		block.Origins = append(block.Origins, batch.Origin{Record: uint32(n)})
	}
	return block
}

func appendValue(c *batch.Column, value any) {
	switch kind := c.Type.Kind; {
	case value == nil:
		c.AppendZero()
	case kind == batch.Nullable:
		c.Extend(1, 1)[0] = 0
		appendValue(&c.Children[0], value)
	case kind == batch.LowCardinality:
		c.SeedDictionary()
		c.AppendIndex(uint32(c.Children[0].Len))
		appendValue(&c.Children[0], value)
	case kind == batch.Array:
		for _, element := range value.(row) {
			appendValue(&c.Children[0], element)
		}
		c.Len, c.Ends = c.Len+1, append(c.Ends, uint64(c.Children[0].Len))
	case kind.IsString():
		c.AppendString([]byte(value.(string)))
	default:
		copy(c.Extend(1, c.Type.Width), binary.LittleEndian.AppendUint64(nil, uint64(value.(int))))
	}
}

func batchOf(table *Table, token string, rows ...row) *batch.Batch {
	return &batch.Batch{Token: token, Blocks: []*batch.Block{blockOf(table, rows...)}}
}

// numbered returns n rows that hold only a number, counting from first.
func numbered(first, n int) []row {
	rows := make([]row, n)
	for i := range rows {
		rows[i] = row{first + i}
	}
	return rows
}

func insert(t testing.TB, table *Table, token string, rows ...row) {
	t.Helper()
	testserver.Check(t, table.Insert(t.Context(), batchOf(table, token, rows...)))
}

func expect(t testing.TB, server *chtest.Database, sql, want string) {
	t.Helper()
	if got := server.Query(t, sql); got != want {
		t.Errorf("%s:\ngot  %.2000q\nwant %.2000q", sql, got, want)
	}
}

func expectError(t testing.TB, err error, cause sink.Cause, inDoubt bool, text string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", text)
	}
	if sink.CauseOf(err) != cause || sink.InDoubt(err) != inDoubt || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got cause %d, in doubt %t: %v\nwant cause %d, in doubt %t, one line with %q",
			sink.CauseOf(err), sink.InDoubt(err), err, cause, inDoubt, text)
	}
}

const guardSystemTables = "<access_control_improvements><select_from_system_db_requires_grant>true" +
	"</select_from_system_db_requires_grant></access_control_improvements>"

func user(name, password string, grants ...string) string {
	return strings.Replace(chtest.User(name, password), "<profile>",
		"<grants><query>GRANT "+strings.Join(grants, "</query><query>GRANT ")+"</query></grants><profile>", 1)
}

const password = "right s/e?c#r@et"

// guarded is a server on which users have only what they are granted, even in the system database.
var guarded = sync.OnceValues(func() (*chtest.Server, error) {
	return chtest.Start(chtest.Options{
		Config: guardSystemTables,
		Users: user("writer", "", "INSERT ON test_*.*") + user("reader", password, "SELECT ON test_*.*") +
			user("narrow", "", "INSERT ON default.t", "SELECT ON system.parts", "SELECT ON system.merge_tree_settings"),
	})
})

func guardedServer(t testing.TB) *chtest.Server {
	t.Helper()
	server, err := guarded()
	testserver.Check(t, err)
	return server
}

func as(user string, server *chtest.Database) string {
	return strings.Replace(server.URL, "://", "://"+user+"@", 1)
}

// through returns a URL for the database at other addresses.
func through(server *chtest.Database, addrs ...string) string {
	return "clickhouse://" + strings.Join(addrs, ",") + "/" + server.Name
}
