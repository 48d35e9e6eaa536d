// Package scan finds the structure of text: with AVX2 where the processor has
// it, and otherwise with portable twins that give the same results. The build
// tag purego selects the twins. Nothing here keeps a reference to its input.
package scan

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/segmentio/asm/utf8"
)

// BlockSize is the number of bytes that one mask describes, lowest bit first.
const BlockSize = 64

// Masks says where each of four bytes occurs in a block.
type Masks [4]uint64

// Classify appends the masks of each block of data to dst.
func Classify(dst []Masks, data []byte, wanted [4]byte) []Masks {
	start, whole := len(dst), len(data)/BlockSize
	dst = grow(dst, whole)
	classify(dst[start:], data, wanted)
	if rest := data[whole*BlockSize:]; len(rest) > 0 {
		var block [BlockSize]byte
		var masks [1]Masks
		copy(block[:], rest)
		classify(masks[:], block[:], wanted)
		for i := range masks[0] {
			masks[0][i] &= 1<<len(rest) - 1
		}
		dst = append(dst, masks[0])
	}
	return dst
}

// Positions appends base plus the position of each set bit to dst.
func Positions(dst []uint32, masks []uint64, base uint32) []uint32 {
	start := len(dst)
	// The vector code writes up to a dozen positions more than there are.
	dst = grow(dst, len(masks)*BlockSize+12)
	return dst[:start+positions(dst[start:], masks, base)]
}

func grow[T Masks | uint32 | uint16 | byte](s []T, n int) []T {
	return slices.Grow(s, n)[:len(s)+n]
}

const (
	ones = 0x0101010101010101
	lows = 0x7f * ones
	tops = 0x80 * ones
	// Times gatherTops, the top bits of a word's bytes make its top byte.
	gatherTops = 0x0002040810204081
)

// equalBytes sets the top bit of each byte of word that equals c.
func equalBytes(word uint64, c byte) uint64 {
	word ^= uint64(c) * ones
	return ^(word&lows + lows | word) & tops
}

func classifyPortable(dst []Masks, data []byte, wanted [4]byte) {
	for i := range dst {
		block := data[i*BlockSize:][:BlockSize]
		var masks Masks
		for at := 0; at < BlockSize; at += 8 {
			word := binary.LittleEndian.Uint64(block[at:])
			masks[0] |= equalBytes(word, wanted[0]) * gatherTops >> 56 << at
			masks[1] |= equalBytes(word, wanted[1]) * gatherTops >> 56 << at
			masks[2] |= equalBytes(word, wanted[2]) * gatherTops >> 56 << at
			masks[3] |= equalBytes(word, wanted[3]) * gatherTops >> 56 << at
		}
		dst[i] = masks
	}
}

func positionsPortable(dst []uint32, masks []uint64, base uint32) int {
	n := 0
	for _, mask := range masks {
		for ; mask != 0; mask &= mask - 1 {
			dst[n] = base + uint32(bits.TrailingZeros64(mask))
			n++
		}
		base += BlockSize
	}
	return n
}

// markStopsPortable sets a bit of dst for each stop in the whole blocks of data.
func markStopsPortable(dst, data []byte) {
	for i := range len(data) / BlockSize * 8 {
		word := binary.LittleEndian.Uint64(data[8*i:])
		dst[i] = byte((stringStops(word) | word&tops) * gatherTops >> 56)
	}
}

func stringStops(word uint64) uint64 {
	return equalBytes(word, '"') | equalBytes(word, '\\') | equalBytes(word&(0xe0*ones), 0)
}

// StringStop returns the first place from i that holds a quote, a
// backslash or a control character, or len(data).
func StringStop(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i:])
		if stops := stringStops(word); stops != 0 {
			return i + bits.TrailingZeros64(stops)/8
		}
	}
	for i < len(data) && data[i] != '"' && data[i] != '\\' && data[i] >= ' ' {
		i++
	}
	return i
}

// ValidUTF8 reports whether data is valid UTF-8.
func ValidUTF8(data []byte) bool { return utf8.Valid(data) }
