package native

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/sink"
	"millrace/sink/native/internal/wire"
)

func openAt(t *testing.T, url string, revision int) *DB {
	t.Helper()
	c, err := parseURL(url)
	testserver.Check(t, err)
	c.revision = revision
	db, err := open(t.Context(), c)
	testserver.Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func captureLog(t *testing.T) *bytes.Buffer {
	var log bytes.Buffer
	before := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	t.Cleanup(func() { slog.SetDefault(before) })
	return &log
}

const mixedColumns = "(n UInt32, s String, a Array(LowCardinality(String)), d Nullable(Int8) DEFAULT 5)"

// insertMixed uses both forms of INSERT, and returns what they must leave in the table.
func insertMixed(t *testing.T, table *Table, n int) string {
	t.Helper()
	insert(t, table, "", row{n, "a", row{"x"}})
	insert(t, table, "", row{n, "b", row{}, nil}, row{n, "c", row{"y", "z"}})
	return fmt.Sprintf("%d\ta\t['x']\t5\n%[1]d\tb\t[]\t\\N\n%[1]d\tc\t['y','z']\t5", n)
}

func TestEveryRevision(t *testing.T) {
	captureLog(t)
	onBothLayouts(t, func(t *testing.T, server *chtest.Database) {
		server.Query(t, "CREATE TABLE t "+mixedColumns+" ENGINE = Memory")
		var want []string
		for revision := wire.OldestRevision; revision <= wire.NewestRevision; revision++ {
			options := "?send_logs_level=trace&send_profile_events=1&compress=" + []string{"none", "lz4", "zstd"}[revision%3]
			db := openAt(t, server.URL+options, revision)
			want = append(want, insertMixed(t, tableOf(t, db, "t"), revision))
			if err := db.exec(t.Context(), "SELECT throwIf(1)"); errorCode(err) != 395 {
				t.Errorf("revision %d: got %v, want the server's exception", revision, err)
			}
			_ = db.Close()
		}
		expect(t, server, "SELECT * FROM t ORDER BY n, s", strings.Join(want, "\n"))
	})
}

// During an upgrade, one server may describe the table and another get the rows.
func TestStringsForServerOfAnotherAge(t *testing.T) {
	server, err := newest()
	testserver.Check(t, err)
	database := server.NewDatabase(t)
	database.Query(t, "CREATE TABLE t "+mixedColumns+" ENGINE = Memory")
	older, newer := openAt(t, database.URL, wire.RevisionSizedStrings-1), openDB(t, database.URL)
	if older.types.Prefixed == newer.types.Prefixed {
		t.Fatal("the server has one layout only")
	}
	older.types, newer.types = newer.types, older.types
	want := insertMixed(t, tableOf(t, older, "t"), 1) + "\n" + insertMixed(t, tableOf(t, newer, "t"), 2)
	expect(t, database, "SELECT * FROM t ORDER BY n, s", want)
}

func TestChunkedFraming(t *testing.T) {
	server := chtest.New(t, chtest.Options{Config: chtest.ChunkedFraming, Timezone: "Asia/Seoul"}).NewDatabase(t)
	server.Query(t, "CREATE TABLE t (n UInt32, s String, at DateTime) ENGINE = Memory")
	for _, compression := range []string{"none", "lz4", "zstd"} {
		table := tableOf(t, openDB(t, server.URL+"?compress="+compression), "t")
		insert(t, table, "", row{1, strings.Repeat("long", 3<<20)}, row{2, "short"})
		if zone := table.Schema().Fields[2].Type.Zone.String(); zone != "Asia/Seoul" {
			t.Errorf("a bare DateTime is in %s, not the server's zone", zone)
		}
		testserver.Check(t, table.db.exec(t.Context(), "INSERT INTO t (n) SELECT 3"))
	}
	expect(t, server, "SELECT sum(n), sum(length(s)) FROM t", fmt.Sprint("18\t", 3*(12<<20+5)))
}

func TestOldestServer(t *testing.T) {
	server := chtest.New(t, chtest.Options{Version: chtest.Oldest}).NewDatabase(t)
	server.Query(t, "CREATE TABLE t (n UInt32, a Array(Nullable(String)), d Int8 DEFAULT n * 2) ENGINE = MergeTree ORDER BY n")
	for _, compression := range []string{"none", "lz4", "zstd"} {
		table := tableOf(t, openDB(t, server.URL+"?max_threads=1&compress="+compression), "t")
		insert(t, table, "", row{1, row{"x", nil}})
		insert(t, table, "", row{2, row{}, 9})
		if d := deduplication(t, table); d.Window != 0 || !strings.Contains(d.Fixes[0], "upgrade") {
			t.Errorf("got %+v", d)
		}
		expectError(t, table.Insert(t.Context(), batchOf(table, "", row{3}, row{4, row{}, 9})), sink.Invalid, false, "too old")
	}
	expect(t, server, "SELECT n, a, d, count() FROM t GROUP BY n, a, d ORDER BY n", "1\t['x',NULL]\t2\t3\n2\t[]\t9\t3")
}

func TestQuery(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, server *chtest.Database) {
		db := openDB(t, server.URL)
		check := func(sql string, want ...[]string) {
			t.Helper()
			if got, err := db.query(t.Context(), sql); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %q, %v; want %q", sql, got, err, want)
			}
		}
		const odd, id = "it's \\N \\ \t\n\r\x00 {x:String} 운", "00112233-4455-6677-8899-aabbccddeeff"
		check("SELECT "+quote(odd)+", ''", []string{odd, ""})
		check("SELECT toUInt64(-1), -0.5, true, toDate32('1969-12-31'), toDateTime(7), toUUID('"+id+"'), toLowCardinality('l'), "+
			"NULL::Nullable(Int8), 'e'::Enum8('e' = -1), 'ab'::FixedString(2)",
			[]string{"18446744073709551615", "-0.5", "1", "-1", "7", id, "l", wire.Null, "e", "ab"})
		check("SELECT count() FROM numbers(3) GROUP BY number > 0 WITH TOTALS ORDER BY 1 SETTINGS extremes = 1", []string{"1"}, []string{"2"})
		check("SELECT toString(number), arrayJoin([1, 2]) FROM numbers(2)", []string{"0", "1"}, []string{"0", "2"}, []string{"1", "1"}, []string{"1", "2"})

		server.Query(t, "CREATE TABLE sparse (n Int32, s String, z Nullable(Int8)) ENGINE = MergeTree ORDER BY tuple() "+
			"SETTINGS ratio_of_defaults_for_sparse_serialization = 0.1, nullable_serialization_version = 'allow_sparse'")
		server.Query(t, "INSERT INTO sparse VALUES (0, 'a', NULL), (0, '', 0), (-7, '', NULL), (0, 'd', 4), (0, '', NULL)")
		check("SELECT * FROM sparse", []string{"0", "a", wire.Null}, []string{"0", "", "0"}, []string{"-7", "", wire.Null}, []string{"0", "d", "4"}, []string{"0", "", wire.Null})

		_, err := db.query(t.Context(), "SELECT [1] AS list")
		expectError(t, err, sink.Invalid, false, "toString")
	})
}

func TestURLSettingsReachTheServer(t *testing.T) {
	server, _ := newTable(t, "(n UInt32, seen String DEFAULT concat(getSetting('log_comment'), ' ', "+
		"toString(getSetting('insert_quorum')), ' ', toString(getSetting('async_insert'))))"+withWindow)
	insert(t, tableOf(t, openDB(t, server.URL), "t"), "", row{1})
	insert(t, tableOf(t, openDB(t, server.URL+"?log_comment=a%26b&insert_quorum=2&async_insert=1"), "t"), "", row{2})
	expect(t, server, "SELECT seen FROM t ORDER BY n", " 0 false\na&b 2 true")
	if zone := openDB(t, server.URL+"?session_timezone=Europe/Berlin").types.Zone.String(); zone != "Europe/Berlin" {
		t.Errorf("a bare DateTime is in %s, not the session's zone", zone)
	}
	_, err := Open(t.Context(), server.URL+"?insert_qorum=2")
	expectError(t, err, sink.Invalid, false, "insert_qorum")
}

func TestLogsProgressAndEvents(t *testing.T) {
	server, quiet := newTable(t, "(n UInt32, d UInt8 DEFAULT 1, CONSTRAINT c CHECK n > 0)"+withWindow)
	log := captureLog(t)
	insert(t, quiet, "", row{1})
	expectError(t, quiet.Insert(t.Context(), batchOf(quiet, "", row{0})), sink.Refused, false, "")
	if _, err := quiet.Sift(t.Context(), batchOf(quiet, "", row{0}), 1); err != nil || strings.Contains(log.String(), "level=INFO") {
		t.Errorf("by default: %v, %s", err, log)
	}
	insert(t, tableOf(t, openDB(t, server.URL+"?send_logs_level=debug&send_profile_events=1"), "t"), "", row{1}, row{2, 2})
	for _, want := range []string{"source=executeQuery", "rows_written=2", "name=InsertedRows count=2"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %s:\n%.3000s", want, log)
		}
	}
}

func TestTraceContext(t *testing.T) {
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	t.Setenv("TRACEPARENT", "00-"+traceID+"-00f067aa0ba902b7-01")
	log := captureLog(t)
	openDB(t, chtest.NewDatabase(t).URL+"?send_logs_level=trace")
	if !strings.Contains(log.String(), "4bf92f35-77b3-4da6-a3ce-929d0e0e4736") {
		t.Errorf("the server did not log the trace id:\n%.3000s", log)
	}
}

func TestCancelStopsTheQuery(t *testing.T) {
	server := chtest.NewDatabase(t)
	db := openDB(t, server.URL)
	running := func(want string) {
		for deadline := time.Now().Add(time.Minute); server.Query(t, "SELECT count() FROM system.processes WHERE query LIKE 'SELECT sleepEach%'") != want; {
			if time.Sleep(20 * time.Millisecond); time.Now().After(deadline) {
				t.Fatalf("never %s running", want)
			}
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		done <- db.exec(ctx, "SELECT sleepEachRow(0.05) FROM system.numbers SETTINGS max_block_size = 1")
	}()
	running("1")
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	running("0")
	testserver.Check(t, db.exec(t.Context(), "SELECT 1"))
}

func TestBrokenConnections(t *testing.T) {
	server, _ := newTable(t, "(n UInt32, s String)"+withWindow)
	proxy := testserver.NewProxy(t, server.Server.Addr, testserver.ProxyOptions{})
	table := tableOf(t, openDB(t, through(server, proxy.Addr)), "t")
	// on gives the verdict on the client's packets that hold the text.
	on := func(text string, verdict testserver.Verdict) {
		proxy.SetHook(func(p testserver.Packet) testserver.Verdict {
			if p.ToServer && bytes.Contains(p.Data, []byte(text)) {
				return verdict
			}
			return testserver.Forward
		})
	}
	proxy.CutAll()
	insert(t, table, "after an idle cut", row{1, ""})

	on("INSERT", testserver.Cut)
	expectError(t, table.Insert(t.Context(), batchOf(table, "a", row{2, ""})), sink.Unavailable, false, proxy.Addr)

	on("payload", testserver.Cut)
	tooLongForBuffers := strings.Repeat("payload", 8<<20)
	expectError(t, table.Insert(t.Context(), batchOf(table, "b", row{3, tooLongForBuffers})), sink.Unavailable, false, proxy.Addr)
	expect(t, server, "SELECT n FROM t", "1")

	on("payload", testserver.ForwardThenDeaf)
	expectError(t, table.Insert(t.Context(), batchOf(table, "c", row{4, "payload"})), sink.Unavailable, true, proxy.Addr)
	on("", testserver.Forward)
	insert(t, table, "c", row{4, "payload"})
	expect(t, server, "SELECT n FROM t ORDER BY n", "1\n4")

	table.db.config.timeout = time.Second
	_ = table.db.Close() // drops the connections that have the longer time-out
	// Nothing passes after the rows either. TCP never loses just the middle of a
	// stream, and a terminator that arrived alone would end a valid, empty insert.
	var silent atomic.Bool
	proxy.SetHook(func(p testserver.Packet) testserver.Verdict {
		if p.ToServer && (silent.Load() || bytes.Contains(p.Data, []byte("payload"))) {
			silent.Store(true)
			return testserver.Drop
		}
		return testserver.Forward
	})
	expectError(t, table.Insert(t.Context(), batchOf(table, "d", row{5, "payload"})), sink.Unavailable, true, "timeout")
}

func TestSilentIdleConnectionIsReplaced(t *testing.T) {
	server := chtest.NewDatabase(t)
	proxy := testserver.NewProxy(t, server.Server.Addr, testserver.ProxyOptions{})
	db := openDB(t, through(server, proxy.Addr))
	h := db.hosts[0]
	await(t, "the spare connections", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return len(h.idle) == 1+spares
	})
	proxy.SetHook(func(p testserver.Packet) testserver.Verdict {
		if p.Conn <= 1+spares {
			return testserver.Drop
		}
		return testserver.Forward
	})
	db.config.connectTimeout = 2 * time.Second
	h.idle[spares].since = time.Now().Add(-time.Minute)
	if _, err := db.query(t.Context(), "SELECT 1"); err != nil {
		t.Error(err)
	}
}
