package stream

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/convert"
	"millrace/internal/testserver"
)

func (r *rig) onClickHouse() bool { return strings.HasPrefix(r.To, "clickhouse") }

func (r *rig) widen(column string) {
	if r.onClickHouse() {
		r.sql("ALTER TABLE t MODIFY COLUMN " + column + " bigint")
	} else {
		r.sql("ALTER TABLE t ALTER COLUMN " + column + " TYPE bigint")
	}
}

func (r *rig) expectReload(loaded, left int) {
	r.t.Helper()
	reports, err := Reload(r.t.Context(), r.Options)
	if err != nil || reports[0].Loaded != loaded || reports[0].Left != left {
		r.t.Fatalf("got %+v, %v; want %d loaded and %d left", reports, err, loaded, left)
	}
}

func TestReload(t *testing.T) {
	onBoth(t, 2, "id smallint, k text, h text, o bigint, CONSTRAINT odd CHECK (id % 2 = 1)", func(r *rig) {
		r.Convert.Columns = map[string]convert.Source{
			"k": {Kind: convert.FromKey}, "h": {Kind: convert.FromHeader, Text: "h"}, "o": {Kind: convert.FromOffset},
		}
		var records []*kgo.Record
		for i := range 6000 {
			records = append(records, &kgo.Record{
				Partition: int32(i % 2), Key: fmt.Appendf(nil, "k%d", i), Value: fmt.Appendf(nil, `{"id":%d}`, 40001+2*i),
				Headers: []kgo.RecordHeader{{Key: "\xff"}, {Key: "h", Value: []byte("it's")}}, Timestamp: time.Now(),
			})
		}
		records[10].Value, records[11].Value, records[11].Key = []byte(`{"id":40000}`), []byte("\x00\xff"), []byte("\x00")
		r.records(records...)
		r.drain()
		r.expectReload(0, 6000)

		r.widen("id")
		if r.onClickHouse() {
			r.sql("CREATE TABLE saved ENGINE = Memory AS SELECT * FROM t_rejects")
		}
		r.expectReload(5998, 2)
		r.expectReload(0, 2)
		if r.onClickHouse() {
			// As if the first run had stored its last rows and failed before deleting anything.
			r.sql("INSERT INTO t_rejects SELECT * FROM saved WHERE kafka_offset != 5")
			r.expectReload(5998, 2)
		}
		r.expect("SELECT count(*), count(DISTINCT id) FROM t", "5998 5998")
		r.expect("SELECT k, o FROM t WHERE id = 40015 AND h = 'it''s'", "k7 3")
		r.expect("SELECT kafka_partition, kafka_offset, length(kafka_value) FROM t_rejects ORDER BY 1", "0 5 12,1 5 2")
	})
}

func TestAnotherTableIsNotTakenForTheRejects(t *testing.T) {
	r := onPostgreSQL(t, 1, "id integer")
	r.sql("CREATE TABLE t_rejects (id integer)")
	_, err := Check(t.Context(), r.Options)
	r.expectError(err, "t_rejects", "dead_letter_topic")
	r.sql("DROP TABLE t_rejects")
	r.drain()
	r.sql("ALTER TABLE t_rejects ADD COLUMN reviewed boolean NOT NULL DEFAULT false")
	r.produce("bad")
	testserver.Check(t, r.tryDrain())
	r.expect("SELECT count(*) FROM t_rejects WHERE NOT reviewed", "1")
}
