package stream

import (
	"slices"
	"time"

	"millrace/batch"
	"millrace/convert"
	"millrace/sources"
	"millrace/sources/kafka"
)

// A chunk is a run of one partition's messages on its way through a lane.
type chunk struct {
	kafka.Range
	slice *kafka.Slice // until it is decoded

	pieces    []piece
	rejects   []reject
	newFields []string
	counts    StoredBatch
	err       error
}

// A piece is a block of rows, with the offsets of the messages that its origins count.
type piece struct {
	kafka.TopicPartition
	block   *batch.Block
	offsets []int64
}

// A place names one message.
type place struct {
	kafka.TopicPartition
	offset int64
}

func (p *piece) placeOf(row int) place {
	return place{p.TopicPartition, p.offsets[p.block.Origins[row].Record]}
}

// Size counts rejects as rows, because they too are inserted in one block.
func (c *chunk) Size() (rows, bytes int) {
	// A chunk of no messages still takes memory, and a batch may collect many.
	const overhead = 512
	bytes = overhead
	for _, p := range c.pieces {
		rows += p.block.Rows()
		bytes += p.block.Footprint() + 8*cap(p.offsets)
	}
	for i := range c.rejects {
		bytes += 2 * c.rejects[i].size() // once here, once in the block of rejects
	}
	return rows + len(c.rejects), bytes
}

func (c *chunk) Release() {
	for _, p := range c.pieces {
		if !oversized(p.block) {
			p.block.Release()
		}
	}
	c.pieces = nil
}

// oversized picks out a block that grew during a backlog and now carries a
// trickle. Pooled for ever, such blocks would fill each batch's bytes with air.
func oversized(b *batch.Block) bool {
	used := 4 << 10
	for i := range b.Columns {
		used += b.Columns[i].Size()
	}
	return b.Footprint() > 8*used
}

// A worker has the buffers that one goroutine decodes in.
type worker struct {
	messages sources.Messages
	decoder  convert.MessageDecoder
}

// decode turns the chunk's slice into rows and rejects, or sets its err.
func (w *worker) decode(c *chunk, newDecoder func() convert.MessageDecoder) {
	if w.decoder == nil {
		w.decoder = newDecoder()
	}
	slice := c.slice
	defer slice.Release()
	c.slice, c.Range = nil, kafka.Range{TopicPartition: slice.TopicPartition, From: slice.Start, To: slice.Next}
	for slice.More() && c.err == nil {
		if c.err = slice.Decode(&w.messages); c.err == nil && len(w.messages.List) > 0 {
			c.err = c.add(&w.messages, w.decoder)
		}
	}
}

func (c *chunk) add(messages *sources.Messages, decoder convert.MessageDecoder) error {
	result, err := decoder.DecodeMessages(messages)
	if err != nil {
		return err
	}
	counts := StoredBatch{
		Messages: int64(len(messages.List)), Tombstones: int64(result.Tombstones),
		ExtraValues: int64(result.ExtraValues), Adjusted: result.Adjusted,
	}
	offsets := make([]int64, len(messages.List))
	oldest := messages.List[0].UnixMilli
	for i := range messages.List {
		m := &messages.List[i]
		offsets[i], oldest = m.Offset, min(oldest, m.UnixMilli)
		counts.Bytes += int64(m.Key.End - m.Key.Start + m.Value.End - m.Value.Start)
	}
	if oldest > 0 {
		counts.Oldest = time.UnixMilli(oldest)
	}
	c.counts.add(&counts)
	c.pieces = append(c.pieces, piece{c.TopicPartition, result.Block, offsets})
	c.newFields = slices.Concat(c.newFields, result.NewFields)
	for i := range result.Rejects {
		r := &result.Rejects[i]
		c.rejects = append(c.rejects, newReject(messages, int(r.Origin.Record), verdict{r.Column, string(r.Reason), r.Error()}))
	}
	return nil
}

// add adds the counts that decoding makes.
func (b *StoredBatch) add(other *StoredBatch) {
	b.Messages += other.Messages
	b.Bytes += other.Bytes
	b.Tombstones += other.Tombstones
	b.ExtraValues += other.ExtraValues
	b.Adjusted.Add(other.Adjusted)
	if b.Oldest.IsZero() || !other.Oldest.IsZero() && other.Oldest.Before(b.Oldest) {
		b.Oldest = other.Oldest
	}
}
