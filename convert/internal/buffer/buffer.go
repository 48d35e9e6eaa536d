// Package buffer pools byte slices of any size. A slice has one owner from Get to Put.
package buffer

import (
	"math/bits"
	"sync"
)

// Spare bytes follow every slice, within its capacity, so that loops may read whole words.
const Spare = 128

// There are four classes to each doubling of the size.
var pools [4 * 64]sync.Pool

func classOf(size int) (class, capacity int) {
	shift := max(bits.Len(uint(size-1))-3, 6)
	steps := (size-1)>>shift + 1
	return 4*(shift-6) + steps, steps << shift
}

// Get returns size bytes of rubbish.
func Get(size int) []byte {
	class, capacity := classOf(size + Spare)
	if b, ok := pools[class].Get().(*[]byte); ok {
		return (*b)[:size]
	}
	return make([]byte, size, capacity)
}

// Put takes back a slice that Get returned.
func Put(b []byte) {
	class, _ := classOf(cap(b))
	pools[class].Put(&b)
}
