package native

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/sink"
	"millrace/sink/native/internal/wire"
)

func TestBlocksJoinInOnePart(t *testing.T) {
	server, table := newTable(t, "(n UInt32, s String, l LowCardinality(Nullable(String)), a Array(Array(LowCardinality(String))))"+withWindow)
	b := &batch.Batch{Token: "one", Blocks: []*batch.Block{
		blockOf(table, row{1, "a", "x", row{}}, row{2, "", nil, row{row{}}}),
		blockOf(table),
		blockOf(table, row{3, "c", nil, row{row{"p", "q"}, row{"r"}}}, row{4, "d", "", row{row{"p"}}}),
	}}
	for range 2 {
		testserver.Check(t, table.Insert(t.Context(), b))
	}
	expect(t, server, "SELECT * FROM t ORDER BY n", "1\ta\tx\t[]\n2\t\t\\N\t[[]]\n3\tc\t\\N\t[['p','q'],['r']]\n4\td\t\t[['p']]")
	expect(t, server, "SELECT uniqExact(_part) FROM t", "1")
}

func TestDefaultsRowByRow(t *testing.T) {
	server, table := newTable(t, `(n Int32, b Int8 DEFAULT -5, c Nullable(Int32) DEFAULT b * 2 + m, a Array(Int8) DEFAULT [b],
		l LowCardinality(String) DEFAULT concat('it''s ', e, al), e String EPHEMERAL 'e', z Nullable(String),
		m Int32 MATERIALIZED n * 100, al String ALIAS toString(n))`+withWindow)
	rows := []row{{1}, {2, 0, nil, row{}, "given"}, {3, 7, absent, absent, absent, "E", "z"}}
	for range 2 {
		insert(t, table, "some", rows...)
	}
	insert(t, table, "all", row{4})
	insert(t, table, "none", row{})
	expect(t, server, "SELECT *, m FROM t ORDER BY n FORMAT CSV", `0,-5,-10,"[-5]","it's e0",\N,0
1,-5,90,"[-5]","it's e1",\N,100
2,0,\N,"[]","given",\N,200
3,7,314,"[7]","it's E3","z",300
4,-5,390,"[-5]","it's e4",\N,400`)
}

func TestSessionZoneDoesNotDependOnTheBatch(t *testing.T) {
	server, _ := newTable(t, "(at DateTime, n UInt8 DEFAULT 1, day Date DEFAULT toDate(at))"+withWindow)
	table := tableOf(t, openDB(t, server.URL+"?session_timezone=Asia/Tokyo"), "t")
	insert(t, table, "", row{86399})
	insert(t, table, "", row{86399}, row{86399, 2})
	expect(t, server, "SELECT DISTINCT day FROM t", "1970-01-01")
}

func TestTokens(t *testing.T) {
	server, table := newTable(t, "(n UInt32) ENGINE = MergeTree PARTITION BY n ORDER BY n SETTINGS non_replicated_deduplication_window = 1000")
	insert(t, table, "many", numbered(0, 120)...) // the server's own limit is 100 partitions
	regrouped := &batch.Batch{Token: "many", Blocks: []*batch.Block{blockOf(table, numbered(60, 60)...), blockOf(table, numbered(0, 60)...)}}
	testserver.Check(t, table.Insert(t.Context(), regrouped))
	expect(t, server, "SELECT count(), uniqExact(n) FROM t", "120\t120")
	for range 2 {
		insert(t, table, "", row{500})
	}
	expect(t, server, "SELECT count() FROM t WHERE n = 500", "2")
}

func TestOtherSettingsCannotCauseRepeats(t *testing.T) {
	server, plain := newTable(t, "(n UInt32, d UInt32 DEFAULT 7)"+withWindow)
	hostile := tableOf(t, openDB(t, server.URL+"?max_insert_block_size=2&max_block_size=2"), "t")
	// A URL may not set these, but the user's profile on the server may.
	for name, value := range map[string]string{
		"insert_deduplicate": "0", "deduplicate_insert": "disable", "deduplicate_insert_select": "disable",
		"min_insert_block_size_rows": "1", "use_strict_insert_block_limits": "1",
	} {
		hostile.db.config.settings = append(hostile.db.config.settings, wire.Setting{Name: name, Value: value, Important: true})
	}
	rows := append(numbered(0, 9), row{9, 1})
	for _, table := range []*Table{hostile, plain, hostile} {
		insert(t, table, "plain", numbered(10, 10)...)
		insert(t, table, "select", rows...)
	}
	expect(t, server, "SELECT count(), uniqExact(_part), sum(d) FROM t", "20\t2\t134")
}

func TestLargeBatch(t *testing.T) {
	const rows = 70_000 // more dictionary entries than two bytes can index
	for _, compression := range []string{"none", "lz4", "zstd"} {
		server := chtest.NewDatabase(t)
		server.Query(t, "CREATE TABLE t (n UInt64, s String, l LowCardinality(String), a Array(UInt8))"+withWindow)
		table := tableOf(t, openDB(t, server.URL+"?compress="+compression), "t")
		b := &batch.Batch{}
		for first, size := 0, 1; first < rows; first, size = first+size, size*3 {
			var some []row
			for n := first; n < min(first+size, rows); n++ {
				some = append(some, row{n, strings.Repeat("x", n%300), fmt.Sprint(n), row{n % 256}})
			}
			b.Blocks = append(b.Blocks, blockOf(table, some...))
		}
		testserver.Check(t, table.Insert(t.Context(), b))
		expect(t, server, "SELECT uniqExact(n), countIf(s = repeat('x', n % 300) AND l = toString(n) AND a = [n % 256]) FROM t", "70000\t70000")
	}
}

func TestChangedTable(t *testing.T) {
	for _, change := range []string{"MODIFY COLUMN d UInt8", "DROP COLUMN d", "RENAME COLUMN d TO e"} {
		server, table := newTable(t, "(n UInt32, d UInt32 DEFAULT 7)"+withWindow)
		if changed, err := table.Changed(t.Context()); changed || err != nil {
			t.Fatalf("before any change: %t, %v", changed, err)
		}
		server.Query(t, "ALTER TABLE t "+change)
		if changed, err := table.Changed(t.Context()); !changed || err != nil {
			t.Errorf("%s: %t, %v", change, changed, err)
		}
		expectError(t, table.Insert(t.Context(), batchOf(table, "", row{1, 300})), sink.Changed, false, "column")
		expectError(t, table.Insert(t.Context(), batchOf(table, "", row{1, 300}, row{2})), sink.Changed, false, "column")
		expect(t, server, "SELECT count() FROM t", "0")
		server.Query(t, "DROP TABLE t")
		expectError(t, table.Insert(t.Context(), batchOf(table, "", row{1, 300})), sink.Missing, false, "does not exist")
	}
}

func TestUnwritableColumn(t *testing.T) {
	server, table := newTable(t, "(n UInt32, state AggregateFunction(uniq, UInt32))"+withWindow)
	insert(t, table, "", row{1})
	err := table.Insert(t.Context(), batchOf(table, "", row{2}, row{3, "x"}))
	expectError(t, err, sink.Invalid, false, "type AggregateFunction(uniq, UInt32) cannot be written")
	expect(t, server, "SELECT n FROM t", "1")
}

func TestTooManyParts(t *testing.T) {
	server, table := newTable(t, "(n UInt32)"+withWindow+", parts_to_throw_insert = 1")
	insert(t, table, "", row{1})
	expectError(t, table.Insert(t.Context(), batchOf(table, "", row{2})), sink.Unavailable, false, "Too many parts")
	expect(t, server, "SELECT count() FROM t", "1")
}

func TestCreateAndAddColumns(t *testing.T) {
	server := chtest.NewDatabase(t)
	db := openDB(t, server.URL)
	text := &batch.Type{Kind: batch.String}
	of := func(kind batch.Kind, elems ...*batch.Type) *batch.Type { return &batch.Type{Kind: kind, Elems: elems} }
	const name = "`odd.\\`name'`"
	spec := sink.TableSpec{Name: name, Key: []string{"k`ey"}, Columns: []sink.ColumnSpec{
		{Name: "k`ey", Type: of(batch.Nullable, &batch.Type{Kind: batch.Int, Width: 8})},
		{Name: "l", Type: of(batch.Nullable, of(batch.LowCardinality, text))},
		{Name: "a", Type: of(batch.Nullable, of(batch.Array, &batch.Type{Kind: batch.Timestamp, Scale: 6}))},
		{Name: "t", Type: &batch.Type{Kind: batch.Tuple, Names: []string{"x y"}, Elems: []*batch.Type{{Kind: batch.Decimal, Precision: 5, Scale: 2}}}},
	}}
	for range 2 {
		testserver.Check(t, db.Create(t.Context(), spec))
	}
	added := []sink.ColumnSpec{{Name: "l", Type: text}, {Name: "new", Type: of(batch.Map, text, &batch.Type{Kind: batch.Date})}}
	testserver.Check(t, tableOf(t, db, name).AddColumns(t.Context(), added))
	table := tableOf(t, db, tableOf(t, db, name).Name())
	for range 2 {
		insert(t, table, "once", row{1, "x"})
	}
	expect(t, server, "SELECT count() FROM "+name, "1")
	expect(t, server, "SELECT type FROM system.columns WHERE database = currentDatabase() FORMAT TSVRaw",
		"Nullable(Int64)\nLowCardinality(Nullable(String))\nVariant(Array(DateTime64(6, 'UTC')))\nTuple(`x y` Decimal(5, 2))\nMap(String, Date32)")
}

func TestVeryWideTable(t *testing.T) {
	columns := "n UInt32"
	for i := range 2000 {
		columns += fmt.Sprintf(", a_column_with_a_long_name_%d UInt8 DEFAULT 3", i)
	}
	server, table := newTable(t, "("+columns+") ENGINE = Memory")
	insert(t, table, "", row{1}, row(slices.Repeat([]any{2}, 2001)))
	expect(t, server, "SELECT a_column_with_a_long_name_1999 FROM t ORDER BY n", "3\n2")
}
