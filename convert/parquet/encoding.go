package parquet

import (
	"encoding/binary"
	"unsafe"
)

// The encodings.
const (
	encodingPlain           = 0
	encodingPlainDictionary = 2
	encodingHybrid          = 3
	encodingBitPacked       = 4
	encodingDelta           = 5
	encodingDeltaLength     = 6
	encodingDeltaBytes      = 7
	encodingDictionary      = 8
	encodingStreamSplit     = 9
)

// A cursor reads the bytes of a page, which has spare capacity after its end.
type cursor []byte

func (c *cursor) take(n int) []byte {
	taken := (*c)[:n]
	*c = (*c)[n:] // which, unlike the line above, checks against the length
	return taken
}

// sized takes bytes that follow their count.
func (c *cursor) sized() cursor { return c.take(int(binary.LittleEndian.Uint32(c.take(4)))) }

func (c *cursor) uvarint() uint64 {
	n, size := binary.Uvarint(*c)
	if size <= 0 {
		panic("a page ends too soon")
	}
	c.take(size)
	return n
}

func (c *cursor) count() int { return int(min(c.uvarint(), 1<<32)) }

func (c *cursor) varint() int64 {
	n := c.uvarint()
	return int64(n>>1) ^ -int64(n&1)
}

// run takes one run of values of a width: a value to repeat, or packed ones.
func (c *cursor) run(width int) (data []byte, count int, packed bool) {
	header := int((*c)[0])
	if header < 0x80 {
		*c = (*c)[1:]
	} else {
		header = c.count()
	}
	if count = header >> 1; header&1 == 0 {
		return c.take((width + 7) / 8), count, false
	}
	return c.take(min(count*width, len(*c))), 8 * count, true // the last run may lack its padding
}

// A bookmark is a run, and the number of values before it.
type bookmark struct {
	before int
	runs   cursor
}

// bookmarksOf lets a long page of runs be read from anywhere without passing over all that comes before.
func bookmarksOf(c cursor, width, count int) []bookmark {
	const spacing = 4096
	marks := []bookmark{{0, c}}
	for before := 0; before < count-spacing; {
		if before >= marks[len(marks)-1].before+spacing {
			marks = append(marks, bookmark{before, c})
		}
		_, n, _ := c.run(width)
		before += n
	}
	return marks
}

// decodeHybrid reads runs that are repeated or bit-packed, passing over skip
// values first. It returns the highest value that it stored.
func decodeHybrid[T byte | uint32](dst []T, c cursor, width, skip int) (highest uint32) {
	if width > 32 {
		panic("a page's indexes are too wide")
	}
	for len(dst) > 0 {
		data, count, packed := c.run(width)
		if skip >= count {
			skip -= count
			continue
		}
		run := dst[:min(count-skip, len(dst))]
		if packed {
			highest = max(highest, unpack(run, data, width, skip))
		} else {
			value := binary.LittleEndian.Uint32(data[:4]) & (1<<(8*len(data)) - 1)
			highest = max(highest, value)
			fill(run, T(value))
		}
		dst, skip = dst[len(run):], 0
	}
	return highest
}

func fill[T any](dst []T, value T) {
	const short = 32
	for i := range dst[:min(len(dst), short)] {
		dst[i] = value
	}
	for done := short; done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}

// unpack reads values of up to 32 bits, and returns the highest.
func unpack[T byte | uint32](dst []T, data []byte, width, skip int) uint32 {
	if (skip+len(dst))*width > 8*len(data) {
		panic("a page ends too soon")
	}
	base := unsafe.Pointer(&data[:len(data)+8][0])
	bit, step, mask := uint(skip*width), uint(width)&63, uint64(1)<<width-1
	var a, b uint64
	// A word has at least 57 bits after any shift, which is enough for two values.
	for ; len(dst) >= 4 && step <= 28; dst, bit = dst[4:], bit+4*step {
		low := *(*uint64)(unsafe.Add(base, bit>>3)) >> (bit & 7)
		next := bit + 2*step
		high := *(*uint64)(unsafe.Add(base, next>>3)) >> (next & 7)
		v0, v1, v2, v3 := low&mask, low>>step&mask, high&mask, high>>step&mask
		dst[0], dst[1], dst[2], dst[3] = T(v0), T(v1), T(v2), T(v3)
		a, b = max(a, max(v0, v1)), max(b, max(v2, v3))
	}
	for i := range dst {
		value := *(*uint64)(unsafe.Add(base, bit>>3)) >> (bit & 7) & mask
		dst[i], a, bit = T(value), max(a, value), bit+step
	}
	return uint32(max(a, b))
}

// unpackHighFirst reads the levels of the oldest files.
func unpackHighFirst(dst, data []byte, width int) {
	clear(dst)
	for bit := range len(dst) * width {
		dst[bit/width] = dst[bit/width]<<1 | data[bit/8]>>(7-bit%8)&1
	}
}

// decodeDeltas reads DELTA_BINARY_PACKED numbers, and leaves c after the last of them.
func decodeDeltas[T int32 | int64](dst []T, c *cursor) {
	blockSize, miniBlocks, total, value := c.count(), c.count(), c.count(), c.varint()
	if total != len(dst) || miniBlocks == 0 || blockSize == 0 || blockSize%(8*miniBlocks) != 0 {
		panic("a page of deltas has a wrong header")
	}
	if total == 0 {
		return
	}
	dst[0], dst = T(value), dst[1:]
	for perMini := blockSize / miniBlocks; len(dst) > 0; {
		least := c.varint()
		for _, width := range c.take(miniBlocks) {
			run := dst[:min(perMini, len(dst))]
			if len(run) == 0 {
				break
			}
			if width > 64 || len(run)*int(width) > 8*len(*c) {
				panic("a page ends too soon")
			}
			value = addDeltas(run, c.take(min(perMini*int(width)/8, len(*c))), uint(width), value, least)
			dst = dst[len(run):]
		}
	}
}

func addDeltas[T int32 | int64](dst []T, data []byte, width uint, value, least int64) int64 {
	data = data[:len(data)+9]
	mask := uint64(1)<<width - 1
	for i, bit := 0, uint(0); i < len(dst); i, bit = i+1, bit+width {
		word := binary.LittleEndian.Uint64(data[bit>>3:]) >> (bit & 7)
		if width > 56 {
			word |= uint64(data[bit>>3+8]) << (64 - bit&7)
		}
		value += least + int64(word&mask)
		dst[i] = T(value)
	}
	return value
}

// joinStreams undoes BYTE_STREAM_SPLIT.
func joinStreams(dst, src []byte, width int) {
	count := len(dst) / width
	for k := range min(width, len(dst)) {
		for i, b := range src[k*count:][:count] {
			dst[i*width+k] = b
		}
	}
}
