//go:build !purego

package scan

import "golang.org/x/sys/cpu"

// Vector says whether the assembly may run.
var Vector = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT

func classify(dst []Masks, data []byte, wanted [4]byte) {
	if !Vector {
		classifyPortable(dst, data, wanted)
		return
	}
	classifyAVX2(dst, data[:len(dst)*BlockSize], &wanted)
}

func positions(dst []uint32, masks []uint64, base uint32) int {
	if !Vector {
		return positionsPortable(dst, masks, base)
	}
	return positionsBMI(dst, masks, base)
}

func markStops(dst, data []byte) {
	if !Vector {
		markStopsPortable(dst, data)
		return
	}
	markStopsAVX2(dst[:len(data)/8], data)
}

//go:noescape
func classifyAVX2(dst []Masks, data []byte, wanted *[4]byte)

//go:noescape
func positionsBMI(dst []uint32, masks []uint64, base uint32) int

//go:noescape
func markStopsAVX2(dst, data []byte)
