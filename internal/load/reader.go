package load

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"millrace/sources/file"
)

// A reader hands out the jobs of all sources in order. Workers take turns to call it.
type reader struct {
	*loader
	stop     context.CancelFunc
	stopped  <-chan struct{}
	watching sync.Once
	openings chan *opening

	opened   *opening // has what follows current
	current  *openFile
	failed   bool
	finished bool
	// passedLines and passedRejects go with the next job.
	passedLines, passedRejects int64
}

// An opening is some sources that are opened, and checked against the ledger, ahead of their turn.
// Small files come several at a time, since handing one over can take longer than opening it.
type opening struct {
	sources []file.Source
	done    chan struct{}
	// files has those that opened. If it is short, err is the next one's.
	files []*openFile
	err   error
}

func (l *loader) open(ctx context.Context, w *worker, o *opening) {
	defer close(o.done)
	for i := range o.sources {
		f, err := l.resume(ctx, w, &o.sources[i])
		if o.err = err; err != nil {
			return
		}
		o.files = append(o.files, f)
	}
}

// release closes the files that the reader has not taken, once they are open.
func (o *opening) release() {
	<-o.done
	for _, f := range o.files {
		f.release()
	}
}

func (l *loader) newReader(ctx context.Context) *reader {
	ctx, stop := context.WithCancel(ctx)
	openers := min(max(2, l.Tuning.Workers), maxOpeners)
	if slices.ContainsFunc(l.Sources, func(s file.Source) bool { return s.Remote }) {
		openers = maxOpeners
	}
	r := &reader{loader: l, stop: stop, stopped: ctx.Done(), openings: make(chan *opening, openers)}
	work := make(chan *opening)
	for range openers {
		go func() {
			var w worker
			for o := range work {
				l.open(ctx, &w, o)
			}
		}()
	}
	go r.queueSources(work)
	go func() {
		select {
		case <-l.Stop:
			stop()
		case <-r.stopped:
		}
	}()
	return r
}

func (r *reader) queueSources(work chan<- *opening) {
	defer close(r.openings)
	defer close(work)
	isSmall := func(s file.Source) bool { return !s.Remote && s.Size >= 0 && s.Size < sampleBytes }
	for left := r.Sources; len(left) > 0; {
		n := 1
		for n < min(len(left), smallFilesAtOnce) && isSmall(left[n-1]) && isSmall(left[n]) {
			n++
		}
		o := &opening{sources: left[:n], done: make(chan struct{})}
		left = left[n:]
		select {
		case r.openings <- o:
			work <- o
		case <-r.stopped:
			return
		}
	}
}

func (r *reader) isStopped() bool {
	select {
	case <-r.stopped:
		return true
	default:
		return false
	}
}

// close does not wait for files that are still opening: a named pipe may never open.
func (r *reader) close() {
	r.stop()
	if r.current != nil {
		r.current.release()
	}
	go func() {
		if r.opened != nil {
			r.opened.release()
		}
		for o := range r.openings {
			o.release()
		}
	}()
}

// read returns a failure as a job, so that it is reported in order and with its line.
func (r *reader) read(ctx context.Context, w *worker) (*job, error) {
	r.watching.Do(func() { context.AfterFunc(ctx, r.stop) })
	for !r.failed && !r.isStopped() {
		j := r.step(w)
		if j == nil && r.finished || j != nil && j.err != nil && r.isStopped() {
			break
		}
		if j != nil {
			j.passedLines, j.passedRejects = r.passedLines, r.passedRejects
			r.passedLines, r.passedRejects = 0, 0
			r.failed = j.err != nil
			return j, nil
		}
	}
	return nil, io.EOF
}

// step returns the next job, or nil if it only moved on.
func (r *reader) step(w *worker) *job {
	if r.current != nil {
		return r.readCurrent(w)
	}
	if r.opened != nil {
		return r.begin(r.opened)
	}
	r.opened = <-r.openings
	r.finished = r.opened == nil && !r.isStopped()
	return nil
}

// begin moves on to the next file of an opening.
func (r *reader) begin(o *opening) *job {
	select {
	case <-o.done:
	case <-r.stopped:
		return nil
	}
	switch {
	case len(o.files) > 0:
		r.current, r.passedLines = o.files[0], 0
		o.sources, o.files = o.sources[1:], o.files[1:]
	case o.err != nil:
		return &job{file: &openFile{source: &o.sources[0]}, err: o.err}
	default:
		r.opened = nil
		return nil
	}
	r.Progress.learnSize(r.current.source, r.current.content)
	if past := r.current.past; past != nil && !past.finished() {
		r.passedRejects += past.rejected()
	}
	return nil
}

func (r *reader) readCurrent(w *worker) *job {
	f := r.current
	j, err := r.nextUnstored(w)
	ended := errors.Is(err, io.EOF)
	r.Progress.advance(f, ended)
	if err != nil && !ended {
		return &job{file: f, err: err}
	}
	if !ended {
		if !f.fresh && f.past != nil {
			r.noteResumed(f)
		}
		f.fresh = true
		return j
	}
	r.current = nil
	f.release()
	if f.past != nil && !f.fresh {
		r.noteSkipped(f)
	}
	if f.past != nil && f.past.endsAt(f.position) {
		return nil
	}
	return &job{file: f, start: f.position, end: f.position, last: true}
}

// nextUnstored passes over what earlier runs stored.
func (r *reader) nextUnstored(w *worker) (*job, error) {
	f := r.current
	for len(f.ahead) > 0 && f.position >= f.ahead[0].Start {
		entry := f.ahead[0]
		f.ahead = f.ahead[1:]
		if f.position < entry.End {
			if f.position != entry.Start {
				return nil, errChanged
			}
			if err := f.advance(w, entry.End); err != nil {
				return nil, err
			}
		}
		r.passedLines += entry.Lines
	}
	if len(f.ahead) == 0 {
		return f.next(w, bound{})
	}
	j, err := f.next(w, bound{end: f.ahead[0].Start})
	if err == nil && j.end > f.ahead[0].Start {
		j.Release()
		return nil, errChanged
	}
	return j, changedIfCutShort(err)
}
