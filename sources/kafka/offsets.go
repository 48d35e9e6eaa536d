package kafka

import (
	"context"
	"fmt"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/listoffsets"
)

// Values that the protocol gives a meaning.
const (
	latestTimestamp   = -1
	earliestTimestamp = -2
	readUncommitted   = 0
	readCommitted     = 1
	consumerReplicaID = -1
	noLeaderEpoch     = -1
)

// Watermarks are the bounds of a partition's log.
type Watermarks struct {
	// Earliest is the first offset that Kafka still has.
	Earliest int64
	// Stable is the last stable offset: the end of what can be read. An open
	// transaction holds it below High.
	Stable int64
	// High is the high-water mark: the offset that the next message gets.
	High int64
}

// Watermarks returns the bounds of each partition.
func (c *Client) Watermarks(ctx context.Context, partitions []TopicPartition) (map[TopicPartition]Watermarks, error) {
	// All three only grow, so asking in this order keeps them in order.
	earliest, err := c.listOffsets(ctx, partitions, earliestTimestamp, readUncommitted)
	if err != nil {
		return nil, err
	}
	stable, err := c.listOffsets(ctx, partitions, latestTimestamp, readCommitted)
	if err != nil {
		return nil, err
	}
	high, err := c.listOffsets(ctx, partitions, latestTimestamp, readUncommitted)
	if err != nil {
		return nil, err
	}
	marks := make(map[TopicPartition]Watermarks, len(partitions))
	for _, p := range partitions {
		marks[p] = Watermarks{Earliest: earliest[p], Stable: stable[p], High: high[p]}
	}
	return marks, nil
}

// OffsetsAt returns each partition's first offset whose timestamp is t or
// later, or its high-water mark if it has no such message. It looks past open
// transactions, which may have messages of an earlier time behind them.
func (c *Client) OffsetsAt(ctx context.Context, partitions []TopicPartition, t time.Time) (map[TopicPartition]int64, error) {
	// The ends come first, or a message written between the two would be skipped.
	offsets, err := c.listOffsets(ctx, partitions, latestTimestamp, readUncommitted)
	if err != nil {
		return nil, err
	}
	found, err := c.listOffsets(ctx, partitions, max(0, t.UnixMilli()), readUncommitted)
	if err != nil {
		return nil, err
	}
	for p, offset := range found {
		if offset >= 0 {
			offsets[p] = offset
		}
	}
	return offsets, nil
}

func (c *Client) listOffsets(ctx context.Context, partitions []TopicPartition, timestamp int64, isolation int8) (map[TopicPartition]int64, error) {
	return persist(ctx, func() (map[TopicPartition]int64, error) {
		leaders, err := c.leaders(ctx, topicsOf(partitions))
		if err != nil {
			return nil, err
		}
		byLeader := map[string][]TopicPartition{}
		for _, p := range partitions {
			if leaders[p] == "" {
				return nil, fmt.Errorf("%v: %w", p, kafkago.LeaderNotAvailable)
			}
			byLeader[leaders[p]] = append(byLeader[leaders[p]], p)
		}
		offsets := make(map[TopicPartition]int64, len(partitions))
		for address, led := range byLeader {
			reply, err := ask[*listoffsets.Response](ctx, c, address, listOffsetsRequest(led, timestamp, isolation), requestTimeout)
			if err != nil {
				return nil, err
			}
			for _, t := range reply.Topics {
				for _, p := range t.Partitions {
					partition := TopicPartition{t.Topic, p.Partition}
					if err := codeError(p.ErrorCode); err != nil {
						return nil, fmt.Errorf("listing the offsets of %v: %w", partition, err)
					}
					offsets[partition] = p.Offset
				}
			}
		}
		return offsets, allAnswered(partitions, offsets)
	})
}

func listOffsetsRequest(partitions []TopicPartition, timestamp int64, isolation int8) *listoffsets.Request {
	request := &listoffsets.Request{ReplicaID: consumerReplicaID, IsolationLevel: isolation}
	for topic, numbers := range byTopic(partitions) {
		t := listoffsets.RequestTopic{Topic: topic}
		for _, n := range numbers {
			t.Partitions = append(t.Partitions, listoffsets.RequestPartition{
				Partition: n, CurrentLeaderEpoch: noLeaderEpoch, Timestamp: timestamp,
			})
		}
		request.Topics = append(request.Topics, t)
	}
	return request
}

// allAnswered keeps a partition that a reply left out from reading as offset 0, or as success.
func allAnswered[V any](asked []TopicPartition, answers map[TopicPartition]V) error {
	for _, p := range asked {
		if _, ok := answers[p]; !ok {
			return fmt.Errorf("%w: the reply leaves out %v", ErrCorrupt, p)
		}
	}
	return nil
}
