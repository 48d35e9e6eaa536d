package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	kafkago "github.com/segmentio/kafka-go"

	"millrace/internal/clock"
)

const (
	// NoEnd is the To of a Range that follows its partition for ever.
	NoEnd = math.MaxInt64
	// DefaultBufferBytes is used when ReaderOptions gives no size.
	DefaultBufferBytes = 16 << 20

	// A reader that has caught up fetches no more often than this. Otherwise a
	// steady trickle would cost a round trip and a slice for every few messages.
	caughtUpInterval = 15 * time.Millisecond
)

// A Range is the offsets [From, To) of a partition.
type Range struct {
	TopicPartition
	From, To int64
}

// ReaderOptions may be left zero.
type ReaderOptions struct {
	// BufferBytes bounds the fetched bytes behind slices not yet released.
	// Only a single record batch larger than this can exceed it.
	BufferBytes int64
	// OnRetry hears of each Temporary error that the reader waits out. It is
	// called from several goroutines.
	OnRetry func(error)
}

// A Reader fetches ranges of partitions ahead of its caller, from all their
// leaders at once. It needs no group.
//
// Each partition's slices arrive in order and tile its range: the first starts
// at From, each starts at the Next of the one before, and the last ends at To.
type Reader struct {
	client     *Client
	onRetry    func(error)
	memory     *allowance
	fetchBytes int32

	slices  chan *Slice
	running sync.WaitGroup
	stop    context.CancelCauseFunc
	err     error // set before slices is closed
}

// A cursor is the part of a range still to fetch. One goroutine owns it at a time.
type cursor struct {
	Range
	// expansion is how many times larger the partition's batches were last
	// seen to be once decompressed. Decode keeps it current.
	expansion atomic.Int64
}

// NewReader starts reading. The ranges must be of different partitions.
// Ending ctx stops the reader; Close must be called either way.
func (c *Client) NewReader(ctx context.Context, ranges []Range, options ReaderOptions) *Reader {
	limit := max(cmp.Or(options.BufferBytes, DefaultBufferBytes), 256<<10)
	// Four replies fit the allowance. A sixteenth is left for their framing, or
	// each would need a buffer of the next size up.
	replyBytes := min(int64(1)<<(sizeClass(int(limit)+1)-3), 8<<20)
	r := &Reader{
		client: c, onRetry: options.OnRetry, memory: newAllowance(limit),
		fetchBytes: int32(replyBytes - replyBytes/16),
		slices:     make(chan *Slice, 256),
	}
	ctx, r.stop = context.WithCancelCause(ctx)
	var cursors []*cursor
	for _, span := range ranges {
		if span.From < span.To {
			c := &cursor{Range: span}
			c.expansion.Store(assumedExpansion)
			cursors = append(cursors, c)
		}
	}
	r.running.Go(func() { r.route(ctx, cursors, newBackOff()) })
	go func() {
		r.running.Wait()
		r.err = cmp.Or(context.Cause(ctx), io.EOF)
		close(r.slices)
	}()
	return r
}

// Next returns io.EOF once every range is read. Any other error is the context's or
// one that is not Temporary, such as an *ExpiredError, a *BeyondEndError or a *MissingTopicError.
func (r *Reader) Next(ctx context.Context) (*Slice, error) {
	select {
	case s, ok := <-r.slices:
		if !ok {
			return nil, r.err
		}
		return s, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close stops fetching. Slices already taken stay valid until they are released.
func (r *Reader) Close() {
	r.stop(nil)
	for s := range r.slices {
		s.Release()
	}
}

// route starts one goroutine for each leader of the cursors' partitions.
func (r *Reader) route(ctx context.Context, cursors []*cursor, pause *backoff.ExponentialBackOff) {
	if len(cursors) == 0 {
		return
	}
	topics := make([]string, len(cursors))
	for i, c := range cursors {
		topics[i] = c.Topic
	}
	leaders, err := r.client.leaders(ctx, topics)
	if err != nil {
		r.retry(ctx, cursors, *pause, err)
		return
	}
	byLeader := map[string][]*cursor{}
	for _, c := range cursors {
		address := leaders[c.TopicPartition]
		byLeader[address] = append(byLeader[address], c)
	}
	for address, led := range byLeader {
		if address == "" {
			r.retry(ctx, led, *pause, fmt.Errorf("%v: %w", led[0].TopicPartition, kafkago.LeaderNotAvailable))
		} else {
			r.running.Go(func() { r.follow(ctx, address, led, *pause) })
		}
	}
}

// retry routes the cursors again after a pause, which holds up no other
// partition. An error that waiting will not cure stops the reader instead.
func (r *Reader) retry(ctx context.Context, cursors []*cursor, pause backoff.ExponentialBackOff, err error) {
	if ctx.Err() != nil || !Temporary(err) {
		r.stop(err)
		return
	}
	if r.onRetry != nil {
		r.onRetry(err)
	}
	r.running.Go(func() {
		if clock.Sleep(ctx, pause.NextBackOff()) == nil {
			r.route(ctx, cursors, &pause)
		}
	})
}

// follow fetches from one broker until its cursors are finished or have moved.
func (r *Reader) follow(ctx context.Context, address string, cursors []*cursor, pause backoff.ExponentialBackOff) {
	for notBefore := time.Now(); len(cursors) > 0 && clock.Sleep(ctx, time.Until(notBefore)) == nil; {
		notBefore = time.Now().Add(caughtUpInterval)
		reply, parts, err := r.fetch(ctx, address, cursors)
		if err != nil {
			r.retry(ctx, cursors, pause, err)
			return
		}
		answers := make(map[TopicPartition]fetched, len(parts))
		for _, part := range parts {
			answers[part.TopicPartition] = part
		}
		var waiting, served, failed []*cursor
		for _, c := range cursors {
			before := c.From
			if problem := r.deliver(ctx, c, reply, answers[c.TopicPartition]); problem != nil {
				failed = append(failed, c)
				if err == nil || Temporary(err) {
					err = problem
				}
			} else if c.From == before {
				waiting = append(waiting, c)
			} else if c.From < c.To {
				served = append(served, c)
			}
			if before < c.From && (c.From < answers[c.TopicPartition].stable || c.From == c.To) {
				notBefore = time.Now() // there is a backlog, or others may have been crowded out
			}
		}
		reply.release()
		if err != nil {
			r.retry(ctx, failed, pause, err)
		} else {
			pause.Reset()
		}
		// Those that got nothing go first, so that a backlog starves none.
		cursors = slices.Concat(waiting, served)
	}
}

// deliver cuts one partition's part of a reply into slices and advances the cursor.
func (r *Reader) deliver(ctx context.Context, c *cursor, reply *buffer, part fetched) error {
	if err := codeError(part.code); errors.Is(err, kafkago.OffsetOutOfRange) {
		return r.explainOutOfRange(ctx, c)
	} else if err != nil {
		return fmt.Errorf("fetching %v: %w", c.TopicPartition, err)
	}
	cut, err := cutSlices(c, part)
	if err != nil {
		return fmt.Errorf("%v at offset %d: %w", c.TopicPartition, c.From, err)
	}
	for _, s := range cut {
		s.buffer = reply
		reply.users.Add(1)
		c.From = s.Next
		select {
		case r.slices <- s:
		case <-ctx.Done():
			s.Release()
			return ctx.Err()
		}
	}
	return nil
}

func (r *Reader) explainOutOfRange(ctx context.Context, c *cursor) error {
	all, err := r.client.Watermarks(ctx, []TopicPartition{c.TopicPartition})
	if err != nil {
		return err
	}
	switch marks := all[c.TopicPartition]; {
	case c.From < marks.Earliest:
		return &ExpiredError{TopicPartition: c.TopicPartition, Offset: c.From, Earliest: marks.Earliest}
	case c.From > marks.High:
		return &BeyondEndError{TopicPartition: c.TopicPartition, Offset: c.From, High: marks.High}
	}
	// A new leader was briefly behind.
	return fmt.Errorf("fetching %v: %w", c.TopicPartition, kafkago.OffsetNotAvailable)
}
