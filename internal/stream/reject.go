package stream

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"millrace/sink"
	"millrace/sources"
	"millrace/sources/kafka"
)

// The reasons for a reject, beside those of conversion.
const (
	reasonRefused = "refused" // by the server
	reasonEarlier = "earlier" // by an earlier attempt at the same batch
)

// rejectFormat is the version of the rejects table's columns and of a dead letter's headers.
const rejectFormat = 1

// A verdict says why a message is rejected.
type verdict struct{ column, reason, message string }

// A reject is a copy of a whole message, with its verdict. Nil bytes are null.
type reject struct {
	place
	verdict
	unixMilli  int64
	key, value []byte
	headers    []header
}

// A header's name is bytes because Kafka does not check that it is text.
type header struct {
	Name  []byte `json:"name"`
	Value []byte `json:"value"`
}

func newReject(messages *sources.Messages, i int, v verdict) reject {
	clone := func(span sources.Span, null bool) []byte {
		if null {
			return nil
		}
		return append([]byte{}, span.Of(messages.Data)...)
	}
	m := &messages.List[i]
	r := reject{
		place:   place{kafka.TopicPartition{Topic: messages.Topic, Partition: messages.Partition}, m.Offset},
		verdict: v, unixMilli: m.UnixMilli, key: clone(m.Key, m.NullKey), value: clone(m.Value, m.NullValue),
	}
	for _, h := range messages.Headers[m.FirstHeader:m.EndHeader] {
		r.headers = append(r.headers, header{clone(h.Name, false), clone(h.Value, h.NullValue)})
	}
	return r
}

func (r *reject) size() int {
	const overhead = 256
	size := overhead + len(r.key) + len(r.value) + len(r.message)
	for _, h := range r.headers {
		size += overhead/4 + len(h.Name) + len(h.Value)
	}
	return size
}

func (r *reject) describe() string {
	return fmt.Sprintf("%v offset %d: %s", r.TopicPartition, r.offset, r.message)
}

// insertRejects stores the load's rejects, if it has any.
func (t *target) insertRejects(ctx context.Context, insert inserter, l *load) error {
	if len(l.rejects) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if t.rejectsTable == nil {
		return t.deadLetters.Produce(ctx, t.letters(l))
	}
	b := t.rejectsBatch(l)
	defer b.Blocks[0].Release()
	if err := insert(ctx, t.rejectsTable, b); err != nil {
		// Whatever the server's reason, it is not one for sifting the rows.
		if sink.CauseOf(err) == sink.Refused {
			return fmt.Errorf("table %s refuses a reject: %s", t.rejectsTable.Name(), err.Error())
		}
		return err
	}
	return nil
}

// The headers that a dead letter has after the message's own.
const (
	letterPrefix    = "millrace."
	letterBatch     = letterPrefix + "batch_id"
	letterTopic     = letterPrefix + "topic"
	letterPartition = letterPrefix + "partition"
	letterOffset    = letterPrefix + "offset"
)

func (t *target) letters(l *load) []kafka.Record {
	records := make([]kafka.Record, len(l.rejects))
	for i, r := range l.rejects {
		var headers []kafka.RecordHeader
		for _, h := range r.headers {
			headers = append(headers, kafka.RecordHeader{Key: string(h.Name), Value: h.Value})
		}
		for pair := range slices.Chunk([]string{
			letterPrefix + "format_version", strconv.Itoa(rejectFormat),
			letterPrefix + "pipeline", t.Name,
			letterBatch, l.id,
			letterTopic, r.Topic,
			letterPartition, strconv.Itoa(int(r.Partition)),
			letterOffset, strconv.FormatInt(r.offset, 10),
			letterPrefix + "timestamp", strconv.FormatInt(r.unixMilli, 10),
			letterPrefix + "column", r.column,
			letterPrefix + "reason", r.reason,
			letterPrefix + "message", r.message,
		}, 2) {
			headers = append(headers, kafka.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
		}
		records[i] = kafka.Record{Key: r.key, Value: r.value, Headers: headers}
	}
	return records
}

// findLetters reads the dead letters written since a batch was begun, for those of that batch.
func (s *stream) findLetters(ctx context.Context, id string, begun time.Time) (map[place]bool, error) {
	const clockSkew = time.Minute
	partitions, err := s.client.Partitions(ctx, kafka.Subscription{Topics: []string{s.DeadLetterTopic}})
	if err != nil {
		return nil, err
	}
	from, err := s.client.OffsetsAt(ctx, partitions, begun.Add(-clockSkew))
	if err != nil {
		return nil, err
	}
	marks, err := s.client.Watermarks(ctx, partitions)
	if err != nil {
		return nil, err
	}
	var ranges []kafka.Range
	for _, p := range partitions {
		ranges = append(ranges, kafka.Range{TopicPartition: p, From: from[p], To: marks[p].Stable})
	}
	stored := map[place]bool{}
	return stored, s.readMessages(ctx, ranges, func(messages *sources.Messages) error {
		for _, m := range messages.List {
			headers := map[string]string{}
			for _, h := range messages.Headers[m.FirstHeader:m.EndHeader] {
				headers[string(h.Name.Of(messages.Data))] = string(h.Value.Of(messages.Data))
			}
			if headers[letterBatch] == id {
				partition, _ := strconv.Atoi(headers[letterPartition])
				offset, _ := strconv.ParseInt(headers[letterOffset], 10, 64)
				stored[place{kafka.TopicPartition{Topic: headers[letterTopic], Partition: int32(partition)}, offset}] = true
			}
		}
		return nil
	})
}
