package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"millrace/bench/workload"
)

// Two loaders have a role in the report. Every other is a peer.
const (
	ours  = "millrace"
	floor = "floor" // loads data that is already in the wire format
)

// loader is one way to fill the table.
type loader struct {
	name    string
	prepare func() error // optional, and not timed
	load    func() (cost, error)
}

// trial is a case that is set up: a destination table, and the loaders that take turns to fill it.
type trial struct {
	*bench
	workload workload.Workload
	loaders  []loader

	url       string
	serverPid int
	reset     func() error           // leaves the table as every loader should find it
	checksum  func() (string, error) // of the table as it is
	want      string                 // of the generated rows
	closers   []func()
}

// result is one loader's cost in each round.
type result struct {
	name  string
	costs []cost
}

func (t *trial) run() ([]result, error) {
	if t.only != "" {
		wanted := strings.Split(t.only, ",")
		t.loaders = slices.DeleteFunc(t.loaders, func(l loader) bool { return !slices.Contains(wanted, l.name) })
	}
	if len(t.loaders) == 0 {
		return nil, fmt.Errorf("no loader is called %s", t.only)
	}
	// The first load into a new server pays for its log files and its memory, whoever makes it.
	if _, err := t.runOnce(t.loaders[0]); err != nil {
		return nil, fmt.Errorf("%s: %w", t.loaders[0].name, err)
	}
	results := make([]result, len(t.loaders))
	for round := range t.rounds {
		for turn := range t.loaders {
			i := (round + turn) % len(t.loaders) // a different one goes first in each round
			l := t.loaders[i]
			spent, err := t.runOnce(l)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", l.name, err)
			}
			results[i] = result{l.name, append(results[i].costs, spent)}
		}
	}
	return results, nil
}

func (t *trial) runOnce(l loader) (cost, error) {
	if err := t.reset(); err != nil {
		return cost{}, err
	}
	if l.prepare != nil {
		if err := l.prepare(); err != nil {
			return cost{}, err
		}
	}
	syscall.Sync() // so that earlier writes are not flushed on this loader's time
	before := treeCPU(t.serverPid)
	spent, err := l.load()
	if err != nil {
		return cost{}, err
	}
	spent.serverCPU = treeCPU(t.serverPid) - before
	got, err := t.checksum()
	if err == nil && got != t.want {
		err = fmt.Errorf("the table's count and checksum are %q, and should be %q", got, t.want)
	}
	return spent, err
}

func (t *trial) close() {
	for _, closer := range t.closers {
		closer()
	}
}

// file returns the workload in the format of an extension, and has it in the page cache.
func (t *trial) file(extension string) (string, error) {
	path, err := t.workload.File(t.data, extension)
	if err != nil {
		return "", err
	}
	return path, warm(path)
}

func warm(path string) error {
	return withFile(path, func(file io.Reader) error {
		_, err := io.Copy(io.Discard, file)
		return err
	})
}

func withFile(path string, use func(io.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

// expect sets the checksum that the table must reach, computing it once for each workload.
func (t *trial) expect(extension string, compute func() (string, error)) error {
	path, err := t.workload.Cached(t.data, extension, func(path string) error {
		sum, err := compute()
		if err != nil {
			return err
		}
		return os.WriteFile(path, []byte(sum), 0o644)
	})
	if err != nil {
		return err
	}
	sum, err := os.ReadFile(path)
	t.want = string(sum)
	return err
}

// bulkload is our loader for a file, at default settings.
func (t *trial) bulkload(path, url string, flags ...string) loader {
	return loader{name: ours, load: func() (cost, error) {
		spent, _, err := measureCommand(t.bulkloadCommand(path, url, flags...))
		return spent, err
	}}
}

func (t *trial) bulkloadCommand(path, url string, flags ...string) *exec.Cmd {
	return exec.Command(filepath.Join(t.bin, "bulkload"), append([]string{path, "--to", url, "--table", t.workload.Table}, flags...)...)
}
