//go:build !purego

package scan

import "golang.org/x/sys/cpu"

var vector = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasPOPCNT

func classify(dst []Masks, data []byte, wanted [4]byte) {
	if !vector {
		classifyPortable(dst, data, wanted)
		return
	}
	classifyAVX2(dst, data[:len(dst)*BlockSize], &wanted)
}

func positions(dst []uint32, masks []uint64, base uint32) int {
	if !vector {
		return positionsPortable(dst, masks, base)
	}
	return positionsBMI(dst, masks, base)
}

// StringStop returns the first place from i that holds a quote, a backslash or
// a control character, or len(data).
func StringStop(data []byte, i int) int {
	if vector && i+BlockSize <= cap(data) {
		// The search runs on into spare capacity, which keeps the end of a
		// message in a larger buffer on the fast path.
		i += stringStopAVX2(data[i:cap(data)], len(data)-i)
		if i >= len(data) {
			return len(data)
		}
		if i+BlockSize <= cap(data) {
			return i
		}
	}
	return stringStopPortable(data, i)
}

//go:noescape
func classifyAVX2(dst []Masks, data []byte, wanted *[4]byte)

//go:noescape
func positionsBMI(dst []uint32, masks []uint64, base uint32) int

// stringStopAVX2 searches whole blocks of data, at least one, until it has
// covered n bytes. It returns the stop, or the end of the blocks searched.
//
//go:noescape
func stringStopAVX2(data []byte, n int) int
