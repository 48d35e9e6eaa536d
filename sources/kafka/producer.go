package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

// Half of what a broker accepts in one batch by default.
const produceBytes = 512 << 10

// A Record is a message to produce. A nil Key or Value is sent as null.
type Record struct {
	Key, Value []byte
	Headers    []RecordHeader
}

// A RecordHeader has a Key string and a Value []byte.
type RecordHeader = kafkago.Header

// A Producer writes to one existing topic, at least once. It is meant for dead
// letters, not for speed, and is safe for concurrent use.
type Producer struct {
	mu     sync.Mutex // keeps two callers' records out of one batch
	writer *kafkago.Writer
	pool   *pool
}

// NewProducer checks that the topic exists.
func (c *Client) NewProducer(ctx context.Context, topic string) (*Producer, error) {
	if _, err := c.Partitions(ctx, Subscription{Topics: []string{topic}}); err != nil {
		return nil, err
	}
	connections := c.newPool(topic)
	return &Producer{pool: connections, writer: &kafkago.Writer{
		Addr: kafkago.TCP(c.config.Brokers...), Topic: topic, Transport: connections,
		Balancer: &kafkago.Murmur2Balancer{}, RequiredAcks: kafkago.RequireAll, Compression: kafkago.Lz4,
		// Produce bounds the batches. The writer's own bound would refuse a
		// large message that the topic allows.
		BatchBytes: 2 * maxBatchBytes, BatchSize: 10000, BatchTimeout: time.Millisecond,
	}}, nil
}

// Produce returns once every in-sync replica has all the records. After an
// error some may have been stored, and the records' bytes may still be read.
func (p *Producer) Produce(ctx context.Context, records []Record) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(records) > 0 {
		var batch []kafkago.Message
		for size := 0; len(records) > 0; records = records[1:] {
			r := records[0]
			if size += r.size(); size > produceBytes && len(batch) > 0 {
				break
			}
			batch = append(batch, kafkago.Message{Key: r.Key, Value: r.Value, Headers: r.Headers})
		}
		err := p.writer.WriteMessages(ctx, batch...)
		if each, ok := errors.AsType[kafkago.WriteErrors](err); ok {
			err = cmp.Or(each...)
		}
		if err != nil {
			return fmt.Errorf("producing to topic %q: %w", p.writer.Topic, err)
		}
	}
	return nil
}

func (r Record) size() int {
	const framing = 32
	size := framing + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += framing + len(h.Key) + len(h.Value)
	}
	return size
}

// Close drops the producer's connections.
func (p *Producer) Close() error {
	defer p.pool.CloseIdleConnections()
	return p.writer.Close()
}
