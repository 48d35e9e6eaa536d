package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// A TopicPartition names one partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (p TopicPartition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Partition) }

// Compare orders partitions by topic, then by number.
func (p TopicPartition) Compare(q TopicPartition) int {
	return cmp.Or(cmp.Compare(p.Topic, q.Topic), cmp.Compare(p.Partition, q.Partition))
}

// A Subscription is the topics listed plus those that the pattern matches.
type Subscription struct {
	Topics []string
	// Pattern may be nil. It never matches Kafka's internal topics.
	Pattern *regexp.Regexp
}

// Partitions lists a subscription's partitions, in order. A listed topic that
// does not exist, or finding no topic at all, is a *MissingTopicError.
func (c *Client) Partitions(ctx context.Context, s Subscription) ([]TopicPartition, error) {
	return persist(ctx, func() ([]TopicPartition, error) {
		topics := slices.Clone(s.Topics)
		if s.Pattern != nil {
			all, err := askAny[*metadata.Response](ctx, c, &metadata.Request{})
			if err != nil {
				return nil, err
			}
			for _, t := range all.Topics {
				if !t.IsInternal && s.Pattern.MatchString(t.Name) {
					topics = append(topics, t.Name)
				}
			}
			if len(topics) == 0 {
				return nil, &MissingTopicError{Pattern: s.Pattern.String()}
			}
		}
		leaders, err := c.leaders(ctx, topics)
		return slices.SortedFunc(maps.Keys(leaders), TopicPartition.Compare), err
	})
}

// leaders maps each partition of the topics to its leader's address, which is
// empty while it has none. If a topic has an error, the others are still returned.
func (c *Client) leaders(ctx context.Context, topics []string) (map[TopicPartition]string, error) {
	reply, err := c.metadata(ctx, topics)
	if err != nil {
		return nil, err
	}
	addresses := map[int32]string{}
	for _, b := range reply.Brokers {
		addresses[b.NodeID] = hostPort(b.Host, b.Port)
	}
	leaders := map[TopicPartition]string{}
	for _, t := range reply.Topics {
		if code := kafkago.Error(t.ErrorCode); code == kafkago.UnknownTopicOrPartition {
			err = &MissingTopicError{Topic: t.Name}
		} else if code != 0 {
			err = fmt.Errorf("topic %q: %w", t.Name, code)
		}
		for _, p := range t.Partitions {
			leaders[TopicPartition{t.Name, p.PartitionIndex}] = addresses[p.LeaderID]
		}
	}
	return leaders, err
}

func (c *Client) metadata(ctx context.Context, topics []string) (*metadata.Response, error) {
	// Never nil, which asks for every topic. The request leaves auto-creation off.
	names := append([]string{}, slices.Compact(slices.Sorted(slices.Values(topics)))...)
	return askAny[*metadata.Response](ctx, c, &metadata.Request{TopicNames: names})
}

// topicsOf lists the distinct topics of some partitions, in order.
func topicsOf(partitions []TopicPartition) []string {
	return slices.Sorted(maps.Keys(byTopic(partitions)))
}

// byTopic nests partitions under their topics, as requests do.
func byTopic(partitions []TopicPartition) map[string][]int32 {
	nested := map[string][]int32{}
	for _, p := range partitions {
		nested[p.Topic] = append(nested[p.Topic], p.Partition)
	}
	return nested
}
