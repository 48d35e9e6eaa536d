package avro

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/shred/shredtest"
	"millrace/internal/testserver"
	"millrace/sources/registry"
)

// The tests against Apache's own library and the databases are in internal/formats.

func decoderOf(t testing.TB, schema string, references ...registry.Reference) convert.MessageDecoder {
	t.Helper()
	parsed, err := Parse(schema, references...)
	testserver.Check(t, err)
	return shredtest.AsJSON(t, Local(parsed))
}

func longs(numbers ...int64) string {
	var data []byte
	for _, n := range numbers {
		data = binary.AppendVarint(data, n)
	}
	return string(data)
}

const linked = `{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}`

func TestValues(t *testing.T) {
	logical := func(kind, name, more string) string {
		return fmt.Sprintf(`{"type":%q,"logicalType":%q%s}`, kind, name, more)
	}
	connect := func(kind, name, more string) string {
		return fmt.Sprintf(`{"type":%q,"connect.name":%q%s}`, kind, name, more)
	}
	decimal := func(precision int) string {
		return logical("bytes", "decimal", fmt.Sprintf(`,"precision":%d,"scale":2`, precision))
	}
	for _, tc := range []struct{ name, schema, data, want string }{
		{"lowest long", `"long"`, strings.Repeat("\xff", 9) + "\x01", "-9223372036854775808"},
		{"long of 65 bits", `"long"`, strings.Repeat("\xff", 9) + "\x02", "!syntax"},
		{"int of 33 bits", `"int"`, longs(1 << 31), "!syntax"},
		{"boolean of 2", `"boolean"`, "\x02", "!syntax"},
		{"negative length", `"string"`, "\x01a", "!syntax"},
		{"length past the end", `"bytes"`, longs(1 << 62), "!syntax"},
		{"bytes left over", `"int"`, "\x02\x02", "!syntax"},
		{"null second", `["int","null"]`, "\x02", "null"},
		{"branch out of range", `["int","null"]`, "\x04", "!syntax"},
		{"branch after null", `["int","null","string"]`, "\x04\x02a", `"a"`},
		{"only null", `["null"]`, "\x00", "null"},
		{"symbol out of range", `{"type":"enum","name":"E","symbols":["A"]}`, "\x02", "!syntax"},
		{"blocks with sizes", `{"type":"array","items":"int"}`, longs(-2, 2, 1, 2, 1, 3, 0), "[1,2,3]"},
		{"block of the wrong size", `{"type":"array","items":"int"}`, longs(-1, 2, 1, 0, 0), "!syntax"},
		{"endless nulls", `{"type":"array","items":"null"}`, longs(1<<40, 0), "!limit"},
		{"lowest count", `{"type":"array","items":"null"}`, longs(-1<<63, 0, 0), "!limit"},
		{"empty fixed", `{"type":"fixed","name":"F","size":0}`, "", `"\\x"`},
		{"negative decimal", decimal(4), "\x04\xfb\x1e", "-12.50"},
		{"decimal with spare bytes", decimal(4), "\x14" + strings.Repeat("\xff", 9) + "\x80", "-1.28"},
		{"decimal that would turn negative", decimal(4), "\x12\x00\x80" + strings.Repeat("\x00", 7), "!range"},
		{"decimal of no bytes", decimal(4), "\x00", "!range"},
		{"wide decimal", decimal(38), "\x12\xff" + strings.Repeat("\x00", 8), "-184467440737095516.16"},
		{"very wide decimal", decimal(100), "\x12\xff" + strings.Repeat("\x00", 8), "-184467440737095516.16"},
		{"small big-decimal", logical("bytes", "big-decimal", ""), "\x06\x02\xfb\x06", "-0.005"},
		{"large big-decimal", logical("bytes", "big-decimal", ""), "\x06\x02\x05\x05", "5e3"},
		{"duration", logical("fixed", "duration", `,"name":"D","size":12`), "\x01\x00\x00\x00\x02\x00\x00\x00\xdc\x05\x00\x00", `"P1M2DT1.500000000S"`},
		{"unknown logical type", logical("long", "fortnights", ""), "\x02", "1"},
		{"logical type on the wrong kind", logical("string", "date", ""), "\x02a", `"a"`},
		{"wall clock", logical("long", "local-timestamp-micros", ""), longs(-1), `"1969-12-31T23:59:59.999999"`},
		{"infinity", connect("long", "io.debezium.time.Timestamp", ""), longs(-9223372036832400000), `"-Infinity"`},
		{"bits", connect("bytes", "io.debezium.data.Bits", `,"connect.parameters":{"length":"10"}`), "\x02\x03", `"0000000011"`},
		{"varying bits", connect("bytes", "io.debezium.data.Bits", `,"connect.parameters":{"length":"2147483647"}`), "\x02\x03", "!ambiguous"},
		{"a record in itself", linked, "\x02\x02\x00", `{"next":{"next":{"next":null}}}`},
		{"too deep", linked, strings.Repeat("\x02", 101) + "\x00", "!limit"},
	} {
		// The default is wrong for most, as defaults often are.
		decoder := decoderOf(t, `{"type":"record","name":"R","fields":[{"name":"v","default":null,"type":`+tc.schema+`}]}`)
		got := shredtest.Decode(t, decoder, []byte(tc.data))[0]
		if got != `{"v":`+tc.want+`}` && !strings.HasPrefix(got, tc.want+":") {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}

func TestNamesAndReferences(t *testing.T) {
	base := registry.Reference{Name: "a.T", Text: `{"type":"enum","name":"T","namespace":"a","symbols":["fromA"]}`}
	inner := registry.Reference{Name: "a.In", Text: `{"type":"record","name":"a.In","fields":[{"name":"t","type":"T"}]}`}
	decoder := decoderOf(t, `["a.In",{"type":"record","name":"R","namespace":"b","fields":[
		{"name":"own","type":{"type":"enum","name":"T","symbols":["fromB"]}},{"name":"again","type":"T"},{"name":"in","type":"a.In"}]}]`, base, inner, base)
	got := shredtest.Decode(t, decoder, []byte("\x00\x00"), []byte("\x02\x00\x00\x00"))
	if want := []string{`{"t":"fromA"}`, `{"own":"fromB","again":"fromB","in":{"t":"fromA"}}`}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestASchemaThatDoublesAtEachLevelIsRefusedQuickly(t *testing.T) {
	schema := `{"type":"record","name":"N0","fields":[]}`
	for i := 1; i < 60; i++ {
		schema = fmt.Sprintf(`{"type":"record","name":"N%d","fields":[{"name":"a","type":%s},{"name":"b","type":"N%d"}]}`, i, schema, i-1)
	}
	if got := shredtest.Decode(t, decoderOf(t, schema), nil)[0]; !strings.HasPrefix(got, "!limit") {
		t.Errorf("got %.100s", got)
	}
}

const rich = `{"type":"record","name":"R","fields":[
	{"name":"s","type":["null","string"]},
	{"name":"list","type":{"type":"array","items":{"type":"record","name":"I","fields":[
		{"name":"u","type":["null","long",{"type":"array","items":["int","string"]}]},
		{"name":"e","type":{"type":"enum","name":"E","symbols":["A","B"]}}]}}},
	{"name":"m","type":{"type":"map","values":["null","I"]}},
	{"name":"d","type":{"type":"bytes","logicalType":"decimal","precision":20,"scale":2}},
	{"name":"f","type":"double"},
	{"name":"self","type":["null","R"]}]}`

const richText = `{"s":{"string":"x"},"list":[{"u":{"array":[{"int":1},{"string":"y"}]},"e":"B"},{"u":null,"e":"A"}],"m":{"k":{"I":{"u":{"long":5},"e":"A"}}},
	"d":"\u0001","f":1.5,"self":{"R":{"s":null,"list":[],"m":{"n":null},"d":"\u0002","f":0,"self":null}}}`

func richRecord(t testing.TB) (native any, data []byte) {
	codec, err := goavro.NewCodec(strings.Replace(rich, `"logicalType"`, `"unused"`, 1))
	testserver.Check(t, err)
	native, _, err = codec.NativeFromTextual([]byte(richText))
	testserver.Check(t, err)
	data, err = codec.BinaryFromNative(nil, native)
	testserver.Check(t, err)
	return native, data
}

func TestEveryTruncationIsRejectedAlone(t *testing.T) {
	_, good := richRecord(t)
	decoder := decoderOf(t, rich)
	for size := range good {
		if got := shredtest.Decode(t, decoder, good[:size])[0]; got[0] != '!' {
			t.Errorf("%d bytes gave %s", size, got)
		}
		shredtest.CheckIndependent(t, decoder, good, good[:size])
	}
	shredtest.CheckAllocations(t, decoder, good)
}

func FuzzMessage(f *testing.F) {
	_, good := richRecord(f)
	decoder := decoderOf(f, rich)
	f.Add(good)
	f.Fuzz(func(t *testing.T, data []byte) { shredtest.CheckIndependent(t, decoder, good, data) })
}

func richFile(t testing.TB, codec string, blocks int) []byte {
	var file bytes.Buffer
	record, _ := richRecord(t)
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, Schema: strings.Replace(rich, `"logicalType"`, `"unused"`, 1), CompressionName: codec})
	testserver.Check(t, err)
	for range blocks {
		testserver.Check(t, w.Append([]any{record, record}))
	}
	return file.Bytes()
}

// openAsJSON binds a file to one column that takes each record as JSON.
func openAsJSON(data []byte) (*File, error) {
	file, err := OpenFile(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	m, err := convert.NewMapping(&batch.Schema{Fields: []batch.Field{{Name: "(all)", Type: shredtest.Text}}},
		convert.Options{Columns: map[string]convert.Source{"(all)": {Kind: convert.FromRest}}})
	if err == nil {
		err = file.Bind(m)
	}
	return file, err
}

func countRows(data []byte) (rows int, err error) {
	file, err := openAsJSON(data)
	if file != nil {
		defer file.Close()
	}
	for err == nil {
		var run convert.Run
		var result convert.Result
		if run, err = file.Next(3, false); errors.Is(err, io.EOF) {
			return rows, nil
		} else if err == nil {
			result, err = run.Decode(false)
			rows += result.Lines
		}
	}
	return rows, err
}

func TestAFileThatIsCutShortOrDamagedIsAnError(t *testing.T) {
	file := richFile(t, "snappy", 3)
	marker := file[len(file)-markerSize:]
	for size := range len(file) + 1 {
		rows, err := countRows(file[:size])
		// A file that ends at a marker is a whole one, with fewer blocks.
		if whole := bytes.HasSuffix(file[:size], marker); whole != (err == nil) || whole && rows != 2*(bytes.Count(file[:size], marker)-1) {
			t.Errorf("%d bytes gave %d rows and %v", size, rows, err)
		}
	}
	for at := bytes.Index(file, marker); at < len(file); at++ {
		damaged := bytes.Clone(file)
		damaged[at] ^= 0x10
		if _, err := countRows(damaged); err == nil {
			t.Errorf("damage at byte %d went unseen", at)
		}
	}
}

func TestABlockPastTheLimitIsRefusedUnexpanded(t *testing.T) {
	header := richFile(t, "null", 0)
	header = bytes.Replace(header, []byte("\x08null"), []byte("\x12zstandard"), 1)
	frame := "\x28\xb5\x2f\xfd\xc0\x00" + "\x00\x00\x00\x00\x01\x00\x00\x00" + "\x01\x00\x00" // which says that it holds 4 GiB
	file := string(header) + longs(1, int64(len(frame))) + frame + string(header[len(header)-markerSize:])
	if _, err := countRows([]byte(file)); !errors.Is(err, tooLarge(maxExpanded)) {
		t.Errorf("got %v", err)
	}
}

// paddedFile has blocks of the given numbers of records, each a string of its row's number and padding.
func paddedFile(t *testing.T, codec string, padding int, counts ...int) []byte {
	var file bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, Schema: `"string"`, CompressionName: codec})
	testserver.Check(t, err)
	row := 0
	for _, count := range counts {
		records := make([]any, count)
		for i := range records {
			records[i] = fmt.Sprint(row, strings.Repeat("x", padding))
			row++
		}
		testserver.Check(t, w.Append(records))
	}
	return file.Bytes()
}

func TestRunsAreSmallWhateverTheBlocksAndCanBeCutAgain(t *testing.T) {
	for _, tc := range []struct {
		name, codec string
		padding     int
		counts      []int
	}{
		{"blocks of many bytes", "null", 1000, []int{2, 9000, 5000, 3}},
		{"blocks of many records", "snappy", 100, []int{2, 90000, 3, 70000}},
		{"blocks that compress a thousandfold", "deflate", 10000, slices.Repeat([]int{100}, 30)},
	} {
		data := paddedFile(t, tc.codec, tc.padding, tc.counts...)
		file, err := openAsJSON(data)
		testserver.Check(t, err)
		again, err := openAsJSON(data)
		testserver.Check(t, err)
		row, padding := 0, strings.Repeat("x", tc.padding)
		for run, err := file.Next(1<<20, false); !errors.Is(err, io.EOF); run, err = file.Next(1<<20, false) {
			testserver.Check(t, err)
			hash, _ := run.Hash()
			twin, err := again.Next(run.Rows(), true)
			testserver.Check(t, err)
			if same, _ := twin.Matches(hash); !same || twin.Rows() != run.Rows() || run.Rows()*tc.padding > 6<<20 {
				t.Fatalf("%s: from row %d, a run of %d rows and then one of %d", tc.name, row, run.Rows(), twin.Rows())
			}
			result, err := run.Decode(false)
			testserver.Check(t, err)
			values := result.Block.Columns[0].Strings()
			for range result.Block.Rows() {
				if got := string(values.Next()); got != fmt.Sprintf(`{"value":"%d%s"}`, row, padding) {
					t.Fatalf("%s: row %d is %.40s", tc.name, row, got)
				}
				row++
			}
		}
		for _, count := range tc.counts {
			row -= count
		}
		if row != 0 {
			t.Errorf("%s: off by %d rows", tc.name, row)
		}
	}
}

func TestADamagedLargeBlockIsAnError(t *testing.T) {
	const count = largeRecords + 2
	file := string(paddedFile(t, "null", 1, count))
	for want, damaged := range map[string]string{
		"cut short":                      file[:len(file)-1],
		"does not end in the file's":     file[:len(file)-1] + string([]byte{^file[len(file)-1]}),
		"goes on after its last record":  strings.Replace(file, longs(count), longs(count-1), 1),
		"row 65539: the record ends too": strings.Replace(file, longs(count), longs(count+1), 1),
		"claims 268435456 records":       strings.Replace(file, longs(count), longs(1<<28), 1),
	} {
		if _, err := countRows([]byte(damaged)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzFile(f *testing.F) {
	for _, codec := range []string{"null", "deflate", "snappy"} {
		f.Add(richFile(f, codec, 2))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if rows, err := countRows(data); err == nil && rows > 0 {
			if _, err := countRows(data[:len(data)-1]); err == nil {
				t.Error("the file is still whole without its last byte")
			}
		}
	})
}
