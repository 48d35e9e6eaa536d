package file

import (
	"io"
	"sync"
)

const (
	aheadBytes = 256 << 10
	// aheadBuffers lets a decoder run on for a time slice while its reader is off its core.
	aheadBuffers = 16
)

var aheadPool = sync.Pool{New: func() any { return new([aheadBytes]byte) }}

// An ahead runs a decoder in a goroutine of its own, so that decompressing overlaps
// whatever its reader does. That starts only once the content has proved long.
type ahead struct {
	source io.Reader
	// direct counts the bytes read before that.
	direct int

	filled        chan filledBuffer
	stop, stopped chan struct{}
	current       filledBuffer
}

type filledBuffer struct {
	buffer *[aheadBytes]byte
	unread []byte
	err    error // comes after those bytes
}

func (a *ahead) Read(p []byte) (int, error) {
	if a.direct < aheadBytes {
		n, err := a.source.Read(p)
		a.direct += n
		return n, err
	}
	if a.filled == nil {
		a.filled, a.stop, a.stopped = make(chan filledBuffer, aheadBuffers), make(chan struct{}), make(chan struct{})
		go a.run()
	}
	for len(a.current.unread) == 0 {
		if a.current.err != nil {
			return 0, a.current.err
		}
		if a.current.buffer != nil {
			aheadPool.Put(a.current.buffer)
		}
		a.current = <-a.filled
	}
	n := copy(p, a.current.unread)
	a.current.unread = a.current.unread[n:]
	return n, nil
}

func (a *ahead) run() {
	defer close(a.stopped)
	for {
		buffer := aheadPool.Get().(*[aheadBytes]byte)
		n, err := Fill(a.source, buffer[:])
		if err == nil && n < aheadBytes {
			err = io.EOF
		}
		select {
		case a.filled <- filledBuffer{buffer, buffer[:n], err}:
		case <-a.stop:
			return
		}
		if err != nil {
			return
		}
	}
}

// close returns once the source is no longer in use.
func (a *ahead) close() {
	if a.stop != nil {
		close(a.stop)
		<-a.stopped
	}
}
