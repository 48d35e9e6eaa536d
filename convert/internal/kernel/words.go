package kernel

import (
	"encoding/binary"
	"unsafe"
)

// The fast loops read and write whole words, whatever a value's length. They
// take a cell only if reach bytes from its start lie inside the input, and
// their output has as many to spare, so that one check covers every access.
const reach = 128

// memory is a buffer whose bounds the caller has checked.
type memory struct{ base unsafe.Pointer }

func memoryOf(b []byte) memory { return memory{unsafe.Pointer(unsafe.SliceData(b))} }

// lastStart returns the last start of a cell that a fast loop may take.
func lastStart(data []byte) int { return len(data) - reach }

func (m memory) from(at int) memory { return memory{unsafe.Add(m.base, at)} }

func (m memory) byteAt(at uint32) byte { return *(*byte)(unsafe.Add(m.base, at)) }

func (m memory) wordAt(at uint32) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(m.base, at))[:])
}

func (m memory) putByte(at int, b byte) { *(*byte)(unsafe.Add(m.base, at)) = b }

func (m memory) putWord(at int, word uint64) {
	binary.LittleEndian.PutUint64((*[8]byte)(unsafe.Add(m.base, at))[:], word)
}

// copy16 copies 16 bytes from src.
func (m memory) copy16(at int, src memory, from uint32) {
	*(*[16]byte)(unsafe.Add(m.base, at)) = *(*[16]byte)(unsafe.Add(src.base, from))
}

const (
	ones  = 0x0101010101010101
	tops  = 0x80 * ones
	zeros = '0' * ones
)

// digitsAt returns the values of size characters, 1 to 8, taken as digits, behind
// as many zeros as make eight.
func (m memory) digitsAt(at, size uint32) uint64 {
	return (m.wordAt(at) ^ zeros) << (-size * 8 & 63)
}

// nonDigits is not 0 if some byte of the word is above 9. Then the lowest bit
// set is the top bit of the first such byte.
func nonDigits(word uint64) uint64 { return (word + 0x76*ones | word) & tops }

// nonDigitBytes sets the top bit of each byte above 9, and of no other.
func nonDigitBytes(word uint64) uint64 { return (word&^tops + 0x76*ones | word) & tops }

// pairs joins each digit with the next: byte i becomes 10*d[i] + d[i+1].
func pairs(word uint64) uint64 { return word * (10<<8 + 1) >> 8 }

// eightDigits returns the number whose digits are the bytes of the word.
func eightDigits(word uint64) uint64 {
	word = pairs(word) & 0x00ff00ff00ff00ff * (100<<16 + 1) >> 16
	return word & 0x0000ffff0000ffff * (10000<<32 + 1) >> 32
}

// firstBytes[n] keeps the first n bytes of two words.
var firstBytes = func() (masks [17][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

var powersOfTen = func() (powers [32]uint64) {
	powers[0] = 1
	for i := 1; i <= 19; i++ {
		powers[i] = 10 * powers[i-1]
	}
	return powers
}()

// putInt stores the low bytes of n.
func putInt(dst []byte, n int64) {
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], uint64(n))
	copy(dst, word[:])
}

// Pad lengthens input so that the fast loops can take its last cells too.
func Pad(data []byte) []byte { return append(data, make([]byte, reach)...) }
