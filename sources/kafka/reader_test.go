package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/clock"
	"millrace/internal/testserver"
	"millrace/internal/testserver/kafkatest"
	"millrace/sources"
)

var check = testserver.Check

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testserver.Patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for ctx := patient(t); !holds(); {
		if clock.Sleep(ctx, 100*time.Millisecond) != nil {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func connect(t *testing.T, addresses ...string) *Client {
	c := NewClient(Config{Brokers: addresses})
	t.Cleanup(c.Close)
	return c
}

func onBothBrokers(t *testing.T, test func(*testing.T, *kafkatest.Broker, *Client)) {
	t.Parallel()
	t.Run("apache", func(t *testing.T) {
		b := kafkatest.Shared(t)
		test(t, b, connect(t, b.Addr))
	})
	t.Run("kfake", func(t *testing.T) {
		b := kafkatest.NewFake(t, kfake.GroupMinSessionTimeout(time.Second)).Broker
		test(t, b, connect(t, b.Addr))
	})
}

func first(topic *kafkatest.Topic) TopicPartition { return TopicPartition{topic.Name, 0} }

func watermarks(t *testing.T, c *Client, p TopicPartition) Watermarks {
	t.Helper()
	marks, err := c.Watermarks(patient(t), []TopicPartition{p})
	check(t, err)
	return marks[p]
}

// drain reads to the end in the form that franz-go uses, and checks that the
// slices tile the ranges.
func drain(t *testing.T, r *Reader, ranges ...Range) (records []*kgo.Record) {
	t.Helper()
	defer r.Close()
	positions := map[TopicPartition]int64{}
	for _, span := range ranges {
		positions[span.TopicPartition] = span.From
	}
	var m sources.Messages
	for s := range r.slices {
		if s.Start != positions[s.TopicPartition] {
			t.Fatalf("%v: a slice starts at %d, not %d", s.TopicPartition, s.Start, positions[s.TopicPartition])
		}
		positions[s.TopicPartition] = s.Next
		for s.More() {
			check(t, s.Decode(&m))
			records = append(records, asRecords(&m)...)
		}
		s.Release()
	}
	for _, span := range ranges {
		if !errors.Is(r.err, io.EOF) || positions[span.TopicPartition] != span.To {
			t.Fatalf("%v: read up to %d of %d: %v", span.TopicPartition, positions[span.TopicPartition], span.To, r.err)
		}
	}
	return records
}

func asRecords(m *sources.Messages) (records []*kgo.Record) {
	bytesOf := func(span sources.Span, null bool) []byte {
		if null {
			return nil
		}
		return append([]byte{}, span.Of(m.Data)...)
	}
	for _, message := range m.List {
		r := &kgo.Record{
			Topic: m.Topic, Partition: m.Partition, Offset: message.Offset, Timestamp: time.UnixMilli(message.UnixMilli),
			Key: bytesOf(message.Key, message.NullKey), Value: bytesOf(message.Value, message.NullValue),
		}
		for _, h := range m.Headers[message.FirstHeader:message.EndHeader] {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(h.Name.Of(m.Data)), Value: bytesOf(h.Value, h.NullValue)})
		}
		records = append(records, r)
	}
	return records
}

func read(t *testing.T, c *Client, ranges ...Range) []*kgo.Record {
	t.Helper()
	return drain(t, c.NewReader(patient(t), ranges, ReaderOptions{}), ranges...)
}

// describe spells out all that a record holds; %#v tells null from empty.
func describe(records []*kgo.Record) (lines []string) {
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%d/%d at %d: %#v %#v %#v", r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers))
	}
	return lines
}

func valuesOf(records []*kgo.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}

// witness reads the first n committed records with franz-go.
func witness(t *testing.T, topic *kafkatest.Topic, n int) (records []*kgo.Record) {
	client := topic.Broker.Client(t, kgo.ConsumeTopics(topic.Name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for ctx := patient(t); len(records) < n; {
		fetches := client.PollFetches(ctx)
		check(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func TestReadsWhatAnotherClientWroteWithEveryCodec(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b *kafkatest.Broker, c *Client) {
		topic := b.NewTopic(t, 1)
		var want []*kgo.Record
		for _, codec := range []kgo.CompressionCodec{
			kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
		} {
			records := []*kgo.Record{
				{Key: []byte("k"), Value: []byte(strings.Repeat("v", 1000))},
				{Key: []byte{}, Value: []byte{}, Timestamp: time.Now().Add(-time.Hour)},
				{Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "null"}, {Key: "a", Value: []byte{}}}},
			}
			topic.ProduceRecords(t, records, kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(50*time.Millisecond))
			want = append(want, records...)
		}
		for _, span := range [][2]int64{{0, 15}, {4, 5}, {1, 11}, {7, 7}} {
			got := read(t, c, Range{first(topic), span[0], span[1]})
			if !slices.Equal(describe(got), describe(want[span[0]:span[1]])) {
				t.Errorf("%v: got\n%s", span, strings.Join(describe(got), "\n"))
			}
		}
	})
}

func TestReadsWhatTheBrokerCompressedAndStamped(t *testing.T) {
	t.Parallel()
	b := kafkatest.Shared(t)
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		topic := b.NewTopic(t, 1, "compression.type="+codec, "message.timestamp.type=LogAppendTime")
		var records []*kgo.Record
		for i, value := range events(400) {
			records = append(records, &kgo.Record{Value: []byte(value), Timestamp: time.Unix(int64(i+1), 0)})
		}
		topic.ProduceRecords(t, records, kgo.ProducerBatchCompression(kgo.NoCompression()))
		got := read(t, connect(t, b.Addr), Range{first(topic), 0, 400})
		if !slices.Equal(describe(got), describe(witness(t, topic, 400))) || got[399].Timestamp.Year() == 1970 {
			t.Errorf("%s: the records differ from what franz-go reads", codec)
		}
	}
}

func TestAbortedAndOpenTransactionsNeverArrive(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b *kafkatest.Broker, c *Client) {
		topic, ctx := b.NewTopic(t, 1), patient(t)
		one := b.Client(t, kgo.TransactionalID(topic.Name+"-1"))
		two := b.Client(t, kgo.TransactionalID(topic.Name+"-2"))
		offsets := map[string]int64{}
		send := func(client *kgo.Client, value string) {
			r := &kgo.Record{Topic: topic.Name, Value: []byte(value)}
			check(t, client.ProduceSync(ctx, r).FirstErr())
			offsets[value] = r.Offset
		}
		var want []string
		for round := range 4 {
			aborter, committer := one, two
			if round%2 == 1 {
				aborter, committer = two, one
			}
			check(t, errors.Join(one.BeginTransaction(), two.BeginTransaction()))
			for i := range 2 {
				want = append(want, fmt.Sprint("kept", round, i))
				send(aborter, fmt.Sprint("aborted", round, i))
				send(committer, want[len(want)-1])
			}
			check(t, errors.Join(aborter.EndTransaction(ctx, kgo.TryAbort), committer.EndTransaction(ctx, kgo.TryCommit)))
		}
		eventually(t, "the markers are written", func() bool { return watermarks(t, c, first(topic)).Stable == 24 })
		check(t, one.BeginTransaction())
		send(one, "open")
		if got := watermarks(t, c, first(topic)); got != (Watermarks{0, 24, 25}) {
			t.Fatalf("with a transaction open: %+v", got)
		}

		// Any offset can be a start, even in the middle of an aborted transaction.
		for from := range int64(24) {
			rest := slices.DeleteFunc(slices.Clone(want), func(v string) bool { return offsets[v] < from })
			if got := valuesOf(read(t, c, Range{first(topic), from, 24})); !slices.Equal(got, rest) {
				t.Errorf("from %d: got %q, want %q", from, got, rest)
			}
		}
		tail := Range{first(topic), 24, 26}
		r := c.NewReader(ctx, []Range{tail}, ReaderOptions{})
		check(t, clock.Sleep(ctx, 200*time.Millisecond)) // time to fetch it wrongly
		check(t, one.EndTransaction(ctx, kgo.TryAbort))
		if got := drain(t, r, tail); len(got) != 0 {
			t.Errorf("read %q while its transaction was open", valuesOf(got))
		}
	})
}

func TestCompactedTopicDrainsToItsEnd(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t, kafkatest.Options{Properties: []string{"log.cleaner.backoff.ms=100"}})
	c := connect(t, b.Addr)
	topic := b.NewTopic(t, 1, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0")
	// Each round is a producer of its own, whose last batch Kafka keeps even when it is empty.
	for round := range 5 {
		records := []*kgo.Record{{Key: []byte("a")}, {Key: []byte("b")}}
		if round%2 == 0 {
			records = slices.Insert(records, 0, &kgo.Record{Key: fmt.Append(nil, round)})
		}
		for _, r := range records {
			r.Value = fmt.Appendf(nil, "%s@%d", r.Key, round)
		}
		topic.ProduceRecords(t, records, kgo.ProducerLinger(50*time.Millisecond))
	}
	want := []string{"0@0", "2@2", "4@4", "a@4", "b@4"}
	eventually(t, "only the last value of each key is read", func() bool {
		// Only a segment that a later message has closed is compacted.
		topic.ProduceRecords(t, []*kgo.Record{{Key: []byte("roll"), Value: []byte("roll")}})
		return slices.Equal(valuesOf(read(t, c, Range{first(topic), 0, 13})), want)
	})
	if got := read(t, c, Range{first(topic), 1, 5}); len(got) != 0 {
		t.Errorf("a range that was compacted away holds %q", valuesOf(got))
	}
}

func TestSmallAllowanceStillReadsEverything(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b *kafkatest.Broker, c *Client) {
		topic := b.NewTopic(t, 3)
		want := append(events(6000), strings.Repeat("x", 600<<10)) // larger than the whole allowance
		var records []*kgo.Record
		for i, value := range want {
			records = append(records, &kgo.Record{Partition: int32(i % 3), Value: []byte(value)})
		}
		plain := kgo.ProducerBatchCompression(kgo.NoCompression())
		topic.ProduceRecords(t, records[:6000], plain, kgo.ProducerBatchMaxBytes(25000)) // so that replies end mid-batch
		topic.ProduceRecords(t, records[6000:], plain)
		ranges := []Range{{first(topic), 0, 2001}, {TopicPartition{topic.Name, 1}, 0, 2000}, {TopicPartition{topic.Name, 2}, 0, 2000}}
		const limit = 256 << 10
		r := c.NewReader(patient(t), ranges, ReaderOptions{BufferBytes: limit})

		eventually(t, "the allowance is used up", func() bool {
			if r.memory.free.TryAcquire(1) {
				r.memory.free.Release(1)
				return false
			}
			return true
		})
		if queued := len(r.slices); queued > 12 {
			t.Errorf("%d slices were fetched ahead", queued)
		}
		got := valuesOf(drain(t, r, ranges...))
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("got %d values, which differ from the %d produced", len(got), len(want))
		}
		if !r.memory.free.TryAcquire(limit) {
			t.Error("a buffer was never released")
		}
	})
}

func TestOffsetsOutsideTheLog(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b *kafkatest.Broker, c *Client) {
		topic, ctx := b.NewTopic(t, 1), patient(t)
		topic.Produce(t, events(10)...)
		var upTo kadm.Offsets
		upTo.AddOffset(topic.Name, 0, 6, -1)
		deleted, err := kadm.NewClient(b.Client(t)).DeleteRecords(ctx, upTo)
		check(t, errors.Join(err, deleted.Error()))
		failure := func(from int64) error {
			r := c.NewReader(ctx, []Range{{first(topic), from, NoEnd}}, ReaderOptions{})
			defer r.Close()
			_, err := r.Next(ctx)
			return err
		}
		if got, _ := errors.AsType[*ExpiredError](failure(2)); got == nil || *got != (ExpiredError{first(topic), 2, 6}) {
			t.Errorf("below the log: got %v", got)
		}
		if got, _ := errors.AsType[*BeyondEndError](failure(11)); got == nil || *got != (BeyondEndError{first(topic), 11, 10}) {
			t.Errorf("past the log: got %v", got)
		}
	})
}

func TestOffsetsAt(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b *kafkatest.Broker, c *Client) {
		topic, start := b.NewTopic(t, 1), time.Now().Add(-time.Hour)
		for i := range time.Duration(3) {
			topic.ProduceRecords(t, []*kgo.Record{{Timestamp: start.Add(i * time.Minute)}})
		}
		for after, want := range map[time.Duration]int64{-time.Hour: 0, time.Second: 1, 2 * time.Minute: 2, time.Hour: 3} {
			got, err := c.OffsetsAt(patient(t), []TopicPartition{first(topic)}, start.Add(after))
			if err != nil || got[first(topic)] != want {
				t.Errorf("%v after the first: got %v, %v; want %d", after, got, err, want)
			}
		}
	})
}

func TestReaderFollowsMovingLeaders(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, kfake.NumBrokers(3))
	topic := fake.NewTopic(t, 2)
	ranges := []Range{{first(topic), 0, 3}, {TopicPartition{topic.Name, 1}, 0, 3}}
	var retries atomic.Int32
	r := connect(t, fake.Addr).NewReader(patient(t), ranges, ReaderOptions{OnRetry: func(error) { retries.Add(1) }})
	for round := range int32(3) {
		check(t, errors.Join(fake.Cluster.MoveTopicPartition(topic.Name, 0, round), fake.Cluster.MoveTopicPartition(topic.Name, 1, (round+1)%3)))
		topic.Produce(t, "a", "b")
		eventually(t, "both are fetched", func() bool { return len(r.slices) == 2*int(round+1) })
	}
	if got := drain(t, r, ranges...); len(got) != 6 || retries.Load() == 0 {
		t.Errorf("got %d records after %d retries", len(got), retries.Load())
	}
}

func TestMissingTopicIsReportedAndNotCreated(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, kfake.AllowAutoTopicCreation())
	c, ctx := connect(t, fake.Addr), patient(t)
	_, joining := c.NewGroup(GroupConfig{Name: "g", Subscription: Subscription{Topics: []string{"typo"}}}).Join(ctx)
	_, producing := c.NewProducer(ctx, "typo")
	_, reading := c.NewReader(ctx, []Range{{TopicPartition{"typo", 0}, 0, 1}}, ReaderOptions{}).Next(ctx)
	_, matching := c.Partitions(ctx, Subscription{Pattern: regexp.MustCompile("typo")})
	for i, err := range []error{joining, producing, reading, matching} {
		if _, ok := errors.AsType[*MissingTopicError](err); !ok || Temporary(err) || !strings.Contains(err.Error(), `"typo"`) {
			t.Errorf("call %d: got %v", i, err)
		}
	}
}

func TestBrokerThatIsDown(t *testing.T) {
	t.Parallel()
	port, err := testserver.FreePort()
	check(t, err)
	down, fake := testserver.Addr(port), kafkatest.NewFake(t)
	topics := Subscription{Topics: []string{fake.NewTopic(t, 1).Name}}
	_, err = connect(t, down).Partitions(patient(t), topics)
	if !Temporary(err) || !strings.HasPrefix(err.Error(), "Kafka broker "+down) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v", err)
	}
	_, err = connect(t, down, fake.Addr).Partitions(patient(t), topics)
	check(t, err)
}

func TestProducer(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, b *kafkatest.Broker, c *Client) {
		topic := b.NewTopic(t, 1)
		p, err := c.NewProducer(patient(t), topic.Name)
		check(t, err)
		records := []Record{{Value: []byte{}, Headers: []RecordHeader{{Key: "why", Value: []byte("bad")}}}, {Key: []byte{}}}
		values := append(events(3000), strings.Repeat("x", 2<<20))
		for _, value := range values {
			records = append(records, Record{Value: []byte(value)})
		}
		check(t, errors.Join(p.Produce(patient(t), records), p.Close()))
		got := witness(t, topic, len(records))
		if got[0].Key != nil || got[0].Value == nil || string(got[0].Headers[0].Value) != "bad" || got[1].Key == nil || got[1].Value != nil {
			t.Errorf("got %q", describe(got[:2]))
		}
		if !slices.Equal(valuesOf(got[2:]), values) {
			t.Error("the values differ")
		}
	})
}
