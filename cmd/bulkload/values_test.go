package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"millrace/internal/testserver"
)

// TestValues takes the faults that other loaders are known for through the
// program. Cases with no PostgreSQL column either cannot arise there, or are in pgcopy's own tests.
func TestValues(t *testing.T) {
	var months strings.Builder
	for month := range 120 {
		fmt.Fprintf(&months, "%d,%d-%02d-01\n", month, 2000+month/12, month%12+1)
	}
	cases := []struct {
		name, clickHouse, postgres, text string
		// want is the column v in order, and says is what the output must hold.
		want, says string
		rejected   int64
	}{
		{"too large for 16 bits", "v Int16", "", "v\n40000\n", "", `value "40000" does not fit Int16`, 1},
		{"too large for 32 bits", "v Int32", "v int", `{"v":3000000000}`, "", "2147483647", 1},
		{"dates that do not fit or exist", "v Date", "", "1955-03-09\n2023-02-30\n", "", "calendar", 2},
		{"a time that does not fit", "v DateTime", "", "9999-12-31 00:00:00\n", "", "2106-02-07", 1},
		{"a time that clocks skipped", "v DateTime('Europe/Berlin')", "", "2024-03-31 02:30:00\n", "", "Europe/Berlin", 1},
		{"epoch milliseconds", "v DateTime64(3, 'UTC')", "", "1718409600123\n", "2024-06-15 00:00:00.123", "", 0},
		{"an offset", "v DateTime('UTC')", "", "2024-06-15T10:00:00+05:30\n", "2024-06-15 04:30:00", "", 0},
		{"null where none can be", "v Int64", "v bigint NOT NULL", `{"v":null}`, "", "null", 1},
		{"absent is not zero", "id Int8, v Int8 DEFAULT -5", "id int, v smallint DEFAULT -5", `{"id":1}` + "\n" + `{"id":2,"v":0}`, "-5|0", "", 0},
		{"half a surrogate pair", "v String", "v text", `{"v":"\ud83c\udf0d"}` + "\n" + `{"v":"x\ud83c"}`, "🌍", "x:2:", 1},
		{"COPY's end marker", "v String", `v text COLLATE "C"`, "one\n\\.\nthree\n", `\\.|one|three`, "", 0},
		{"quotes inside fields", "id Int8, v String", "id int, v text", "1,5\" nail\n2,7\" nail\n3,bolt\n", `5" nail|7" nail|bolt`, "", 0},
		{"null and empty", "id Int8, v Nullable(String)", "", "1,\n2,\"\"\n3,NULL\n", `\N||NULL`, "", 0},
		{"NUL", "id Int8, v String", "", "1,a\x00b\n", `a\0b`, "", 0},
		{"a foreign key", "", "v int REFERENCES parents", "1\n9\nx\n2\n", "1|2", "x:2:", 2},
	}
	eachDatabase(t, func(f *fixture) {
		if !f.clickHouse {
			f.query("CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1), (2)")
		}
		for _, tc := range cases {
			columns := f.choose(tc.clickHouse, tc.postgres)
			if columns == "" {
				continue
			}
			f.anew(tc.name, func(f *fixture) {
				f.create(columns)
				r := f.load(f.write("x", tc.text), "--max-errors=9").says(tc.says)
				order := strings.Fields(columns)[0]
				if got := f.column("SELECT v FROM t ORDER BY " + order); got != f.choose(tc.want, strings.ReplaceAll(tc.want, `\\`, `\`)) || r.RowsRejected != tc.rejected {
					f.Errorf("got %q and %d rejected: %s", got, r.RowsRejected, r.stderr)
				}
			})
		}
		f.anew("rounding is counted", func(f *fixture) {
			f.create("v decimal(10,2)")
			if r := f.load(f.write("x.csv", "2.678\n")); r.Rounded != 1 {
				f.Error(r.stdout)
			}
			f.expect("SELECT v FROM t", "2.68")
		})
		f.anew("a header of other names", func(f *fixture) {
			f.create("id int, name text")
			f.fail(f.write("x.csv", "Code,Full Label\n7,x\n"), "--max-errors=9", "--ignore-extra").says("Code,Full Label", "id, name")
			f.expect("SELECT count(*) FROM t", "0")
		})
		f.anew("a line end in quotes, cut anywhere", func(f *fixture) {
			const text = "1,\"a\nb\"\n2,c"
			f.create(numbered)
			for size := 1; size <= len(text); size++ {
				f.load(f.write("x.csv", text), "--force", fmt.Sprint("--chunk-bytes=", size)).counts(2, 0, 0)
			}
			f.expect("SELECT count(*) FROM t WHERE id = 1 AND note = 'a\nb' OR id = 2 AND note = 'c'", fmt.Sprint(2*len(text)))
		})
		if f.clickHouse {
			f.anew("120 partitions", func(f *fixture) {
				f.query("CREATE TABLE t (id Int8, v Date) ENGINE = MergeTree PARTITION BY toYYYYMM(v) ORDER BY id")
				f.load(f.write("x.csv", months.String())).counts(120, 0, 0)
				f.expect("SELECT count(), uniqExact(_partition_id) FROM t", "120\t120")
			})
		}
	})
}

func TestInferredTypesKeepValues(t *testing.T) {
	eachDatabase(t, func(f *fixture) {
		f.anew("a huge integer far down", func(f *fixture) {
			f.load(f.write("x.csv", strings.Repeat("1\n", 26000)+"18446744073709551000\n"), "--create").counts(26001, 0, 0)
			f.expect("SELECT min(column_1), max(column_1) FROM t", "1\t18446744073709551000")
		})
		f.anew("numbers with no header", func(f *fixture) {
			f.load(f.write("x.csv", "0.25\n12.5\n3.5\n"), "--create")
			f.expect("SELECT count(*), sum(column_1) FROM t", "3\t16.25")
		})
		f.anew("a spreadsheet", func(f *fixture) {
			f.load(f.write("x.csv", "Stock;;;\r\n;;;\r\nzip;price;day;ok\r\n0042;1.234,55;31.12.2024;TRUE\r\n10115;0,10;;FALSE\r\n"), "--create")
			f.expect("SELECT zip, price, day FROM t WHERE ok AND price > 1000 AND day > '2024-01-01'", "0042\t1234.55\t2024-12-31")
		})
		f.anew("later codes", func(f *fixture) {
			f.load(f.write("x.csv", "zip,n\n10115,1\n"), "--create", "--type=n=decimal(5,1)")
			later := "zip,n\n" + strings.Repeat("10115,01.25\n", 50) + "01067,1\ntrue,1\n" + strings.Repeat("0,1\n", 50)
			f.load(f.write("y.csv", later), "--create", "--type=n=decimal(5,1)", "--max-errors=9").counts(100, 2, 0).says("leading zeros")
			f.expect("SELECT max(n) FROM t", "1.3")
		})
		f.anew("names that are alike, and a total", func(f *fixture) {
			f.fail(f.write("x.csv", "a,a\n1,2\n"), "--create").says(`two fields are named "a"`)
			f.load(f.write("x.csv", "a,A\n1,2\nTotal,3\n"), "--create").says(`"a" is text because of line 3: "Total"`)
			f.expect(`SELECT sum("A") FROM t`, "5")
		})
		f.anew("later values that would change", func(f *fixture) {
			const header = "id,ratio,at\n"
			f.load(f.write("x.csv", header+"1,0.5,2024-01-01 10:00:00\n"), "--create")
			later := header + "2.5,0.5,\n3,0.12345678901234567891,\n4,9007199254740993,\n5,0.5,2024-01-01 10:00:00.1234567\n6,0.30000000000000004,\n"
			f.load(f.write("y.csv", later), "--create", "--max-errors=9").counts(1, 4, 0)
			f.expect("SELECT ratio FROM t WHERE id > 1", "0.30000000000000004")
		})
	})
}

// TestWaysOfSaving loads the same two rows as different programs write them.
func TestWaysOfSaving(t *testing.T) {
	const (
		names  = "id,full_name,price,day\n"
		first  = "1,\"Zoë, C:\\temp\",1234.55,2024-03-04\n"
		second = "2,\"5\"\" nail\",-0.25,2024-12-31\n"
		object = `{"id":1,"full_name":"Zoë, C:\\temp","price":1234.55,"day":"2024-03-04"}`
		other  = `{"Day":"31 Dec 2024","ID":"2","Full Name":"5\" nail","price":-25e-2}`
	)
	utf16 := func(text string) (encoded string) {
		for _, c := range "\ufeff" + text {
			encoded += string([]byte{byte(c), byte(c >> 8)})
		}
		return encoded
	}
	files := map[string]string{
		"plain.csv":      names + first + second,
		"headless.csv":   first + second,
		"windows.csv":    "\ufeff" + strings.ReplaceAll(names+first+second, "\n", "\r\n"),
		"doubled-cr.csv": "id,day,price,full_name\r\r\n1,20240304,1234.55,\"Zoë, C:\\temp\"\r\r\n2,2024/12/31,-.25,5\" nail\r\r\n",
		"old-mac.csv":    strings.ReplaceAll(names+first+second, "\n", "\r"),
		"titled.csv":     "Orders,,,\n,,,\n" + names + "\n" + first + ",,,\n" + second + "\n",
		"padded.csv":     "," + strings.ReplaceAll(names+first, "\n", ",\n,") + strings.ReplaceAll(second, "\n", ",\n"),
		"german.csv":     "sep=;\nID;Full Name;Price;Day\n1;Zoë, C:\\temp;1.234,55;04.03.2024\n2;5\" nail;-0,25;31.12.2024\n",
		"american.csv":   names + "1,\"Zoë, C:\\temp\",\"1,234.55\",3/4/2024\n2,5\" nail, -0.25 ,12/31/2024\n",
		"unicode.txt":    utf16("id\tfull-name\tprice\tday\r\n1\t\"Zoë, C:\\temp\"\t1 234,55\t4/3/2024\r\n2\t\"5\"\" nail\"\t−0,25\t31/12/2024\r\n"),
		"dump.tsv":       "1\tZoë, C:\\\\temp\t1234.55\t2024-03-04\n2\t5\" nail\t-0.25\t2024-12-31\n",
		"paths.tsv":      "1\tZoë, C:\\temp\t1234.55\t2024-03-04\n2\t5\" nail\t-0.25\t2024-12-31\n",
		"bars.tbl":       "1|Zoë, C:\\temp|1234.55|March 4, 2024|\n2|5\" nail|-0.25|Tue Dec 31 00:00:00 2024|\n",
		"lines":          object + "\n\n" + other,
		"array.json":     "[\n  " + strings.ReplaceAll(object+","+other, `,"`, ",\n    \"") + "\n]\n",
	}
	eachDatabase(t, func(f *fixture) {
		f.create("id int, full_name text, price decimal(10,2), day date")
		for name, text := range files {
			f.write("in/"+name, text)
		}
		f.load("in")
		want := fmt.Sprintf("1\tZoë, C:\\temp\t1234.55\t2024-03-04\t%d\n2\t5\" nail\t-0.25\t2024-12-31\t%[1]d", len(files))
		f.expect("SELECT id, full_name, price, day, count(*) FROM t GROUP BY 1, 2, 3, 4 ORDER BY id"+f.choose(" FORMAT TSVRaw", ""), want)
	})
}

func TestQuestionsThatAFileCannotSettle(t *testing.T) {
	f := newPostgres(t)
	for _, tc := range []struct{ columns, name, text, says, flags, want string }{
		{"v date", "x.csv", "v\n03/04/2026\n", `line 2: "03/04/2026"`, "--date-order=dmy", "2026-04-03"},
		{"v date", "x.csv", "v\n4-Mar-49\n", "x.csv:2:", "--first-year=1950", "2049-03-04"},
		{"v float8, w int", "x.csv", "\"1,234\",1\n", `line 1: "1,234"`, "--decimal-mark=point", "1234"},
		{"v int, w int", "x.csv", strings.Repeat("0;0\n", 50000) + "1.000;0\n", "x.csv:50001:", "--decimal-mark=comma", "1000"},
		{"v text, w text", "x.csv", "Ann,Oslo\n", `line 1: "Ann,Oslo"`, "--header=no", "Ann"},
		{"w int, v text", "x.tsv", "1\tdocs\\file\n", `line 1: "docs\\file"`, "--escapes=none", `docs\file`},
	} {
		f.anew(tc.flags, func(f *fixture) {
			f.create(tc.columns)
			flag, _, _ := strings.Cut(tc.flags, "=")
			f.fail(f.write(tc.name, tc.text)).says(tc.says, flag)
			f.load(tc.name, tc.flags)
			f.expect("SELECT max(v) FROM t", tc.want)
		})
	}
	f.anew("an order that only the end of an archive shows", func(f *fixture) {
		f.create("v date")
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := io.WriteString(w, strings.Repeat("01/02/2026\n", 30000)+"01/13/2026\n")
		testserver.Check(f, errors.Join(err, w.Close()))
		f.load(f.write("x.csv.gz", packed.String()))
		f.expect("SELECT min(v), max(v) FROM t", "2026-01-02\t2026-01-13")
	})
	f.anew("an array that is cut short", func(f *fixture) {
		f.create("v int")
		f.fail(f.write("x.json", `[{"v":1},{"v":2},`), "--max-errors=9").says("cut short")
		f.fail("x.json", "--max-errors=9").says("cut short")
		f.load(f.write("x.json", `[{"v":1},{"v":2},{"v":3}]`))
		f.expect("SELECT count(*), sum(v) FROM t", "3\t6")
	})
	f.anew("a path far down a pipe", func(f *fixture) {
		f.create(numbered)
		f.stdin = strings.NewReader(strings.Repeat("1\tx\n", 50000) + "2\tC:\\temp\n")
		f.load("-", "--max-errors=9").counts(50000, 1, 0).says("--escapes none")
	})
	f.anew("a doubt in a column that is left out", func(f *fixture) {
		f.create("v int, w date")
		f.load(f.write("x.csv", "v,w\n1,03/04/2026\n"), "--columns=v").counts(1, 0, 0)
	})
	f.anew("a value under no name", func(f *fixture) {
		f.create("v int")
		f.load(f.write("x.csv", "v,\n"+strings.Repeat("1,\n", 500)+"2,x\n"), "--max-errors=9").counts(500, 1, 0).says("x.csv:502:", "no name")
	})
}

// anew runs a subtest with no table t and no files.
func (f *fixture) anew(name string, test func(f *fixture)) {
	f.Run(name, func(t *testing.T) {
		inner := *f
		inner.T, inner.dir = t, t.TempDir()
		inner.query("DROP TABLE IF EXISTS t")
		test(&inner)
	})
}

func (f *fixture) choose(clickHouse, postgres string) string {
	if f.clickHouse {
		return clickHouse
	}
	return postgres
}

func (f *fixture) column(sql string) string { return strings.ReplaceAll(f.query(sql), "\n", "|") }
