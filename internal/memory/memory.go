// Package memory fits a command's whole process to a limit. It sets the garbage
// collector's target and holds no memory itself.
package memory

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Default is the limit on a process, unless it is given another.
const Default = 512 << 20

// Limit keeps the process within the least of most, its container's limit and
// GOMEMLIMIT. It returns the part that records and rows may fill. The rest is for
// the runtime, the decoders and garbage.
func Limit(most int64) (budget int64) { return fit(most, memlimit.FromCgroup) }

func fit(limit int64, containerLimit func() (uint64, error)) (budget int64) {
	if container, err := containerLimit(); err == nil {
		limit = int64(min(uint64(limit), container))
	}
	if os.Getenv("GOMEMLIMIT") != "" {
		return min(limit, debug.SetMemoryLimit(-1)) / 2
	}
	// The runtime does not count the program's own code, and may overshoot.
	debug.SetMemoryLimit(limit / 5 * 4)
	return limit / 2
}
