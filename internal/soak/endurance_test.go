//go:build soak

package soak

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/sync/errgroup"

	"millrace/internal/memory"
	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/kafkatest"
)

var duration = flag.Duration("duration", 20*time.Minute, "the length of the endurance run")

const (
	// Every record batch is the same, so that producing costs little and the table
	// stays small. A message's offset modulo period says what it holds.
	period = 2000
	// backlog is how many messages of each partition are kept waiting.
	backlog = 250 * period
)

// The last message of each period is malformed.
func periodicMessage(id int) []byte {
	value := fmt.Appendf(nil, `{"id":%d,"at":"2026-01-01 00:%02d:%02d","kind":"k%d","amount":%d.25,"tags":[%[1]d,7],"path":"/items/%[1]d",`+
		`"agent":"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)"}`, id, id/60, id%60, id%7, id*3)
	if id == period-1 {
		return value[:20]
	}
	return value
}

const (
	periodicTable = `CREATE TABLE events (kafka_partition Int32, kafka_offset Int64 CODEC(Delta, LZ4), id Int32, at DateTime('UTC'),
		kind LowCardinality(String), amount Float64, tags Array(UInt16), path String, agent LowCardinality(String))
		ENGINE = MergeTree ORDER BY (kafka_partition, kafka_offset)
		SETTINGS non_replicated_deduplication_window = 10000, old_parts_lifetime = 10,
		min_bytes_for_wide_part = 0, min_compress_block_size = 1048576`
	periodicRow = `at = toDateTime('2026-01-01', 'UTC') + id AND kind = concat('k', toString(id % 7)) AND amount = id * 3 + 0.25
		AND tags = [id, 7] AND path = concat('/items/', toString(id)) AND length(agent) = 70`
)

// TestEndurance keeps one ingestd, at default settings, behind a backlog that never runs out.
func TestEndurance(t *testing.T) {
	server := kafkatest.New(t, kafkatest.Options{FullSpeed: true, Properties: []string{"log.retention.check.interval.ms=2000"}})
	topic := server.NewTopic(t, 8, "segment.bytes=33554432", "file.delete.delay.ms=0")
	db := chtest.New(t, chtest.Options{}).NewDatabase(t)
	db.Query(t, periodicTable)
	f := newFleet(t, testserver.Binary(t, "ingestd"), server.Addr, topic.Name, db.URL,
		"format = 'json'\ncolumns = { kafka_partition = 'kafka:partition', kafka_offset = 'kafka:offset' }")
	feed := newFeeder(t, topic)
	feed.fill(nil)
	f.join()
	waitFor(t, "the first batch", func() bool { return feed.topUp() > 0 })
	before := feed.topUp()

	began := time.Now()
	var resident []float64
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for ; time.Since(began) < *duration && !dead(f.members[0]); time.Sleep(250 * time.Millisecond) {
			resident = append(resident, residentMiB(t, f.members[0], "VmRSS"))
		}
	})
	for minute := 1; time.Since(began) < *duration; time.Sleep(100 * time.Millisecond) {
		if dead(f.members[0]) {
			t.Fatal("ingestd stopped")
		}
		if stored := feed.topUp() - before; time.Since(began) > time.Duration(minute)*time.Minute {
			t.Logf("minute %d: %d messages, %.0f MiB", minute, stored, residentMiB(t, f.members[0], "VmRSS"))
			minute++
		}
	}
	sampler.Wait()
	took := time.Since(began).Round(time.Second)
	stored, peak := feed.topUp()-before, residentMiB(t, f.members[0], "VmHWM")
	t.Logf("%d messages in %s, %.0f a second; the backlog was never below %d; %d joins of the group",
		stored, took, float64(stored)/took.Seconds(), feed.leastWaiting, strings.Count(f.logged(), "joined the group"))
	if feed.leastWaiting == 0 {
		t.Error("the backlog ran out, so this was not the full rate")
	}
	expectFlat(t, resident, peak)
	f.drain()
	expectPeriodic(t, db, feed.ends)
}

// expectFlat leaves the first quarter for warming up.
func expectFlat(t *testing.T, resident []float64, peak float64) {
	var medians [4]float64
	for i := range medians {
		quarter := slices.Sorted(slices.Values(resident[i*len(resident)/4 : (i+1)*len(resident)/4]))
		medians[i] = quarter[len(quarter)/2]
	}
	t.Logf("resident memory: medians of each quarter %.0f MiB, peak %.0f MiB", medians, peak)
	if medians[3] > 1.1*medians[1] {
		t.Error("memory grew by more than a tenth between the second quarter and the last")
	}
	if peak > memory.Default>>20 {
		t.Errorf("the peak is above the limit of %d MiB", memory.Default>>20)
	}
}

// expectPeriodic compares counts and sums of hashed offsets with those of the server's own numbers.
func expectPeriodic(t *testing.T, db *chtest.Database, ends []int64) {
	for partition, end := range ends {
		for table, test := range map[string]string{"events": "!=", "events_rejects": "="} {
			got := db.Query(t, fmt.Sprintf("SELECT count(), sum(intHash64(toUInt64(kafka_offset))) FROM %s WHERE kafka_partition = %d", table, partition))
			want := db.Query(t, fmt.Sprintf("SELECT count(), sum(intHash64(number)) FROM numbers(%d) WHERE number %% %d %s %d", end, period, test, period-1))
			if got != want {
				t.Errorf("%s, partition %d: the count and sum are %q, want %q", table, partition, got, want)
			}
		}
		wrong := db.Query(t, fmt.Sprintf("SELECT countIf(NOT (id = kafka_offset %% %d AND %s)) FROM events WHERE kafka_partition = %d", period, periodicRow, partition))
		if wrong != "0" {
			t.Errorf("partition %d has %s rows with wrong values", partition, wrong)
		}
	}
	t.Logf("rows, rejects and bytes on disk: %s", db.Query(t, `SELECT (SELECT count() FROM events), (SELECT count() FROM events_rejects),
		(SELECT sum(bytes_on_disk) FROM system.parts WHERE database = currentDatabase())`))
}

// residentMiB needs Linux.
func residentMiB(t testing.TB, member *testserver.Child, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", member.Cmd.Process.Pid))
	testserver.Check(t, err)
	_, rest, _ := strings.Cut(string(status), field+":")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	testserver.Check(t, err)
	return kib / 1024
}

// A feeder keeps a topic's backlog full, and deletes what the group has stored.
type feeder struct {
	t     *testing.T
	topic *kafkatest.Topic
	// Each partition has a connection of its own, as a broker serves one in turn.
	clients []*kgo.Client
	batch   []byte
	ends    []int64
	// leastWaiting is the smallest backlog that any top-up found, after the first.
	leastWaiting int64
	deleted      time.Time
}

func newFeeder(t *testing.T, topic *kafkatest.Topic) *feeder {
	f := &feeder{
		t: t, topic: topic, batch: periodicBatch(t), ends: make([]int64, topic.Partitions), leastWaiting: backlog * int64(topic.Partitions),
	}
	for range topic.Partitions {
		f.clients = append(f.clients, topic.Broker.Client(t, kgo.MaxVersions(kversion.V3_9_0()))) // later versions name a topic by its id
	}
	return f
}

func periodicBatch(t *testing.T) []byte {
	var records []byte
	for id := range period {
		record := kmsg.Record{OffsetDelta: int32(id), Value: periodicMessage(id)}
		record.Length = int32(len(record.AppendTo(nil)) - 1) // less the one byte of a zero length
		records = record.AppendTo(records)
	}
	compressor, err := kgo.DefaultCompressor(kgo.SnappyCompression())
	testserver.Check(t, err)
	records, codec := compressor.Compress(new(bytes.Buffer), records)
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		Magic: 2, Attributes: int16(codec), LastOffsetDelta: period - 1, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: period, Records: records,
	}).AppendTo(nil)
	// The length and the checksum each cover what follows them.
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

// topUp returns the number of messages that the group has stored.
func (f *feeder) topUp() int64 {
	admin := kadm.NewClient(f.clients[0])
	commits, err := admin.FetchOffsets(f.t.Context(), f.topic.Name)
	if f.deleted.IsZero() && (errors.Is(err, kerr.GroupIDNotFound) || kerr.IsRetriable(err)) {
		err = nil // the group has yet to begin
	}
	testserver.Check(f.t, err)
	stored, waiting := f.fill(commits)
	if stored == 0 {
		return 0
	}
	f.leastWaiting = min(f.leastWaiting, waiting)
	if time.Since(f.deleted) > 5*time.Second {
		deleted, err := admin.DeleteRecords(f.t.Context(), commits.Offsets())
		testserver.Check(f.t, errors.Join(err, deleted.Error()))
		f.deleted = time.Now()
	}
	return stored
}

func (f *feeder) fill(commits kadm.OffsetResponses) (stored, waiting int64) {
	var producers errgroup.Group
	for partition := range int32(len(f.ends)) {
		commit, _ := commits.Lookup(f.topic.Name, partition)
		stored, waiting = stored+commit.At, waiting+f.ends[partition]-commit.At
		producers.Go(func() error { return f.produceUpTo(partition, commit.At+backlog) })
	}
	testserver.Check(f.t, producers.Wait())
	return stored, waiting
}

func (f *feeder) produceUpTo(partition int32, end int64) error {
	request := kmsg.NewPtrProduceRequest()
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: f.topic.Name, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: f.batch}},
	}}
	for f.ends[partition] < end {
		response, err := request.RequestWith(f.t.Context(), f.clients[partition].SeedBrokers()[0])
		if err != nil {
			return err
		}
		result := response.Topics[0].Partitions[0]
		if err := kerr.ErrorForCode(result.ErrorCode); err != nil {
			return err
		}
		f.ends[partition] = result.BaseOffset + period
	}
	return nil
}
