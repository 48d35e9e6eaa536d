package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificate is a certificate and its key, in the forms that servers and clients ask for.
type Certificate struct {
	CertPEM, KeyPEM   string // the key is PKCS #8, which Kafka needs
	CertFile, KeyFile string
	TLS               tls.Certificate
}

// Authority signs certificates for one test. Its CertFile is what a client should trust.
type Authority struct {
	*Certificate
	Pool *x509.CertPool
}

// NewAuthority makes a certificate authority that nothing trusts yet.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	root := sign(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "Millrace test authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	pool := x509.NewCertPool()
	pool.AddCert(root.TLS.Leaf)
	return &Authority{Certificate: root, Pool: pool}
}

// Issue makes a server or client certificate for host names and IP addresses. The first is also its common name.
func (a *Authority) Issue(t testing.TB, names ...string) *Certificate {
	t.Helper()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: names[0]},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return sign(t, &a.TLS, template)
}

// ServerConfig returns the configuration of a TLS server that presents c.
func (c *Certificate) ServerConfig() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{c.TLS}, MinVersion: tls.VersionTLS12}
}

// sign completes template and signs it as issuer, or with its own new key if issuer is nil.
func sign(t testing.TB, issuer *tls.Certificate, template *x509.Certificate) *Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Check(t, err)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	Check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	Check(t, err)

	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	dir := t.TempDir()
	c := &Certificate{
		CertPEM: string(certPEM), KeyPEM: string(keyPEM),
		CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"),
	}
	Check(t, os.WriteFile(c.CertFile, certPEM, 0o600))
	Check(t, os.WriteFile(c.KeyFile, keyPEM, 0o600))
	c.TLS, err = tls.X509KeyPair(certPEM, keyPEM)
	Check(t, err)
	return c
}
