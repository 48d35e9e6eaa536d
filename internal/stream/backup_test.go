package stream

import (
	"fmt"
	"regexp"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/kafkatest"
	"millrace/sink"
	"millrace/sources/kafka"
)

func (r *rig) expectEachOnce(count int) {
	r.t.Helper()
	r.expect("SELECT count(), uniqExact(id) FROM t", fmt.Sprint(count, count))
}

func (r *rig) drainTogether(members int) {
	var running sync.WaitGroup
	for range members {
		running.Go(func() {
			if err := r.tryDrain(); err != nil {
				r.t.Error(err)
			}
		})
	}
	running.Wait()
}

func TestGroupForgotten(t *testing.T) {
	r := onClickHouse(t, 3, "id Int32")
	r.Group.Name += `'\, (` // stays text in the SQL
	for round := range 3 {
		r.ids(10*round, 10*round+10)
		r.produce("bad")
		r.drain()
		r.forgetGroup()
	}
	r.expectEachOnce(30)
	r.expect("SELECT count() FROM t_rejects", "3")
	r.awaitLog("Kafka has forgotten")

	r.sql("OPTIMIZE TABLE _millrace_progress FINAL")
	r.expect("SELECT count(), sum(next_offset), max(metadata) = '' FROM _millrace_progress", "3 33 1")
	r.sql("INSERT INTO _millrace_progress SELECT * REPLACE (version + 2 AS version, 2 AS format_version) FROM _millrace_progress")
	r.expectError(r.tryDrain(), "format 2", "upgrade")
}

func TestGroupForgottenAfterACrash(t *testing.T) {
	r := onClickHouse(t, 3, "id Int32")
	r.ids(0, 3)
	r.drain()
	count := 3
	for commit := markingSiblings; commit <= movingAnchor; commit++ {
		for i, apply := range []func(kafka.TopicPartition) bool{none, all} {
			r.ids(count, count+6)
			r.produce("bad")
			r.crashAt(commit, apply)
			r.forgetGroup()
			r.ids(count+6, count+9)
			count += 9
			r.drainTogether(1 + i*(commit%2))
			r.expectEachOnce(count)
			r.expect("SELECT count() FROM t_rejects", fmt.Sprint(count/9))
		}
	}
}

func TestForgottenIntentCanBeSettled(t *testing.T) {
	r := onClickHouse(t, 2, "id Int32")
	r.ids(0, 4)
	id := r.crash(true)
	r.forgetGroup()
	r.sql("ALTER TABLE t ADD CONSTRAINT c CHECK id != 3")
	r.expectError(r.tryDrain(), "--intent "+id)
	testserver.Check(t, Settle(t.Context(), r.Options, id, true))
	r.forgetGroup()
	r.drain()
	r.expectEachOnce(4)
	r.expect("SELECT count() FROM t_rejects", "0")
}

// owner resumes some partitions as a member would, and gives the means to go on.
func (r *rig) owner(numbers ...int32) *intents {
	ctx, s := r.t.Context(), newStream(r.Options)
	r.t.Cleanup(s.close)
	testserver.Check(r.t, s.connect(ctx))
	var partitions []kafka.TopicPartition
	for _, n := range numbers {
		partitions = append(partitions, kafka.TopicPartition{Topic: r.topic.Name, Partition: n})
	}
	t, err := s.openTarget(ctx, "t", partitions)
	testserver.Check(r.t, err)
	d := &intents{target: t, backup: t.newBackup(), commit: s.commitFromOutside}
	_, err = d.resume(ctx, partitions)
	testserver.Check(r.t, err)
	return d
}

func TestEarlierOwnerCannotOverwriteTheBackup(t *testing.T) {
	r := onClickHouse(t, 1, "id Int32")
	r.ids(0, 1)
	r.drain()
	paused := r.owner(0)
	r.ids(1, 3)
	r.drain()
	for range 10 {
		paused.backup.record(commitsOf(offsets{{Topic: r.topic.Name}: 1}, ""))
	}
	testserver.Check(t, paused.backup.recorder.flush(t.Context()))
	r.forgetGroup()
	r.drain()
	r.expectEachOnce(3)
}

func TestGroupForgottenAfterOnlyTheAnchorWasResumed(t *testing.T) {
	r := onClickHouse(t, 3, "id Int32")
	for i, commit := range []int{movingSiblings, movingAnchor, movingAnchor} {
		r.ids(6*i, 6*i+6)
		r.crashAt(commit, func(kafka.TopicPartition) bool { return i == 2 })
		r.owner(0)
		r.forgetGroup()
		r.drain()
		r.expectEachOnce(6*i + 6)
	}
}

// The copy can hold an intent that Kafka never took, or has seen finished. Either
// way a sibling's next owner goes on, and the anchor's copy does not learn of it.
func TestGroupForgottenAfterOnlyASiblingWentOn(t *testing.T) {
	r := onClickHouse(t, 3, "id Int32")
	r.ids(0, 3)
	r.drain()
	for i, crash := range []func(){func() { r.crashAt(writingIntent, none) }, func() { r.crashAt(movingAnchor, all) }} {
		r.ids(3+6*i, 9+6*i)
		crash()
		d, p := r.owner(1), r.status().Positions[1]
		if p.Committed < p.Stable {
			l, err := d.readLoad(t.Context(), []kafka.Range{{TopicPartition: p.TopicPartition, From: p.Committed, To: p.Stable}})
			testserver.Check(t, err)
			l.id = sink.NewToken(t.Context(), d.table)
			testserver.Check(t, d.store(t.Context(), l))
			testserver.Check(t, d.backup.recorder.flush(t.Context()))
		}
		r.forgetGroup()
		r.drain()
		r.expectEachOnce(9 + 6*i)
	}
}

func TestResetOffsetsOutrankTheBackup(t *testing.T) {
	r := onClickHouse(t, 1, "id Int32")
	r.ids(0, 3)
	r.drain()
	r.forgetGroup()
	r.reset(map[int32]int64{0: 2}, "")
	r.drain()
	r.expect("SELECT id FROM t ORDER BY id", "0,1,2,2")

	// Messages that a reset skips stay skipped, though no batch follows it.
	r.ids(3, 5)
	r.reset(map[int32]int64{0: 5}, "")
	r.drain()
	r.forgetGroup()
	r.drain()
	r.expect("SELECT id FROM t ORDER BY id", "0,1,2,2")
}

func TestRecreatedTopicBeginsAgain(t *testing.T) {
	r := onClickHouse(t, 2, "id Int32")
	r.ids(0, 4)
	r.drain()
	r.recreateTopic()
	r.ids(4, 12)
	r.drain()
	r.expectEachOnce(12)
}

// No real broker here is old enough to lack topic IDs.
func TestBrokerWithoutTopicIDs(t *testing.T) {
	db := chtest.NewDatabase(t)
	r := newRig(t, kafkatest.NewFake(t, kfake.MaxVersions(kversion.V2_7_0())).Broker, 1, db.URL, db.Do)
	r.sql("CREATE TABLE t (id Int32) ENGINE = MergeTree ORDER BY id" + window)
	r.ids(0, 2)
	r.drain()
	r.forgetGroup()
	r.ids(2, 3)
	r.drain()
	r.expectEachOnce(3)
	r.expect("SELECT DISTINCT topic_id = '' FROM _millrace_progress", "1")

	r.recreateTopic()
	r.forgetGroup()
	r.ids(3, 8)
	r.expectError(r.tryDrain(), "created again")
}

func TestBrokersGainTopicIDsUnderAnIntent(t *testing.T) {
	r := onClickHouse(t, 2, "id Int32")
	r.ids(0, 4)
	r.crash(false)
	r.sql("CREATE TABLE older ENGINE = Memory AS SELECT * REPLACE ('' AS topic_id) FROM _millrace_progress")
	r.sql("TRUNCATE TABLE _millrace_progress")
	r.sql("INSERT INTO _millrace_progress SELECT * FROM older")
	r.drain()
	r.forgetGroup()
	r.drain()
	r.expectEachOnce(4)

	r.recreateTopic()
	r.ids(4, 12)
	r.drain()
	r.expectEachOnce(12)
}

func TestEmptiedTableIsLoadedAgain(t *testing.T) {
	for name, statements := range map[string][]string{
		"truncated": {"TRUNCATE TABLE t"},
		"recreated": {"DROP TABLE t", "CREATE TABLE t (id Int32) ENGINE = MergeTree ORDER BY id" + window},
	} {
		t.Run(name, func(t *testing.T) {
			first := onClickHouse(t, 2, "id Int32")
			second := newRig(t, first.topic.Broker, 2, first.To, first.do)
			first.ids(0, 4)
			second.ids(4, 8)
			for _, r := range []*rig{first, second} {
				r.drain()
				r.forgetGroup()
			}
			for _, sql := range statements {
				first.sql(sql)
			}
			// The table is no longer empty when the second begins.
			first.drain()
			second.drain()
			first.expectEachOnce(8)
			second.forgetGroup()
			second.drain()
			first.expectEachOnce(8)
		})
	}
}

func TestEmptyTableIsNotLoadedAgainIntoItsViews(t *testing.T) {
	r := onClickHouse(t, 1, "id Int32")
	r.sql("CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY id" + window + " AS SELECT id FROM t")
	r.ids(0, 2)
	r.drain()
	r.sql("TRUNCATE TABLE t") // as a TTL would during a long stop
	r.forgetGroup()
	r.ids(2, 3)
	r.drain()
	r.expect("SELECT id FROM v ORDER BY id", "0,1,2")
}

func TestLatestAppliesOnlyOnce(t *testing.T) {
	onBoth(t, 1, "id integer", func(r *rig) {
		r.Start.Latest = true
		r.ids(-2, 0)
		r.drain()
		r.forgetGroup()
		r.addPartition()
		r.ids(0, 2)
		r.drain()
		r.expect("SELECT id FROM t ORDER BY id", "0,1")
	})
}

func TestBackupOnSeveralHosts(t *testing.T) {
	r, first, other := onTwoHosts(t, "id Int32")
	r.ids(0, 2)
	r.drain()

	first.Stop()
	r.ids(2, 4)
	r.drain()
	r.forgetGroup()
	stop := r.start()
	r.awaitLog("may hold the latest offsets")
	stop()

	testserver.Check(t, first.Start())
	r.ids(4, 6)
	r.drain()
	r.expect("SELECT id FROM t ORDER BY id", "2,3")
	if got := flatten(other.Query(t, "SELECT id FROM t ORDER BY id")); got != "0,1,4,5" {
		t.Errorf("the first host has %s", got)
	}
}

func TestBackupDroppedWhileRunning(t *testing.T) {
	r := onClickHouse(t, 2, "id Int32")
	r.ids(0, 2)
	stop := r.start()
	r.await("SELECT count() FROM t", "2")
	r.sql("DROP TABLE _millrace_progress")
	r.ids(2, 3)
	r.await("SELECT count() FROM t", "3")
	stop()
	r.forgetGroup()
	r.drain()
	r.expectEachOnce(3)
}

func TestTopicDeletedUnderAnIntent(t *testing.T) {
	for _, deleted := range []string{"anchor", "sibling"} {
		t.Run(deleted, func(t *testing.T) {
			storedOrNot(t, func(t *testing.T, stored bool) {
				r := onClickHouse(t, 2, "id Int32")
				kept := &kafkatest.Topic{Broker: r.topic.Broker, Name: r.topic.Name + ".b", Partitions: 2}
				gone := r.topic
				testserver.Check(t, kept.Broker.CreateTopic(kept.Name, kept.Partitions))
				r.Group.Topics, r.Group.Pattern = nil, regexp.MustCompile("^"+regexp.QuoteMeta(r.topic.Name)+`(\.b)?$`)
				if deleted == "sibling" {
					kept, gone = gone, kept
				}
				kept.Produce(t, `{"id":1}`, `{"id":2}`, `bad`)
				gone.Produce(t, `{"id":-1}`, `{"id":-2}`, `bad too`)
				r.crash(stored)
				r.deleteTopic(gone.Name)
				kept.Produce(t, `{"id":3}`)
				r.drain()
				r.expect("SELECT id FROM t WHERE id > 0 ORDER BY id", "1,2,3")
				r.expect("SELECT kafka_value FROM t_rejects", "bad")
			})
		})
	}
}
