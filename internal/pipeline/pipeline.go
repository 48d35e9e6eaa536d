// Package pipeline runs the loop that both commands share: read chunks in turn,
// decode them on every core, group them in their first order, and write the
// groups, all at once and within a memory budget.
//
// The pipeline owns a job from the moment Read returns it, and releases it
// after it is written or dropped.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"millrace/batch"
)

// A Job is one chunk on its way through.
type Job interface {
	// Size returns the rows that the job has decoded to and the memory that it holds.
	Size() (rows, bytes int)
	Release()
}

// A Pipeline describes one run. Every field is required unless it says otherwise.
type Pipeline[J Job] struct {
	// Read returns the next job, or io.EOF to finish with what has been read. One
	// worker calls it at a time. It must return soon after ctx ends.
	Read func(ctx context.Context, worker int) (J, error)
	// Decode converts the job that the same worker has just read, so the chunk
	// can sit in a buffer of that worker and stay in its core's cache.
	Decode func(worker int, job J)
	// Accept sees decoded jobs in the order read. An error ends the run: sealed
	// batches are still written, and the open one is dropped.
	Accept func(job J) error
	// Fits, if set, says whether a job may join the open batch or starts the next.
	Fits func(open []J, job J) bool
	// Write stores a sealed batch. Batches are numbered from 0 and start in that
	// order. An error ends the run, but does not interrupt the other writers.
	Write func(ctx context.Context, number int, jobs []J) error

	Workers, Writers int
	// A batch is sealed at MaxRows, at MaxBytes or what the budget allows, or
	// MaxWait (unless 0) after its first job.
	MaxRows, MaxBytes int
	MaxWait           time.Duration
	Budget            *batch.Budget

	gate *gate
}

// A slot keeps a job's place in line while it is decoded.
type slot[J Job] struct {
	job     J
	err     error
	bytes   int
	decoded chan struct{}
}

// A group is the jobs of one batch.
type group[J Job] struct {
	number      int
	jobs        []J
	rows, bytes int
}

// Run returns once everything read is written, or with the first error.
func (p *Pipeline[J]) Run(ctx context.Context) error {
	defer p.Budget.Join()()
	p.gate = newGate(p.Budget)
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	line := make(chan *slot[J], lineLength(p.Workers))
	go p.decodeAll(reading, line)

	sealed := make(chan group[J])
	writeErrors := make(chan error, p.Writers)
	var writers sync.WaitGroup
	for range p.Writers {
		writers.Go(func() {
			if err := p.writeAll(ctx, sealed); err != nil {
				writeErrors <- err
				stop(err)
			}
		})
	}

	err := p.sealAll(reading, line, sealed)
	close(sealed)
	writers.Wait()
	if len(writeErrors) > 0 {
		// A failed write says more about what is stored than a later bad row.
		err = <-writeErrors
	}
	stop(err)
	for s := range line {
		<-s.decoded
		p.drop(s)
	}
	return err
}

// lineLength lets the other workers run on for a time slice while one is off its core.
func lineLength(workers int) int { return 8 + 2*workers }

func (p *Pipeline[J]) decodeAll(ctx context.Context, line chan<- *slot[J]) {
	defer close(line)
	var (
		turn    = make(chan struct{}, 1)
		ended   bool
		workers sync.WaitGroup
	)
	next := func(worker int) *slot[J] {
		turn <- struct{}{}
		defer func() { <-turn }()
		if ended || ctx.Err() != nil {
			return nil
		}
		s := &slot[J]{decoded: make(chan struct{})}
		line <- s // before the read, so a full line holds no chunk back
		p.gate.enter()
		s.job, s.err = p.Read(ctx, worker)
		if ended = s.err != nil; !ended {
			_, raw := s.job.Size()
			p.gate.expect(raw)
		}
		return s
	}
	for worker := range p.Workers {
		workers.Go(func() {
			for s := next(worker); s != nil; s = next(worker) {
				if s.err == nil {
					p.Decode(worker, s.job)
					_, s.bytes = s.job.Size()
					p.Budget.Add(int64(s.bytes))
				}
				p.gate.sized(s.bytes)
				close(s.decoded)
			}
		})
	}
	workers.Wait()
}

func (p *Pipeline[J]) writeAll(ctx context.Context, sealed <-chan group[J]) error {
	for g := range sealed {
		err := p.Write(ctx, g.number, g.jobs)
		p.release(g)
		p.gate.move(-g.bytes)
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Pipeline[J]) release(g group[J]) {
	for _, job := range g.jobs {
		job.Release()
	}
	p.Budget.Add(-int64(g.bytes))
}

func (p *Pipeline[J]) drop(s *slot[J]) {
	if s.err == nil {
		p.release(group[J]{jobs: []J{s.job}, bytes: s.bytes})
		p.gate.move(-s.bytes)
	}
}

// sealAll groups the jobs of the line until it ends.
func (p *Pipeline[J]) sealAll(ctx context.Context, line <-chan *slot[J], sealed chan<- group[J]) error {
	b := batcher[J]{Pipeline: p, sealed: sealed}
	defer func() { p.release(b.open) }()
	for s := range line {
		select {
		case <-s.decoded:
		case <-b.deadline:
			b.seal(ctx)
			<-s.decoded
		}
		if errors.Is(s.err, io.EOF) {
			b.seal(ctx)
			break
		}
		if err := b.add(ctx, s); err != nil {
			p.drop(s)
			return err
		}
	}
	return context.Cause(ctx)
}

// A batcher holds the open batch.
type batcher[J Job] struct {
	*Pipeline[J]
	sealed   chan<- group[J]
	open     group[J]
	deadline <-chan time.Time
}

func (b *batcher[J]) add(ctx context.Context, s *slot[J]) error {
	if err := cmp.Or(context.Cause(ctx), s.err); err != nil {
		return err
	}
	if err := b.Accept(s.job); err != nil {
		return err
	}
	if b.Fits != nil && len(b.open.jobs) > 0 && !b.Fits(b.open.jobs, s.job) {
		b.seal(ctx)
	}
	if len(b.open.jobs) == 0 && b.MaxWait > 0 {
		b.deadline = time.After(b.MaxWait)
	}
	rows, _ := s.job.Size()
	b.open.jobs = append(b.open.jobs, s.job)
	b.open.rows += rows
	b.open.bytes += s.bytes
	// Each writer holds one batch while one more fills.
	maxBytes := min(b.MaxBytes, int(b.Budget.Share())/(b.Writers+1))
	if b.open.rows >= b.MaxRows || b.open.bytes >= maxBytes {
		b.seal(ctx)
	}
	b.gate.move(-s.bytes) // only now, lest a job that fills a batch seem to be gone
	return nil
}

// seal waits for a writer to take the open batch, which is how a slow sink
// holds reading back. If ctx ends first, the batch stays open.
func (b *batcher[J]) seal(ctx context.Context) {
	b.deadline = nil
	if len(b.open.jobs) == 0 || ctx.Err() != nil {
		return
	}
	b.gate.move(b.open.bytes)
	select {
	case b.sealed <- b.open:
		b.open = group[J]{number: b.open.number + 1}
	case <-ctx.Done():
		b.gate.move(-b.open.bytes)
	}
}
