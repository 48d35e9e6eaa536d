package native

import (
	"testing"

	"millrace/batch"
	"millrace/internal/testserver"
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
