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

// copy sends the rows of a shape as one binary COPY. The target is SQL.
// It calls wake after every wakeBytes.
func (tx *Tx) copy(ctx context.Context, t *Table, sh *shape, target string, wake func()) error {
	stream := newCopyStream(ctx, t, sh, wake)
	// After a broken connection, pgconn's goroutine may still be reading the
	// stream, and the batch is about to be the caller's again.
	defer stream.stop()
	if _, err := tx.conn.CopyFrom(ctx, stream, "COPY "+target+" FROM STDIN (FORMAT binary)"); err != nil {
		return classify(ctx, err)
	}
	return nil
}

// A copyStream encodes rows as they are read, so they stay in the cache until sent.
type copyStream struct {
	ctx     context.Context
	encoder *encoder
	wake    func()

	mu        sync.Mutex
	spans     []span // the rows yet to be encoded
	row, rows int    // the next row of the tile, and how many it has
	piece     []byte // what is left of the header, a row or the trailer
	ended     bool   // nothing follows the piece
	sinceWake int
}

func newCopyStream(ctx context.Context, t *Table, sh *shape, wake func()) *copyStream {
	s := &copyStream{ctx: ctx, encoder: newEncoder(t, sh.given), wake: wake, spans: slices.Clone(sh.rows), piece: []byte(copyHeader)}
	s.encoder.prefix = be.AppendUint16(nil, uint16(len(sh.given)))
	return s
}

func (s *copyStream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	n, piece := 0, s.piece
	for len(piece) > 0 && len(piece) <= len(p)-n {
		n += copy(p[n:], piece)
		if s.row < s.rows {
			piece = s.encoder.row(s.row)
			s.row++
		} else {
			piece = s.afterTile()
		}
	}
	part := copy(p[n:], piece)
	if n, s.piece = n+part, piece[part:]; n == 0 {
		return 0, io.EOF
	}
	if s.sinceWake += n; s.sinceWake >= wakeBytes {
		s.sinceWake = 0
		s.wake()
	}
	return n, nil
}

// afterTile returns the first row of a new tile, else the trailer, else nothing.
func (s *copyStream) afterTile() []byte {
	switch {
	case len(s.spans) > 0:
		part := &s.spans[0]
		if s.row, s.rows = 1, s.encoder.next(part); part.from == part.to {
			s.spans = s.spans[1:]
		}
		return s.encoder.row(0)
	case s.ended:
		return nil
	}
	s.ended = true
	return []byte(copyTrailer)
}

// stop ends the stream, which then touches the batch no more.
func (s *copyStream) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spans, s.rows, s.piece, s.ended = nil, 0, nil, true
}
