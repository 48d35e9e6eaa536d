// Package mapped maps files into memory, and turns the fault that comes of
// reading a truncated mapping into an error.
//
// Whoever maps a file closes it, once nothing uses its bytes.
package mapped

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"
)

// ErrChanged says that a mapped file is no longer what it was. A temporary one on a full disk faults alike.
var ErrChanged = errors.New("the file was truncated or overwritten while it was being read; load it again once it is complete " +
	"(if it is unchanged, check that TMPDIR has room)")

// A File is a file's bytes as memory, for reading only.
type File struct {
	Data []byte

	file     *os.File
	modified time.Time
}

// Map maps all that a file now holds. The file must stay open until Close.
func Map(f *os.File) (*File, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("cannot map the file: %w", err)
	}
	return &File{Data: data, file: f, modified: info.ModTime()}, nil
}

// Check returns ErrChanged if the file has changed other than by growing. Not
// every change causes a fault: the page with the new end just reads as zeros.
func (f *File) Check() error {
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	if size := int64(len(f.Data)); info.Size() < size || info.Size() == size && !info.ModTime().Equal(f.modified) {
		return ErrChanged
	}
	return nil
}

// Close ends the mapping.
func (f *File) Close() { Free(f.Data) }

// Temporary opens a new file that has no name, so that nothing is left behind.
func Temporary() (*os.File, error) {
	f, err := os.CreateTemp("", "millrace-")
	if err != nil {
		return nil, fmt.Errorf("cannot make a temporary file (TMPDIR says where): %w", err)
	}
	_ = os.Remove(f.Name()) // the file serves as well with its name
	return f, nil
}

// Allocate returns memory that the system can write out to a temporary file when it is short.
func Allocate(size int) ([]byte, error) {
	f, err := Temporary()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := f.Truncate(int64(size)); err != nil {
		return nil, err
	}
	return unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

// Free gives back what Allocate returned.
func Free(data []byte) { _ = unix.Munmap(data) } // it fails only for memory that is not mapped

// Guard runs work, which may read mapped memory on this goroutine, and returns
// ErrChanged if that faults. Any other panic goes on.
func Guard(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover(); {
		case IsFault(cause):
			err = ErrChanged
		case cause != nil:
			panic(cause)
		}
	}()
	return work()
}

// IsFault reports whether the cause of a panic is a fault at an address that is not nil.
func IsFault(cause any) bool {
	err, _ := cause.(error)
	_, is := errors.AsType[fault](err)
	return is
}

type fault interface {
	runtime.Error
	Addr() uintptr
}
