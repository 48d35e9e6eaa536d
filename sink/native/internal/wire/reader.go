package wire

import (
	"encoding/binary"
	"io"
	"slices"
)

// longestValue bounds any one length or count that the server states.
const longestValue = 1 << 28

// A reader decodes fields. Its first error sticks, and all that follows reads as zero.
type reader struct {
	source io.Reader
	err    error
	buffer []byte
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// bytes returns the next n bytes, valid until the next read, or fewer after an error.
func (r *reader) bytes(n int) []byte {
	const step = 64 << 10 // memory follows the bytes that arrive, not the length stated
	r.buffer = r.buffer[:0]
	for r.err == nil && len(r.buffer) < n {
		start, size := len(r.buffer), min(n-len(r.buffer), step)
		r.buffer = slices.Grow(r.buffer, size)[:start+size]
		if _, r.err = io.ReadFull(r.source, r.buffer[start:]); r.err != nil {
			return nil
		}
	}
	return r.buffer
}

// uint reads a little-endian number of up to 8 bytes.
func (r *reader) uint(width int) uint64 {
	var number [8]byte
	copy(number[:], r.bytes(width))
	return binary.LittleEndian.Uint64(number[:])
}

func (r *reader) uvarint() uint64 {
	var n uint64
	for shift := 0; shift < 64; shift += 7 {
		b := r.uint(1)
		if n |= b & 0x7f << shift; b < 0x80 {
			return n
		}
	}
	r.fail(ProtocolError("the server sent a number of more than 64 bits"))
	return 0
}

func (r *reader) count() int { return r.bounded(r.uvarint(), longestValue) }

func (r *reader) bounded(n uint64, limit int) int {
	if n > uint64(limit) {
		r.fail(protocolErrorf("the server sent %d where at most %d can be read", n, limit))
		return 0
	}
	return int(n)
}

func (r *reader) string() string { return string(r.bytes(r.count())) }
