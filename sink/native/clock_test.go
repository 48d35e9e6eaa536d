package native

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"millrace/sink"
)

// tokenFrom2020 returns a token as if it was made at the last moment of January 2020.
func tokenFrom2020(t *testing.T, table *Table) string {
	t.Helper()
	parts := strings.Split(sink.NewToken(t.Context(), table), "@")
	if len(parts) != 3 {
		t.Fatalf("the token %q has no time", parts)
	}
	parts[1] = strconv.FormatInt(time.Date(2020, 1, 31, 23, 59, 59, 999_999_000, time.UTC).UnixMicro(), 36)
	return strings.Join(parts, "@")
}

// The partitions here last a microsecond, so by the server's clock every repeat would fall in a new one.
func TestRepeatFallsInTheSamePartition(t *testing.T) {
	const byTime = " ENGINE = MergeTree PARTITION BY at ORDER BY n SETTINGS non_replicated_deduplication_window = 100"
	for _, statements := range [][]string{
		{"(n UInt32, at DateTime64(6) DEFAULT now64(6))" + byTime},
		{"(n UInt32, e DateTime64(6) ALIAS now64(6, 'UTC'), at DateTime64(6) MATERIALIZED e)" + byTime},
		{"(n UInt32, `the time` DateTime64(6) MATERIALIZED now64(6)) ENGINE = Null",
			"CREATE MATERIALIZED VIEW v" + byTime + " AS SELECT n, `the time` + 1 AS at FROM t"},
	} {
		server, table := newTable(t, statements[0])
		stored := "t"
		for _, view := range statements[1:] {
			server.Query(t, view)
			if d := deduplication(t, table); d.Window != 0 {
				t.Errorf("a view made since the table was described: %+v", d)
			}
			table, stored = tableOf(t, table.db, "t"), "v"
		}
		token := sink.NewToken(t.Context(), table)
		for range 2 {
			insert(t, tableOf(t, table.db, "t"), token, row{1}, row{2})
		}
		expect(t, server, "SELECT count(), max(abs(now() - toDateTime(at))) < 600 FROM "+stored, "2\t1")
		if d := deduplication(t, table); d.Window != 100 || d.Fixes != nil {
			t.Errorf("%s: %+v", statements, d)
		}
	}
}

func TestStoppedClock(t *testing.T) {
	server, table := newTable(t, `(given DateTime DEFAULT now(), a String DEFAULT now('Asia/Tokyo'), b String DEFAULT now64(),
		c String DEFAULT today(), d String DEFAULT yesterday(), e String DEFAULT CURRENT_TIMESTAMP, f String DEFAULT UTC_timestamp(),
		g String DEFAULT 'now()') ENGINE = MergeTree PARTITION BY toYYYYMM(given) ORDER BY given`)
	insert(t, table, tokenFrom2020(t, table), row{}, row{0})
	const rest = "\t2020-02-01 08:59:59\t2020-01-31 23:59:59.999\t2020-01-31\t2020-01-30\t2020-01-31 23:59:59\t2020-01-31 23:59:59\tnow()"
	expect(t, server, "SELECT * FROM t ORDER BY given", "1970-01-01 00:00:00"+rest+"\n2020-01-31 23:59:59"+rest)
}

func TestKeysThatVaryAreFound(t *testing.T) {
	for _, c := range []struct{ columns, selects, want string }{
		{"at DateTime", "n, now() AS at FROM t", "now() in"},
		{"at DateTime", "n, x AS at FROM (SELECT n, addDays(now(), [1, 2][n]) AS x FROM t)", "now() in"},
		{"at DateTime DEFAULT now()", "n FROM t", "now() in"},
		{"at DateTime MATERIALIZED today()", "n FROM t", "today() in"},
		{"at DateTime", "n, toDateTime(r) AS at FROM t", "rand() in"},
		{"at DateTime, CONSTRAINT recent CHECK at < now()", "n, toDateTime(n) AS at FROM t", "constraint recent"},
		{"at DateTime DEFAULT now()", "n, toDateTime(n) AS at FROM t", ""},
		{"at DateTime COMMENT 'not DEFAULT now()', seen DateTime", "n, now() AS seen, toDateTime(n) AS at FROM t WHERE r < now()", ""},
	} {
		server, _ := newTable(t, "(n UInt32, r UInt32 DEFAULT rand())"+withWindow)
		server.Query(t, "CREATE TABLE target (n UInt32, "+c.columns+") ENGINE = MergeTree PARTITION BY toDate(at) ORDER BY n "+
			"SETTINGS non_replicated_deduplication_window = 100")
		server.Query(t, "CREATE MATERIALIZED VIEW v TO target AS SELECT "+c.selects)
		d := deduplication(t, tableOf(t, openDB(t, server.URL), "t"))
		if !strings.Contains(strings.Join(d.Fixes, ""), c.want) || (d.Window == 0) != (c.want != "") {
			t.Errorf("%+v: got %+v", c, d)
		}
	}
}

func (c cluster) testClock(t *testing.T) {
	for _, key := range []string{"n", "sipHash64(at, n)"} {
		c.each(t, "CREATE OR REPLACE TABLE t_local (n UInt32, at DateTime64(6) MATERIALIZED now64(6)) ENGINE = MergeTree "+
			"PARTITION BY at ORDER BY n SETTINGS non_replicated_deduplication_window = 100",
			"CREATE OR REPLACE TABLE t AS t_local ENGINE = Distributed(uneven, default, t_local, "+key+")")
		token := tokenFrom2020(t, c.open(t, 0, ""))
		for _, table := range []*Table{c.open(t, 0, ""), c.open(t, 1, "?only_listed_hosts=1")} {
			insert(t, table, token, numbered(0, 100)...)
			if d := deduplication(t, table); d.Fixes != nil {
				t.Errorf("by %s: %+v", key, d)
			}
		}
		expect(t, c[0], "SELECT count(), uniqExact(_shard_num), max(toYear(at)) FROM t", "100\t2\t2020")
	}
}
