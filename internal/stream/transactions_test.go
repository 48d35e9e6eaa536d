package stream

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testserver"
	"millrace/internal/testserver/kafkatest"
	"millrace/internal/testserver/pgtest"
	"millrace/sink"
	"millrace/sink/pgcopy"
)

func TestTheTableOfOffsetsIsTheTruth(t *testing.T) {
	for name, server := range map[string]*pgtest.Server{"18": pgtest.Shared(t, pgtest.V18), "PgBouncer": pgtest.SharedBouncer(t)} {
		t.Run(name, func(t *testing.T) {
			db := server.NewDatabase(t)
			r := newRig(t, kafkatest.Shared(t), 1, db.URL, db.Do)
			r.sql("CREATE TABLE t (id integer)")
			r.ids(0, 4)
			r.drain()
			// Kafka behind, as after a crash between the two commits.
			r.reset(map[int32]int64{0: 1}, followsNote)
			r.drain()
			r.expect("SELECT id FROM t ORDER BY id", "0,1,2,3")
			// Kafka ahead, as after the database is restored from a backup.
			r.sql("DELETE FROM t WHERE id >= 2; UPDATE _millrace_offsets SET next_offset = 2")
			r.drain()
			r.expect("SELECT id FROM t ORDER BY id", "0,1,2,3")

			r.sql("UPDATE _millrace_offsets SET format_version = 2")
			r.expectError(r.tryDrain(), "format 2", "upgrade")
		})
	}
}

func TestOffsetsOutliveTheGroupButNotTheTopic(t *testing.T) {
	r := onPostgreSQL(t, 1, "id integer")
	r.ids(0, 2)
	r.drain()
	r.forgetGroup()
	r.ids(2, 3)
	r.drain()
	r.expect("SELECT id FROM t ORDER BY id", "0,1,2")

	r.recreateTopic()
	r.ids(3, 8)
	r.expectError(r.tryDrain(), "created again")
	r.reset(map[int32]int64{0: 0}, "")
	r.drain()
	r.expect("SELECT id FROM t ORDER BY id", "0,1,2,3,4,5,6,7")
}

func TestStaleOffsetsAreRefused(t *testing.T) {
	ctx := t.Context()
	db, err := pgcopy.Open(ctx, pgtest.NewDatabase(t).URL)
	testserver.Check(t, err)
	defer db.Close()
	_, err = db.Exec(ctx, "CREATE TABLE t (id integer)")
	testserver.Check(t, err)
	table, err := db.Table(ctx, "t", sink.TableOptions{})
	testserver.Check(t, err)
	keeper := table.(sink.OffsetKeeper)
	_, err = keeper.Offsets(ctx, "g")
	testserver.Check(t, err)
	for i, tc := range []struct {
		version int64
		want    error
	}{{0, nil}, {0, sink.ErrOvertaken}, {1, nil}, {1, sink.ErrOvertaken}} {
		err := db.Transact(ctx, func(tx *pgcopy.Tx) error {
			return keeper.SetOffsets(ctx, tx, "g", []sink.Offset{{Topic: "t", Next: 7, Version: tc.version}})
		})
		if !errors.Is(err, tc.want) {
			t.Errorf("step %d: got %v, want %v", i, err, tc.want)
		}
	}
}

func TestUpsertsAndDeletesEndInTheLastState(t *testing.T) {
	r := onPostgreSQL(t, 4, "id integer PRIMARY KEY, v integer CHECK (v >= 0)")
	r.Write.Upsert, r.DeleteTombstones, r.BatchRows, r.Lanes = true, true, 100, 2
	random, want := rand.New(rand.NewPCG(5, 6)), map[int]int{}
	for range 3 {
		var records []*kgo.Record
		for v := range 1000 {
			id := random.IntN(100)
			record := &kgo.Record{Partition: int32(id % 4), Key: fmt.Appendf(nil, `{"id":%d}`, id)}
			switch kind := random.IntN(100); {
			case kind < 25:
				delete(want, id)
			case kind == 25:
				record.Value = fmt.Appendf(nil, `{"id":%d,"v":-1}`, id)
			default:
				record.Value, want[id] = fmt.Appendf(nil, `{"id":%d,"v":%d}`, id, v), v
			}
			records = append(records, record)
		}
		r.records(records...)
		r.drain()
	}
	var rows []string
	for _, id := range slices.Sorted(maps.Keys(want)) {
		rows = append(rows, fmt.Sprint(id, want[id]))
	}
	r.expect("SELECT id, v FROM t ORDER BY id", strings.Join(rows, ","))
}

func TestUniqueKeysAndSerializationFailures(t *testing.T) {
	r := onPostgreSQL(t, 1, "id integer UNIQUE DEFERRABLE INITIALLY DEFERRED")
	// A sequence outlives the rollback, so only the first two rows ever tried fail.
	r.sql(`CREATE SEQUENCE tries;
		CREATE FUNCTION flaky() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			CASE nextval('tries') WHEN 1 THEN RAISE serialization_failure; WHEN 2 THEN RAISE deadlock_detected; ELSE END CASE;
			RETURN NEW; END $$;
		CREATE TRIGGER flaky BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION flaky()`)
	r.produce(`{"id":1}`, `{"id":2}`, `{"id":1}`, `{"id":3}`)
	r.drain()
	r.expect("SELECT id FROM t ORDER BY id", "1,2,3")
	r.expect("SELECT kafka_offset, error_reason FROM t_rejects", "2 refused")
	if n := r.heard.now().retries["unavailable"]; n != 2 {
		t.Errorf("%d retries", n)
	}
}
