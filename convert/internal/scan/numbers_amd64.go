//go:build !purego

package scan

// NumberEnds reads on from an element of an array, for as long as the elements
// are JSON numbers with no exponent, after at most a space, and end in one block.
// It marks the comma or bracket after each. It may stop sooner, as its twin does at once.
func NumberEnds(data []byte, i int) uint64 {
	if !Vector || i+BlockSize > cap(data) || i >= len(data) {
		return 0
	}
	return numberEndsAVX2((*[BlockSize]byte)(data[i:i+BlockSize])) & (1<<uint(len(data)-i) - 1)
}

//go:noescape
func numberEndsAVX2(block *[BlockSize]byte) uint64
