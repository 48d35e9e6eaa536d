package stream

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"millrace/sink"
	"millrace/sources/kafka"
)

// An intent is all that another process needs to make the same batch again. Its
// first range's partition is its anchor, and the others are the siblings.
//
// It is encoded as unsigned varints, with a length before each string:
//
//	id, written (Unix ms), parts, checks, digest
//	number of ranges, then for each:
//	    topic (empty: as before), partition, from, to - from
//	    number of runs of rejected offsets, then for each: gap before it, length
type intent struct {
	Intent
	// parts is the table's count of parts before the insert, and checks a
	// fingerprint of what it can refuse a row by.
	parts  int64
	checks string
	// rejected has the messages that are kept out of the table. If they are too
	// many to list, digest is a fingerprint of the list.
	rejected []run
	digest   string
}

// partsUnknown is the parts of an intent that is in doubt whatever the table's count.
const partsUnknown = math.MaxInt64

// A run is the offsets [from, to) within the range of that index.
type run struct {
	index    int
	from, to int64
}

const (
	maxIntentBytes = (kafka.MaxMetadataBytes - len(intentNote)) / 4 * 3
	// Ranges are fitted to rangeBytes at usualRangeBytes each, which leaves about a
	// third of an intent for rejects. At their largest, 22 bytes, they still fit.
	rangeBytes      = 2048
	usualRangeBytes = 16
)

// fitIntent returns how many of the first ranges one intent can hold.
func fitIntent(ranges []kafka.Range) int {
	size, topic := 0, ""
	for i, span := range ranges {
		if size += usualRangeBytes; span.Topic != topic {
			size, topic = size+len(span.Topic)+1, span.Topic
		}
		if size > rangeBytes {
			return i
		}
	}
	return len(ranges)
}

func newIntent(l *load, d sink.Deduplication) *intent {
	in := &intent{
		Intent: Intent{ID: l.id, Written: time.Now(), Ranges: l.ranges},
		parts:  d.Parts, checks: checksOf(d),
	}
	in.setRejected(l.rejected())
	return in
}

func checksOf(d sink.Deduplication) string { return fingerprint([]byte(d.Checks + d.Computed)) }

func (in *intent) setRejected(places []place) {
	in.rejected, in.digest = in.runsOf(places), ""
	if len(in.encode()) > maxIntentBytes {
		in.rejected, in.digest = nil, in.digestOf(places)
	}
}

// only returns the intent with just the ranges that keep picks.
func (in *intent) only(keep func(kafka.TopicPartition) bool) *intent {
	part := *in
	part.Ranges, part.rejected = nil, nil
	for i, span := range in.Ranges {
		if !keep(span.TopicPartition) {
			continue
		}
		for _, r := range in.rejected {
			if r.index == i {
				part.rejected = append(part.rejected, run{len(part.Ranges), r.from, r.to})
			}
		}
		part.Ranges = append(part.Ranges, span)
	}
	return &part
}

// fingerprint is empty only for no data.
func fingerprint(data []byte) string {
	if len(data) == 0 {
		return ""
	}
	sum := sha256.Sum256(data)
	return string(sum[:12])
}

// runsOf takes places that are in order and within the ranges.
func (in *intent) runsOf(places []place) []run {
	var runs []run
	index := 0
	for _, p := range places {
		for in.Ranges[index].TopicPartition != p.TopicPartition {
			index++
		}
		if last := len(runs) - 1; last >= 0 && runs[last].index == index && runs[last].to == p.offset {
			runs[last].to++
		} else {
			runs = append(runs, run{index, p.offset, p.offset + 1})
		}
	}
	return runs
}

func (in *intent) digestOf(places []place) string {
	return fingerprint(appendRanges(nil, in.Ranges, in.runsOf(places)))
}

// lists reports whether the intent lists a message as rejected.
func (in *intent) lists(p place) bool {
	_, found := slices.BinarySearchFunc(in.rejected, p, func(r run, p place) int {
		nearest := min(max(p.offset, r.from), r.to-1)
		return place{in.Ranges[r.index].TopicPartition, nearest}.compare(p)
	})
	return found
}

func (in *intent) encode() []byte {
	data := appendText(nil, in.ID)
	data = appendNumbers(data, in.Written.UnixMilli(), in.parts)
	data = appendText(appendText(data, in.checks), in.digest)
	return appendRanges(data, in.Ranges, in.rejected)
}

func appendRanges(data []byte, ranges []kafka.Range, runs []run) []byte {
	data = appendNumbers(data, int64(len(ranges)))
	for i, span := range ranges {
		if i > 0 && span.Topic == ranges[i-1].Topic {
			span.Topic = ""
		}
		n := 0
		for n < len(runs) && runs[n].index == i {
			n++
		}
		data = appendNumbers(appendText(data, span.Topic), int64(span.Partition), span.From, span.To-span.From, int64(n))
		at := span.From
		for _, r := range runs[:n] {
			data, at = appendNumbers(data, r.from-at, r.to-r.from), r.to
		}
		runs = runs[n:]
	}
	return data
}

func appendNumbers(data []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		data = binary.AppendUvarint(data, uint64(n))
	}
	return data
}

func appendText(data []byte, text string) []byte {
	return append(appendNumbers(data, int64(len(text))), text...)
}

func decodeIntent(data []byte) (*intent, bool) {
	r := intentReader{data: data}
	in := &intent{Intent: Intent{ID: r.text(), Written: time.UnixMilli(r.number(math.MaxInt64))}}
	in.parts, in.checks, in.digest = r.number(math.MaxInt64), r.text(), r.text()
	var span kafka.Range
	for i := range int(r.number(int64(len(data)))) {
		before := span.TopicPartition
		if topic := r.text(); topic != "" {
			span.Topic = topic
		}
		span.Partition, span.From = int32(r.number(math.MaxInt32)), r.number(math.MaxInt64)
		span.To = span.From + r.number(math.MaxInt64-span.From)
		r.damaged = r.damaged || span.Topic == "" || span.Compare(before) <= 0
		in.Ranges = append(in.Ranges, span)
		at := span.From
		for range r.number(int64(len(r.data))) {
			from := at + r.number(span.To-at)
			at = from + r.number(span.To-from)
			in.rejected = append(in.rejected, run{i, from, at})
		}
	}
	return in, !r.damaged && len(r.data) == 0 && len(in.Ranges) > 0 && in.ID != ""
}

// An intentReader gives zeros once it has met damage.
type intentReader struct {
	data    []byte
	damaged bool
}

func (r *intentReader) number(most int64) int64 {
	n, size := binary.Uvarint(r.data)
	if r.damaged = r.damaged || size <= 0 || n > uint64(most); r.damaged {
		return 0
	}
	r.data = r.data[size:]
	return int64(n)
}

func (r *intentReader) text() string {
	size := r.number(math.MaxInt32)
	if r.damaged = r.damaged || size > int64(len(r.data)); r.damaged {
		return ""
	}
	text := string(r.data[:size])
	r.data = r.data[size:]
	return text
}
