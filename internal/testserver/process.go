package testserver

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/creack/pty"
)

// Patience is how long to wait for something that must happen, on a machine under heavy load.
const Patience = 3 * time.Minute

// Process is a server that can be stopped and started again on the same ports and data.
// Its methods are for one goroutine at a time.
type Process struct {
	Dir        string           // its data and log; Close removes it
	Command    func() *exec.Cmd // how to start it
	Ready      func() error     // nil once it serves requests
	StopSignal syscall.Signal   // asks for a clean shutdown
	KillSignal syscall.Signal   // ends it as a crash would
	Terminal   bool             // give it a pseudo-terminal

	child *Child
}

// Start starts the server, unless it is running, and waits until it is ready.
func (p *Process) Start() error {
	if p.child != nil {
		return nil
	}
	if err := p.spawn(); err != nil {
		return err
	}
	deadline := time.After(Patience)
	for pause := 20 * time.Millisecond; ; pause = min(pause*5/4, 250*time.Millisecond) {
		err := p.Ready()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pause):
			continue
		case <-p.child.Done:
			err = errors.Join(errors.New("it exited"), p.child.Wait())
		case <-deadline:
		}
		p.Kill()
		log := p.Log()
		return fmt.Errorf("%s did not start: %w\n%s", filepath.Base(p.Dir), err, log[max(0, len(log)-4000):])
	}
}

func (p *Process) spawn() error {
	log, err := os.OpenFile(filepath.Join(p.Dir, "server.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	cmd := p.Command()
	cmd.Dir = p.Dir
	output := log
	if p.Terminal {
		outer, inner, err := pty.Open()
		if err != nil {
			return errors.Join(err, log.Close())
		}
		go copyLog(log, outer)
		cmd.Stdin, output = inner, inner
	}
	cmd.Stdout, cmd.Stderr = output, output
	p.child, err = startChild(cmd, p.KillSignal)
	return errors.Join(err, output.Close())
}

// Stop asks the server to shut down, waits for that, and keeps its data. chDB just exits.
func (p *Process) Stop() { p.end(p.StopSignal) }

// Kill crashes the server and keeps its data.
func (p *Process) Kill() { p.end(p.KillSignal) }

func (p *Process) end(sig syscall.Signal) {
	if p.child == nil {
		return
	}
	p.child.Signal(sig)
	select {
	case <-p.child.Done:
	case <-time.After(time.Minute):
		p.child.Kill()
	}
	p.child = nil
}

// Restart crashes the server, if it is running, and starts it again.
func (p *Process) Restart() error {
	p.Kill()
	return p.Start()
}

// Close kills the server and removes its data.
func (p *Process) Close() {
	p.Kill()
	_ = os.RemoveAll(p.Dir) // what is left goes when the program ends
}

// Pid returns the process id of the running server.
func (p *Process) Pid() int { return p.child.Cmd.Process.Pid }

// Log returns all that the server has printed.
func (p *Process) Log() string {
	log, _ := os.ReadFile(filepath.Join(p.Dir, "server.log"))
	return string(log)
}

func copyLog(log, terminal *os.File) {
	_, _ = io.Copy(log, terminal) // ends with an error when the child exits
	_, _ = log.Close(), terminal.Close()
}
