package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"millrace/internal/testserver"
)

// cost is what one load took. Times are in seconds. Memory and serverCPU come from /proc, so only Linux has them.
type cost struct {
	wall      float64
	cpu       float64 // the client's
	serverCPU float64
	peakBytes float64 // the client's, mapped file pages aside; 0 if unknown
}

// measureCommand runs cmd, and also returns what it printed.
func measureCommand(cmd *exec.Cmd) (cost, string, error) {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	start := time.Now()
	child, err := testserver.StartChild(cmd)
	if err != nil {
		return cost{}, "", err
	}
	peak := watchMemory(cmd.Process.Pid)
	err = child.Wait()
	spent := cost{wall: time.Since(start).Seconds(), peakBytes: peak()}
	if err != nil {
		return cost{}, "", fmt.Errorf("%w\n%s", err, &output)
	}
	spent.cpu = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	return spent, output.String(), nil
}

// measureCall runs a loader that is part of this program.
func measureCall(load func() error) (cost, error) {
	start, before := time.Now(), ownCPU()
	err := load()
	return cost{wall: time.Since(start).Seconds(), cpu: ownCPU() - before}, err
}

func ownCPU() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// watchMemory samples a process until peak is called. The kernel's own peak would count mapped files.
func watchMemory(pid int) (peak func() float64) {
	stop, highest := make(chan struct{}), make(chan float64)
	go func() {
		ticker := time.NewTicker(10 * time.Millisecond)
		defer ticker.Stop()
		for most := 0.0; ; {
			most = max(most, anonymousBytes(pid))
			select {
			case <-ticker.C:
			case <-stop:
				highest <- most
				return
			}
		}
	}()
	return func() float64 {
		close(stop)
		return <-highest
	}
}

func anonymousBytes(pid int) float64 {
	statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid)) // gone once the process exits
	var size, resident, fileBacked int
	_, _ = fmt.Sscan(string(statm), &size, &resident, &fileBacked)
	return float64((resident - fileBacked) * os.Getpagesize())
}

// treeCPU returns the CPU time so far of a process and its children, living or not.
func treeCPU(pid int) float64 {
	const (
		ticksPerSecond = 100
		// Positions in /proc/PID/stat, counted from the field after the command's name.
		parent, firstTime, lastTime = 1, 11, 14
	)
	var ticks int
	id := strconv.Itoa(pid)
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, _ := os.ReadFile(path)
		fields := strings.Fields(string(stat)[strings.LastIndexByte(string(stat), ')')+1:])
		if len(fields) <= lastTime || (fields[parent] != id && path != "/proc/"+id+"/stat") {
			continue
		}
		for _, field := range fields[firstTime : lastTime+1] {
			n, _ := strconv.Atoi(field)
			ticks += n
		}
	}
	return float64(ticks) / ticksPerSecond
}
