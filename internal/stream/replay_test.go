package stream

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/convert"
	"millrace/internal/testserver"
	"millrace/sink"
	"millrace/sources/kafka"
)

// The commits of a batch of several partitions, in order.
const (
	markingSiblings = iota + 1
	writingIntent
	movingSiblings
	movingAnchor
)

var errCrash = errors.New("crash")

// crashAt runs the protocol on all that the topic holds, and stops dead at a
// commit. The fault test does the same to real processes; this picks the state.
func (r *rig) crashAt(commit int, apply func(kafka.TopicPartition) bool) (id string) {
	r.t.Helper()
	ctx := r.t.Context()
	s := newStream(r.Options)
	defer s.close()
	testserver.Check(r.t, s.connect(ctx))
	var ranges []kafka.Range
	for _, p := range r.status().Positions {
		ranges = append(ranges, kafka.Range{TopicPartition: p.TopicPartition, From: max(0, p.Committed), To: p.Stable})
	}
	t, err := s.openTarget(ctx, "t", partitionsOf(ranges))
	testserver.Check(r.t, err)
	backup := t.newBackup()
	_, err = backup.read(ctx, partitionsOf(ranges), false)
	testserver.Check(r.t, err)
	l, err := t.readLoad(ctx, ranges)
	testserver.Check(r.t, err)
	l.id = sink.NewToken(ctx, t.table)
	calls := 0
	d := intents{target: t, backup: backup, commit: func(ctx context.Context, commits map[kafka.TopicPartition]kafka.Commit) error {
		if calls++; calls < commit {
			return s.client.Commit(ctx, s.Group.Name, commits)
		}
		for p, c := range commits {
			if calls == commit && apply(p) {
				testserver.Check(r.t, s.client.Commit(ctx, s.Group.Name, map[kafka.TopicPartition]kafka.Commit{p: c}))
			}
		}
		return errCrash
	}}
	if err := d.store(ctx, l); !errors.Is(err, errCrash) {
		r.t.Fatalf("store: %v", err)
	}
	return l.id
}

func none(kafka.TopicPartition) bool { return false }
func all(kafka.TopicPartition) bool  { return true }

// crash leaves an intent whose rows are stored or are not. No row of the rejects table is.
func (r *rig) crash(stored bool) (id string) {
	if !stored {
		return r.crashAt(writingIntent, all)
	}
	id = r.crashAt(movingSiblings, none)
	if r.DeadLetterTopic == "" {
		r.sql("CREATE TABLE fresh AS t_rejects") // which knows no token
		r.sql("INSERT INTO fresh SELECT * FROM t_rejects WHERE batch_id != '" + id + "'")
		r.sql("DROP TABLE t_rejects")
		r.sql("RENAME TABLE fresh TO t_rejects")
	}
	return id
}

func storedOrNot(t *testing.T, test func(t *testing.T, stored bool)) {
	t.Run("stored", func(t *testing.T) { test(t, true) })
	t.Run("not stored", func(t *testing.T) { test(t, false) })
}

func TestCommitAppliedToSomePartitions(t *testing.T) {
	r := onClickHouse(t, 3, "id Int32")
	count := 0
	for commit := markingSiblings; commit <= movingAnchor; commit++ {
		for _, apply := range []func(kafka.TopicPartition) bool{none, all, func(p kafka.TopicPartition) bool { return p.Partition == 1 }} {
			r.ids(count, count+6)
			r.produce("bad")
			r.crashAt(commit, apply)
			r.ids(count+6, count+9)
			count += 9
			r.drain()
			r.expect("SELECT count(), uniqExact(id), (SELECT count() FROM t_rejects) FROM t", fmt.Sprint(count, count, count/9))
		}
	}
}

func TestReplayAfterTheTableIsWidened(t *testing.T) {
	storedOrNot(t, func(t *testing.T, stored bool) {
		r := onClickHouse(t, 2, "id Int8, old Int8")
		r.produce(`{"id":1,"old":1,"new":5}`, `{"id":300}`, `{"id":2}`)
		r.crash(stored)
		r.sql("ALTER TABLE t MODIFY COLUMN id Int32, DROP COLUMN old, ADD COLUMN new Int8")
		r.drain()
		r.expect("SELECT id FROM t ORDER BY id", "1,2")
		r.expect("SELECT kafka_value FROM t_rejects", `{"id":300}`)
	})
}

func TestReplayKeepsWhatTheServerRefused(t *testing.T) {
	for _, tc := range []struct{ name, columns, change, reason string }{
		{"constraint kept", "CONSTRAINT c CHECK id != 2", "ADD COLUMN more Int8", "refused"},
		{"constraint dropped", "CONSTRAINT c CHECK id != 2", "DROP CONSTRAINT c", "earlier"},
		{"throwing default dropped", "d Int32 DEFAULT intDiv(1, id - 2)", "DROP COLUMN d", "earlier"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := onClickHouse(t, 2, "id Int32, "+tc.columns)
			r.ids(1, 4)
			r.crashAt(movingSiblings+1, none) // the refusal costs one more commit
			r.sql("TRUNCATE TABLE t_rejects")
			r.sql("ALTER TABLE t " + tc.change)
			r.drain()
			r.expect("SELECT id FROM t ORDER BY id", "1,3")
			r.expect("SELECT kafka_value, error_reason FROM t_rejects", `{"id":2} `+tc.reason)
		})
	}
}

func (r *rig) storeOffsets() {
	r.sql("ALTER TABLE t ADD COLUMN p Int32 DEFAULT -1, ADD COLUMN o Int64")
	r.Convert.Columns = map[string]convert.Source{"p": {Kind: convert.FromPartition}, "o": {Kind: convert.FromOffset}}
}

// Each of these makes it unsafe to send a batch again. Its third message is then
// a reject if, and only if, the batch was not stored before.
var doubts = []struct {
	name, why    string
	cause        func(*rig)
	rejectsThird bool
}{
	{"token forgotten", "remembers the tokens of 1000", func(r *rig) {
		r.sql("INSERT INTO t (id) SELECT -1 - number FROM numbers(1001) SETTINGS max_block_size = 1, " +
			"min_insert_block_size_rows = 1, min_insert_block_size_bytes = 1")
	}, false},
	{"column added that a message does not fit", "other messages are rejected", func(r *rig) { r.sql("ALTER TABLE t ADD COLUMN late Int8") }, true},
	{"constraint added", "constraint", func(r *rig) { r.sql("ALTER TABLE t ADD CONSTRAINT c CHECK id != 3") }, true},
	{"throwing default added", "default", func(r *rig) { r.sql("ALTER TABLE t ADD COLUMN d Int32 DEFAULT intDiv(1, id - 3)") }, true},
}

func TestBatchInDoubt(t *testing.T) {
	for _, doubt := range doubts {
		for _, fromTable := range []bool{false, true} {
			t.Run(fmt.Sprint(doubt.name, ", offsets in the table ", fromTable), func(t *testing.T) {
				storedOrNot(t, func(t *testing.T, stored bool) {
					r := onClickHouse(t, 2, "id Int32")
					r.sql("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 1000")
					r.sql("INSERT INTO t VALUES (0)")
					if fromTable {
						r.storeOffsets()
					}
					r.produce(`{"id":1}`, `{"id":2}`, `{"id":3,"late":"text"}`, `bad`)
					id := r.crash(stored)
					doubt.cause(r)
					if !fromTable {
						r.expectError(r.tryDrain(), doubt.why, "ingestd settle --config FILE --pipeline test --intent "+id)
						if status := r.status(); len(status.Intents) != 1 || status.Positions[1].Intent != id {
							t.Fatalf("status: %+v", status)
						}
						testserver.Check(t, Settle(t.Context(), r.Options, id, stored))
					}
					r.drain()
					rows, rejects := "1,2,3", "1"
					if doubt.rejectsThird && !stored {
						rows, rejects = "1,2", "2"
					}
					r.expect("SELECT id FROM t WHERE id > 0 ORDER BY id", rows)
					r.expect("SELECT count() FROM t_rejects", rejects)
				})
			})
		}
	}
}

// The token has then served a block without the third message, so a plain replay would lose it.
func TestCrashWhileSettlingKeepsTheDoubt(t *testing.T) {
	r := onClickHouse(t, 2, "id Int32")
	r.storeOffsets()
	r.sql("INSERT INTO t (id) VALUES (0)")
	r.ids(1, 4)
	r.crash(false)
	r.sql("ALTER TABLE t ADD CONSTRAINT c CHECK id != 3")
	r.sql("ALTER TABLE t_rejects ADD CONSTRAINT closed CHECK kafka_offset < 0")
	stop := r.start()
	r.awaitLog("refuses a reject")
	stop()
	r.expect("SELECT id FROM t ORDER BY id", "0,1,2")

	r.sql("ALTER TABLE t DROP CONSTRAINT c")
	r.sql("ALTER TABLE t_rejects DROP CONSTRAINT closed")
	r.drain()
	r.expect("SELECT id FROM t ORDER BY id", "0,1,2,3")
	r.expect("SELECT count() FROM t_rejects", "0")
}

func TestUnrelatedHostsDoNotAnswerForEachOther(t *testing.T) {
	r, first, other := onTwoHosts(t, "id Int32, p Int32, o Int64")
	r.Convert.Columns = map[string]convert.Source{"p": {Kind: convert.FromPartition}, "o": {Kind: convert.FromOffset}}
	r.produce(`{"id":1}`, `{"id":2,"late":"text"}`)

	first.Stop()
	id := r.crashAt(movingSiblings, none)
	testserver.Check(t, first.Start())
	r.sql("ALTER TABLE t ADD COLUMN late Int8")
	other.Query(t, "ALTER TABLE t ADD COLUMN late Int8")
	r.expectError(r.tryDrain(), "ingestd settle")
	testserver.Check(t, Settle(t.Context(), r.Options, id, true))
	r.drain()
	r.expect("SELECT id FROM t ORDER BY id", "1,2")
	r.expect("SELECT count() FROM t_rejects", "0")
	if got := other.Query(t, "SELECT count() FROM t"); flatten(got) != "0" {
		t.Errorf("the other server has %s rows", got)
	}
}

func TestRowsFromElsewhereAreNotTakenForTheFirstMessage(t *testing.T) {
	r := onClickHouse(t, 2, "id Int32")
	r.storeOffsets()
	r.sql("INSERT INTO t VALUES (0, 0, 0)")
	r.produce(`{"id":1}`, `{"id":2,"late":"text"}`)
	r.crash(false)
	r.sql("ALTER TABLE t ADD COLUMN late Int8")
	r.expectError(r.tryDrain(), "ingestd settle")
}

func TestReplayWithMoreRejectsThanAnIntentLists(t *testing.T) {
	storedOrNot(t, func(t *testing.T, stored bool) {
		r := onClickHouse(t, 2, "id Int32, n Int8, CONSTRAINT c CHECK id != 4")
		r.storeOffsets()
		produce := func(from int) {
			var values []string
			for id := from; id < from+8000; id++ {
				values = append(values, fmt.Sprintf(`{"id":%d,"n":%d}`, id, id/2%2*300))
			}
			r.produce(values...)
		}
		produce(0)
		r.crashAt(map[bool]int{false: writingIntent + 1, true: movingSiblings + 1}[stored], none)
		r.sql("TRUNCATE TABLE t_rejects")
		r.drain()
		r.expect("SELECT count(), uniqExact(id), (SELECT count() FROM t_rejects) FROM t", "3999 3999 4001")
		if strings.Contains(r.heard.now().log, "settled") {
			t.Error("an unchanged table should leave no doubt")
		}

		produce(8000)
		r.crashAt(map[bool]int{false: writingIntent, true: movingSiblings}[stored], all)
		r.sql("ALTER TABLE t MODIFY COLUMN n Int16")
		r.drain()
		r.expect(`SELECT count(), uniqExact(id) FROM (SELECT id FROM t
			UNION ALL SELECT JSONExtract(assumeNotNull(kafka_value), 'id', 'Int32') FROM t_rejects)`, "16000 16000")
	})
}

func TestReplayAfterCompaction(t *testing.T) {
	storedOrNot(t, func(t *testing.T, stored bool) {
		r := onClickHouse(t, 2, "id Int32", "cleanup.policy=compact", "segment.ms=10", "min.cleanable.dirty.ratio=0")
		send := func(partition int32, key, value string) {
			r.records(&kgo.Record{Partition: partition, Key: []byte(key), Value: []byte(value)})
		}
		send(0, "a", `{"id":1}`)
		send(0, "b", `bad`)
		send(1, "c", `{"id":2}`)
		r.crash(stored)
		send(0, "a", `{"id":3}`)
		r.waitFor("compaction", func() bool {
			r.records(&kgo.Record{Key: []byte("roll")})
			reader := r.topic.Broker.Client(t, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.topic.Name: {0: kgo.NewOffset().AtStart()}}))
			defer reader.Close()
			return reader.PollRecords(t.Context(), 1).Records()[0].Offset > 0
		})
		r.drain()
		r.expect("SELECT id FROM t ORDER BY id", map[bool]string{true: "1,2,3", false: "2,3"}[stored])
		r.expect("SELECT kafka_value FROM t_rejects", "bad")
	})
}

func TestRewindOfASiblingUnderAnIntent(t *testing.T) {
	r := onClickHouse(t, 2, "id Int32")
	r.ids(0, 2)
	r.drain()
	r.ids(2, 4)
	r.crash(false)
	r.reset(map[int32]int64{1: 0}, "")
	r.drain()
	r.expect("SELECT id FROM t ORDER BY id", "0,1,1,2,3,3")
}

func TestPausedMemberAbandonsItsInsert(t *testing.T) {
	r := onClickHouse(t, 1, "id Int32")
	r.ids(0, 3)
	r.Group.SessionTimeout = 10 * time.Millisecond
	ctx, s := t.Context(), newStream(r.Options)
	defer s.close()
	testserver.Check(t, s.connect(ctx))
	ranges := []kafka.Range{{TopicPartition: kafka.TopicPartition{Topic: r.topic.Name}, To: 3}}
	target, err := s.openTarget(ctx, "t", partitionsOf(ranges))
	testserver.Check(t, err)
	l, err := target.readLoad(ctx, ranges)
	testserver.Check(t, err)

	backup := target.newBackup()
	testserver.Check(t, backup.open(ctx, partitionsOf(ranges)))

	// A scripted group, which takes the intent, sees the member pause, and fences it.
	var fenced error
	d := intents{target: target, backup: backup, commit: func(context.Context, map[kafka.TopicPartition]kafka.Commit) error {
		time.Sleep(r.Group.SessionTimeout)
		defer func() { fenced = kafka.ErrFenced }()
		return fenced
	}}
	if err := d.store(ctx, l); !errors.Is(err, kafka.ErrFenced) {
		t.Errorf("store: %v", err)
	}
	r.expect("SELECT count() FROM t", "0")
}

func TestDeadLetters(t *testing.T) {
	storedOrNot(t, func(t *testing.T, stored bool) {
		r := onClickHouse(t, 2, "id Int32")
		letters := r.topic.Broker.NewTopic(t, 1)
		r.DeadLetterTopic = letters.Name
		r.produce(`{"id":1}`, `first`)
		r.crash(stored)
		r.produce(`last`)
		r.drain()
		r.expect("SHOW TABLES", "_millrace_progress,t")
		r.expect("SELECT id FROM t", "1")

		var got []string
		reader := r.topic.Broker.Client(t, kgo.ConsumeTopics(letters.Name))
		for len(got) == 0 || !strings.HasPrefix(got[len(got)-1], "last") {
			for _, record := range reader.PollFetches(t.Context()).Records() {
				headers := map[string]string{}
				for _, h := range record.Headers {
					headers[h.Key] = string(h.Value)
				}
				got = append(got, fmt.Sprintf("%s %s %s", record.Value, headers["millrace.partition"], headers["millrace.offset"]))
			}
		}
		if want := "first 1 0,last 0 1"; strings.Join(got, ",") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
