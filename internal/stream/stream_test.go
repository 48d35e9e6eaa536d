package stream

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/convert"
	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/kafkatest"
	"millrace/sources/kafka"
)

func TestEachMessageIsRowsOrOneReject(t *testing.T) {
	onBoth(t, 2, "id integer, n smallint, CONSTRAINT positive CHECK (n > 0)", func(r *rig) {
		r.produce(
			`{"id":0,"n":1,"extra":1}`, `{"id":1,"n":1} {"id":2,"n":1}`,
			`{"id":3,"n":40000}`, `{"id":4,"n":1} {"id":5,"n":-1}`,
			`{"id":`, `{"id":6,"n":1,"extra":2}`)
		r.records(&kgo.Record{Key: []byte("gone")})
		r.drain()
		r.drain()
		r.expect("SELECT id FROM t ORDER BY id", "0,1,2,6")
		r.expect("SELECT kafka_partition, kafka_offset, error_reason FROM t_rejects ORDER BY 1, 2", "0 1 range,0 2 syntax,1 1 refused")
		r.expect(`SELECT kafka_offset, error_column FROM t_rejects WHERE kafka_value = '{"id":3,"n":40000}' AND kafka_key IS NULL`, "1 n")
		r.expect(`SELECT count(*) FROM t_rejects WHERE kafka_value = '{"id":4,"n":1} {"id":5,"n":-1}' AND kafka_timestamp IS NOT NULL`, "1")

		heard := r.heard.now()
		if got := heard.total; got.Messages != 7 || got.Rows != 4 || got.Tombstones != 1 || got.ExtraValues != 2 {
			r.t.Errorf("counts: %+v", got)
		}
		if want := map[string]int64{"range": 1, "syntax": 1, "refused": 1}; !maps.Equal(heard.rejects, want) {
			r.t.Errorf("rejects: %v", heard.rejects)
		}
		if n := strings.Count(heard.log, "field=extra"); n != 1 {
			r.t.Errorf("the extra field was logged %d times", n)
		}
		if status := r.status(); len(status.Intents) > 0 || status.Positions[0].Committed != 4 || status.Positions[1].Lag() != 0 {
			r.t.Errorf("status: %+v", status)
		}
	})
}

func TestOneInsertSpansPartitionsAndTablePartitions(t *testing.T) {
	db := chtest.NewDatabase(t)
	r := newRig(t, kafkatest.NewFake(t).Broker, 8, db.URL, db.Do)
	r.sql("CREATE TABLE t (id Int32) ENGINE = MergeTree PARTITION BY id % 120 ORDER BY id" + window)
	r.ids(0, 1000)
	r.FlushInterval, r.Lanes = time.Hour, 1
	r.drain()
	r.expect("SELECT count(), uniqExact(id) FROM t", "1000 1000")
	if n := r.heard.now().batches; n != 1 {
		t.Errorf("%d batches", n)
	}
}

func TestMorePartitionsThanAnIntentHolds(t *testing.T) {
	db := chtest.NewDatabase(t)
	r := newRig(t, kafkatest.NewFake(t).Broker, 700, db.URL, db.Do)
	r.sql("CREATE TABLE t (id Int32) ENGINE = MergeTree ORDER BY id" + window)
	r.ids(0, 2100)
	r.FlushInterval = time.Hour
	r.drain()
	r.expect("SELECT count(), uniqExact(id) FROM t", "2100 2100")
}

func TestStopStoresTheOpenBatch(t *testing.T) {
	r := onClickHouse(t, 1, "id Int32")
	r.ids(0, 10)
	r.FlushInterval, r.Budget = time.Hour, newStream(Options{}).Budget
	stop := r.start()
	r.waitFor("the messages to be read", func() bool { return r.Budget.Used() > kafka.DefaultBufferBytes })
	stop()
	r.expect("SELECT count() FROM t", "10")
	if used, lag := r.Budget.Used(), r.status().Positions[0].Lag(); used != 0 || lag != 0 {
		t.Errorf("%d bytes in use, and a lag of %d", used, lag)
	}
}

func TestTableMustDropRepeats(t *testing.T) {
	r := onClickHouse(t, 1, "id Int32")
	r.sql("CREATE TABLE copy (id Int32) ENGINE = MergeTree ORDER BY id")
	r.sql("CREATE MATERIALIZED VIEW v TO copy AS SELECT id FROM t")
	r.ids(0, 3)
	err := Run(t.Context(), nil, r.Options)
	r.expectError(err, "at-least-once")
	r.expect("SELECT count() FROM t", "0")

	r.AtLeastOnce = true
	r.drain()
	r.expect("SELECT count() FROM copy", "3")

	r.AtLeastOnce = false
	r.sql(regexp.MustCompile(`ALTER TABLE [^;]*`).FindString(err.Error()))
	r.ids(3, 5)
	r.drain()
	r.expect("SELECT count() FROM copy", "5")
}

func TestWaitsForTheDestination(t *testing.T) {
	server := chtest.New(t, chtest.Options{})
	db := server.NewDatabase(t)
	r := newRig(t, kafkatest.Shared(t), 2, db.URL, db.Do)
	r.start()
	stored := 0
	outage := func(cause string, begin, end func()) {
		before := r.heard.now().retries[cause]
		begin()
		r.ids(stored, stored+4)
		r.waitFor("a retry for "+cause, func() bool { return r.heard.now().retries[cause] > before })
		r.waitFor("the pipeline to be unready", func() bool { return !r.heard.now().ready })
		end()
		stored += 4
		r.await("SELECT count(), uniqExact(id) FROM t", fmt.Sprint(stored, stored))
		r.waitFor("the pipeline to be ready", func() bool { return r.heard.now().ready && r.heard.now().total.Rows >= int64(stored) })
	}
	run := func(sql string) func() { return func() { r.sql(sql) } }
	outage("missing", func() {}, run("CREATE TABLE t (id Int32) ENGINE = MergeTree ORDER BY id"+window))
	outage("missing", run("RENAME TABLE t TO away"), run("RENAME TABLE away TO t"))
	outage("unavailable", run("ALTER TABLE t MODIFY SETTING parts_to_throw_insert = 1"), run("ALTER TABLE t RESET SETTING parts_to_throw_insert"))
	outage("unavailable", server.Kill, func() { testserver.Check(t, server.Start()) })
	r.expect("SELECT count() FROM t_rejects", "0")
}

func TestTransactionsAndCompaction(t *testing.T) {
	r := onClickHouse(t, 1, "id Int32",
		"cleanup.policy=compact", "segment.ms=10", "min.cleanable.dirty.ratio=0", "delete.retention.ms=0")
	producer := r.topic.Broker.Client(t, kgo.TransactionalID(r.topic.Name))
	transact := func(end kgo.TransactionEndTry, key string, id int) {
		testserver.Check(t, producer.BeginTransaction())
		record := &kgo.Record{Topic: r.topic.Name, Key: []byte(key), Value: fmt.Appendf(nil, `{"id":%d}`, id)}
		testserver.Check(t, producer.ProduceSync(t.Context(), record).FirstErr())
		testserver.Check(t, producer.EndTransaction(t.Context(), end))
	}
	transact(kgo.TryCommit, "a", 1)
	transact(kgo.TryAbort, "b", -1)
	transact(kgo.TryCommit, "a", 2)
	transact(kgo.TryCommit, "c", 3)
	transact(kgo.TryAbort, "c", -2)
	r.waitFor("compaction", func() bool {
		transact(kgo.TryAbort, "roll", -3)
		reader := r.topic.Broker.Client(t, kgo.ConsumeTopics(r.topic.Name))
		defer reader.Close()
		return reader.PollRecords(t.Context(), 1).Records()[0].Offset > 0
	})
	r.waitFor("the last marker", func() bool { p := r.status().Positions[0]; return p.Stable == p.High })
	r.drain()
	r.expect("SELECT id FROM t ORDER BY id", "2,3")
	if lag := r.status().Positions[0].Lag(); lag != 0 {
		t.Errorf("lag %d", lag)
	}
}

func TestExpiredOffsets(t *testing.T) {
	onBoth(t, 1, "id integer", func(r *rig) {
		r.ids(0, 2)
		r.drain()
		r.ids(2, 7)
		var before kadm.Offsets
		before.AddOffset(r.topic.Name, 0, 5, -1)
		_, err := r.admin().DeleteRecords(r.t.Context(), before)
		testserver.Check(r.t, err)
		r.expectError(r.tryDrain(), "on_expired")
		r.SkipExpired = true
		r.drain()
		r.expect("SELECT id FROM t ORDER BY id", "0,1,5,6")
		if n := r.heard.now().skipped; n != 3 {
			r.t.Errorf("skipped %d", n)
		}
	})
}

func TestStartAndEnd(t *testing.T) {
	r := onClickHouse(t, 1, "id Int32")
	base := time.Now().Add(-time.Hour)
	minute := func(n int) time.Time { return base.Add(time.Duration(n) * time.Minute) }
	for id := range 6 {
		r.records(&kgo.Record{Timestamp: minute(id), Value: fmt.Appendf(nil, `{"id":%d}`, id)})
	}
	r.Start, r.End = Start{Time: minute(2)}, minute(4)
	testserver.Check(t, Run(t.Context(), nil, r.Options))
	r.expect("SELECT id FROM t ORDER BY id", "2,3")

	// "Latest" is fixed by the first run, and does not apply to a partition added since.
	r.Group.Name += "-latest"
	r.Start, r.End = Start{Latest: true}, time.Time{}
	r.drain()
	r.addPartition()
	r.ids(6, 8)
	r.drain()
	r.expect("SELECT id FROM t ORDER BY id", "2,3,6,7")
}

func (r *rig) addPartition() {
	_, err := r.admin().CreatePartitions(r.t.Context(), 1, r.topic.Name)
	testserver.Check(r.t, err)
	r.topic.Partitions++
	r.waitFor("the new partition", func() bool {
		status, err := Status(r.t.Context(), r.Options)
		return err == nil && len(status.Positions) == r.topic.Partitions
	})
}

func TestDeliberateRewindLoadsAgain(t *testing.T) {
	onBoth(t, 1, "id integer", func(r *rig) {
		r.produce(`{"id":0}`, `{"id":1}`, `bad`)
		r.drain()
		r.reset(map[int32]int64{0: 1}, "")
		r.drain()
		r.drain()
		r.expect("SELECT id FROM t ORDER BY id", "0,1,1")
		r.expect("SELECT count(*) FROM t_rejects", "2")
	})
}

func TestTopicsAreRoutedByName(t *testing.T) {
	r := onClickHouse(t, 1, "")
	broker, prefix := r.topic.Broker, r.topic.Name
	table := func(suffix string) string { return "in_" + topicToName.Replace(prefix+suffix) }
	create := func(name string) {
		r.sql("CREATE TABLE " + name + " (id Int32) ENGINE = MergeTree ORDER BY id" + window)
	}
	send := func(suffix, value string) {
		testserver.Check(t, broker.CreateTopic(prefix+suffix, 1))
		(&kafkatest.Topic{Broker: broker, Name: prefix + suffix, Partitions: 1}).Produce(t, value)
	}
	r.Group.Topics, r.Group.Pattern = nil, regexp.MustCompile("^"+regexp.QuoteMeta(prefix)+`(\..*)?$`)
	r.Group.SessionTimeout = 4 * time.Second
	r.Table, r.Tables = "in_"+TopicPlaceholder, map[string]string{prefix: "named"}
	create("named")
	create(table(".a"))
	r.produce(`{"id":1}`)
	send(".late", `{"id":3}`)
	r.start()
	r.await("SELECT id FROM named", "1")

	// A topic that appears is picked up, though another still waits for its table.
	send(".a", `{"id":2}`)
	r.await("SELECT id FROM "+table(".a"), "2")
	create(table(".late"))
	r.await("SELECT id FROM "+table(".late"), "3")
}

func TestAddedPartitionIsPickedUp(t *testing.T) {
	r := onClickHouse(t, 1, "id Int32")
	r.Group.SessionTimeout = 2 * time.Second
	r.ids(0, 1)
	r.start()
	r.await("SELECT count() FROM t", "1")
	r.addPartition()
	r.ids(1, 5)
	r.await("SELECT id FROM t ORDER BY id", "0,1,2,3,4")
}

func TestMembersDrainTogether(t *testing.T) {
	onBoth(t, 6, "id integer", func(r *rig) {
		r.ids(0, 60_000)
		r.BatchRows = 5000
		var members sync.WaitGroup
		for range 3 {
			members.Go(func() {
				err := r.tryDrain()
				// Whoever finishes first must find all of it stored.
				if got, _ := r.do("SELECT count(*), count(DISTINCT id) FROM t"); err != nil || flatten(got) != "60000 60000" {
					r.t.Errorf("got %q and error %v", got, err)
				}
			})
		}
		members.Wait()
	})
}

func TestEnvelopeColumnsAndCSV(t *testing.T) {
	r := onClickHouse(t, 2, "id Int32, name String, p Int32, o Int64, k String, h String, at DateTime64(3, 'UTC')")
	r.Format.Name = "csv"
	r.Convert.Columns = map[string]convert.Source{
		"p": {Kind: convert.FromPartition}, "o": {Kind: convert.FromOffset}, "k": {Kind: convert.FromKey},
		"h": {Kind: convert.FromHeader, Text: "trace"}, "at": {Kind: convert.FromTimestamp},
	}
	at := time.Now().UTC()
	r.records(&kgo.Record{
		Partition: 1, Key: []byte("key"), Value: []byte("1,a\n2,\"b;c\"\n"), Timestamp: at,
		Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("x")}},
	})
	r.drain()
	envelope := " 1 0 key x " + at.Format("2006-01-02 15:04:05.000")
	r.expect("SELECT * FROM t ORDER BY id", "1 a"+envelope+",2 b;c"+envelope)
}

func TestCheckWritesNothing(t *testing.T) {
	r := onClickHouse(t, 2, "id Int8")
	r.produce(`{"id":1,"more":1}`, `{"id":300}`, `{"id":2}`)
	checks, err := Check(t.Context(), r.Options)
	testserver.Check(t, err)
	c := checks[0]
	if c.Messages != 3 || c.Rows != 2 || c.Rejected != 1 || fmt.Sprint(c.ExtraFields) != "[more]" || !strings.Contains(c.Rejects[0], "300") {
		t.Errorf("%+v", c)
	}
	r.expect("SELECT name, total_rows FROM system.tables WHERE database = currentDatabase()", "t 0")
	if offset := r.status().Positions[0].Committed; offset != -1 {
		t.Errorf("committed %d", offset)
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	r := onClickHouse(t, 1, "id Int32")
	r.reset(map[int32]int64{0: 0}, "millrace/2 something")
	r.expectError(r.tryDrain(), "format 2", "upgrade")
	r.reset(map[int32]int64{0: 0}, "another program's note")
	r.drain()
}
