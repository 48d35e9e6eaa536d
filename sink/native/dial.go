package native

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"millrace/sink"
	"millrace/sink/native/internal/wire"
)

// connect logs in at addr, with credentials and certificates as they are now.
// Unless dialed is nil, it is called before the login, and can prevent it.
func (c *config) connect(ctx context.Context, addr string, dialed func() error) (*wire.Conn, error) {
	options, err := c.login()
	var secure *tls.Config
	if err == nil && c.secure {
		secure, err = c.tlsConfig(addr)
	}
	if err != nil {
		return nil, &sink.Error{Cause: sink.Denied, Err: err}
	}
	ctx, cancel := context.WithTimeout(ctx, c.connectTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", addr) // with TCP keep-alive, by default
	if err != nil {
		return nil, err
	}
	options.Compression = c.compressionFor(raw.RemoteAddr())
	if secure != nil {
		raw = tls.Client(raw, secure)
	}
	if dialed != nil {
		if err := dialed(); err != nil {
			return nil, errors.Join(err, raw.Close())
		}
	}
	return wire.Connect(ctx, raw, options)
}

func (c *config) compressionFor(peer net.Addr) wire.Compression {
	if c.compression != "" {
		return compressions[c.compression]
	}
	if tcp, ok := peer.(*net.TCPAddr); ok && tcp.IP.IsLoopback() {
		return wire.None
	}
	return wire.LZ4
}

func (c *config) login() (wire.Options, error) {
	options := wire.Options{Database: c.database, User: c.user, Password: c.password, Timeout: c.timeout, Revision: c.revision}
	if options.Password == "" && c.passwordFile != "" {
		text, err := os.ReadFile(c.passwordFile)
		if err != nil {
			return options, fmt.Errorf("reading the password: %w", err)
		}
		options.Password = strings.TrimRight(string(text), "\r\n")
	}
	if c.sshKeyFile == "" {
		return options, nil
	}
	key, err := readSSHKey(c.sshKeyFile, options.Password)
	options.Sign = func(message []byte) (string, error) { return signSSH(key, message) }
	return options, err
}

func (c *config) tlsConfig(addr string) (*tls.Config, error) {
	host, _, _ := net.SplitHostPort(addr)
	secure := &tls.Config{ServerName: cmp.Or(c.serverName, host), MinVersion: tls.VersionTLS12}
	if c.caFile != "" {
		text, err := os.ReadFile(c.caFile)
		if err != nil {
			return nil, fmt.Errorf("tls_ca: %w", err)
		}
		secure.RootCAs = x509.NewCertPool()
		if !secure.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("tls_ca: %s holds no PEM certificate", c.caFile)
		}
	}
	if c.certFile != "" || c.keyFile != "" {
		pair, err := tls.LoadX509KeyPair(c.certFile, cmp.Or(c.keyFile, c.certFile))
		if err != nil {
			return nil, fmt.Errorf("tls_cert and tls_key: %w", err)
		}
		secure.Certificates = []tls.Certificate{pair}
	}
	return secure, nil
}
