package main

import (
	"bytes"
	"os"
	"path"
	"strings"
	"testing"

	"millrace/bench/workload"
	"millrace/convert"
	"millrace/internal/destination"
	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/sink"
)

// BenchmarkDecode cuts and converts each workload on one core, a chunk at a time.
func BenchmarkDecode(b *testing.B) {
	for _, c := range cases {
		_, extension, _ := strings.Cut(c.name, ".")
		format := map[string]convert.Format{"csv": convert.CSV, "tsv": convert.TSV, "jsonl": convert.JSON}[extension]
		if format == 0 || !strings.HasSuffix(c.name, "/"+c.workload.Table+"."+extension) || strings.HasPrefix(c.name, "postgres") {
			continue
		}
		b.Run(path.Base(c.name), func(b *testing.B) {
			w := workload.Workload{Table: c.workload.Table, Rows: c.workload.Rows / 40}
			file, err := w.File(b.TempDir(), extension)
			testserver.Check(b, err)
			data, err := os.ReadFile(file)
			testserver.Check(b, err)
			if format != convert.JSON {
				_, data, _ = bytes.Cut(data, []byte("\n"))
			}
			plan := planFor(b, w, format)
			decoder, chunk := plan.NewDecoder(), make([]byte, 256<<10)
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				rows := 0
				for rest := data; len(rest) > 0; {
					size := copy(chunk, rest)
					if size < len(rest) {
						size = plan.Cut(chunk)
					}
					result := decoder.Decode(chunk[:size])
					rows, rest = rows+result.Block.Rows(), rest[size:]
					result.Block.Release()
				}
				if rows != w.Rows {
					b.Fatalf("decoded %d rows of %d", rows, w.Rows)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*w.Rows), "ns/row")
		})
	}
}

func planFor(b *testing.B, w workload.Workload, format convert.Format) *convert.Plan {
	server := chtest.NewDatabase(b)
	server.Query(b, w.ClickHouseTable())
	db, err := destination.Open(b.Context(), server.URL)
	testserver.Check(b, err)
	table, err := db.Table(b.Context(), w.Table, sink.TableOptions{})
	testserver.Check(b, err)
	testserver.Check(b, db.Close())
	plan, err := convert.Compile(table.Schema(), convert.Options{Format: format})
	testserver.Check(b, err)
	return plan
}
