package wire

import (
	"encoding/binary"
	"slices"
)

const (
	// scratchSize bounds what a writer copies before it drains, and fits the cache.
	scratchSize = 256 << 10
	// Shorter slices are cheaper to copy than to list in a vectored write.
	shortestShared = 2 << 10
	mostPieces     = 1000 // below IOV_MAX
)

// A writer gathers bytes as a list of pieces: long ones stay in the caller's
// memory, and the rest are written in scratch. Its first error sticks.
type writer struct {
	drain   func(pieces [][]byte) error
	err     error
	pieces  [][]byte
	scratch []byte
	listed  int // how much of scratch is in pieces
}

// extend returns the next n bytes of output for the caller to fill.
func (w *writer) extend(n int) []byte {
	if len(w.scratch)+n > scratchSize {
		w.flush()
	}
	start := len(w.scratch)
	w.scratch = slices.Grow(w.scratch, n)[:start+n]
	return w.scratch[start:]
}

// share adds data, which must not change until the next flush.
func (w *writer) share(data []byte) {
	if len(data) == 0 {
		return
	}
	if len(data) < shortestShared {
		copy(w.extend(len(data)), data)
		return
	}
	if len(w.pieces) >= mostPieces {
		w.flush()
	}
	w.listScratch()
	w.pieces = append(w.pieces, data)
}

func (w *writer) listScratch() {
	if w.listed < len(w.scratch) {
		w.pieces = append(w.pieces, w.scratch[w.listed:])
		w.listed = len(w.scratch)
	}
}

func (w *writer) flush() {
	w.listScratch()
	if w.err == nil && len(w.pieces) > 0 {
		w.err = w.drain(w.pieces)
	}
	clear(w.pieces)
	w.pieces, w.scratch, w.listed = w.pieces[:0], w.scratch[:0], 0
}

func (w *writer) byte(b byte)     { w.extend(1)[0] = b }
func (w *writer) uint64(n uint64) { binary.LittleEndian.PutUint64(w.extend(8), n) }

func (w *writer) uvarint(n int) {
	var buffer [binary.MaxVarintLen64]byte
	size := binary.PutUvarint(buffer[:], uint64(n))
	copy(w.extend(size), buffer[:size])
}

func (w *writer) string(s string) {
	w.uvarint(len(s))
	copy(w.extend(len(s)), s)
}
