package main

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// limitMemory keeps the process within limit, or its container's if that is
// lower, and returns the part that pipelines may fill. The rest is for the
// runtime, the decoders and garbage.
func limitMemory(limit int64) (budget int64) {
	if container, err := memlimit.FromCgroup(); err == nil {
		limit = int64(min(uint64(limit), container))
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		// The runtime does not count the program's own code, and may overshoot.
		debug.SetMemoryLimit(limit / 5 * 4)
	}
	return limit / 2
}
