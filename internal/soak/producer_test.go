package soak

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testserver"
	"millrace/internal/testserver/kafkatest"
)

// A message's id modulo cycle says what is special about it.
const (
	cycle     = 499
	malformed = 50
	tooLarge  = 150 // until the column is widened
	refused   = 250 // by a constraint
	tombstone = 350
	twoRows   = 450
)

// note is in every row, which shows a proxy where the rows are.
const note = "a row of the fault test"

// laterFields are what the writer's changing schema adds.
var laterFields = []string{``, `"late":7,`, `"late":-1,"nested":{"a":[1]},`}

func message(id int) []byte {
	row := func(line, size, amount int) []byte {
		return fmt.Appendf(nil, `{"id":%d,%s"line":%d,"size":%d,"amount":%d,"note":%q}`,
			id, laterFields[id/10_000%len(laterFields)], line, size, amount, note)
	}
	switch id % cycle {
	case malformed:
		return row(0, 1, 1)[:20]
	case tooLarge:
		return row(0, 40000, 1)
	case refused:
		return row(0, 1, -1)
	case tombstone:
		return nil
	case twoRows:
		return append(append(row(0, 1, 1), '\n'), row(1, 1, 1)...)
	}
	return row(0, 1, 1)
}

// A producer writes numbered messages at a steady rate.
type producer struct {
	t      testing.TB
	client *kgo.Client
	topic  *kafkatest.Topic
	value  func(id int) []byte
	count  int
	failed atomic.Pointer[error]
	stop   context.CancelFunc
	done   chan struct{}
}

func startProducer(t testing.TB, topic *kafkatest.Topic, perSecond int, value func(id int) []byte) *producer {
	ctx, stop := context.WithCancel(t.Context())
	p := &producer{t: t, topic: topic, value: value, stop: stop, done: make(chan struct{})}
	p.client = topic.Broker.Client(t, kgo.ProducerLinger(10*time.Millisecond), kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(-1))
	go func() {
		defer close(p.done)
		for began := time.Now(); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			p.produceUpTo(min(p.count+perSecond, int(time.Since(began).Seconds()*float64(perSecond))))
		}
	}()
	return p
}

func (p *producer) produceUpTo(count int) {
	acknowledged := func(_ *kgo.Record, err error) {
		if err != nil {
			p.failed.CompareAndSwap(nil, &err)
		}
	}
	for ; p.count < count; p.count++ {
		p.client.Produce(context.Background(), &kgo.Record{
			Topic: p.topic.Name, Partition: int32(p.count % p.topic.Partitions),
			Key: strconv.AppendInt(nil, int64(p.count), 10), Value: p.value(p.count),
		}, acknowledged)
	}
}

// finish writes at full speed until there are at least so many messages, and returns their number.
func (p *producer) finish(atLeast int) int {
	p.stop()
	<-p.done
	p.produceUpTo(atLeast)
	testserver.Check(p.t, p.client.Flush(p.t.Context()))
	if err := p.failed.Load(); err != nil {
		p.t.Fatalf("producing: %v", *err)
	}
	return p.count
}
