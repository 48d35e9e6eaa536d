package main

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"millrace/internal/load"
)

// maxMemory is what the whole process aims to stay within.
const maxMemory = 2 * load.DefaultMemory

// limitMemory fits the garbage collector to maxMemory, a container's lower limit or
// GOMEMLIMIT, and returns the half of it that rows may take.
func limitMemory() (rows int64) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return min(debug.SetMemoryLimit(-1), maxMemory) / 2
	}
	limit := int64(maxMemory)
	if container, err := memlimit.FromCgroup(); err == nil && container < maxMemory {
		limit = int64(container)
	}
	// The rest is for the program's code and what else the collector does not count.
	debug.SetMemoryLimit(limit / 8 * 7)
	return limit / 2
}
