package load

import (
	"context"
	"errors"
	"io"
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
