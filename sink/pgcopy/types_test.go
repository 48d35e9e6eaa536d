package pgcopy

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/convert"
	"millrace/internal/testserver/pgtest"
	"millrace/sink"
)

// dice makes random text for each type.
type dice struct{ *rand.Rand }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) digits(most int) string {
	text := make([]byte, d.IntN(most+1))
	for i := range text {
		text[i] = "00012345678999"[d.IntN(14)]
	}
	return string(text)
}

func (d dice) fraction(places int) string { return strings.TrimSuffix("."+d.digits(places), ".") }

func (d dice) decimal(whole, places int) string {
	return d.pick("", "-") + "0" + d.digits(whole) + d.fraction(places)
}

func (d dice) integer(bits int) string {
	return strconv.FormatInt(int64(d.Uint64())>>(63-d.IntN(bits)), 10)
}

func (d dice) text(most int) (text string) {
	for range d.IntN(most + 1) {
		text += d.pick("a", "Z", " ", "é", "日", "🌍", `"`, `\`, "\t", "\n", ",", "{", "'")
	}
	return text
}

func (d dice) date() string {
	return fmt.Sprintf("%04d-%02d-%02d", 1+d.IntN(9999), 1+d.IntN(12), 1+d.IntN(28))
}

func (d dice) clock(places int) string {
	return fmt.Sprintf("%02d:%02d:%02d%s", d.IntN(24), d.IntN(60), d.IntN(60), d.fraction(places))
}

func (d dice) interval(places int) string {
	n := func() string { return d.pick("", "-") + strconv.Itoa(d.IntN(500)) }
	switch d.IntN(6) {
	case 0:
		return fmt.Sprintf("P%sY%sM%sDT%sH%sM%s%sS", n(), n(), n(), n(), n(), n(), d.fraction(places))
	case 1:
		return fmt.Sprintf("%s years %s mons %s days %s%s", n(), n(), n(), d.pick("", "+", "-"), d.clock(places))
	case 2:
		return fmt.Sprintf("@ %s week %s hours %s mins %s%s secs%s", n(), n(), n(), n(), d.fraction(places), d.pick("", " ago"))
	case 3:
		return fmt.Sprintf("%s-%d +%d %s%s", n(), d.IntN(12), d.IntN(99), d.pick("+", "-"), d.clock(places))
	case 4:
		return n() + d.fraction(2) + d.pick(" Months", " weeks", "d", "h", " minutes")
	}
	return n() + d.fraction(places)
}

func (d dice) inet() string {
	if d.IntN(2) == 0 {
		return fmt.Sprintf("%d.%d.%d.%d%s", d.IntN(256), d.IntN(256), d.IntN(256), d.IntN(256), d.pick("", "/0", "/9", "/32"))
	}
	return fmt.Sprintf("%x:%X::%x%s", d.IntN(65536), d.IntN(65536), d.IntN(65536), d.pick("", "/0", "/64", "/128"))
}

func (d dice) json() string {
	return fmt.Sprintf(`{"b": %q, "a":[%s.5e2, null,{}], "b":"\u00e9"}`, d.text(4), d.integer(60))
}

// list returns an array of a size, in which some elements are NULL.
func (d dice) list(size int, element func() string) string {
	elements := make([]string, size)
	for i := range elements {
		if elements[i] = "NULL"; d.IntN(6) > 0 {
			elements[i] = `"` + arrayEscapes.Replace(element()) + `"`
		}
	}
	return "{" + strings.Join(elements, ",") + "}"
}

type typeCase struct {
	name   string
	random func() string
	edges  string // divided by |
}

func scalarCases(d dice) []typeCase {
	cases := []typeCase{
		{"boolean", func() string { return d.pick("t", "f", "TRUE", "false", "1", "0", "yes", "no") }, ""},
		{"smallint", func() string { return d.integer(16) }, "-32768|32767"},
		{"integer", func() string { return d.integer(32) }, "-2147483648|2147483647"},
		{"bigint", func() string { return d.integer(64) }, "-9223372036854775808|9223372036854775807"},
		{"real", func() string { return d.decimal(9, 12) + d.pick("", "e-20", "E+20") }, "NaN|Infinity|-Infinity|-0|3.4028235e38|1e-45"},
		{"float8", func() string { return d.decimal(20, 20) + d.pick("", "e-250", "e250") }, "NaN|-Infinity|-0|5e-324|1.7976931348623157e308"},
		{"numeric", func() string { return d.decimal(50, 50) }, "NaN|Infinity|-Infinity|0|-0.000|1e30|1.5e-30|10000"},
		{"numeric(5,-2)", func() string { return d.decimal(6, 2) }, "NaN|149|150"},
		{"numeric(2,5)", func() string { return "0.0000" + d.digits(4) + "1" }, ""},
		{"text", func() string { return d.text(40) }, `NULL|\N|\.|` + strings.Repeat("long", 50000)},
		{"varchar(5)", func() string { return d.text(5) }, ""},
		{"char(3)", func() string { return d.text(3) }, ""},
		{"name", func() string { return d.text(9) }, ""},
		{"citext", func() string { return d.text(9) }, "NA"},
		{"bytea", func() string { return fmt.Sprintf(`\x%x`, d.text(9)) }, `\x00ff`},
		{"date", d.date, "infinity|-infinity|2000-01-01|1999-12-31|0001-01-01|9999-12-31"},
		{"time", func() string { return d.clock(6) }, "00:00:00|24:00:00|23:59:59.999999"},
		{"time(2)", func() string { return d.clock(2) }, ""},
		{"timestamp", func() string { return d.date() + d.pick(" ", "T") + d.clock(6) }, "infinity|-infinity|1999-12-31 23:59:59.999999"},
		{"timestamp(0)", func() string { return d.date() + " " + d.clock(0) }, "infinity|-infinity"},
		{"timestamptz", func() string { return d.date() + " " + d.clock(6) + d.pick("", "Z", "+05:30", "-08") }, "infinity|-infinity"},
		{"timestamptz(3)", func() string { return d.date() + " " + d.clock(3) + "+01" }, ""},
		{"interval", func() string { return d.interval(6) }, "0|1:30|1:30.5|100:00:00|3 4:05:06|1 day, 2:03:04|1.5 years|P2W|PT0.5H|1h30m|" +
			"2 centuries 1 decade|5 ms 3 us|-178956970 years -6 mons|2147483647 days|2562047788:00:54.775807"},
		{"interval(1)", func() string { return d.interval(1) }, ""},
		{"uuid", func() string { return fmt.Sprintf("%016x%016X", d.Uint64(), d.Uint64()) }, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{"inet", d.inet, "::|::ffff:1.2.3.4|::ffff:1.2.3.4/100"},
		{"cidr", func() string { return fmt.Sprintf(d.pick("10.%d.0.0/16", "10.0.0.%d", "2001:%d::/32"), d.IntN(256)) }, "0.0.0.0/0"},
		{"json", d.json, `1|"s"|[]`},
		{"jsonb", d.json, `1|"s"|[]`},
		{"mood", func() string { return d.pick("sad", "so so", "Glad") }, ""},
		{"cents", func() string { return d.decimal(5, 2) }, ""},
	}
	for _, size := range [][2]int{{1, 0}, {4, 4}, {9, 2}, {9, 3}, {10, 1}, {18, 0}, {18, 5}, {18, 17}, {19, 2}, {38, 0}, {38, 11}, {38, 37}, {60, 20}} {
		whole, places := size[0]-size[1], size[1]
		largest := "0" + strings.Repeat("9", whole) + "." + strings.Repeat("9", places) + "4"
		cases = append(cases, typeCase{fmt.Sprintf("numeric(%d,%d)", size[0], places), func() string {
			if whole < 2 {
				return d.decimal(whole, places)
			}
			return d.decimal(whole-1, places+2) // some are rounded
		}, "NaN|0|" + largest + "|-" + largest})
	}
	return cases
}

func typeCases(d dice) []typeCase {
	scalars := scalarCases(d)
	small := func() string { return d.integer(16) }
	cases := []typeCase{
		{"int[][]", func() string { n := 1 + d.IntN(3); return "{" + d.list(n, small) + "," + d.list(n, small) + "}" }, "{}"},
		{"int[][][]", func() string { return "{{" + d.list(2, small) + "},{" + d.list(2, small) + "}}" }, "{}"},
		{"smallint[]", func() string {
			n := 1 + d.IntN(3)
			square := "{" + d.list(n, small) + ", " + d.list(n, small) + "}"
			return d.pick(d.list(n, small), square, "{ "+square+","+square+"}")
		}, "{{{{{{1,2}}}}}}"},
		{"varchar[]", func() string { return "{" + d.list(2, func() string { return d.text(4) + "}" }) + ",{[a,null}}" }, ""},
		{"words", func() string { return d.list(2, func() string { return d.text(4) }) }, "{a, b c ,null}"},
		// The server parses the rest.
		{"int4range", func() string { return "[" + small() + ",)" }, "empty"},
		{"int4range[]", func() string { return d.list(2, func() string { return "(," + small() + "]" }) }, ""},
		{"timetz", func() string { return d.clock(6) + "+02" }, ""},
		{"bit(4)", func() string { return fmt.Sprintf("%04b", d.IntN(16)) }, ""},
		{"point", func() string { return "(" + small() + "," + small() + ")" }, ""},
		{"pair", func() string { return "(" + small() + ",x)" }, ""},
		{"hstore", func() string { return "a=>" + small() }, ""},
		{"interval year", small, ""},
		{"interval year[]", func() string { return d.list(2, small) }, "{}|{{1},{2}}"},
		{"interval minute to second", func() string { return d.clock(0)[3:] }, ""},
	}
	for _, scalar := range scalars {
		cases = append(cases, scalar, typeCase{scalar.name + "[]", func() string { return d.list(d.IntN(4), scalar.random) }, ""})
	}
	return cases
}

var copyEscapes = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`)

// The same text goes through the server's own COPY parser into one table, and
// through our conversion and encoders into another, by each route.
func TestEveryTypeStoresWhatTheServerParses(t *testing.T) {
	onEveryServer(t, func(f *fixture) {
		f.sql(`CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('sad', 'so so', 'Glad');
			CREATE DOMAIN cents AS numeric(9, 2); CREATE DOMAIN words AS varchar(4)[]; CREATE TYPE pair AS (a int, b text)`)
		for _, tc := range typeCases(dice{rand.New(rand.NewPCG(15, 18))}) {
			f.Run(tc.name, func(t *testing.T) {
				text := "0\t\\N\n"
				edges := strings.FieldsFunc(tc.edges, func(r rune) bool { return r == '|' })
				for id := range 300 {
					value := tc.random()
					if id < len(edges) {
						value = edges[id]
					}
					text += fmt.Sprintf("%d\t%s\n", id+1, copyEscapes.Replace(value))
				}
				(&fixture{t, f.server, f.db}).compareWithServer(tc.name, text)
			})
		}
	})
}

func (f *fixture) compareWithServer(typeName, text string) {
	tx := f.begin()
	f.check(tx.script(f.Context(), "DROP TABLE IF EXISTS t, theirs; CREATE TABLE t (id int PRIMARY KEY, v "+typeName+"); CREATE TABLE theirs (LIKE t)"))
	_, err := tx.conn.CopyFrom(f.Context(), strings.NewReader(text), "COPY theirs FROM STDIN")
	f.check(err)
	f.check(tx.Commit(f.Context()))
	for _, route := range []string{"copy", "stage", "pipeline"} {
		table := f.table("t", sink.TableOptions{Upsert: route != "copy"})
		result := decodeText(f.T, table.Schema(), convert.Options{Format: convert.TSV}, text)
		if len(result.Rejects) > 0 {
			f.Fatalf("%d rejects: %s", len(result.Rejects), result.Rejects[0].Error())
		}
		f.check(f.db.Transact(f.Context(), func(tx *Tx) error { return writeBy(f.Context(), route, tx, table, result.Block) }))
		differences, err := f.db.Query(f.Context(), `WITH ours AS (DELETE FROM t RETURNING *)
			SELECT id, ours.v, theirs.v FROM ours FULL JOIN theirs USING (id) WHERE ours::text IS DISTINCT FROM theirs::text LIMIT 3`)
		if len(differences) > 0 || err != nil {
			f.Fatalf("%s: id, ours, the server's: %.200q, %v", route, differences, err)
		}
	}
}

// Where we do not read a spelling as the server does, we must reject it.
func TestOddSpellingsAreNeverMisread(t *testing.T) {
	f := newFixture(t, pgtest.Shared(t, pgtest.V18))
	for typeName, texts := range map[string][]string{
		"text[]": {`{{a,b},{c,d}}`, `{{a}}`, `[0:1]={a,b}`, `{'a','b'}`, `{a\,b,c\ }`, `{"NULL",NULL,\NULL}`, `{(a,b)}`, `{[a,b]}`,
			`{NA,N/A}`, `{a:b}`, `{""}`, `{ }`, `{"a\nb"}`, `{"\u0041"}`},
		"int[]":       {`{{1,2},{3,4}}`, `{1,"2", 3 }`},
		"int[][]":     {`{1,2}`, `{{1,NULL}}`, `{{},{}}`},
		"bytea":       {`abc`, `a\b`, `\400`, `a\000b`, `a\\b`, `\x`, `\x4 1`, `\x41 42`},
		"date":        {"0044-03-15 BC", "12345-01-01", "epoch", "20240615", "2024-167"},
		"timestamp":   {"0044-03-15 12:00:00 BC", "2024-06-15 24:00:00", "2024-06-15 23:59:60"},
		"timestamptz": {"1880-01-01 00:00:00+00:53:28", "2024-06-15 10:00 PST", "2024-06-15 10:00:00 Europe/Berlin", "0001-01-01 00:00:00+00 BC"},
		"time":        {"4:05 PM", "040506", "04:05:06+02"},
		"interval":    {"infinity", "-infinity", "1-2", "-1-2", "-1-2 -3 -4:05:06", "P0001-02-03T04:05:06", "1 2:03", "1 day 5", "1.5 mons 1 day"},
		"integer":     {"0x1F", "1_000", "+5", "010"},
		"numeric":     {"1.50e1", "1e-2", "0e5", ".5", "5.", "inf", "-0"},
		"inet":        {"10.1/16", "010.1.1.1"},
		"cidr":        {"10", "10.1.0.0", "192.168.1"},
		"char(3)":     {"a", "abc  "},
		"jsonb":       {"null", " 1 ", `"NULL"`},
	} {
		for _, text := range texts {
			f.run(typeName+" "+text, func(f *fixture) {
				line := "1\t" + copyEscapes.Replace(text) + "\n"
				table := f.create("CREATE TABLE t (id int, v " + typeName + ")")
				if len(decodeText(f.T, table.Schema(), convert.Options{Format: convert.TSV}, line).Rejects) == 0 {
					f.compareWithServer(typeName, line)
				}
			})
		}
	}
}

// writeBy keeps a failure of staging from hiding behind the pipeline.
func writeBy(ctx context.Context, route string, tx *Tx, table sink.Table, block *batch.Block) error {
	t, _ := table.(*Table)
	rows := []span{{block, 0, block.Rows()}}
	switch route {
	case "pipeline":
		return tx.pipe(ctx, t, t.divide(rows).runs)
	case "stage":
		if sent, err := tx.stage(ctx, t, t.divide(rows).shapes[0]); !sent {
			return fmt.Errorf("not staged: %w", err)
		}
		return nil
	}
	return tx.write(ctx, t, rows)
}

// Typed sources can give any number in a type's range, and text cannot spell them all.
func TestEndsOfTimeRanges(t *testing.T) {
	f := on15(t)
	table := f.create("CREATE TABLE t (d date NOT NULL, fine timestamp NOT NULL, coarse timestamp(0) NOT NULL)")
	block := table.Schema().NewBlock()
	block.Origins = make([]batch.Origin, 2)
	for i := range block.Columns {
		column := &block.Columns[i]
		for _, n := range []int64{column.Type.Min, column.Type.Max} {
			copy(column.Extend(1, column.Type.Width), le.AppendUint64(nil, uint64(n)))
		}
	}
	f.check(table.Insert(t.Context(), &batch.Batch{Blocks: []*batch.Block{block}}))
	f.want("TABLE t ORDER BY d", "4714-11-24 BC|4714-11-24 00:00:00 BC|4714-11-24 00:00:00 BC",
		"5874897-12-31|294247-01-10 04:00:54.775806|294247-01-10 04:00:54")
}

func TestValueRules(t *testing.T) {
	f := on15(t)
	for _, tc := range []struct {
		name, columns, csv string
		rows               []string
		rejects            int
		rounded            int64
	}{
		{"out of range", "v smallint", "40000\n", nil, 1, 0},
		{"impossible date", "v date", "2023-02-30\n", nil, 1, 0},
		{"rounding", "v numeric(10,2)", "2.678\n", []string{"2.68"}, 0, 1},
		{"rounding to hundreds", "v numeric(3,-2)", "150\n-49\n300\n99950\n", []string{"200", "0", "300"}, 1, 2},
		{"more places than digits", "v numeric(2,4)", "0.00125\n0.01\n", []string{"0.0013"}, 1, 1},
		{"end marker", "v text", "one\n\\.\nthree\n", []string{"one", `\.`, "three"}, 0, 0},
		{"inner quotes", "id int, v text", "1,5\" nail\n2,7\" nail\n3,bolt\n", []string{`5" nail`, `7" nail`, "bolt"}, 0, 0},
		{"null and empty", "id int, v text", "1,\n2,\"\"\n3,NULL\n", []string{`\N`, "", "NULL"}, 0, 0},
		{"NUL", "id int, v text", "1,a\x00b\n", nil, 1, 0},
		{"too long", "v varchar(2)", "日本\nab \n", []string{"日本"}, 1, 0},
		{"offset without a zone", "v timestamp", "2024-06-15T10:00:00+05:30\n", []string{"2024-06-15 04:30:00"}, 0, 0},
		{"epoch", "v timestamptz", "1718409600123\n", []string{"2024-06-15 00:00:00.123+00"}, 0, 0},
		{"surplus second digits", "v interval(1)", "1.99\n-1.99\n", []string{"00:00:01.9", "-00:00:01.9"}, 0, 0},
		{"host bits", "v cidr", "10.0.0.1/8\n", nil, 1, 0},
	} {
		f.run(tc.name, func(f *fixture) {
			table := f.create("CREATE TABLE t (" + tc.columns + ")")
			result := decodeText(f.T, table.Schema(), convert.Options{Format: convert.CSV}, tc.csv)
			f.check(table.Insert(f.Context(), &batch.Batch{Blocks: []*batch.Block{result.Block}}))
			f.want("SELECT v FROM t ORDER BY ctid", tc.rows...)
			if len(result.Rejects) != tc.rejects || result.Adjusted.Rounded != tc.rounded {
				f.Errorf("got rejects %v, adjustments %+v", result.Rejects, result.Adjusted)
			}
		})
	}
	f.run("any dimensions where one is declared", func(f *fixture) {
		table := f.create("CREATE TABLE t (v int[])")
		good := []string{`[[1,2],[3,null]]`, `"{5}"`, `"{{6},{7}}"`, `[ [[8]] ]`}
		bad := []string{`[[1,2],[3]]`, `[[1],2]`, `[1,[2]]`, `[[1],[[2]]]`, `[[1],null]`, `[[1],"[2]"]`, `[[1],{}]`, `[[]]`,
			`[[1],["x"]]`, `"{{1},}"`, `"{{1}{2}}"`, `"{{1}"`, `"{{{{{{{1}}}}}}}"`}
		lines := slices.Concat(bad, good[:2], bad, good[2:])
		text := `{"v":` + strings.Join(lines, "}\n"+`{"v":`) + "}\n"
		result := decodeText(f.T, table.Schema(), convert.Options{Format: convert.JSON}, text)
		f.check(table.Insert(f.Context(), &batch.Batch{Blocks: []*batch.Block{result.Block}}))
		f.want("SELECT v FROM t ORDER BY ctid", "{{1,2},{3,NULL}}", "{5}", "{{6},{7}}", "{{{8}}}")
	})
	f.run("dimensions declared later", func(f *fixture) {
		table := f.create("CREATE TABLE t (v int[]); ALTER TABLE t ALTER v TYPE int[][]")
		f.insert(table, `{"v":[[1,2],[3,4]]}`)
		f.want("TABLE t", "{{1,2},{3,4}}")
	})
	f.run("more digits than the wire can count", func(f *fixture) {
		table := f.create("CREATE TABLE t (v numeric NOT NULL)")
		block := table.Schema().NewBlock()
		block.Origins = make([]batch.Origin, 1)
		block.Columns[0].AppendString([]byte("1" + strings.Repeat("0", 4*(math.MaxUint16+1))))
		wantRefusals(f.T, f.insertSifted(table, &batch.Batch{Blocks: []*batch.Block{block}}), "0.0 v the number has more digits")
	})
}
