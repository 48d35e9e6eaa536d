package pgcopy

import (
	"context"
	"io"
	"slices"
	"sync"
)

const (
	// copyHeader is the signature, no flags and no header extension.
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// copy sends the rows of a shape as one binary COPY. The target is SQL.
func (tx *Tx) copy(ctx context.Context, t *Table, sh *shape, target string) error {
	buffer, _ := buffers.Get().(*[]byte)
	stream := newCopyStream(ctx, t, sh, *buffer)
	_, err := tx.conn.CopyFrom(ctx, stream, "COPY "+target+" FROM STDIN (FORMAT binary)")
	// After a broken connection, pgconn's goroutine may still be reading the
	// stream, and the batch is about to be the caller's again.
	*buffer = stream.stop()
	buffers.Put(buffer)
	if err != nil {
		return classify(ctx, err)
	}
	return nil
}

// A copyStream encodes rows as they are read, so they stay in the cache until sent.
type copyStream struct {
	ctx     context.Context
	encoder rowEncoder

	mu     sync.Mutex
	rows   []span // those yet to be encoded
	buffer []byte
	sent   int // the part of buffer that has been read
}

func newCopyStream(ctx context.Context, t *Table, sh *shape, buffer []byte) *copyStream {
	return &copyStream{
		ctx: ctx, encoder: rowEncoder{table: t, columns: sh.given},
		rows: slices.Clone(sh.rows), buffer: append(buffer[:0], copyHeader...),
	}
}

func (s *copyStream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	if len(s.buffer)-s.sent < len(p) && len(s.rows) > 0 {
		s.buffer, s.sent = s.fill(append(s.buffer[:0], s.buffer[s.sent:]...), len(p)), 0
	}
	n := copy(p, s.buffer[s.sent:])
	if s.sent += n; n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

// fill appends rows until dst has size bytes or the rows end.
func (s *copyStream) fill(dst []byte, size int) []byte {
	for len(s.rows) > 0 {
		part := &s.rows[0]
		sources := s.encoder.sourcesOf(part.block)
		for ; part.from < part.to; part.from++ {
			if len(dst) >= size {
				return dst
			}
			dst = appendValues(be.AppendUint16(dst, uint16(len(sources))), sources, part.from)
		}
		s.rows = s.rows[1:]
	}
	return append(dst, copyTrailer...)
}

// stop ends the stream and hands back its buffer.
func (s *copyStream) stop() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	buffer := s.buffer
	s.rows, s.buffer, s.sent = nil, nil, 0
	return buffer
}
