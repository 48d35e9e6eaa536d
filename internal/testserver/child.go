package testserver

import (
	"os/exec"
	"runtime"
	"syscall"
)

// Child is a running program that dies with this one.
type Child struct {
	Cmd  *exec.Cmd
	Done <-chan struct{} // closed once it has exited
	err  error
}

// StartChild starts cmd.
func StartChild(cmd *exec.Cmd) (*Child, error) { return startChild(cmd, syscall.SIGKILL) }

func startChild(cmd *exec.Cmd, onOurDeath syscall.Signal) (*Child, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	dieWithParent(cmd.SysProcAttr, onOurDeath)
	started, done := make(chan error), make(chan struct{})
	child := &Child{Cmd: cmd, Done: done}
	go func() {
		// The kernel takes the forking thread for the parent, so that thread must live as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			child.err = cmd.Wait()
			close(done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return child, nil
}

// Wait waits for the child to exit and returns what exec.Cmd.Wait would.
func (c *Child) Wait() error {
	<-c.Done
	return c.err
}

// Signal sends sig, unless the child has exited.
func (c *Child) Signal(sig syscall.Signal) { _ = c.Cmd.Process.Signal(sig) }

// Kill is kill -9, and waits for the child to be gone.
func (c *Child) Kill() {
	c.Signal(syscall.SIGKILL)
	<-c.Done
}
