package pgcopy

import (
	"fmt"
	"strings"
	"testing"
	"time"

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
	{"lineitem", `a int8, b int, c int, d int, e numeric(15,2), f numeric(15,2), g numeric(15,2), h numeric(15,2),
		i char(1), j char(1), k date, l date, m date, n text, o text, p text`,
		"7,1799066,40782,1,43,38790.67,0.09,0.06,R,O,2023-04-13,2023-05-09,2023-05-09,DELIVER IN PERSON,SHIP,the north before pallets\n"},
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
	packet := make([]byte, 64<<10)
	run := func() (total int64) {
		stream := newCopyStream(t.Context(), table, table.divide(wholeBatch(rows)).shapes[0], func() {})
		for n, err := stream.Read(packet); err == nil; n, err = stream.Read(packet) {
			total += int64(n)
		}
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

// Values of every size meet the ends of tiles, blocks, runs and packets at every place.
func TestCopyOfUnevenRows(t *testing.T) {
	f := on15(t)
	table := f.create(`CREATE TABLE t (id int, s text, n numeric(18,3), list text[], doc jsonb, d int DEFAULT -1);
		CREATE VIEW theirs AS SELECT id,
			CASE WHEN id % 5 > 0 THEN repeat('x', CASE WHEN id % 997 = 1 THEN 100000 ELSE id % 70 END) END AS s,
			CASE WHEN id % 7 > 0 THEN ((id % 101 - 50) * 10::numeric ^ (id % 16 - 3))::numeric(18,3) END AS n,
			CASE WHEN id % 11 > 0 THEN ARRAY(SELECT nullif(i % 9, 0)::text
				FROM generate_series(1, CASE WHEN id % 499 = 1 THEN 5000 ELSE id % 4 END) i) END AS list,
			CASE WHEN id % 3 > 0 THEN jsonb_build_array(id) END AS doc,
			CASE WHEN id % 1000 < 900 AND id % 13 > 0 THEN id ELSE -1 END AS d
		FROM generate_series(0, 8999) id`)
	blocks := f.sql(`SELECT string_agg(replace(row_to_json(theirs)::text, ',"d":-1', ''), ' ') FROM theirs GROUP BY id / 4000`)
	f.insert(table, strings.Split(blocks, "\n")...)
	f.want("SELECT count(*), count(*) FILTER (WHERE t::text = theirs::text) FROM t FULL JOIN theirs USING (id)", "9000|9000")
}

func TestLargeCopyWakesTheWALWriter(t *testing.T) {
	f := newFixture(t, pgtest.Shared(t, pgtest.V18))
	f.sql("CREATE TABLE t (v text)")
	f = f.as("INSERT ON t")
	row := `{"v":"` + strings.Repeat("x", wakeBytes) + `"}`
	const wakers = "SELECT count(*) FROM pg_stat_activity WHERE usename = current_database() || '_user' " +
		"AND state = 'idle' AND query LIKE '%pg_current_xact_id%'"
	insert := func(rows string) {
		f.insert(f.table("t", sink.TableOptions{}), rows)
		f.db.wal.busy.Lock() // waits for the waker
		defer f.db.wal.busy.Unlock()
	}

	f.sql("ALTER ROLE " + f.server.Name + "_user CONNECTION LIMIT 1")
	insert(row)
	f.want("SELECT sum(length(v)) FROM t", fmt.Sprint(wakeBytes))
	f.sql("ALTER ROLE " + f.server.Name + "_user CONNECTION LIMIT -1")
	f.db.wal.after = time.Time{}
	insert(`{"v":"small"}`)
	f.want(wakers, "0")

	// The transaction keeps its connection, so the waker must have another.
	table, tx := f.table("t", sink.TableOptions{}), f.begin()
	f.check(tx.Insert(t.Context(), table, f.rows(table, row)))
	f.db.wal.busy.Lock()
	defer f.db.wal.busy.Unlock()
	f.want(wakers, "1")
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
