//go:build !amd64 || purego

package kernel

// readPointedVector leaves every cell to readPointed.
func readPointedVector(*pointedRun, []byte, []Cell, byte) int { return 0 }
