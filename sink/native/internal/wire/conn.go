package wire

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"millrace/internal/mapped"
)

const portHint = "the native port is usually 9000, or 9440 with clickhouses://"

// Options says how to log in and talk.
type Options struct {
	Database, User, Password string
	// Sign, if set, logs in with an SSH key: it returns the signature of a message.
	Sign        func(message []byte) (string, error)
	Compression Compression
	// Timeout ends a call once no byte has moved for that long.
	Timeout time.Duration
	// Revision is the one to announce, or 0 for the newest.
	Revision int
}

// A Conn is a logged-in connection. After any error it can only be closed.
type Conn struct {
	// Revision is the one that both sides follow.
	Revision int

	options Options
	socket  socket
	// Blocks pass through blockIn and blockOut, which are in and out unless they compress.
	in, blockIn   *reader
	out, blockOut *writer
	// sending is held while packets are written, to keep a Cancel from splitting one.
	sending sync.Mutex
	encoder encoder
}

// Connect logs in over raw, which it takes over.
func Connect(ctx context.Context, raw net.Conn, options Options) (*Conn, error) {
	c := newConn(raw, options)
	stop := context.AfterFunc(ctx, c.Close)
	err := c.handshake()
	if !stop() {
		err = fmt.Errorf("no answer to the login (%s): %w", portHint, ctx.Err())
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func newConn(raw net.Conn, options Options) *Conn {
	options.Revision = cmp.Or(options.Revision, NewestRevision)
	c := &Conn{Revision: options.Revision, options: options, socket: socket{Conn: raw, timeout: options.Timeout}}
	c.in, c.out = &reader{source: bufio.NewReader(&c.socket)}, &writer{drain: c.socket.drain}
	c.blockIn, c.blockOut = c.in, c.out
	if options.Compression != None {
		c.blockIn = &reader{source: &unframer{in: c.in}}
		c.blockOut = &writer{drain: (&framer{method: options.Compression, out: c.out}).drain}
	}
	return c
}

// Close ends the connection. It may be called at any time, from any goroutine.
func (c *Conn) Close() { _ = c.socket.Close() }

// Ping checks that the server answers.
func (c *Conn) Ping(ctx context.Context) error {
	return c.call(ctx, func() error {
		if err := c.send(func() { c.out.uvarint(clientPing); c.endPacket() }); err != nil {
			return err
		}
		return c.expect(serverPong)
	})
}

// call runs one exchange, and breaks it off if ctx ends.
func (c *Conn) call(ctx context.Context, exchange func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, c.cancel)
	err := exchange()
	if !stop() {
		// Even an EndOfStream proves nothing now: it is also the answer to a Cancel.
		return ctx.Err()
	}
	return err
}

// cancel tells the server to stop work, if that can be said at once, and hangs up.
func (c *Conn) cancel() {
	defer c.Close()
	if !c.sending.TryLock() {
		return
	}
	defer c.sending.Unlock()
	defer time.AfterFunc(time.Second, c.Close).Stop()
	c.out.uvarint(clientCancel)
	c.endPacket()
	c.out.flush()
}

// send writes whole packets and flushes them.
func (c *Conn) send(write func()) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	// Columns may be the memory of a mapped file.
	return mapped.Guard(func() error {
		write()
		c.out.flush()
		return c.out.err
	})
}

func (c *Conn) endPacket() {
	if !c.socket.chunked {
		return
	}
	if c.out.flush(); c.out.err == nil {
		_, c.out.err = c.socket.Write(endOfChunks[:])
	}
}

// expect reads the code of a packet that must come next, unless an exception does.
func (c *Conn) expect(want uint64) error {
	switch code := c.in.uvarint(); {
	case c.in.err != nil:
		return c.in.err
	case code == serverException:
		return c.readException()
	case code != want:
		return protocolErrorf("the answer is not in ClickHouse's native protocol (packet %d); %s", code, portHint)
	}
	return nil
}
