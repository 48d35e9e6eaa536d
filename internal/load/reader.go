package load

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"millrace/sink"
	"millrace/sources/file"
)

// An openFile is a source that is being loaded.
type openFile struct {
	source *file.Source
	// path, name and generation identify the load in the ledger. path is empty if it is not recorded.
	path, name string
	generation int64

	content *file.Content
	input   input
	// users counts the reader and the pieces in flight. The last to leave closes the file.
	users atomic.Int64

	// These belong to whoever is reading.
	position int64
	counted  int64        // the stored bytes that progress has been told of
	past     *pastLoad    // the load that this run goes on with, if any
	ahead    []sink.Entry // its entries after position
	fresh    bool         // this run has read something new

	line int64 // belongs to accept
}

func (l *loader) openFile(ctx context.Context, source *file.Source) (*openFile, error) {
	return l.openFileAs(ctx, source, "")
}

func (l *loader) openFileAs(ctx context.Context, source *file.Source, recorded string) (*openFile, error) {
	content, err := source.Open(ctx)
	if err != nil {
		return nil, err
	}
	input, err := l.openInput(ctx, source, content, recorded)
	if err != nil {
		content.Close()
		return nil, err
	}
	f := &openFile{source: source, content: content, input: input}
	f.users.Add(1)
	return f, nil
}

func (f *openFile) release() {
	if f.users.Add(-1) == 0 {
		f.input.close()
		f.content.Close()
	}
}

// next reads a job, or fails with io.EOF.
func (f *openFile) next(w *worker, b bound) (*job, error) {
	p, err := f.input.next(w, b)
	if err != nil {
		return nil, err
	}
	f.users.Add(1)
	j := &job{file: f, piece: p, start: f.position, end: p.end()}
	f.position = j.end
	return j, nil
}

// errChanged says that a file is not what the ledger describes.
var errChanged = errors.New("the file has changed since an earlier run read it")

// advance passes over the input up to a position where an earlier run ended a piece.
func (f *openFile) advance(w *worker, to int64) error {
	for f.position < to {
		j, err := f.next(w, bound{end: to})
		if err != nil {
			return changedIfCutShort(err)
		}
		j.Release()
	}
	if f.position != to {
		return errChanged
	}
	return nil
}

func changedIfCutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, errGrewMidRecord) {
		return errChanged
	}
	return err
}

// A reader hands out the jobs of all sources in order. Workers take turns to call it.
type reader struct {
	*loader
	stop     context.CancelFunc
	stopped  <-chan struct{}
	watching sync.Once
	openings chan *opening

	current  *openFile
	failed   bool
	finished bool
	// passedLines and passedRejects go with the next job.
	passedLines, passedRejects int64
}

// An opening is a source that is opened, and checked against the ledger, ahead of its turn.
type opening struct {
	source *file.Source
	done   chan struct{}
	file   *openFile
	err    error
}

func (l *loader) newReader(ctx context.Context) *reader {
	ctx, stop := context.WithCancel(ctx)
	openers := localOpeners
	if slices.ContainsFunc(l.Sources, func(s file.Source) bool { return s.Remote }) {
		openers = remoteOpeners
	}
	r := &reader{loader: l, stop: stop, stopped: ctx.Done(), openings: make(chan *opening, openers)}
	work := make(chan *opening)
	for range openers {
		go func() {
			var w worker
			for o := range work {
				o.file, o.err = l.resume(ctx, &w, o.source)
				close(o.done)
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
	for i := range r.Sources {
		o := &opening{source: &r.Sources[i], done: make(chan struct{})}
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
		for o := range r.openings {
			if <-o.done; o.file != nil {
				o.file.release()
			}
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
	if o, more := <-r.openings; more {
		return r.begin(o)
	}
	r.finished = !r.isStopped()
	return nil
}

func (r *reader) begin(o *opening) *job {
	select {
	case <-o.done:
	case <-r.stopped:
		return nil
	}
	if o.err != nil {
		return &job{file: &openFile{source: o.source}, err: o.err}
	}
	r.current, r.passedLines = o.file, 0
	r.Progress.learnSize(o.source, o.file.content)
	if past := o.file.past; past != nil && !past.finished() {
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
