package stream

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"millrace/batch"
	"millrace/sources"
	"millrace/sources/kafka"
)

// rereadBuffer bounds the fetched bytes when messages are read a second time.
const rereadBuffer = 4 << 20

// A load is one batch: some ranges of messages, as rows and rejects. Both are in
// the order of topic, partition and offset, however the chunks arrived, so that
// a replay makes the same block.
type load struct {
	// id is random, so that a deliberate rewind is never taken for a retry.
	id      string
	ranges  []kafka.Range
	chunks  []*chunk
	rejects []reject
	counts  StoredBatch
}

func newLoad(chunks []*chunk) *load {
	l := &load{chunks: slices.Clone(chunks)}
	slices.SortFunc(l.chunks, func(a, b *chunk) int {
		return cmp.Or(a.Compare(b.TopicPartition), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
	})
	for _, c := range l.chunks {
		if last := len(l.ranges) - 1; last >= 0 && l.ranges[last].TopicPartition == c.TopicPartition {
			l.ranges[last].To = c.To
		} else {
			l.ranges = append(l.ranges, c.Range)
		}
		l.rejects = append(l.rejects, c.rejects...)
		l.counts.add(&c.counts)
	}
	return l
}

func (p place) compare(q place) int {
	return cmp.Or(p.Compare(q.TopicPartition), cmp.Compare(p.offset, q.offset))
}

func (l *load) release() {
	for _, c := range l.chunks {
		c.Release()
	}
}

// pieces returns those that have rows.
func (l *load) pieces() []*piece {
	var pieces []*piece
	for _, c := range l.chunks {
		for i := range c.pieces {
			if c.pieces[i].block.Rows() > 0 {
				pieces = append(pieces, &c.pieces[i])
			}
		}
	}
	return pieces
}

// batch has a block for each of pieces.
func (l *load) batch(token string) *batch.Batch {
	b := &batch.Batch{Token: token}
	for _, p := range l.pieces() {
		b.Blocks = append(b.Blocks, p.block)
	}
	return b
}

func (l *load) rows() int { return l.batch("").Rows() }

func (l *load) rejected() []place {
	places := make([]place, len(l.rejects))
	for i := range l.rejects {
		places[i] = l.rejects[i].place
	}
	return places
}

// dropRows removes the rows of the messages that drop picks.
func (l *load) dropRows(drop func(place) bool) {
	for _, p := range l.pieces() {
		keep := make([]bool, p.block.Rows())
		for row := range keep {
			keep[row] = !drop(p.placeOf(row))
		}
		if slices.Contains(keep, false) {
			kept := p.block.Select(keep)
			p.block.Release()
			p.block = kept
		}
	}
}

func (l *load) dropRejects(drop func(place) bool) {
	l.rejects = slices.DeleteFunc(l.rejects, func(r reject) bool { return drop(r.place) })
}

// reject turns messages that had converted into rejects. Their bytes were not
// kept, so it reads them again.
func (s *stream) reject(ctx context.Context, l *load, verdicts map[place]verdict) error {
	l.dropRows(func(p place) bool { _, found := verdicts[p]; return found })
	var ranges []kafka.Range
	for _, p := range slices.SortedFunc(maps.Keys(verdicts), place.compare) {
		if last := len(ranges) - 1; last >= 0 && ranges[last].TopicPartition == p.TopicPartition {
			ranges[last].To = p.offset + 1
		} else {
			ranges = append(ranges, kafka.Range{TopicPartition: p.TopicPartition, From: p.offset, To: p.offset + 1})
		}
	}
	err := s.readMessages(ctx, ranges, func(messages *sources.Messages) error {
		partition := kafka.TopicPartition{Topic: messages.Topic, Partition: messages.Partition}
		for i := range messages.List {
			if v, found := verdicts[place{partition, messages.List[i].Offset}]; found {
				l.rejects = append(l.rejects, newReject(messages, i, v))
			}
		}
		return nil
	})
	slices.SortFunc(l.rejects, func(a, b reject) int { return a.compare(b.place) })
	return err
}

// readLoad reads and decodes ranges outside any lane. The caller releases the load.
func (t *target) readLoad(ctx context.Context, ranges []kafka.Range) (*load, error) {
	var (
		w      worker
		chunks []*chunk
	)
	err := t.readSlices(ctx, ranges, func(slice *kafka.Slice) error {
		c := &chunk{slice: slice}
		chunks = append(chunks, c)
		w.decode(c, t.newDecoder)
		return c.err
	})
	if err != nil {
		return nil, err
	}
	return newLoad(chunks), nil
}

// readMessages shows visit the ranges' messages, which are valid during the call.
func (s *stream) readMessages(ctx context.Context, ranges []kafka.Range, visit func(*sources.Messages) error) error {
	var messages sources.Messages
	return s.readSlices(ctx, ranges, func(slice *kafka.Slice) error {
		defer slice.Release()
		for slice.More() {
			if err := slice.Decode(&messages); err != nil {
				return err
			}
			if err := visit(&messages); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *stream) readSlices(ctx context.Context, ranges []kafka.Range, take func(*kafka.Slice) error) error {
	reader := s.newReader(ctx, ranges, rereadBuffer)
	defer reader.Close()
	for {
		slice, err := reader.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = take(slice)
		}
		if err != nil {
			return err
		}
	}
}

// newFields names the extra fields that a decoder first met in this load.
func (l *load) newFields() []string {
	var names []string
	for _, c := range l.chunks {
		names = append(names, c.newFields...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
