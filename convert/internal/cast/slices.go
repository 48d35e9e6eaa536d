package cast

import (
	"slices"
	"unsafe"
)

// gatherValues sets each value of dst to the one in src that its index names,
// or to zero if its row has none.
func gatherValues(dst, src []byte, width int, indexes []uint32, states []State) {
	switch width {
	case 1:
		gather(dst, src, indexes, states)
	case 2:
		gather(View[uint16](dst), View[uint16](src), indexes, states)
	case 4:
		gather(View[uint32](dst), View[uint32](src), indexes, states)
	case 8:
		gather(View[uint64](dst), View[uint64](src), indexes, states)
	case 16:
		gather(View[[2]uint64](dst), View[[2]uint64](src), indexes, states)
	default:
		clear(dst)
		for i, index := range indexes {
			if len(states) == 0 || states[i] == Given {
				copy(dst[i*width:][:width], src[int(index)*width:])
			}
		}
	}
}

func gather[T any](dst, src []T, indexes []uint32, states []State) {
	dst = dst[:len(indexes)]
	if len(states) == 0 {
		for i, index := range indexes {
			dst[i] = src[index]
		}
		return
	}
	for i, index := range indexes {
		var value T
		if states[i] == Given {
			value = src[index]
		}
		dst[i] = value
	}
}

// View returns data as numbers, which share its memory. The host must be little-endian.
func View[T any](data []byte) []T {
	var value T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(value)))
}

// Resize returns a slice of length n, in the memory of s if that has room. It holds rubbish.
func Resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// ExpandBits sets each of dst to one bit of a bitmap, from a first on, or to its opposite.
func ExpandBits[T ~byte](dst []T, bitmap []byte, first int, invert bool) {
	var flip byte
	if invert {
		flip = 0xff
	}
	done := 0
	if first%8 == 0 {
		words := unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(dst))), len(dst)/8)
		for i, b := range slices.Clip(bitmap)[first/8:][:len(words)] {
			const ones, ownBits = 0x0101010101010101, 0x8040201008040201
			words[i] = (uint64(b^flip)*ones&ownBits + 0x7f*ones) >> 7 & ones
		}
		done = 8 * len(words)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = T((bitmap[(first+i)/8] ^ flip) >> ((first + i) % 8) & 1)
	}
}
