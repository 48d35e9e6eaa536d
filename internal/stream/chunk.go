package stream

import (
	"context"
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
	// Until it is decoded, the chunk has a slice or else messages.
	slice    *kafka.Slice
	messages *sources.Messages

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

// A chunker makes chunks of a reader's slices.
type chunker struct {
	reader *kafka.Reader
	// maxMessages keeps short messages for a wide table from making a huge block.
	maxMessages int

	// A slice with more is unpacked here, and handed out a part at a time.
	long *kafka.Slice
	rest sources.Messages
	from int64
}

func (k *chunker) next(ctx context.Context) (*chunk, error) {
	if k.long == nil {
		slice, err := k.reader.Next(ctx)
		if err != nil {
			return nil, err
		}
		if slice.Records <= k.maxMessages {
			return &chunk{slice: slice}, nil
		}
		k.long, k.from = slice, slice.Start
	}
	if len(k.rest.List) == 0 {
		k.rest = sources.Messages{} // the earlier parts may still be in use
		if err := k.long.Decode(&k.rest); err != nil {
			return nil, err
		}
	}
	part := k.rest
	n := min(len(part.List), k.maxMessages)
	part.List, k.rest.List = part.List[:n], part.List[n:]
	c := &chunk{Range: kafka.Range{TopicPartition: k.long.TopicPartition, From: k.from, To: k.long.Decoded()}, messages: &part}
	if len(k.rest.List) > 0 {
		c.To = k.rest.List[0].Offset
	} else if !k.long.More() {
		k.long.Release()
		k.long = nil
	}
	k.from = c.To
	return c, nil
}

func (k *chunker) close() {
	if k.long != nil {
		k.long.Release()
	}
	k.reader.Close()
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
	if c.messages != nil {
		c.err, c.messages = c.add(c.messages, w.decoder), nil
		return
	}
	slice := c.slice
	defer slice.Release()
	c.slice, c.Range = nil, kafka.Range{TopicPartition: slice.TopicPartition, From: slice.Start, To: slice.Next}
	for slice.More() && c.err == nil {
		if c.err = slice.Decode(&w.messages); c.err == nil {
			c.err = c.add(&w.messages, w.decoder)
		}
	}
}

func (c *chunk) add(messages *sources.Messages, decoder convert.MessageDecoder) error {
	if len(messages.List) == 0 {
		return nil
	}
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
