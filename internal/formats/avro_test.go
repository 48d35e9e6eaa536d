package formats

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/sr"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
)

// randomType returns a schema that is not a union.
func randomType(r *rand.Rand, depth int) string {
	primitives := []string{"null", "boolean", "int", "long", "float", "double", "bytes", "string"}
	switch choice, name := r.IntN(len(primitives)+2+3*min(depth, 2)), fmt.Sprint("N", r.Uint64()); choice - len(primitives) {
	default:
		return `"` + primitives[choice] + `"`
	case 0:
		return fmt.Sprintf(`{"type":"enum","name":%q,"symbols":["A","B","NULL"]}`, name)
	case 1:
		return fmt.Sprintf(`{"type":"fixed","name":%q,"size":%d}`, name, []int{0, 3, 16, 300}[r.IntN(4)])
	case 2, 5:
		return `{"type":"array","items":` + randomField(r, depth-1) + `}`
	case 3, 6:
		return `{"type":"map","values":` + randomField(r, depth-1) + `}`
	case 4, 7:
		return randomRecord(r, name, r.IntN(4), depth-1)
	}
}

func randomField(r *rand.Rand, depth int) string {
	var branches []string
	kinds := map[string]bool{}
	for range r.IntN(2) * (1 + r.IntN(4)) {
		branch := []string{`"null"`, randomType(r, depth), randomType(r, depth)}[r.IntN(3)]
		if kind, _, _ := strings.Cut(branch, ","); !kinds[kind] {
			kinds[kind], branches = true, append(branches, branch)
		}
	}
	if branches == nil {
		return randomType(r, depth)
	}
	return "[" + strings.Join(branches, ",") + "]"
}

func randomRecord(r *rand.Rand, name string, size, depth int) string {
	var fields []string
	for i := range size {
		fields = append(fields, fmt.Sprintf(`{"name":"f%d","type":%s}`, i, randomField(r, depth)))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

func readFile(t *testing.T, path ...string) []byte {
	content, err := os.ReadFile(filepath.Join(path...))
	testserver.Check(t, err)
	return content
}

func readRecords(t *testing.T, dir, name string) (records [][]byte) {
	for line := range strings.Lines(string(readFile(t, dir, name+".hex"))) {
		record, err := hex.DecodeString(strings.TrimSpace(line))
		testserver.Check(t, err)
		records = append(records, record)
	}
	return records
}

// canonical spells JSON with its keys in order and each number as an exact fraction.
func canonical(t *testing.T, text []byte) string {
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	testserver.Check(t, decoder.Decode(&tree))
	var exact func(any) any
	exact = func(value any) any {
		switch value := value.(type) {
		case json.Number:
			n, _ := new(big.Rat).SetString(string(value))
			return n
		case []any:
			for i := range value {
				value[i] = exact(value[i])
			}
		case map[string]any:
			for key := range value {
				value[key] = exact(value[key])
			}
		}
		return value
	}
	text, err := json.Marshal(exact(tree))
	testserver.Check(t, err)
	return string(text)
}

func TestApacheAvro(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 0))
	schemas := make([]string, 60)
	for i := range schemas {
		schemas[i] = randomRecord(random, "Top", 6, 2)
	}
	testserver.Check(t, os.WriteFile(filepath.Join(dir, "schemas"), []byte(strings.Join(schemas, "\n")), 0o600))
	_, err := testserver.Output(java(t, "Reference.java", dir))
	testserver.Check(t, err)

	t.Run("random schemas", func(t *testing.T) { randomSchemas(newRig(t, true), dir, schemas) })
	t.Run("file", func(t *testing.T) {
		onBoth(t, func(r *rig) {
			r.createSample()
			r.load(filepath.Join(dir, "sample.avro"), "--path", "city=place.city").ends(0)
			r.expectSample()
		})
	})
	t.Run("messages", func(t *testing.T) {
		onBoth(t, func(r *rig) {
			r.createSample()
			r.produce(readRecords(t, dir, "sample")...)
			r.drain(fmt.Sprintf("format = 'avro'\ncolumns.city = 'place.city'\nschema = %q", r.write("s.avsc", readFile(t, "testdata", "sample.avsc")))).ends(0)
			r.expectSample()
		})
	})
	t.Run("create", func(t *testing.T) {
		onBoth(t, func(r *rig) {
			r.load(filepath.Join(dir, "sample.avro"), "--create").ends(0)
			r.expect("SELECT price * 2, day + 1, uid16, wall, note FROM t WHERE flag", "-39.98|1955-03-10|00112233-4455-6677-8899-aabbccddeeff|2024-06-15 10:00:00.123|é")
		})
	})
}

// randomSchemas reads the records as files, and then as messages in which every row has another schema than the last.
func randomSchemas(r *rig, dir string, schemas []string) {
	const each = 20
	var files []string
	want, messages := make([]string, each*len(schemas)), make([][]byte, each*len(schemas))
	for i, schema := range schemas {
		var values []json.RawMessage
		testserver.Check(r, json.Unmarshal(readFile(r.T, dir, fmt.Sprint(i, ".json")), &values))
		framing := r.register(fmt.Sprint(i), sr.Schema{Schema: schema})
		for row, record := range readRecords(r.T, dir, fmt.Sprint(i)) {
			want[row*len(schemas)+i], messages[row*len(schemas)+i] = canonical(r.T, values[row]), join(framing, record)
		}
		files = append(files, filepath.Join(dir, fmt.Sprint(i, ".avro")))
	}
	check := func(arrange func([]string)) {
		got := strings.Split(r.sql("SELECT whole FROM t ORDER BY place FORMAT TSVRaw"), "\n")
		for i := range got {
			got[i] = canonical(r.T, []byte(got[i]))
		}
		arrange(got)
		arrange(want)
		for i := range max(len(got), len(want)) {
			if got[i] != want[i] {
				r.Fatalf("got  %s\nwant %s", got[i], want[i])
			}
		}
	}
	r.create("place Int64, whole String")
	r.produce(messages...)
	r.drain("format = 'avro'\ncolumns = {place = 'kafka:offset', whole = 'record:rest'}\n" + r.useRegistry()).ends(0)
	check(func([]string) {})
	r.sql("TRUNCATE TABLE t")
	r.load(append(files, "--rest-column", "whole")...).ends(0)
	check(slices.Sort)
}

func (r *rig) createSample() {
	r.create(r.pick(`id Int64, flag Bool, ratio Float32, note Nullable(String), blob String, kind Enum('REFUND' = 5, 'SALE' = 9), price Decimal(9, 3),
		wide Decimal(38, 10), free Decimal(20, 5), uid UUID, uid16 UUID, day Date32, clock Time64(6), at DateTime64(6, 'UTC'), wall DateTime64(3, 'Europe/Oslo'),
		tags Array(LowCardinality(String)), counts Map(String, Int8), place Nullable(String), city String DEFAULT 'none', either Variant(Int64, String)`,
		`id bigint, flag boolean, ratio real, note text, blob bytea, kind text, price numeric(9, 3), wide numeric(38, 10), free numeric, uid uuid, uid16 uuid,
		day date, clock time, at timestamptz, wall timestamp, tags text[], counts jsonb, place jsonb, city text DEFAULT 'none', either jsonb`))
}

func (r *rig) expectSample() {
	const uid = "|00112233-4455-6677-8899-aabbccddeeff"
	r.expect(r.pick("SELECT * REPLACE (hex(blob) AS blob), variantType(either)", "SELECT *")+" FROM t ORDER BY id", r.pick(
		`-9223372036854775808|true|0.1|é|00FF|REFUND|-19.99|-1234567890123456789012345678.0123456789|-0.00125`+uid+uid+
			`|1955-03-09|23:59:59.999999|1969-12-31 23:59:59.000001|2024-06-15 10:00:00.123|['a','']|{'k':-1}|{"city":"Oslo","zip":150}|Oslo|7|Int64`+"\n"+
			`2|false|0|\N||SALE|0|0.0000000001|12000`+uid+uid+`|2100-01-01|00:00:00.000000|2200-01-01 00:00:00.000000|1970-01-01 00:00:00.000|[]|{}|\N|none|seven|String`,
		`-9223372036854775808|t|0.1|é|\x00ff|REFUND|-19.990|-1234567890123456789012345678.0123456789|-0.00125`+uid+uid+
			`|1955-03-09|23:59:59.999999|1969-12-31 23:59:59.000001+00|2024-06-15 10:00:00.123|{a,""}|{"k": -1}|{"zip": 150, "city": "Oslo"}|Oslo|7`+"\n"+
			`2|f|0|\N|\x|SALE|0.000|0.0000000001|12000`+uid+uid+`|2100-01-01|00:00:00|2200-01-01 00:00:00+00|1970-01-01 00:00:00|{}|{}|\N|none|"seven"`))
}

// exported is rows for ClickHouse to encode, and exportedRows is what PostgreSQL should make of them.
const (
	exported = `SELECT toInt64(number) - 5 AS id, if(number % 3 = 0, NULL, toString(number)) AS note, toLowCardinality(toString(number % 7)) AS kind,
		toDecimal64(number, 2) / 4 AS price, toDate32('1960-01-01') + number AS day, fromUnixTimestamp64Milli(toInt64(1700000000000 + number), 'UTC') AS at,
		number / 8 AS ratio, arrayMap(n -> toInt32(n), range(number % 4)) AS list FROM numbers(3000)`
	exportedRows = `SELECT n - 5, CASE WHEN n % 3 > 0 THEN n::text END, (n % 7)::text, n / 4.0, date '1960-01-01' + n,
		to_timestamp(1700000000) + n * interval '1 ms', n / 8::float8, ARRAY(SELECT generate_series(0, n % 4 - 1)) FROM generate_series(0, 2999) n`
)

func (r *rig) createExported() {
	r.create(r.pick("id Int64, note Nullable(String), kind LowCardinality(String), price Decimal(18, 2), day Date32, at DateTime64(3, 'UTC'), ratio Float64, list Array(Int32)",
		"id bigint, note text, kind text, price numeric(18, 2), day date, at timestamptz, ratio float8, list int[]"))
}

func (r *rig) expectExported() {
	r.Helper()
	r.expect("SELECT count(*) FROM t", "3000")
	r.expect("SELECT count(*) FROM (("+r.pick(exported, exportedRows)+") EXCEPT (SELECT * FROM t)) AS missing", "0")
}

func TestAvroFileFromClickHouse(t *testing.T) {
	file := chtest.NewDatabase(t).Export(t, exported+" SETTINGS output_format_avro_sync_interval = 2000", "Avro")
	onBoth(t, func(r *rig) {
		r.createExported()
		path := r.write("rows", file[:len(file)*2/3])
		r.load(path, "--batch-rows=200").ends(1, "cut short")
		r.expect("SELECT count(*) BETWEEN 1 AND 2999 FROM t", r.pick("1", "t"))
		r.write("rows", file)
		for range 2 {
			r.load(path, "--batch-rows=300").ends(0)
			r.expectExported()
		}
	})
}

func TestAvroFileWithABadValue(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("id smallint")
		write := func(bad int) string {
			var file bytes.Buffer
			w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, Schema: `{"type":"record","name":"R","fields":[{"name":"id","type":"int"}]}`})
			testserver.Check(t, err)
			for _, id := range []int{1, 2, 3, bad, 5} {
				testserver.Check(t, w.Append([]any{map[string]any{"id": id}}))
			}
			return r.write("rows.avro", file.Bytes())
		}
		r.load(write(40000), "--batch-rows=1").ends(1, `rows.avro: row 4: column "id": value "40000" does not fit`)
		r.load(write(4), "--batch-rows=1").ends(0)
		r.expect("SELECT count(*), sum(id) FROM t", "5|15")

		r.load(write(50000), "--force", "--max-errors=1", "--rejects=rejects").ends(0)
		r.write("rejects", bytes.ReplaceAll(readFile(t, r.dir, "rejects"), []byte("50000"), []byte("100")))
		r.load("rejects").ends(0)
		r.expect("SELECT count(*), sum(id) FROM t", "10|126")
	})
}
