//go:build !purego

package kernel

import "millrace/convert/internal/scan"

// readShortPointed is readPointed for cells of up to 16 characters after the sign.
func readShortPointed(run *pointedRun, data []byte, cells []Cell, point byte) int {
	if !scan.Vector {
		return 0
	}
	return readPointedAVX2(run, memoryOf(data), lastStart(data), cells, point^'0', &alignments)
}

// An alignment moves the digits of a cell to the end of a vector, closing up over the point.
type alignment struct {
	shuffle [16]byte
	places  int32 // negative if there are no digits
	_       [12]byte
}

// alignments is indexed by a cell's size less one, then by the place of its point, or 16.
var alignments = func() (table [16][17]alignment) {
	const zero = 0x80
	for last := range table {
		for point := range table[last] {
			a, from := &table[last][point], last
			a.places = int32(max(last-point, 0))
			for to := len(a.shuffle) - 1; to >= 0; to, from = to-1, from-1 {
				if from == point {
					from--
				}
				if a.shuffle[to] = zero; from >= 0 {
					a.shuffle[to] = byte(from)
				}
			}
		}
	}
	table[0][0].places = -1
	return table
}()

//go:noescape
func readPointedAVX2(run *pointedRun, src memory, last int, cells []Cell, point byte, table *[16][17]alignment) int
