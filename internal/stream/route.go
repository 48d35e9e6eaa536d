package stream

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/internal/pipeline"
	"millrace/sink"
	"millrace/sources/kafka"
)

// A route carries a member's partitions to one table, for one generation.
type route struct {
	*stream
	name       string
	partitions []kafka.TopicPartition
	generation *kafka.Generation
	// routes counts the member's routes, which share its cores and memory.
	routes int
	// member paces the joining of the group, and waiter this route.
	member, waiter *waiter
	// reopened says that no batch is stored since the table last seemed changed.
	reopened atomic.Bool
}

// A delivery is a way of storing batches together with the progress made.
// Calls for different partitions may overlap.
type delivery interface {
	// resume finishes what was left unfinished, and returns each partition's next
	// offset or kafka.NoOffset.
	resume(ctx context.Context, partitions []kafka.TopicPartition) (offsets, error)
	// move records progress that stores nothing.
	move(ctx context.Context, next offsets) error
	store(ctx context.Context, l *load) error
}

// run makes attempts until running ends or the partitions are read to their
// ends. It returns only fatal errors.
func (r *route) run(ctx, running context.Context) error {
	defer r.waiter.trouble(false)
	for {
		err := r.attempt(ctx, running)
		if fatal := r.asFatal(err); fatal != nil || err == nil {
			return fatal
		}
		if running.Err() != nil || r.generation.Err() != nil {
			if !errors.Is(err, context.Canceled) {
				r.Log.Warn("leaving work to the partitions' next owner", "table", r.name, "error", err)
			}
			return nil
		}
		changed := errors.Is(err, errTableChanged) || sink.CauseOf(err) == sink.Changed
		if changed && !r.reopened.Swap(true) {
			r.Log.Info("the table has changed; reading it again", "table", r.name)
			continue
		}
		r.waiter.wait(running, err)
	}
}

// attempt opens the table and runs the lanes from the stored offsets, until one fails.
func (r *route) attempt(ctx, running context.Context) error {
	endTurn := r.turn(running, "opening table "+r.name)
	t, err := r.openTarget(running, r.name, r.partitions)
	endTurn()
	if err != nil {
		return err
	}
	d := r.newDelivery(t, running.Done())
	ranges, err := r.ranges(ctx, d)
	if err != nil {
		return err
	}
	// With no messages to store, an attempt that lasts is all the proof there is.
	quiet := time.AfterFunc(r.FlushInterval+positionInterval, func() { r.waiter.trouble(false) })
	defer quiet.Stop()

	lanes, running := errgroup.WithContext(running)
	shares := divide(ranges, max(1, r.Lanes/r.routes))
	for _, share := range shares {
		lanes.Go(func() error { return r.runLane(ctx, running, t, d, share, len(shares)*r.routes) })
	}
	return lanes.Wait()
}

func (r *route) newDelivery(t *target, stopping <-chan struct{}) delivery {
	if r.AtLeastOnce {
		return &atLeastOnce{target: t, commit: r.generation.Commit}
	}
	if keeper, ok := t.table.(sink.OffsetKeeper); ok {
		return &transactions{target: t, commit: r.generation.Commit, keeper: keeper}
	}
	return &intents{target: t, commit: r.generation.Commit, backup: t.newBackup(), stopping: stopping}
}

// ranges returns what is left to read. It records any start that it had to
// choose, so that the next owner does not choose a later one.
func (r *route) ranges(ctx context.Context, d delivery) ([]kafka.Range, error) {
	next, err := d.resume(ctx, r.partitions)
	if err != nil {
		return nil, err
	}
	marks, err := r.client.Watermarks(ctx, r.partitions)
	if err != nil {
		return nil, err
	}
	starts := r.latest
	if !r.Start.Time.IsZero() {
		if starts, err = r.client.OffsetsAt(ctx, r.partitions, r.Start.Time); err != nil {
			return nil, err
		}
	}
	var ranges []kafka.Range
	chosen, fresh := offsets{}, 0
	for _, p := range r.partitions {
		span := kafka.Range{TopicPartition: p, From: next[p], To: kafka.NoEnd}
		if span.From == kafka.NoOffset {
			span.From = max(starts[p], marks[p].Earliest)
			fresh++
		}
		if r.ends != nil {
			span.To = r.ends[p]
		}
		if span, err = r.withinLog(span, marks[p]); err != nil {
			return nil, err
		}
		if ranges = append(ranges, span); span.From != next[p] {
			chosen[p] = span.From
		}
	}
	if fresh > 0 {
		r.Log.Info("the group has no offsets for some partitions, which begin as `start` says", "table", r.name, "partitions", fresh)
	}
	if len(chosen) == 0 {
		return ranges, nil
	}
	return ranges, d.move(ctx, chosen)
}

// divide shares ranges among lanes, using more than asked for if the ranges of
// one would not fit an intent.
func divide(ranges []kafka.Range, lanes int) [][]kafka.Range {
	most := (len(ranges) + lanes - 1) / lanes
	var shares [][]kafka.Range
	for len(ranges) > 0 {
		n := min(most, fitIntent(ranges))
		shares, ranges = append(shares, ranges[:n]), ranges[n:]
	}
	return shares
}

// runLane reads, decodes and stores until running ends, and then stores what it has read.
func (r *route) runLane(ctx, running context.Context, t *target, d delivery, ranges []kafka.Range, lanes int) error {
	// The share shrinks as more lanes begin, so a lane takes only a part of its part.
	buffer := min(kafka.DefaultBufferBytes, r.Budget.Share()/4/int64(lanes))
	r.Budget.Add(buffer)
	defer r.Budget.Add(-buffer)
	chunks := chunker{reader: r.newReader(running, ranges, buffer), maxMessages: t.table.Schema().BlockRows()}
	defer chunks.close()

	workers := make([]worker, (runtime.GOMAXPROCS(0)+lanes-1)/lanes)
	p := pipeline.Pipeline[*chunk]{
		Read: func(ctx context.Context, _ int) (*chunk, error) {
			if running.Err() != nil {
				return nil, io.EOF
			}
			c, err := chunks.next(ctx)
			if err != nil && running.Err() != nil {
				err = io.EOF
			}
			return c, err
		},
		Decode: func(worker int, c *chunk) { workers[worker].decode(c, t.newDecoder) },
		Accept: func(c *chunk) error { return c.err },
		Write: func(ctx context.Context, _ int, chunks []*chunk) error {
			return r.write(ctx, t, d, newLoad(chunks))
		},
		Workers: len(workers), Writers: 1,
		MaxRows: r.BatchRows, MaxBytes: r.BatchBytes, MaxWait: r.FlushInterval, Budget: r.Budget,
	}
	return p.Run(ctx)
}

func (s *stream) newReader(ctx context.Context, ranges []kafka.Range, buffer int64) *kafka.Reader {
	return s.client.NewReader(ctx, ranges, kafka.ReaderOptions{BufferBytes: buffer, OnRetry: func(err error) {
		s.Observer.Retried("kafka")
		s.Log.Warn("waiting to fetch again", "error", err)
	}})
}

func (r *route) write(ctx context.Context, t *target, d delivery, l *load) error {
	defer r.turn(ctx, "storing a batch in "+r.name)()
	if err := t.followSchema(ctx, l); err != nil {
		return err
	}
	l.id = sink.NewToken(ctx, t.table)
	trap("sealed")
	var err error
	if l.rows() == 0 && len(l.rejects) == 0 {
		err = d.move(ctx, endsOf(l.ranges))
	} else {
		err = d.store(ctx, l)
	}
	if err != nil {
		return err
	}
	trap("committed")
	t.report(l)
	r.reopened.Store(false)
	r.waiter.succeeded()
	r.member.succeeded()
	return nil
}
