package kafka

import (
	"cmp"
	"fmt"
	"slices"

	"millrace/sources"
)

const (
	// Slices are cut to about this size once decompressed: enough to make
	// handing one over cheap, little enough to stay in a core's cache.
	sliceBytes = 512 << 10
	// Decode pauses here, which matters when batches expand more than expected.
	decodeBytes = 4 * sliceBytes
	// Until a partition's first batch is decoded, err on the side of small slices.
	assumedExpansion = 16
)

// A Slice is a run of one partition's record batches, not yet checked or
// decompressed. One goroutine owns it at a time:
//
//	for slice.More() {
//		if err := slice.Decode(&messages); err != nil { ... }
//		...
//	}
//	slice.Release()
type Slice struct {
	TopicPartition
	// The slice accounts for every offset in [Start, Next), including those
	// that are compacted away, aborted or transaction markers.
	Start, Next int64
	// Records is at least the number of messages.
	Records int

	batches []byte  // whole batches still to decode
	aborted []int64 // the base offsets of those among them to leave out
	bytes   int     // an estimate of the decompressed size
	decoded int64
	cursor  *cursor
	buffer  *buffer
}

// Release gives the slice's bytes back to its Reader, which stops fetching when
// too many are held. Decoded messages stay valid. A second call does nothing.
func (s *Slice) Release() {
	if s.buffer != nil {
		s.buffer.release()
	}
	s.buffer, s.batches = nil, nil
}

// More reports whether Decode has more to give.
func (s *Slice) More() bool { return len(s.batches) > 0 }

// Decoded is the offset up to which Decode has accounted: Next, once More is false.
func (s *Slice) Decoded() int64 { return s.decoded }

// Decode replaces m's contents with the slice's next committed messages, of
// which there may be none. It reuses m's buffers and allocates nothing once
// they have grown. One call nearly always takes the whole slice.
//
// An error is ErrCorrupt or ErrUnsupported. The slice's offsets are then not
// to be trusted either, nor those of the slices after it.
func (s *Slice) Decode(m *sources.Messages) error {
	if cap(m.Data) > 8*decodeBytes {
		*m = sources.Messages{} // one huge batch must not pin its memory
	}
	m.Topic, m.Partition = s.Topic, s.Partition
	m.Data, m.List, m.Headers = m.Data[:0], m.List[:0], m.Headers[:0]
	compressed := 0
	for s.More() && len(m.Data) < decodeBytes {
		b := recordBatch(s.batches)
		b, s.batches = b[:b.size()], s.batches[b.size():]
		aborted := len(s.aborted) > 0 && s.aborted[0] == b.baseOffset()
		if aborted {
			s.aborted = s.aborted[1:]
		}
		err := b.verify()
		if err == nil && !aborted && !b.isControl() {
			compressed += len(b)
			err = b.appendMessages(m, s.Start, s.Next)
		}
		if err != nil {
			return fmt.Errorf("%v, batch at offset %d: %w", s.TopicPartition, b.baseOffset(), err)
		}
		s.decoded = b.nextOffset()
	}
	if !s.More() {
		s.decoded = s.Next
	}
	if compressed > 0 {
		s.cursor.expansion.Store(int64(len(m.Data)/compressed + 1))
	}
	return nil
}

// cutSlices divides a partition's fetched bytes by their batch headers alone.
// It drops a last batch that the broker cut off, which the next fetch starts with.
func cutSlices(c *cursor, part fetched) ([]*Slice, error) {
	var (
		cut       []*Slice
		s         *Slice
		begin     int
		position  = c.From
		expansion = int(c.expansion.Load())
		filter    = newAbortFilter(part.aborted)
	)
	for end := 0; position < c.To; {
		b, err := firstBatch(part.records[end:])
		if b == nil {
			return cut, err
		}
		aborted := filter.aborts(b)
		if b.nextOffset() <= position {
			s, end = nil, end+len(b)
			continue
		}
		size := len(b)
		if b.codec() != codecNone {
			size *= expansion
		}
		if s == nil || s.bytes >= sliceBytes || s.bytes+size > 2*sliceBytes {
			s = &Slice{TopicPartition: c.TopicPartition, Start: position, decoded: position, cursor: c}
			cut, begin = append(cut, s), end
		}
		end += len(b)
		position = min(b.nextOffset(), c.To)
		s.Next, s.batches = position, part.records[begin:end]
		s.bytes += size
		s.Records += b.records()
		if aborted {
			s.aborted = append(s.aborted, b.baseOffset())
		}
	}
	return cut, nil
}

// An abortFilter follows a partition's transactions through one reply. Even
// under read_committed the broker sends aborted batches, with a list of where
// each aborted transaction begins. It ends at its producer's next abort marker.
type abortFilter struct {
	ahead []abortedTransaction
	open  map[int64]bool // by producer
}

func newAbortFilter(aborted []abortedTransaction) abortFilter {
	if len(aborted) == 0 {
		return abortFilter{}
	}
	slices.SortFunc(aborted, func(a, b abortedTransaction) int { return cmp.Compare(a.firstOffset, b.firstOffset) })
	return abortFilter{ahead: aborted, open: map[int64]bool{}}
}

// aborts must see every batch, in order.
func (f *abortFilter) aborts(b recordBatch) bool {
	if !b.isTransactional() {
		return false
	}
	for len(f.ahead) > 0 && f.ahead[0].firstOffset < b.nextOffset() {
		f.open[f.ahead[0].producer] = true
		f.ahead = f.ahead[1:]
	}
	if b.isAbortMarker() {
		delete(f.open, b.producer())
	}
	return f.open[b.producer()]
}
