package stream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"millrace/sources/kafka"
)

// offsets has a position for each of some partitions.
type offsets = map[kafka.TopicPartition]int64

// known leaves out the partitions at kafka.NoOffset.
func known(next offsets) offsets {
	next = maps.Clone(next)
	maps.DeleteFunc(next, func(_ kafka.TopicPartition, offset int64) bool { return offset == kafka.NoOffset })
	return next
}

func startsOf(ranges []kafka.Range) offsets {
	starts := offsets{}
	for _, span := range ranges {
		starts[span.TopicPartition] = span.From
	}
	return starts
}

func endsOf(ranges []kafka.Range) offsets {
	ends := offsets{}
	for _, span := range ranges {
		ends[span.TopicPartition] = span.To
	}
	return ends
}

func partitionsOf(ranges []kafka.Range) []kafka.TopicPartition {
	partitions := make([]kafka.TopicPartition, len(ranges))
	for i, span := range ranges {
		partitions[i] = span.TopicPartition
	}
	return partitions
}

// topicsOf takes partitions that are in order.
func topicsOf(partitions []kafka.TopicPartition) []string {
	topics := make([]string, len(partitions))
	for i, p := range partitions {
		topics[i] = p.Topic
	}
	return slices.Compact(topics)
}

func describeRanges(ranges []kafka.Range) string {
	texts := make([]string, len(ranges))
	for i, span := range ranges {
		texts[i] = fmt.Sprintf("%v offsets %d to %d", span.TopicPartition, span.From, span.To-1)
	}
	return strings.Join(texts, ", ")
}

// withinLog leaves expired offsets out of a range if that is allowed.
func (s *stream) withinLog(span kafka.Range, marks kafka.Watermarks) (kafka.Range, error) {
	if span.From > marks.High {
		return span, &kafka.BeyondEndError{TopicPartition: span.TopicPartition, Offset: span.From, High: marks.High}
	}
	first := min(marks.Earliest, span.To)
	if span.From >= first {
		return span, nil
	}
	gap := &kafka.ExpiredError{TopicPartition: span.TopicPartition, Offset: span.From, Earliest: first}
	if !s.SkipExpired {
		return span, gap
	}
	s.Log.Warn("skipping expired messages", "gap", gap)
	s.Observer.Skipped(first - span.From)
	span.From = first
	return span, nil
}

// requireSameTopic is for a partition that Kafka has no offset for. It may have
// expired, or gone with the topic. In a new topic of the same name, messages
// before the stored offset are younger than that offset, and would be skipped.
func (s *stream) requireSameTopic(ctx context.Context, p kafka.TopicPartition, next int64, stored time.Time) error {
	younger, err := s.client.OffsetsAt(ctx, []kafka.TopicPartition{p}, stored.Add(time.Millisecond))
	if err != nil || younger[p] >= next {
		return err
	}
	return fatalf("%v seems to have been created again since offset %d was stored for group %q; "+
		"reset the group's offsets in Kafka to where it should go on, or use a new group", p, next, s.Group.Name)
}
