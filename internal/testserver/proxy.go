package testserver

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Packet is a run of bytes on its way through a Proxy.
type Packet struct {
	Conn     int    // the connection's number, from 1
	ToServer bool   // otherwise it is a reply
	Data     []byte // the hook may change the bytes, and must not keep them
}

// Verdict says what becomes of a Packet.
type Verdict int

// What a hook can decide.
const (
	Forward         Verdict = iota
	Drop                    // lose these bytes and keep the connection
	Cut                     // lose these bytes and close the connection
	ForwardThenDeaf         // the other side gets these bytes, and their sender a closed connection instead of the answer
)

// ProxyOptions adjust a Proxy.
type ProxyOptions struct {
	TLS   *tls.Config     // serve TLS, and speak plain TCP to the target
	Split bufio.SplitFunc // cut both streams into the packets that the hook sees; by default, as they arrive
}

// Proxy relays TCP connections to a target, and breaks them on request.
type Proxy struct {
	Addr string
	Port int

	target string
	split  bufio.SplitFunc
	hook   atomic.Pointer[func(Packet) Verdict]
	open   sync.Map // net.Conn -> nil
}

// NewProxy starts a proxy that lasts as long as the test. The target need not be listening yet.
func NewProxy(t testing.TB, target string, opts ProxyOptions) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", Addr(0))
	Check(t, err)
	p := &Proxy{Addr: listener.Addr().String(), Port: listener.Addr().(*net.TCPAddr).Port, target: target, split: opts.Split}
	if p.split == nil {
		p.split = asTheyArrive
	}
	if opts.TLS != nil {
		listener = tls.NewListener(listener, opts.TLS)
	}
	t.Cleanup(func() {
		_ = listener.Close()
		p.CutAll()
	})
	go func() {
		for id := 1; ; id++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(id, client)
		}
	}()
	return p
}

func asTheyArrive(data []byte, _ bool) (int, []byte, error) {
	if len(data) == 0 {
		return 0, nil, nil
	}
	return len(data), data, nil
}

// SetHook has hook judge every packet from now on; nil forwards them all. A hook delays a packet by sleeping.
// It is called from two goroutines for each connection, one for each direction.
func (p *Proxy) SetHook(hook func(Packet) Verdict) { p.hook.Store(&hook) }

// CutAll closes every open connection. New ones are still accepted.
func (p *Proxy) CutAll() {
	for conn := range p.open.Range {
		_ = conn.(net.Conn).Close()
	}
}

func (p *Proxy) serve(id int, client net.Conn) {
	defer p.track(client)()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer p.track(server)()
	var directions sync.WaitGroup
	directions.Go(func() { p.relay(Packet{Conn: id, ToServer: true}, client, server) })
	p.relay(Packet{Conn: id}, server, client)
	directions.Wait()
}

func (p *Proxy) track(conn net.Conn) (release func()) {
	p.open.Store(conn, nil)
	return func() {
		p.open.Delete(conn)
		_ = conn.Close()
	}
}

// relay carries one direction of a connection.
func (p *Proxy) relay(packet Packet, from, to net.Conn) {
	scanner := bufio.NewScanner(from)
	scanner.Buffer(make([]byte, 256<<10), 1<<30)
	scanner.Split(p.split)
	for scanner.Scan() {
		packet.Data = scanner.Bytes()
		verdict := Forward
		if hook := p.hook.Load(); hook != nil && *hook != nil {
			verdict = (*hook)(packet)
		}
		switch verdict {
		case Drop:
			continue
		case Cut:
			_, _ = from.Close(), to.Close()
			return
		case ForwardThenDeaf:
			// The other side stays open until it answers, so that it acts on what it got.
			_ = from.Close()
			_, _ = to.Write(packet.Data)
			return
		}
		if _, err := to.Write(packet.Data); err != nil {
			_, _ = from.Close(), to.Close()
			return
		}
	}
	_ = to.Close()
}
