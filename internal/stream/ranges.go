package stream

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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
