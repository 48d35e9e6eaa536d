package parquet

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
)

func TestLargePagesStayOutOfTheHeap(t *testing.T) {
	data := chtest.NewDatabase(t).Export(t, `SELECT leftPad(toString(number), 1000) AS a, a AS b, a AS c, a AS d FROM numbers(60000)
		SETTINGS output_format_parquet_row_group_size_bytes = 1e9, output_format_parquet_data_page_size = 1e8,
		output_format_parquet_max_dictionary_size = 0, max_threads = 1`, "Parquet")
	rows := 0
	var memory runtime.MemStats
	testserver.Check(t, read(data, func(b *batch.Block) bool {
		if rows == 0 {
			emptyPools()
			runtime.ReadMemStats(&memory)
		}
		values := b.Columns[3].Strings()
		for range b.Rows() {
			if got := strings.TrimSpace(string(values.Next())); got != strconv.Itoa(rows) {
				t.Fatalf("row %d is %q", rows, got)
			}
			rows++
		}
		return true
	}))
	if heap := memory.HeapAlloc >> 20; rows != 60000 || heap < 64 || heap > 192 {
		t.Errorf("read %d rows, with %d MiB of four 57 MiB pages in the heap", rows, heap)
	}
}

func TestFilesPastALimitAreRefused(t *testing.T) {
	db := chtest.NewDatabase(t)
	for want, value := range map[string]string{
		"more than 64 deep": strings.Repeat("tuple(", 70) + "1" + strings.Repeat(")", 70),
		"more than 256 MiB": "repeat(repeat('x', 1000000), 270 + number)",
	} {
		data := db.Export(t, "SELECT "+value+" AS a FROM numbers(1)", "Parquet")
		if err := read(data, func(*batch.Block) bool { return true }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
