package load

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/internal/testserver"
	"millrace/sources/file"
)

func TestShortRecordsForAWideTableMakeSmallBlocks(t *testing.T) {
	schema := &batch.Schema{}
	for i := range 500 {
		schema.Fields = append(schema.Fields, batch.Field{Name: fmt.Sprint("c", i), Type: nullable(batch.String)})
	}
	long := strings.Repeat("x", 400<<10)
	for name, text := range map[string]string{
		"a.json": `{"c1":"` + long + `"}` + strings.Repeat(`{"c1":"a"}`, 20000),
		"a.csv":  "c1\n" + long + "\n" + strings.Repeat("a\n", 20000),
	} {
		l := &loader{schema: schema, blockRows: schema.BlockRows(), Options: Options{Tuning: Tuning{ChunkBytes: chunkBytes}}}
		source := file.Pipe(name, strings.NewReader(text))
		f, err := l.openFile(t.Context(), &source)
		testserver.Check(t, err)
		var w worker
		total := 0
		for {
			j, err := f.next(&w, bound{})
			if errors.Is(err, io.EOF) {
				break
			}
			testserver.Check(t, err)
			if j.decode(&w); j.rows() > l.blockRows {
				t.Fatalf("%s: a block has %d rows, and the limit is %d", name, j.rows(), l.blockRows)
			}
			total += j.rows()
			j.Release()
		}
		if total != 20001 || f.content.IsOpen() {
			t.Errorf("%s: got %d rows; open at the end: %t", name, total, f.content.IsOpen())
		}
	}
}

func FuzzParseMarks(f *testing.F) {
	f.Add("10:ff =ab 20:0 as {}")
	f.Fuzz(func(t *testing.T, text string) {
		marks, _, _ := parseMarks(text)
		var end int64
		for _, mark := range marks {
			if mark.end <= end {
				t.Fatalf("%q gives pieces out of order", text)
			}
			end = mark.end
		}
	})
}
