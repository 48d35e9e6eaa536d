//go:build !linux

package testserver

import "syscall"

// Only Linux can ask for this. Elsewhere a server that nobody stops outlives its parent.
func dieWithParent(*syscall.SysProcAttr, syscall.Signal) {}
