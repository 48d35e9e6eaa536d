//go:build !purego

package kernel

import "millrace/convert/internal/scan"

// readPointedVector is readPointed, but may stop sooner.
func readPointedVector(run *pointedRun, data []byte, cells []Cell, point byte) int {
	if !scan.Vector {
		return 0
	}
	src, last := memoryOf(data), lastStart(data)
	done := readShortAVX2(run[:], src, last, cells, point^'0')
	return done + readLongAVX2(run[done:], src, last, cells[done:], point^'0')
}

// readShortAVX2 takes four cells at a time, of up to 8 characters.
//
//go:noescape
func readShortAVX2(run []pointed, src memory, last int, cells []Cell, point byte) int

// readLongAVX2 takes one cell at a time. It reads backwards from the cell's end,
// so it leaves any that ends in the first 32 bytes.
//
//go:noescape
func readLongAVX2(run []pointed, src memory, last int, cells []Cell, point byte) int
