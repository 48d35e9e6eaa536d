package kafka

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
)

// A reply exceeds what was asked for only by one oversized batch.
const maxReplyBytes = 256 << 20

var errShortReply = fmt.Errorf("%w: the reply ends early", ErrCorrupt)

func readReplySize(conn io.Reader) (int, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(conn, prefix[:]); err != nil {
		return 0, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxReplyBytes {
		return 0, fmt.Errorf("%w: a reply of %d bytes, where the limit is %d", ErrUnsupported, size, maxReplyBytes)
	}
	return int(size), nil
}

// wire reads big-endian fields. Past the end it yields zeros and sets short.
type wire struct {
	rest  []byte
	short bool
}

func (w *wire) take(n int) []byte {
	if n < 0 || n > len(w.rest) {
		w.rest, w.short = nil, true
		return nil
	}
	field := w.rest[:n:n]
	w.rest = w.rest[n:]
	return field
}

func (w *wire) integer(size int) (v int64) {
	for _, b := range w.take(size) {
		v = v<<8 | int64(b)
	}
	return v
}

func (w *wire) int16() int16 { return int16(w.integer(2)) }
func (w *wire) int32() int32 { return int32(w.integer(4)) }
func (w *wire) int64() int64 { return w.integer(8) }

func (w *wire) uvarint() int {
	n, size := binary.Uvarint(w.rest)
	if size <= 0 || n > math.MaxInt32 {
		w.rest, w.short = nil, true
		return 0
	}
	w.rest = w.rest[size:]
	return int(n)
}

// compactLength reads the length of a string or an array in a flexible version. Null counts as empty.
func (w *wire) compactLength() int { return max(0, w.uvarint()-1) }

func (w *wire) skipTags() {
	for tags := w.uvarint(); tags > 0 && !w.short; tags-- {
		w.uvarint()
		w.take(w.uvarint())
	}
}
