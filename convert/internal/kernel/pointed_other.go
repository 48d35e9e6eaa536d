//go:build !amd64 || purego

package kernel

// readShortPointed leaves every cell to readPointed.
func readShortPointed(*pointedRun, []byte, []Cell, byte) int { return 0 }
