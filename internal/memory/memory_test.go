package memory

import (
	"runtime/debug"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestTheLeastLimitWins(t *testing.T) {
	const mb = 1_000_000
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for _, tc := range []struct {
		name                  string
		container, goMemLimit int64 // 0 for none
		budget, collector     int64
	}{
		{"neither", 0, 0, 250, 400},
		{"a larger container", 4000, 0, 250, 400},
		{"a smaller container", 100, 0, 50, 80},
		{"a smaller GOMEMLIMIT", 0, 200, 100, 200},
		{"a container smaller than GOMEMLIMIT", 100, 200, 50, 200},
	} {
		t.Setenv("GOMEMLIMIT", "")
		if tc.goMemLimit > 0 {
			t.Setenv("GOMEMLIMIT", "set") // the runtime reads its value only at the start
			debug.SetMemoryLimit(tc.goMemLimit * mb)
		}
		budget := fit(500*mb, func() (uint64, error) {
			if tc.container == 0 {
				return 0, memlimit.ErrNoLimit
			}
			return uint64(tc.container * mb), nil
		})
		if collector := debug.SetMemoryLimit(-1); budget != tc.budget*mb || collector != tc.collector*mb {
			t.Errorf("%s: a budget of %d and a target of %d, want %d and %d MB", tc.name, budget, collector, tc.budget, tc.collector)
		}
	}
}
