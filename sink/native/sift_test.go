package native

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/internal/testserver"
	"millrace/sink"
)

func TestSift(t *testing.T) {
	for name, c := range map[string]struct {
		definition string
		good, bad  row
		message    string
	}{
		"constraint":            {"(n Int32, CONSTRAINT `a, b` CHECK n > 0 AND n NOT IN (7, 8))" + withWindow, row{1}, row{7}, "constraint a, b: CHECK"},
		"constraint on NULL":    {"(n Nullable(Int32), CONSTRAINT ok CHECK 1, CONSTRAINT c CHECK n > 0)" + withWindow, row{1}, row{nil}, "constraint c"},
		"constraint on default": {"(n Int32, d Int32 DEFAULT n - 1, m Int32 MATERIALIZED d, CONSTRAINT c CHECK m > 0)" + withWindow, row{1, 1}, row{1}, "constraint c"},
		"default throws":        {"(s String, d Int32 DEFAULT toInt32(s))" + withWindow, row{"1"}, row{"x"}, "Cannot parse string 'x'"},
		"default meets its end": {"(s String, d Int32 MATERIALIZED toInt32(s))" + withWindow, row{"1"}, row{""}, "Int32"},
		"default lacks input":   {"(n Int8, s String, d Int32 DEFAULT toInt32(s))" + withWindow, row{1, "1"}, row{1}, "Int32"},
		"default meets NULL":    {"(a Nullable(Int8), b Int8 DEFAULT a)" + withWindow, row{nil, 1}, row{nil}, "NULL"},
		"partition key throws":  {"(s String) ENGINE = MergeTree PARTITION BY toInt8(s) ORDER BY s", row{"1"}, row{"x"}, "Cannot parse string 'x'"},
		"sorting key throws":    {"(n Int32) ENGINE = MergeTree ORDER BY (n, intDiv(1, n))", row{1}, row{0}, "Division by zero"},
		"index throws":          {"(s String, INDEX `i TYPE` toInt8(s) TYPE minmax)" + withWindow, row{"1"}, row{""}, "Int8"},
		"no sign":               {"(n Int32, sign Int8) ENGINE = CollapsingMergeTree(sign) ORDER BY tuple()", row{1, 1}, row{1}, "sign IN (-1, 1)"},
		"key in JSON":           {"(j JSON(a UInt8)) ENGINE = MergeTree ORDER BY (j.a + 1)", row{`{"a":1}`}, row{`{"a":300}`}, "UInt8"},
		"repeated JSON key":     {"(j JSON)" + withWindow, row{`{"a":1}`}, row{`{"a":1,"a":2}`}, "Duplicate path"},
		"long JSON number":      {"(j JSON)" + withWindow, row{`{"a":1}`}, row{`{"a":18446744073709551617}`}, "Cannot parse JSON"},
		"typed JSON path":       {"(j JSON(a UInt8))" + withWindow, row{`{"a":1}`}, row{`{"a":300}`}, "UInt8"},
		"Nested lengths":        {"(n Nested(a Int8, b Int8))" + withWindow, row{row{1}, row{2}}, row{row{1}, row{}}, "length(`n.a`)"},
		"QBit length":           {"(q QBit(Float32, 2))" + withWindow, row{row{0, 0}}, row{row{0}}, "QBit"},
	} {
		t.Run(name, func(t *testing.T) {
			server := guardedServer(t).NewDatabase(t)
			server.Query(t, "CREATE TABLE t "+c.definition)
			table := tableOf(t, openDB(t, as("writer", server)), "t")
			b := &batch.Batch{Token: "same", Blocks: []*batch.Block{
				blockOf(table, c.good, c.bad, c.good), blockOf(table), blockOf(table, c.good), blockOf(table, c.bad, c.good, c.bad),
			}}
			expectError(t, table.Insert(t.Context(), b), sink.Refused, false, "")
			for limit, want := range map[int]string{0: "0:1", 1: "0:1 3:0", 100: "0:1 3:0 3:2"} {
				refusals, err := table.Sift(t.Context(), b, limit)
				testserver.Check(t, err)
				var places []string
				for _, r := range refusals {
					if places = append(places, fmt.Sprint(r.Block, ":", r.Row)); !strings.Contains(r.Message, c.message) {
						t.Errorf("message %q lacks %q", r.Message, c.message)
					}
				}
				if got := strings.Join(places, " "); got != want {
					t.Errorf("limit %d: got %s, want %s", limit, got, want)
				}
			}
			expect(t, server, "SELECT count() FROM t", "0")
			insert(t, table, "same", c.good)
			expect(t, server, "SELECT count() FROM t", "1")
		})
	}
}

func TestSiftNumbersRowsOfLargeBatch(t *testing.T) {
	_, table := newTable(t, "(n UInt32, CONSTRAINT c CHECK n % 100000 != 99999)"+withWindow)
	refusals, err := table.Sift(t.Context(), batchOf(table, "", numbered(0, 250_000)...), 10)
	if err != nil || len(refusals) != 2 || refusals[0].Row != 99_999 || refusals[1].Row != 199_999 {
		t.Errorf("got %v, %v", refusals, err)
	}
}

// The server writes one partition after another, so some are stored before it meets the bad row.
func TestRefusalAmongPartitions(t *testing.T) {
	server, table := newTable(t, "(n Int32) ENGINE = MergeTree PARTITION BY intDiv(n, 2) ORDER BY intDiv(1, n - 8) "+
		"SETTINGS non_replicated_deduplication_window = 100")
	server.Query(t, "CREATE MATERIALIZED VIEW v"+withWindow+" AS SELECT n FROM t")
	expectError(t, table.Insert(t.Context(), batchOf(table, "a", numbered(0, 12)...)), sink.Refused, true, "Division by zero")
	expect(t, server, "SELECT count() > 0 FROM t", "1")
	insert(t, table, "a", append(numbered(0, 8), numbered(9, 3)...)...)
	for _, name := range []string{"t", "v"} {
		expect(t, server, "SELECT count(), uniqExact(n) FROM "+name, "11\t11")
	}
}

// These fail after the table may have stored the rows, so no row can be set aside.
func TestFailingDefinition(t *testing.T) {
	for _, c := range []struct{ change, advice, repair string }{
		{"ALTER TABLE target ADD CONSTRAINT c CHECK n > 0", "MODIFY QUERY", "ALTER TABLE target DROP CONSTRAINT c"},
		{"ALTER TABLE v MODIFY QUERY SELECT toUInt32(repeat('1', t.n)) AS n FROM t", "MODIFY QUERY", "ALTER TABLE v MODIFY QUERY SELECT n FROM t"},
		{"ALTER TABLE t MODIFY TTL toDate('2140-01-01') + intDiv(1, n)", "TTL", "ALTER TABLE t REMOVE TTL"},
	} {
		server, table := newTable(t, "(n UInt32)"+withWindow)
		server.Query(t, "CREATE TABLE target (n UInt32)"+withWindow)
		server.Query(t, "CREATE MATERIALIZED VIEW v TO target AS SELECT n FROM t")
		server.Query(t, "CREATE MATERIALIZED VIEW other"+withWindow+" AS SELECT n FROM t")
		server.Query(t, c.change)
		for range 2 {
			err := table.Insert(t.Context(), batchOf(table, "a", row{0}, row{1}))
			if expectError(t, err, sink.Invalid, true, c.advice); !errors.Is(err, sink.ErrDefinition) {
				t.Errorf("%s: got %v", c.change, err)
			}
		}
		server.Query(t, c.repair)
		insert(t, table, "a", row{0}, row{1})
		expect(t, server, "SELECT (SELECT count() FROM t), (SELECT count() FROM target), (SELECT count() FROM other)", "2\t2\t2")
	}
}
