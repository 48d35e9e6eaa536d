package native

import (
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/sink"
)

func deduplication(t *testing.T, table *Table) sink.Deduplication {
	t.Helper()
	d, err := table.Deduplication(t.Context())
	testserver.Check(t, err)
	return d
}

func TestFixesMakeEveryViewExact(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, server *chtest.Database) {
		for _, sql := range []string{
			"CREATE TABLE t (n UInt32, d UInt8 DEFAULT 1) ENGINE = Null",
			"CREATE TABLE `first hop` (n UInt32) ENGINE = MergeTree ORDER BY n SETTINGS non_replicated_deduplication_window = 5",
			"CREATE MATERIALIZED VIEW a TO `first hop` AS SELECT n FROM t",
			"CREATE MATERIALIZED VIEW `b TO c` TO `first hop` AS SELECT n FROM t",
			"CREATE MATERIALIZED VIEW sums ENGINE = SummingMergeTree ORDER BY n AS SELECT n, count() AS c FROM `first hop` GROUP BY n",
		} {
			server.Query(t, sql)
		}
		table := tableOf(t, openDB(t, server.URL), "t")
		before := deduplication(t, table)
		if before.Window != 0 || len(before.Fixes) != 2 || before.KeepsRows {
			t.Fatalf("before: %+v", before)
		}
		for _, fix := range before.Fixes {
			server.Query(t, fix)
		}
		for range 2 {
			insert(t, table, "plain", numbered(0, 100_000)...)
			insert(t, table, "select", row{1}, row{2, 2})
		}
		if after := deduplication(t, table); after.Window != goodWindow || after.Fixes != nil || after.Parts < before.Parts+8 {
			t.Errorf("after: %+v", after)
		}
		expect(t, server, "SELECT (SELECT count() FROM `first hop`), (SELECT sum(c) FROM sums)", "200004\t200004")
	})
}

func TestDeduplicationOfEngines(t *testing.T) {
	_, table := newTable(t, "(n UInt32, CONSTRAINT c CHECK n > 0)"+withWindow)
	if d := deduplication(t, table); d.Window != 10000 || d.MaxAge != 0 || !d.KeepsRows || d.Checks != "c CHECK n > 0\n" || d.Fixes != nil {
		t.Errorf("MergeTree: %+v", d)
	}
	_, table = newTable(t, "(n UInt32) ENGINE = Memory")
	if d := deduplication(t, table); d.Window != 0 || len(d.Fixes) != 1 || !strings.Contains(d.Fixes[0], "Memory engine") {
		t.Errorf("Memory: %+v", d)
	}
	server := chtest.NewDatabase(t)
	attachReplica(t, server, "/t")
	if d := deduplication(t, tableOf(t, openDB(t, server.URL), "t")); d.Window != 10000 || d.MaxAge != time.Hour || d.Fixes != nil {
		t.Errorf("ReplicatedMergeTree: %+v", d)
	}
}

// No server here has the Shared engines, so this is a definition as ClickHouse Cloud shows it.
func TestSharedEngineIsReplicated(t *testing.T) {
	_, table := newTable(t, "(n UInt32)"+withWindow)
	d, err := table.deduplicationOf(t.Context(), []definition{{
		site: site{host: table.db.hosts[0]}, name: table.name, engine: "SharedReplacingMergeTree",
		engineFull: "SharedReplacingMergeTree('/clickhouse/tables/{uuid}/{shard}', '{replica}') ORDER BY n " +
			"SETTINGS index_granularity = 8192, replicated_deduplication_window_seconds = 60",
	}}, 0)
	if err != nil || d.Window != 10000 || d.MaxAge != time.Minute || d.Fixes != nil {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestHiddenViewIsNotTakenOnTrust(t *testing.T) {
	server := guardedServer(t).Database("default")
	server.Query(t, "DROP TABLE IF EXISTS v")
	server.Query(t, "CREATE OR REPLACE TABLE t (n UInt32)"+withWindow)
	table := tableOf(t, openDB(t, as("narrow", server)), "t")
	if d := deduplication(t, table); d.Window != 10000 {
		t.Errorf("with no view: %+v", d)
	}
	server.Query(t, "CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY n AS SELECT n FROM t")
	d := deduplication(t, table)
	if d.Window != 0 || !slices.ContainsFunc(d.Fixes, func(fix string) bool { return strings.Contains(fix, "GRANT SHOW TABLES") }) {
		t.Errorf("got %+v", d)
	}
}

// attachReplica makes t a real replica that is read-only, because the server has no Keeper.
func attachReplica(t *testing.T, server *chtest.Database, path string) {
	t.Helper()
	server.Query(t, "ATTACH TABLE t UUID '"+server.Query(t, "SELECT generateUUIDv4()")+
		"' (n UInt32) ENGINE = ReplicatedMergeTree('"+path+"', 'r') ORDER BY n")
}
