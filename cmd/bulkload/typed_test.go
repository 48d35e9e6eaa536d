package main

import (
	"bytes"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/chtest/everytype"
)

// export returns a query's rows as ClickHouse writes them in a format.
func export(t *testing.T, sql, format string) string {
	return string(chtest.NewDatabase(t).Export(t, sql, format))
}

// numberedRows is rows(1, n) for export, in row groups and record batches of 1,000.
func numberedRows(n int, more string) string {
	return fmt.Sprintf("SELECT toInt64(number) AS id, concat('note ', id) AS note %s FROM numbers(1, %d) SETTINGS max_block_size = 1000, "+
		"max_threads = 1, output_format_parquet_row_group_size = 1000, output_format_arrow_compression_method = 'none'", more, n)
}

var typedFormats = []string{"Arrow", "ArrowStream", "Parquet"}

func eachTypedFormat(t *testing.T, test func(f *fixture, format string)) {
	for _, format := range typedFormats {
		t.Run(format, func(t *testing.T) { eachDatabase(t, func(f *fixture) { test(f, format) }) })
	}
}

func TestEveryTypeFromArrowAndParquet(t *testing.T) {
	// These are the types that ClickHouse cannot write in each format. TestTypedValues has BFloat16.
	for format, unwritten := range map[string][]string{
		"Arrow":   {"BFloat16", "Variant(Array"},
		"Parquet": {"BFloat16", "Variant", "Dynamic", "Time", "Time64"},
	} {
		t.Run(format, func(t *testing.T) {
			written := func(columns []everytype.Column) []everytype.Column {
				return slices.DeleteFunc(columns, func(c everytype.Column) bool {
					return slices.ContainsFunc(unwritten, func(name string) bool { return strings.HasPrefix(c.Type, name) })
				})
			}
			scalars, random := written(everytype.Scalars()), rand.New(rand.NewPCG(5, uint64(len(format))))
			columns := slices.Concat(scalars, written(everytype.Special()))
			for _, c := range scalars {
				columns = append(columns, everytype.Array(everytype.Nullable(c)))
			}
			for range 20 {
				columns = append(columns, everytype.Nest(random, scalars, 1+random.IntN(3)))
			}
			db := chtest.NewDatabase(t)
			f, tables := clickHouseFixture(t, db), everytype.NewTables(t, db, columns, 150, 1)
			for dictionaries := range 2 {
				data := tables.Export(t, format, fmt.Sprint("output_format_arrow_low_cardinality_as_dictionary = ", dictionaries),
					fmt.Sprint("output_format_parquet_max_dictionary_size = ", dictionaries<<20))
				// ClickHouse writes a DateTime as a bare number.
				f.load(f.write("in", string(data)), "--table=got", "--force", "--epoch-unit=s", "--batch-rows=97")
				tables.Check(t)
			}
		})
	}
}

func TestTypedValues(t *testing.T) {
	cases := []struct{ value, clickHouse, postgres, want string }{
		{"toInt64(1718409600123)", "DateTime64(3, 'UTC')", "timestamp(3)", "2024-06-15 00:00:00.123"},
		{"toFloat64(19.99)", "Decimal(10, 2)", "numeric(10, 2)", "19.99"},
		{"toFloat32(19.99)", "Decimal(18, 8)", "numeric", "19.99"},
		{"toDecimal32('2.678', 3)", "Decimal(10, 2)", "numeric(10, 2)", "2.68"},
		{"toDecimal32('7.125', 3)", "Decimal(38, 3)", "numeric", "7.125"},
		{"toInt64(12)", "Float64", "float8", "12"},
		{"toInt64(12)", "", "numeric(10, 2)", "12.00"},
		{"toFloat32(1.5)", "BFloat16", "real", "1.5"},
		{"toFloat64(12)", "Int8", "smallint", "12"},
		{"toDateTime64('2024-06-15 10:00:00', 0, 'Asia/Kolkata')", "DateTime('UTC')", "timestamp", "2024-06-15 04:30:00"},
		{"'2024-06-15'", "Date", "date", "2024-06-15"},
		{"CAST((1, ['x']), 'Tuple(a Int8, b Array(String))')", "String", "json", `{"a":1,"b":["x"]}`},
		{"toInt32(40000)", "Int16", "smallint", ""},
		{"toInt64(-1)", "UInt64", "", ""},
		{"toFloat64(1.5)", "Int64", "bigint", ""},
		{"toFloat64(1e300)", "Float32", "real", ""},
		{"toDate32('1955-03-09')", "Date", "", ""},
		{"toDateTime64('2200-01-01 00:00:00', 0, 'UTC')", "DateTime", "", ""},
		{"CAST(NULL, 'Nullable(Int64)')", "Int64", "bigint NOT NULL", ""},
		{`'a\0b'`, "", "text", ""},
	}
	check := func(f *fixture, format string) {
		var values, columns, want []string
		for i, c := range cases {
			column := map[bool]string{true: c.clickHouse, false: c.postgres}[f.clickHouse]
			switch {
			case column == "":
			case c.want != "":
				values, columns, want = append(values, fmt.Sprint(c.value, " AS c", i)), append(columns, fmt.Sprint("c", i, " ", column)), append(want, c.want)
			case format == "Arrow" == (i%2 == 0): // the formats take turns, since they share these casts
				f.create("v " + column)
				f.fail(f.write("in", export(t, "SELECT "+c.value+" AS v", format))).says(`in: row 1: column "v"`)
				f.query("DROP TABLE t")
			}
		}
		f.create(strings.Join(columns, ", "))
		if r := f.load(f.write("in", export(t, "SELECT "+strings.Join(values, ", "), format))); r.Rounded != 1 {
			f.Errorf("one value was rounded, but the summary is %s", r.stdout)
		}
		f.expect("SELECT * FROM t", strings.Join(want, "\t"))
	}
	for _, format := range []string{"Arrow", "Parquet"} {
		t.Run(format, func(t *testing.T) { eachDatabase(t, func(f *fixture) { check(f, format) }) })
	}
}

func TestDecimalsOfEveryScale(t *testing.T) {
	var fields []arrow.Field
	var columns []arrow.Array
	var definitions, want []string
	const digits = "-71250000000000000000000000000000000009"
	number, _ := new(big.Int).SetString(digits, 10)
	for scale := range 39 {
		b := array.NewDecimal128Builder(memory.DefaultAllocator, &arrow.Decimal128Type{Precision: 38, Scale: int32(scale)})
		b.Append(decimal128.FromBigInt(number))
		fields, columns = append(fields, arrow.Field{Name: fmt.Sprint("c", scale), Type: b.Type()}), append(columns, b.NewArray())
		definitions = append(definitions, fmt.Sprint("c", scale, " numeric"))
		want = append(want, new(big.Rat).SetFrac(number, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale))
	}
	var data bytes.Buffer
	w := ipc.NewWriter(&data, ipc.WithSchema(arrow.NewSchema(fields, nil)))
	testserver.Check(t, w.Write(array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, 1)))
	testserver.Check(t, w.Close())
	f := newPostgres(t)
	f.create(strings.Join(definitions, ", "))
	f.load(f.write("in", data.String()))
	f.expect("SELECT * FROM t", strings.Join(want, "\t"))
}

func TestTypedFieldsAreMatchedFirst(t *testing.T) {
	f := newPostgres(t)
	f.create("id bigint, city text, tag text, source text, rest jsonb, absent int DEFAULT 7")
	const sql = "SELECT 1 AS ID, CAST(tuple('Oslo'), 'Tuple(city String)') AS home, map('k', 'v') AS tags, [1, 2] AS more"
	for _, format := range []string{"Arrow", "Parquet"} {
		path := f.write(format, export(t, sql, format))
		f.fail(path).says(`no column for the field "home"`)
		f.fail(path, "--ignore-extra", "--rename=more=id").says(`column "id": values of type list<uint8> cannot be stored as bigint`)
		f.fail(path, "--ignore-extra", "--path=city=home.town").says(`has no part "town"`)
		f.load(path, "--path=city=home.city", "--path=tag=tags.k", "--set=source=x", "--rest-column=rest")
	}
	f.expect("SELECT *, count(*) FROM t GROUP BY 1, 2, 3, 4, 5, 6", "1\tOslo\tv\tx\t{\"more\": [1, 2]}\t7\t2")
}

func TestTypedLoadResumes(t *testing.T) {
	eachTypedFormat(t, func(f *fixture, format string) {
		f.create("id bigint, note text, n smallint")
		f.write("in", export(f.T, numberedRows(3000, ", toInt32(if(id = 2500, 40000, 1)) AS n, id AS later"), format))
		stored := f.fail("in", "--batch-rows=300", "--ignore-extra").says("in: row 2500").RowsLoaded
		if stored < 1000 {
			f.Fatalf("only %d rows were stored before the bad one", stored)
		}
		f.load("in", "--batch-rows=170", "--ignore-extra", "--max-errors=1", "--rejects=bad").counts(2999-stored, 1, stored)

		// The file is still known when the table takes more of its fields.
		f.query("ALTER TABLE t ADD COLUMN later bigint")
		f.load("in").counts(0, 0, 2999)
		f.query("ALTER TABLE t DROP COLUMN n")
		f.load("bad", "--ignore-extra").counts(1, 0, 0)
		f.expectRows(3000, 1)

		// One other value makes another file, although its sizes and statistics are the same.
		f.write("in", export(f.T, numberedRows(3000, ", toInt32(1) AS n, if(id = 5, 6, id) AS later"), format))
		f.load("in", "--ignore-extra").counts(3000, 0, 0)
	})
}

func TestTypedInputThatIsNotALocalFile(t *testing.T) {
	for _, format := range typedFormats {
		f, data := newPostgres(t), export(t, numberedRows(2500, ", randomString(1000) AS bulk"), format)
		f.stdin = strings.NewReader(data)
		f.load("--create", "--columns=id,note").counts(2500, 0, 0)
		f.stdin = nil
		f.load(f.write("in.gz", gzipped(data)), "--ignore-extra")

		var sent atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(data))
			if length, _ := strconv.ParseInt(w.Header().Get("Content-Length"), 10, 64); length < int64(len(data)) {
				sent.Add(length)
			}
		}))
		f.load(server.URL+"/in", "--ignore-extra")
		server.Close()
		f.expectRows(2500, 3)
		if format == "Parquet" && (sent.Load() == 0 || sent.Load() > int64(len(data)/10)) {
			t.Errorf("%d of %d bytes were fetched for the two small fields", sent.Load(), len(data))
		}
	}
}

func TestTypedFileCutShort(t *testing.T) {
	f := newPostgres(t)
	f.create(numbered)
	for _, format := range typedFormats {
		data := export(t, numberedRows(2500, ""), format)
		f.fail(f.write(format, data[:len(data)-100])).says("cut short")
		f.stdin = strings.NewReader(data[:len(data)-100])
		f.fail().says("cut short")
	}
}

func TestArrowTruncatedWhileMapped(t *testing.T) {
	const sql = "SELECT number AS id, number AS note FROM numbers(2000000) SETTINGS output_format_arrow_compression_method = 'none'"
	data := export(t, sql, "Arrow")
	// Blocks are waiting to be sent when the file goes, either by a system call or through the compressor.
	for name, open := range map[string]func(*testing.T) *fixture{"plain": newClickHouse, "compressed": newClickHouse, "postgres": newPostgres} {
		t.Run(name, func(t *testing.T) {
			f := open(t)
			f.create(map[bool]string{true: "id UInt64, note UInt64", false: "id bigint, note bigint"}[f.clickHouse])
			path := f.write("in.arrow", data)
			var once sync.Once
			f.proxy().SetHook(func(p testserver.Packet) testserver.Verdict {
				if p.ToServer && bytes.Contains(p.Data, map[bool][]byte{true: []byte("insert_deduplication_token"), false: []byte("COPY ")}[f.clickHouse]) &&
					bytes.Contains(p.Data, []byte("note")) {
					once.Do(func() { testserver.Check(t, os.Truncate(path, 1000)) })
				}
				return testserver.Forward
			})
			if name == "compressed" {
				f.url += "?compress=lz4"
			}
			f.fail(path, "--batch-rows=100000").says("in.arrow: the file was truncated")
			f.expect("SELECT count(*) FROM t WHERE id <> note", "0")
		})
	}
}
