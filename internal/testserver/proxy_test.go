package testserver

import (
	"crypto/tls"
	"io"
	"net"
	"testing"
)

// echoServer answers each byte with itself, and reports it on the channel.
func echoServer(t *testing.T) (string, <-chan byte) {
	listener, err := net.Listen("tcp", Addr(0))
	Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	received := make(chan byte, 16)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer func() { _ = conn.Close() }()
		for b := make([]byte, 1); ; {
			if _, err := conn.Read(b); err != nil {
				close(received)
				return
			}
			received <- b[0]
			_, _ = conn.Write(b)
		}
	}()
	return listener.Addr().String(), received
}

func TestProxyVerdictsThroughTLS(t *testing.T) {
	authority := NewAuthority(t)
	for _, tc := range []struct {
		name       string
		last       Verdict
		serverGets string
	}{{"cut", Cut, "f"}, {"deaf", ForwardThenDeaf, "fx"}} {
		target, received := echoServer(t)
		proxy := NewProxy(t, target, ProxyOptions{TLS: authority.Issue(t, "127.0.0.1").ServerConfig()})
		proxy.SetHook(func(p Packet) Verdict {
			if !p.ToServer {
				return Forward
			}
			return map[string]Verdict{"d": Drop, "x": tc.last}[string(p.Data)]
		})
		conn, err := tls.Dial("tcp", proxy.Addr, &tls.Config{RootCAs: authority.Pool})
		Check(t, err)
		for _, packet := range []string{"d", "f"} { // TLS keeps writes apart
			_, err = io.WriteString(conn, packet)
			Check(t, err)
		}
		first := make([]byte, 1)
		_, err = conn.Read(first)
		Check(t, err)
		_, err = io.WriteString(conn, "x")
		Check(t, err)
		rest, _ := io.ReadAll(conn)
		_ = conn.Close()
		var got []byte
		for b := range received {
			got = append(got, b)
		}
		if string(got) != tc.serverGets || string(first)+string(rest) != "f" {
			t.Errorf("%s: the server got %q and the client %q%q", tc.name, got, first, rest)
		}
	}
}
