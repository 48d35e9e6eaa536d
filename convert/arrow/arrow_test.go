package arrow

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"millrace/batch"
	"millrace/convert"
	"millrace/internal/mapped"
	"millrace/internal/testserver"
	"millrace/sources"
)

var (
	int64s = arrow.PrimitiveTypes.Int64
	texts  = arrow.BinaryTypes.String

	integer = &batch.Type{Kind: batch.Int, Width: 8, Name: "Int64"}
	text    = &batch.Type{Kind: batch.String, Name: "String"}
)

func of(kind batch.Kind, elems ...*batch.Type) *batch.Type {
	return &batch.Type{Kind: kind, Elems: elems}
}

func name(i int) string { return string(rune('a' + i)) }

// table and records name their columns a, b, c and so on.
func table(types ...*batch.Type) *batch.Schema {
	schema := &batch.Schema{}
	for i, t := range types {
		schema.Fields = append(schema.Fields, batch.Field{Name: name(i), Type: t})
	}
	return schema
}

func records(columns ...arrow.Array) arrow.RecordBatch {
	var fields []arrow.Field
	for i, column := range columns {
		fields = append(fields, arrow.Field{Name: name(i), Type: column.DataType(), Nullable: true})
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(columns[0].Len()))
}

func parse(t testing.TB, dt arrow.DataType, values string) arrow.Array {
	t.Helper()
	a, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(values))
	testserver.Check(t, err)
	return a
}

func streamOf(t testing.TB, r arrow.RecordBatch, options ...ipc.Option) []byte {
	var data bytes.Buffer
	w := ipc.NewWriter(&data, append(options, ipc.WithSchema(r.Schema()))...)
	testserver.Check(t, errors.Join(w.Write(r), w.Close()))
	return data.Bytes()
}

func bound(t testing.TB, f *File, err error) func(*batch.Schema) *File {
	testserver.Check(t, err)
	t.Cleanup(f.Close)
	return func(schema *batch.Schema) *File {
		mapping, err := convert.NewMapping(schema, convert.Options{})
		testserver.Check(t, errors.Join(err, f.Bind(mapping)))
		return f
	}
}

// spell returns the rows of a column of text, integers, or arrays and tuples of those.
func spell(c *batch.Column) (rows []string) {
	var parts [][]string
	for i := range c.Children {
		parts = append(parts, spell(&c.Children[i]))
	}
	values, start := c.Strings(), uint64(0)
	for row := range c.Len {
		switch kind := c.Type.Kind; {
		case kind == batch.String:
			rows = append(rows, string(values.Next()))
		case kind == batch.Int:
			rows = append(rows, fmt.Sprint(arrow.Int64Traits.CastFromBytes(c.Data)[row]))
		case kind == batch.Nullable && c.Data[row] == 1:
			rows = append(rows, "NULL")
		case kind == batch.Nullable:
			rows = append(rows, parts[0][row])
		case kind == batch.Tuple:
			rows = append(rows, "("+parts[0][row]+" "+parts[1][row]+")")
		default:
			rows, start = append(rows, fmt.Sprint(parts[0][start:c.Ends[row]])), c.Ends[row]
		}
	}
	return rows
}

type layoutCase struct {
	array  arrow.Array
	column *batch.Type
	want   string
}

func layouts(t testing.TB) []layoutCase {
	const lists, spelledLists = `[[1, 2], null, [], [3, null], [4, 5]]`, "[1 2]|NULL|[]|[3 NULL]|[4 5]"
	const words, spelledWords = `["a", null, "", "longer than twelve bytes", "a"]`, "a|NULL||longer than twelve bytes|a"
	numbers := of(batch.Array, of(batch.Nullable, integer))
	pair := of(batch.Tuple, text, integer)
	members := []arrow.Field{{Name: "n", Type: int64s, Nullable: true}, {Name: "s", Type: texts, Nullable: true}}
	const unions, codes = `[[3, 1], [7, "x"], [3, null], [3, 2], [7, "y"]]`, "1|x|NULL|2|y"
	// These views overlap and run backwards.
	views := array.NewListViewData(array.NewData(arrow.ListViewOf(int64s), 5, []*memory.Buffer{
		nil, memory.NewBufferBytes(arrow.Int32Traits.CastToBytes([]int32{2, 0, 1, 3, 0})), memory.NewBufferBytes(arrow.Int32Traits.CastToBytes([]int32{1, 3, 1, 0, 1})),
	}, []arrow.ArrayData{parse(t, int64s, "[7, 8, 9]").Data()}, 0, 0))
	return []layoutCase{
		{parse(t, arrow.FixedWidthTypes.Boolean, `[true, null, false, true, true]`), text, "true|NULL|false|true|true"},
		{parse(t, arrow.BinaryTypes.LargeString, words), text, spelledWords},
		{parse(t, arrow.BinaryTypes.StringView, words), text, spelledWords},
		{parse(t, &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint16, ValueType: texts}, words), text, spelledWords},
		{parse(t, arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int16, int64s), `[1, 1, null, 2, 2]`), integer, "1|1|NULL|2|2"},
		{parse(t, arrow.ListOf(int64s), lists), numbers, spelledLists},
		{parse(t, arrow.LargeListViewOf(int64s), lists), numbers, spelledLists},
		{views, numbers, "[9]|[7 8 9]|[8]|[]|[7]"},
		{parse(t, arrow.FixedSizeListOf(2, int64s), `[[1, 2], null, [0, 0], [3, null], [4, 5]]`), numbers, "[1 2]|NULL|[0 0]|[3 NULL]|[4 5]"},
		{parse(t, arrow.StructOf(members...), `[{"n": 1, "s": "x"}, null, {"n": 2}, {"s": "\""}, {}]`), text,
			`{"n":1,"s":"x"}|NULL|{"n":2,"s":null}|{"n":null,"s":"\""}|{"n":null,"s":null}`},
		{parse(t, arrow.MapOf(texts, int64s), `[[{"key": "a", "value": 1}], null, [], [{"key": "b", "value": 2}, {"key": "c", "value": 3}], []]`),
			of(batch.Array, pair), "[(a 1)]|NULL|[]|[(b 2) (c 3)]|[]"},
		{parse(t, arrow.SparseUnionOf(members, []arrow.UnionTypeCode{3, 7}), unions), text, codes},
		{parse(t, arrow.DenseUnionOf(members, []arrow.UnionTypeCode{3, 7}), unions), text, codes},
		{parse(t, arrow.FixedWidthTypes.DayTimeInterval, `[{"days": -1, "milliseconds": 1500}, null, null, null, null]`), text, "P0M-1DT1.500000000S|NULL|NULL|NULL|NULL"},
	}
}

func TestEverySliceOfEveryLayout(t *testing.T) {
	for _, c := range layouts(t) {
		whole := records(c.array)
		d, err := NewDecoder(table(of(batch.Nullable, c.column)), whole.Schema(), convert.Options{})
		testserver.Check(t, err)
		for end := range c.array.Len() + 1 {
			for start := range end + 1 {
				result, err := d.Decode(whole.NewSlice(int64(start), int64(end)))
				testserver.Check(t, err)
				if got, want := spell(&result.Block.Columns[0]), strings.Split(c.want, "|")[start:end]; !slices.Equal(got, want) {
					t.Errorf("%s, rows %d to %d: got %q, want %q", c.array.DataType(), start, end, got, want)
				}
				result.Block.Release()
			}
		}
	}
}

func TestColumnsAreTheMappedFile(t *testing.T) {
	const numbers = "[1, 2, 3]"
	r := records(
		parse(t, int64s, "[1, null, 3]"), parse(t, arrow.PrimitiveTypes.Uint8, numbers), parse(t, arrow.PrimitiveTypes.Float32, numbers),
		parse(t, arrow.PrimitiveTypes.Date32, numbers), parse(t, arrow.FixedWidthTypes.Timestamp_us, numbers),
		parse(t, &arrow.Decimal128Type{Precision: 30, Scale: 2}, `["1", "2", "3"]`), parse(t, &arrow.FixedSizeBinaryType{ByteWidth: 1}, `["YQ==", "Yg==", "Yw=="]`),
		parse(t, arrow.ListOf(int64s), "[[1], [], [2]]"), parse(t, texts, `["x", "", "yz"]`),
	)
	schema := table(
		of(batch.Nullable, integer), &batch.Type{Kind: batch.UInt, Width: 1}, &batch.Type{Kind: batch.Float, Width: 4},
		&batch.Type{Kind: batch.Date, Width: 4, Max: 9}, &batch.Type{Kind: batch.Timestamp, Width: 8, Scale: 6, Max: 9, Zone: time.UTC},
		&batch.Type{Kind: batch.Decimal, Width: 16, Precision: 30, Scale: 2}, &batch.Type{Kind: batch.FixedString, Width: 1},
		of(batch.Array, integer), text,
	)
	file, err := os.Create(filepath.Join(t.TempDir(), "in.arrow"))
	testserver.Check(t, err)
	defer file.Close()
	w, err := ipc.NewFileWriter(file, ipc.WithSchema(r.Schema()))
	testserver.Check(t, errors.Join(err, w.Write(r), w.Close()))
	mapping, err := mapped.Map(file)
	testserver.Check(t, err)
	t.Cleanup(mapping.Close)

	for _, data := range [][]byte{mapping.Data, streamOf(t, r)} {
		f, err := OpenBytes(data)
		bound(t, f, err)(schema).Lend = true
		run, err := f.Next(3, false)
		testserver.Check(t, err)
		result, err := run.Decode(false)
		testserver.Check(t, err)
		for i, column := range result.Block.Columns {
			if len(column.Children) > 0 {
				column = column.Children[0]
			}
			if at := uintptr(unsafe.Pointer(&column.Data[0])) - uintptr(unsafe.Pointer(&data[0])); at >= uintptr(len(data)) {
				t.Errorf("the column of %s is a copy", r.Column(i).DataType())
			}
		}
		result.Block.Release()
		run.Release()
	}

	f, err := OpenBytes(mapping.Data)
	run, err := bound(t, f, err)(schema).Next(3, false)
	testserver.Check(t, errors.Join(err, file.Truncate(0)))
	_, hashErr := run.Hash()
	if _, err := run.Decode(false); !errors.Is(err, mapped.ErrChanged) || !errors.Is(hashErr, mapped.ErrChanged) {
		t.Errorf("once the file is truncated, hashing gives %v and decoding %v", hashErr, err)
	}
}

func TestHugeCompressedBatchStaysOffTheHeap(t *testing.T) {
	const rows = heapPerBatch/8 + 1000
	values := make([]int64, rows)
	values[rows-1] = 7
	column := array.NewInt64Data(array.NewData(int64s, rows, []*memory.Buffer{nil, memory.NewBufferBytes(arrow.Int64Traits.CastToBytes(values))}, nil, 0, 0))
	f, err := OpenStream(bytes.NewReader(streamOf(t, records(column), ipc.WithLZ4())))
	bound(t, f, err)(table(of(batch.Nullable, integer)))
	for left := rows; left > 0; {
		run, err := f.Next(math.MaxInt32, false)
		testserver.Check(t, err)
		if left -= run.Rows(); run.Rows() > 1<<18 || len(f.allocator.spilled) != 1 {
			t.Fatalf("a run has %d rows, and %d buffers are backed by files", run.Rows(), len(f.allocator.spilled))
		}
		if left == 0 && string(run.AppendJSON(nil, run.Rows()-1)) != `{"a":7}` {
			t.Error("the last row is wrong")
		}
		run.Release()
	}
	if _, err := f.Next(1, false); !errors.Is(err, io.EOF) || len(f.allocator.spilled) != 0 {
		t.Errorf("at the end: %v, with %d buffers left", err, len(f.allocator.spilled))
	}
}

func decodeMessages(t testing.TB, schema *batch.Schema, values ...[]byte) convert.Result {
	messages := &sources.Messages{}
	for _, value := range values {
		start := uint32(len(messages.Data))
		messages.Data = append(messages.Data, value...)
		messages.List = append(messages.List, sources.Message{Value: sources.Span{Start: start, End: uint32(len(messages.Data))}, NullValue: value == nil})
	}
	newDecoder, err := Messages{}.Compile(schema, convert.Options{IgnoreExtra: true})
	testserver.Check(t, err)
	result, err := newDecoder().DecodeMessages(messages)
	testserver.Check(t, err)
	return result
}

func TestMessages(t *testing.T) {
	one := streamOf(t, records(parse(t, int64s, "[1, 2]")))
	result := decodeMessages(t, table(integer, of(batch.Nullable, text)),
		one,
		streamOf(t, records(parse(t, texts, `["3"]`), parse(t, texts, `["x"]`), parse(t, texts, `["extra"]`)), ipc.WithZstd()),
		streamOf(t, records(parse(t, int64s, "[4, null]"))), // one bad row rejects its message
		nil,
		slices.Concat(one, one[:len(one)-12]), // and so does damage after good rows
		streamOf(t, records(parse(t, arrow.ListOf(int64s), "[[1]]"))),
		[]byte("{}"),
		slices.Concat(one, one),
	)
	var rejected []uint32
	for _, reject := range result.Rejects {
		rejected = append(rejected, reject.Origin.Record)
	}
	got := fmt.Sprint(spell(&result.Block.Columns[0]), spell(&result.Block.Columns[1]), result.Block.Absences[1].Count, rejected, result.Tombstones, result.NewFields)
	if want := "[1 2 3 1 2 1 2] [NULL NULL x NULL NULL NULL NULL] 6 [2 4 5 6] 1 [c]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzMessage(f *testing.F) {
	for _, c := range layouts(f) {
		f.Add(streamOf(f, records(c.array)))
	}
	var file, deltas bytes.Buffer
	dictionary := &arrow.DictionaryType{IndexType: int64s, ValueType: texts}
	first, grown := records(parse(f, dictionary, `["a"]`)), records(parse(f, dictionary, `["a", "b"]`))
	w, err := ipc.NewFileWriter(&file, ipc.WithSchema(first.Schema()), ipc.WithLZ4())
	growing := ipc.NewWriter(&deltas, ipc.WithSchema(first.Schema()), ipc.WithDictionaryDeltas(true))
	testserver.Check(f, errors.Join(err, w.Write(grown), w.Close(), growing.Write(first), growing.Write(grown), growing.Close()))
	f.Add(file.Bytes())
	f.Add(deltas.Bytes())
	schema := table(of(batch.Nullable, text))
	f.Fuzz(func(t *testing.T, value []byte) {
		block := decodeMessages(t, schema, value).Block
		if got := len(spell(&block.Columns[0])); got != block.Rows() {
			t.Errorf("%d values for %d rows", got, block.Rows())
		}
		block.Release()
	})
}
