package testserver

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"github.com/gofrs/flock"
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

// FreePort reserves a loopback port until the program ends.
//
// A server must get its port back after a restart. So ports come from below the range that the kernel
// gives to outgoing connections, and a lock file keeps other test binaries away from them.
func FreePort() (int, error) {
	dir, err := Install("ports", func(string) error { return nil })
	if err != nil {
		return 0, err
	}
	const first, count = 20000, 10000
	for range count {
		port := first + rand.IntN(count)
		lock := flock.New(filepath.Join(dir, strconv.Itoa(port)))
		if locked, err := lock.TryLock(); err != nil {
			return 0, err
		} else if !locked {
			continue
		}
		held.Store(port, lock)
		if listener, err := net.Listen("tcp", Addr(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no free port from %d to %d", first, first+count)
}

// Addr returns the loopback address of port.
func Addr(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
