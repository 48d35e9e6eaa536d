package testserver

import (
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"
)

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
