//go:build !amd64 || purego

package scan

func classify(dst []Masks, data []byte, wanted [4]byte) { classifyPortable(dst, data, wanted) }

func positions(dst []uint32, masks []uint64, base uint32) int {
	return positionsPortable(dst, masks, base)
}

func markStops(dst, data []byte) { markStopsPortable(dst, data) }

func unescapeVector(_, _ []byte, _ byte, _ *Escapes) (wrote, read int) { return 0, 0 }

func skipTextVector(_ []byte, i int) (end int, escaped bool) { return i, false }

// NumberEnds leaves every element of an array to its caller.
func NumberEnds([]byte, int) uint64 { return 0 }
