package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// TLS names the files that secure a connection. They are read afresh for each
// connection, so certificates can be rotated without a restart. The broker's
// certificate and host name are always verified.
type TLS struct {
	// CAFile holds the trusted authorities; empty means the system's.
	CAFile string
	// CertFile and KeyFile identify this client, for mutual TLS.
	CertFile, KeyFile string
	// ServerName is expected in the certificate instead of the broker's host.
	ServerName string
}

// Load reads the files.
func (t *TLS) Load() (*tls.Config, error) {
	config := &tls.Config{ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	if t.CAFile != "" {
		authorities, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("reading the CA file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile != "" || t.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("reading the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
