package pgcopy

import (
	"math"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/convert"
	"millrace/internal/testserver"
	"millrace/internal/testserver/pgtest"
	"millrace/sink"
)

// A fixture is an empty database, reached through the sink and by plain SQL.
type fixture struct {
	*testing.T
	server *pgtest.Database
	db     *Database
}

func newFixture(t *testing.T, server *pgtest.Server) *fixture {
	t.Helper()
	database := server.NewDatabase(t)
	return &fixture{t, database, connect(t, database.URL)}
}

func on15(t *testing.T) *fixture { return newFixture(t, pgtest.Shared(t, pgtest.V15)) }

// onEveryServer runs a test on both versions and through PgBouncer.
func onEveryServer(t *testing.T, test func(*fixture)) {
	t.Run("15", func(t *testing.T) { test(on15(t)) })
	t.Run("18", func(t *testing.T) { test(newFixture(t, pgtest.Shared(t, pgtest.V18))) })
	t.Run("PgBouncer", func(t *testing.T) { test(newFixture(t, pgtest.SharedBouncer(t))) })
}

func connect(t *testing.T, url string) *Database {
	t.Helper()
	db, err := Open(t.Context(), url)
	testserver.Check(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// run starts a subtest in the same database, with no table t.
func (f *fixture) run(name string, test func(*fixture)) {
	f.Run(name, func(t *testing.T) {
		sub := &fixture{t, f.server, f.db}
		sub.sql("DROP TABLE IF EXISTS t CASCADE")
		test(sub)
	})
}

// as returns the fixture with the sink logged in as a new role, granted privileges.
func (f *fixture) as(privileges string) *fixture {
	f.Helper()
	role := f.server.Name + "_user"
	f.sql("CREATE ROLE " + role + " LOGIN PASSWORD 'secret'; GRANT " + privileges + " TO " + role)
	url := "postgres://" + role + ":secret@" + f.server.Server.Addr + "/" + f.server.Name
	return &fixture{f.T, f.server, connect(f.T, url)}
}

func (f *fixture) check(err error) {
	f.Helper()
	testserver.Check(f.T, err)
}

func (f *fixture) sql(sql string) string {
	f.Helper()
	return f.server.Query(f.T, sql)
}

// want compares a query's rows, with | between values.
func (f *fixture) want(sql string, rows ...string) {
	f.Helper()
	if got, want := strings.ReplaceAll(f.sql(sql), "\t", "|"), strings.Join(rows, "\n"); got != want {
		f.Errorf("%s:\n got %q\nwant %q", sql, got, want)
	}
}

// wantError checks an error's cause and that its text has a phrase.
func wantError(t *testing.T, err error, cause sink.Cause, phrase string) {
	t.Helper()
	if err == nil || sink.CauseOf(err) != cause || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got cause %d, error %v; want cause %d and one line with %q", sink.CauseOf(err), err, cause, phrase)
	}
}

func (f *fixture) table(name string, options sink.TableOptions) sink.Table {
	f.Helper()
	table, err := f.db.Table(f.Context(), name, options)
	f.check(err)
	return table
}

// create runs DDL and describes table t.
func (f *fixture) create(ddl string) sink.Table {
	f.Helper()
	f.sql(ddl)
	return f.table("t", sink.TableOptions{})
}

func (f *fixture) createForUpserts(ddl string) sink.Table {
	f.Helper()
	f.sql(ddl)
	return f.table("t", sink.TableOptions{Upsert: true})
}

func decodeText(t testing.TB, schema *batch.Schema, options convert.Options, text string) convert.Result {
	t.Helper()
	plan, err := convert.Compile(schema, options)
	testserver.Check(t, err)
	return plan.NewDecoder().Decode([]byte(text))
}

// rows converts JSON objects, a block from each string.
func (f *fixture) rows(table sink.Table, blocks ...string) *batch.Batch {
	f.Helper()
	b := &batch.Batch{}
	for _, text := range blocks {
		result := decodeText(f.T, table.Schema(), convert.Options{Format: convert.JSON}, strings.ReplaceAll(text, "} {", "}\n{")+"\n")
		if len(result.Rejects) > 0 {
			f.Fatal(result.Rejects[0].Error())
		}
		b.Blocks = append(b.Blocks, result.Block)
	}
	return b
}

func (f *fixture) insert(table sink.Table, blocks ...string) {
	f.Helper()
	f.check(table.Insert(f.Context(), f.rows(table, blocks...)))
}

// insertSifted stores the rows that the server takes, and returns the others.
func (f *fixture) insertSifted(table sink.Table, b *batch.Batch) []sink.Refusal {
	f.Helper()
	before := f.sql("SELECT md5(string_agg(t::text, '' ORDER BY t::text)) FROM t")
	wantError(f.T, table.Insert(f.Context(), b), sink.Refused, "")
	refusals, err := table.Sift(f.Context(), b, math.MaxInt)
	f.check(err)
	f.want("SELECT md5(string_agg(t::text, '' ORDER BY t::text)) FROM t", before)
	kept := &batch.Batch{}
	for i, block := range b.Blocks {
		keep := make([]bool, block.Rows())
		for row := range keep {
			keep[row] = true
		}
		for _, refusal := range refusals {
			if refusal.Block == i {
				keep[refusal.Row] = false
			}
		}
		kept.Blocks = append(kept.Blocks, block.Select(keep))
	}
	f.check(table.Insert(f.Context(), kept))
	return refusals
}

func (f *fixture) begin() *Tx {
	f.Helper()
	tx, err := f.db.beginTx(f.Context())
	f.check(err)
	f.Cleanup(tx.Rollback)
	return tx
}

// awaitLockWaiters returns once that many sessions of the database wait for a lock.
func (f *fixture) awaitLockWaiters(count string) {
	f.Helper()
	f.sql(`DO $$ BEGIN FOR i IN 1..6000 LOOP
		PERFORM pg_stat_clear_snapshot();
		IF count(*) = ` + count + ` FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'
			THEN RETURN; END IF;
		PERFORM pg_sleep(0.01);
	END LOOP; RAISE 'timed out'; END $$`)
}

// inBackground starts work, and returns a function that waits for its error.
func inBackground(work func() error) func() error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return func() error { return <-done }
}
