package scan

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// An Escapes table maps the second character of an escape to the one that it stands for, or to 0.
type Escapes [256]byte

// JSONEscapes has all of JSON's but \u.
var JSONEscapes = Escapes{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// AppendUnescaped appends text with the escapes that start with mark undone, up
// to the first that the table lacks. It returns the rest, from that escape on.
// It is faster if text has spare capacity, which it reads and ignores.
func (table *Escapes) AppendUnescaped(dst, text []byte, mark byte) (_, rest []byte) {
	to := len(dst)
	dst = slices.Grow(dst, len(text)+vectorSize)[:to+len(text)]
	wrote, from := unescapeVector(dst[to:], text, mark, table)
	return table.unescapePortable(dst, to+wrote, text[from:], mark)
}

// vectorSize is how far the vector code may read and write past the end of its text.
const vectorSize = 32

func (table *Escapes) unescapePortable(dst []byte, to int, text []byte, mark byte) (_, rest []byte) {
	from := 0
	// Each step takes a word or ends at an escape, with no branch on which.
	for from+10 <= len(text) {
		word := binary.LittleEndian.Uint64(text[from:])
		binary.LittleEndian.PutUint64(dst[to:], word)
		word ^= uint64(mark) * ones
		plain := bits.TrailingZeros64((word-ones)&^word&tops) / 8
		c, escapes := table[text[from+plain+1]], 1-plain/8
		if int(c)|(1-escapes) == 0 {
			break
		}
		dst[to+plain] = c
		to, from = to+plain+escapes, from+plain+2*escapes
	}
	for ; from < len(text); to, from = to+1, from+1 {
		if dst[to] = text[from]; text[from] == mark {
			if dst[to] = table[At(text, from+1)]; dst[to] == 0 {
				break
			}
			from++
		}
	}
	return dst[:to], text[from:]
}
