//go:build !amd64 || purego

package scan

func classify(dst []Masks, data []byte, wanted [4]byte) { classifyPortable(dst, data, wanted) }

func positions(dst []uint32, masks []uint64, base uint32) int {
	return positionsPortable(dst, masks, base)
}

// StringStop returns the first place from i that holds a quote, a backslash or
// a control character, or len(data).
func StringStop(data []byte, i int) int { return stringStopPortable(data, i) }
