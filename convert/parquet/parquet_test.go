package parquet

import (
	"bytes"
	"errors"
	"io"
	"math"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"millrace/batch"
	"millrace/convert"
	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
)

// The values of files from other writers are checked through bulkload, against the databases.

// openAsText binds every field of a file to a text column.
func openAsText(data []byte) (*File, error) {
	f, err := Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	schema := &batch.Schema{}
	for _, name := range f.Names() {
		schema.Fields = append(schema.Fields, batch.Field{Name: name, Type: &batch.Type{Kind: batch.String}, HasDefault: true})
	}
	mapping, err := convert.NewMapping(schema, convert.Options{})
	if err == nil {
		err = f.Bind(mapping)
	}
	return f, err
}

// read shows each run's block to visit.
func read(data []byte, visit func(*batch.Block) bool) error {
	f, err := openAsText(data)
	if err != nil {
		return err
	}
	defer f.Close()
	for more := true; err == nil && more; {
		var run convert.Run
		var result convert.Result
		if run, err = f.Next(f.mapping.Schema.BlockRows(), false); err != nil {
			break
		}
		if result, err = run.Decode(false); err == nil {
			more = visit(result.Block)
			result.Block.Release()
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// emptyPools takes two collections, since a pool keeps its contents through one.
func emptyPools() {
	runtime.GC()
	runtime.GC()
}

func TestMemoryDoesNotGrowWithARowGroup(t *testing.T) {
	// One field is 150 MB in many pages, and the other as much from a dictionary of one value.
	const rows = 150_000
	data := chtest.NewDatabase(t).Export(t, `SELECT leftPad(toString(number), 1000) AS plain, repeat('x', 1000) AS repeated FROM numbers(150000)
		SETTINGS output_format_parquet_row_group_size_bytes = 1e9, max_threads = 1`, "Parquet")
	if f, _ := Open(bytes.NewReader(data), int64(len(data))); len(f.groups) != 1 {
		t.Fatalf("the file has %d row groups", len(f.groups))
	}
	emptyPools()
	var seen, size int
	var memory runtime.MemStats
	testserver.Check(t, read(data, func(b *batch.Block) bool {
		seen, size = seen+b.Rows(), size+len(b.Columns[0].Data)+len(b.Columns[1].Data)
		if runtime.ReadMemStats(&memory); memory.HeapAlloc > 64<<20 {
			t.Fatalf("the heap holds %d MiB after %d rows", memory.HeapAlloc>>20, seen)
		}
		return true
	}))
	if seen != rows || size != 2000*rows {
		t.Errorf("read %d rows and %d bytes", seen, size)
	}
}

func TestParallelRunsShareALongPage(t *testing.T) {
	// Runs of one index alternate with packed ones and nulls.
	const rows = 60_000
	data := chtest.NewDatabase(t).Export(t, `SELECT if(number % 11 = 0, NULL, if(number % 500 < 200, 7, number % 300)) AS n
		FROM numbers(60000) SETTINGS max_threads = 1`, "Parquet")
	f, err := openAsText(data)
	testserver.Check(t, err)
	defer f.Close()
	var decoders sync.WaitGroup
	defer decoders.Wait()
	for first := 0; first < rows; first += 3001 {
		run, err := f.Next(3001, true)
		testserver.Check(t, err)
		decoders.Go(func() {
			result, err := run.Decode(false)
			if err != nil || result.Block.Rows() != min(3001, rows-first) {
				t.Errorf("the run from row %d is short: %v", first, err)
				return
			}
			values := result.Block.Columns[0].Strings()
			for row := first; row < first+result.Block.Rows(); row++ {
				want := strconv.Itoa(row % 300)
				if row%11 == 0 {
					want = ""
				} else if row%500 < 200 {
					want = "7"
				}
				if got := values.Next(); string(got) != want {
					t.Errorf("row %d is %q, want %q", row, got, want)
					return
				}
			}
		})
	}
}

func TestDamageIsFound(t *testing.T) {
	data := chtest.NewDatabase(t).Export(t, `SELECT concat('value ', number) AS s FROM numbers(100)
		SETTINGS output_format_parquet_compression_method = 'none', output_format_parquet_write_checksums = 1`, "Parquet")
	const hundred, ninetyNine = "\x16\xc8\x01", "\x16\xc6\x01" // a count in the footer
	const groups = "\x19\x1c"                                  // what follows the file's own count
	for _, c := range []struct {
		old, new string
		times    int
		want     string
	}{
		{"value 42", "value 24", 1, "fails its checksum"},
		{hundred + groups, ninetyNine + groups, 1, "footer counts 99 rows, but its row groups have 100"},
		{hundred, ninetyNine, math.MaxInt, "has more rows than its row group"},
		{hundred, "\x16\xca\x01", math.MaxInt, "damaged"},
		{mark, encryptedMark, 2, "encrypted"},
	} {
		err := read(bytes.Replace(data, []byte(c.old), []byte(c.new), c.times), func(*batch.Block) bool { return true })
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestIs(t *testing.T) {
	if Is([]byte("PAR1,PAR2\n1,2\n")) || Is([]byte("PARENT\tCHILD\r\n")) || !Is([]byte("PAR1\x15\x04")) {
		t.Error("text that starts with the mark is not Parquet, and a page header is")
	}
}

func FuzzFile(f *testing.F) {
	db := chtest.NewDatabase(f)
	for _, values := range []string{
		"number, toString(number), number % 2 = 0", "if(number % 3, toDecimal64(number, 2), NULL), toInt8(number % 2)",
		"[[number], []], map('k', (number, 'v'))",
	} {
		f.Add(db.Export(f, "SELECT "+values+" FROM numbers(20) SETTINGS output_format_parquet_compression_method = 'none', output_format_parquet_write_checksums = 0, "+
			"output_format_parquet_write_bloom_filter = 0, output_format_parquet_write_page_index = 0", "Parquet"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = read(data, func(b *batch.Block) bool { // any error will do, if the rows before it are whole
			for _, column := range b.Columns {
				if column.Len != b.Rows() {
					t.Errorf("%d values for %d rows", column.Len, b.Rows())
				}
			}
			return false
		})
	})
}
