//go:build faults

package stream

import (
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// trap kills or pauses the process if the folder $MILLRACE_TRAPS holds the file
// STEP.kill or STEP.pause. Removing the file claims it for one process. STEP.pass
// is only removed, which shows that the step was reached.
func trap(step string) {
	dir := os.Getenv("MILLRACE_TRAPS")
	if dir == "" {
		return
	}
	_ = os.Remove(filepath.Join(dir, step+".pass"))
	for suffix, signal := range map[string]syscall.Signal{".kill": syscall.SIGKILL, ".pause": syscall.SIGSTOP} {
		if os.Remove(filepath.Join(dir, step+suffix)) == nil {
			_ = syscall.Kill(os.Getpid(), signal)
			time.Sleep(10 * time.Millisecond) // another thread may be the one to take the signal
		}
	}
}

// disabled reports whether $MILLRACE_DISABLE names the safeguard.
func disabled(safeguard string) bool { return os.Getenv("MILLRACE_DISABLE") == safeguard }
