package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testserver/kafkatest"
	"millrace/sources"
)

// BenchmarkRead covers all from the socket to the messages, with one worker.
func BenchmarkRead(b *testing.B) {
	const partitions, each = 4, 100_000
	broker := kafkatest.Shared(b)
	topic, values := broker.NewTopic(b, partitions), events(each)
	var ranges []Range
	for p := range int32(partitions) {
		records := make([]*kgo.Record, each)
		for i, value := range values {
			records[i] = &kgo.Record{Partition: p, Value: []byte(value)}
		}
		topic.ProduceRecords(b, records, kgo.ProducerBatchCompression(kgo.Lz4Compression()))
		ranges = append(ranges, Range{TopicPartition{topic.Name, p}, 0, each})
	}
	c := NewClient(Config{Brokers: []string{broker.Addr}})
	defer c.Close()
	b.ReportAllocs()
	var m sources.Messages
	for b.Loop() {
		r, count := c.NewReader(b.Context(), ranges, ReaderOptions{}), 0
		for s := range r.slices {
			for s.More() {
				check(b, s.Decode(&m))
				count += len(m.List)
			}
			s.Release()
		}
		r.Close()
		if count != partitions*each || string(m.List[len(m.List)-1].Value.Of(m.Data)) != values[each-1] {
			b.Fatalf("read %d messages: %v", count, r.err)
		}
	}
	b.ReportMetric(float64(b.N*partitions*each)/b.Elapsed().Seconds(), "messages/s")
}
