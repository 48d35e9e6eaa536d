package pgcopy

import (
	"fmt"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/convert"
	"millrace/internal/testserver"
	"millrace/internal/testserver/pgtest"
	"millrace/sink"
)

// A sample is a table and a block of one row many times over.
type sample struct{ name, columns, csv string }

var samples = []sample{
	{"trips", `a int2, b timestamp, c timestamp, d int2, e float8, f float8, g float8, h int2, i text, j int, k int, l text,
		m numeric(9,2), n numeric(9,2), o numeric(9,2), p numeric(9,2), q numeric(9,2)`,
		"1,2026-01-01 00:00:04,2026-01-01 00:10:04,2,1.5,-73.9,40.7,1,N,161,236,card,12.50,0.50,2.75,,15.75\n"},
	{"compound", "a uuid, b inet, c text[], d jsonb, e numeric, f numeric(30,4), g interval",
		`0cb662a7-6fba-4a17-7c95-5276e40b3154,67.192.151.1,"{a,b}",[1],12345.678,1.5,1 day` + "\n"},
}

const sampleRows = 20000

// encoder checks that the server stores the sample, and returns a function that
// encodes it again.
func (s sample) encoder(t testing.TB) (encode func(), size int64) {
	server := pgtest.NewDatabase(t)
	server.Query(t, "CREATE TABLE t ("+s.columns+")")
	db, err := Open(t.Context(), server.URL)
	testserver.Check(t, err)
	defer db.Close()
	found, err := db.Table(t.Context(), "t", sink.TableOptions{})
	testserver.Check(t, err)
	table, _ := found.(*Table)
	block := decodeText(t, table.schema, convert.Options{Format: convert.CSV}, strings.Repeat(s.csv, sampleRows)).Block
	rows := &batch.Batch{Blocks: []*batch.Block{block}}
	testserver.Check(t, table.Insert(t.Context(), rows))
	if got := server.Query(t, "SELECT count(*), count(DISTINCT t::text) FROM t"); got != fmt.Sprintf("%d\t1", sampleRows) {
		t.Fatalf("stored %s", got)
	}
	var buffer []byte
	packet := make([]byte, 64<<10)
	run := func() (total int64) {
		stream := newCopyStream(t.Context(), table, table.divide(wholeBatch(rows)).shapes[0], buffer)
		for n, err := stream.Read(packet); err == nil; n, err = stream.Read(packet) {
			total += int64(n)
		}
		buffer = stream.stop()
		return total
	}
	size = run()
	return func() {
		if total := run(); total != size || (total-int64(len(copyHeader+copyTrailer)))%sampleRows != 0 {
			t.Fatalf("encoded %d bytes, and %d before", total, size)
		}
	}, size
}

func TestCopyAllocatesNothingPerRow(t *testing.T) {
	for _, s := range samples {
		encode, _ := s.encoder(t)
		if allocations := testing.AllocsPerRun(3, encode); allocations > sampleRows/100 {
			t.Errorf("%s: %v allocations for %d rows", s.name, allocations, sampleRows)
		}
	}
}

func BenchmarkCopy(b *testing.B) {
	for _, s := range samples {
		b.Run(s.name, func(b *testing.B) {
			encode, size := s.encoder(b)
			b.SetBytes(size)
			b.ReportAllocs()
			for b.Loop() {
				encode()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/sampleRows, "ns/row")
		})
	}
}
