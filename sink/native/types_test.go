package native

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"millrace/batch"
	"millrace/convert"
	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/chtest/everytype"
)

var newest = sync.OnceValues(func() (*chtest.Server, error) { return chtest.Start(chtest.Options{Version: chtest.Newest}) })

// onBothLayouts runs a test on servers with the older and the newer layout of strings.
func onBothLayouts(t *testing.T, test func(*testing.T, *chtest.Database)) {
	t.Run("26.7", func(t *testing.T) { test(t, chtest.NewDatabase(t)) })
	t.Run("26.9", func(t *testing.T) {
		server, err := newest()
		testserver.Check(t, err)
		test(t, server.NewDatabase(t))
	})
}

// decode converts text into blocks of about chunk bytes of it each.
func decode(t testing.TB, table *Table, options convert.Options, data []byte, chunk int) (*batch.Batch, []convert.Reject) {
	t.Helper()
	plan, err := convert.Compile(table.Schema(), options)
	testserver.Check(t, err)
	b, decoder := &batch.Batch{}, plan.NewDecoder()
	var rejects []convert.Reject
	for size := chunk; len(data) > 0; size += chunk {
		cut := len(data)
		if size < cut {
			cut = plan.Cut(data[:size:size])
		}
		if cut > 0 {
			result := decoder.Decode(bytes.Clone(data[:cut]))
			b.Blocks, rejects = append(b.Blocks, result.Block), append(rejects, result.Rejects...)
			data, size = data[cut:], 0
		}
	}
	return b, rejects
}

func roundTrip(t *testing.T, server *chtest.Database, columns []everytype.Column, rows int) {
	tables := everytype.NewTables(t, server, columns, rows, 1)
	table := tableOf(t, openDB(t, server.URL), "got")
	for name, format := range map[string]convert.Format{"CSV": convert.CSV, "TSV": convert.TSV, "JSONEachRow": convert.JSON} {
		t.Run(name, func(t *testing.T) {
			data := tables.Export(t, name, "output_format_csv_serialize_tuple_into_separate_columns = 0")
			b, rejects := decode(t, table, convert.Options{Format: format}, data, len(data)/5)
			for _, reject := range rejects[:min(len(rejects), 3)] {
				t.Errorf("rejected: %+v", reject)
			}
			testserver.Check(t, table.Insert(t.Context(), b))
			if rejects == nil {
				tables.Check(t)
			}
		})
	}
}

func TestEveryType(t *testing.T) {
	onBothLayouts(t, func(t *testing.T, server *chtest.Database) {
		columns := slices.Concat(everytype.Scalars(), everytype.Special())
		for _, c := range everytype.Scalars() {
			columns = append(columns, everytype.Nullable(c))
		}
		roundTrip(t, server, columns, 500)
	})
}

func TestRandomNestedTypes(t *testing.T) {
	leaves := slices.Concat(everytype.Scalars(), everytype.Special())
	onBothLayouts(t, func(t *testing.T, server *chtest.Database) {
		r := rand.New(rand.NewPCG(1, 2))
		var columns []everytype.Column
		for _, leaf := range leaves {
			columns = append(columns, everytype.Array(leaf))
		}
		for range 30 {
			columns = append(columns, everytype.Nest(r, leaves, 1+r.IntN(4)))
		}
		roundTrip(t, server, columns, 100)
	})
}

// TestValues holds the cases in which other loaders change a value without a word, and the types that need care.
func TestValues(t *testing.T) {
	const rejected = "rejected"
	cases := []struct{ columns, input, query, want string }{
		{"a Int16", "40000", "", rejected},
		{"a Int32", `{"a":3000000000}`, "", rejected},
		{"a Date", "1955-03-09", "", rejected},
		{"a Date", "2023-02-30", "", rejected},
		{"a Date32", "2300-01-01", "", rejected},
		{"a DateTime", "9999-12-31 00:00:00", "", rejected},
		{"a DateTime64(9)", "2262-04-12 00:00:00", "", rejected},
		{"a DateTime('Europe/Berlin')", "2024-03-31 02:30:00", "", rejected},
		{"a DateTime64(3, 'UTC')", "1718409600123", "a", "2024-06-15 00:00:00.123"},
		{"a Time", "1000:00:00", "", rejected},
		{"a Decimal(10, 2)", "2.678", "a", "2.68"},
		{"a Decimal(3, 2)", "1234.56", "", rejected},
		{"a Enum8('x' = 1)", "2", "", rejected},
		{"a Enum8('x' = 1)", "1", "a", "x"},
		{"a FixedString(2)", "abc", "", rejected},
		{"a Int64", `{"a":null}`, "", rejected},
		{"a Int8, b Int8 DEFAULT -5", `{"a":1}` + "\n" + `{"a":2,"b":0}`, "b", "-5\n0"},
		{"a Int8, b Enum8('y' = 5, 'x' = -3)", `{"a":1}` + "\n" + `{"a":2,"b":"y"}`, "b", "x\ny"},
		{"a String", `{"a":"\ud83c\udf0d"}`, "a", "🌍"},
		{"a String", `{"a":"x\ud83c"}`, "", rejected},
		{"a Int8, b String", "1,5\" nail\n2,7\" nail\n3,bolt", "b", "5\" nail\n7\" nail\nbolt"},
		{"a Int8, b Nullable(String)", "1,\n2,\"\"\n3,NULL", "b", "\\N\n\nNULL"},
		{"a Int8, b Tuple()", `{"a":1,"b":[]}`, "b", "()"},
		{"a IntervalDay", "3", "toDate(0) + a", "1970-01-04"},
		{"a Int8, b Dynamic", `{"a":1,"b":"7"}{"a":2,"b":7}{"a":3,"b":18446744073709551615}{"a":4,"b":18446744073709551616}{"a":5,"b":[1,null]}{"a":6}`,
			"concat(dynamicType(b), ' ', toString(b))", "String 7\nInt64 7\nUInt64 18446744073709551615\nInt256 18446744073709551616\nArray(Nullable(Int64)) [1,NULL]\nNone "},
		{"a Int8, b Dynamic", `{"a":1,"b":["1",2]}{"a":2,"b":[[1],[2.5]]}{"a":3,"b":[18446744073709551615]}{"a":4,"b":["7"]}{"a":5,"b":[{"k":1}]}`,
			"toJSONString(b)", `["1",2]` + "\n[[1],[2.5]]\n[18446744073709551615]\n" + `["7"]` + "\n" + `[{"k":1}]`},
		{"a Int8, b JSON", `{"a":1,"b":{"at":"2024-06-15T10:00:00+05:30","day":"2024/06/15"}}`, "b.at, b.day", "2024-06-15T10:00:00+05:30\t2024/06/15"},
		{"a Int8, b Dynamic", `{"a":1,"b":[[[[1]]]]}{"a":2,"b":[[[[[1]]]]]}`, "toJSONString(b)", "[[[[1]]]]\n" + `[[[["[1]"]]]]`},
		{"a Int8, b Geometry", `{"a":1,"b":[1.5,2]}{"a":2}`, "variantType(b), b", "Point\t(1.5,2)\nNone\t\\N"},
		{"a Int8, b QBit(Float32, 2)", `{"a":1,"b":[1.5,2]}{"a":2}`, "b", "[1.5,2]\n[0,0]"},
		{"a Int8, n Nested(x Int8, y String)", `{"a":1,"n.x":[1,2],"n.y":["p","q"]}{"a":2,"n.x":[3]}{"a":3}`, "n.x, n.y", "[1,2]\t['p','q']\n[3]\t['']\n[]\t[]"},
		{"a Int8, n Nested(x Int8, y LowCardinality(String))", `{"a":1,"n":[{"x":1,"y":"p"},{"x":2}]}{"a":2,"n.x":[3]}{"a":3}`, "n.x, n.y", "[1,2]\t['p','']\n[3]\t['']\n[]\t[]"},
		{"a Int8, b Map(String, Int8) DEFAULT map('k', a), c Tuple(x Int8) DEFAULT tuple(a), d JSON DEFAULT '{\"k\":1}', e Dynamic DEFAULT a, f Variant(Int8, String) DEFAULT a, g Point DEFAULT (a, 0), h Enum8('x' = 1, 'y' = 2) DEFAULT 'y'",
			`{"a":1}{"a":2,"b":{},"c":[7],"d":{},"e":"s","f":null,"g":[3,4],"h":"x"}`, "b, c, d, e, f, g, h", "{'k':1}\t(1)\t{\"k\":1}\t1\t1\t(1,0)\ty\n{}\t(7)\t{}\ts\t\\N\t(3,4)\tx"},
	}
	server := chtest.NewDatabase(t)
	db := openDB(t, server.URL)
	for i, c := range cases {
		t.Run(fmt.Sprintf("%.40s", c.columns), func(t *testing.T) {
			name, options := fmt.Sprint("t", i), convert.Options{Format: convert.CSV}
			server.Query(t, "CREATE TABLE "+name+" ("+c.columns+") ENGINE = Memory")
			if strings.HasPrefix(c.input, "{") {
				options.Format = convert.JSON
			}
			table := tableOf(t, db, name)
			b, rejects := decode(t, table, options, []byte(strings.ReplaceAll(c.input, "}{", "}\n{")), 1<<20)
			if (c.want == rejected) != (rejects != nil) {
				t.Fatalf("%s: rejects are %+v, want %s", c.input, rejects, c.want)
			}
			testserver.Check(t, table.Insert(t.Context(), b))
			if c.want == rejected {
				expect(t, server, "SELECT count() FROM "+name, "0")
			} else {
				expect(t, server, "SELECT "+c.query+" FROM "+name+" ORDER BY a FORMAT TSVRaw", c.want)
			}
		})
	}
}
