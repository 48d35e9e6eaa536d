package testserver

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// held keeps files reachable, and so open, until the program ends.
var held sync.Map

// scratch is this program's temporary folder. A shell removes it once our end of its pipe closes,
// which happens however the program ends.
var scratch = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "millrace-")
	if err != nil {
		return "", err
	}
	janitor := exec.Command("sh", "-c", `read -r _; sleep 1; rm -rf "$0"`, dir)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of the reach of Ctrl-C
	pipe, err := janitor.StdinPipe()
	if err != nil {
		return "", err
	}
	held.Store(dir, pipe)
	if err := janitor.Start(); err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o711) // PostgreSQL may run as another user
})

// TempDir makes a folder that is removed, at the latest, when the program ends.
func TempDir(name string) (string, error) {
	root, err := scratch()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(root, name+"-")
}
