package native

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/sink"
	"millrace/sink/native/internal/wire"
)

func TestParseURL(t *testing.T) {
	c, err := parseURL("clickhouses://me:p%2Fw@x@a,b:1,[::1]/db?compress=zstd&log_comment=me%40home")
	testserver.Check(t, err)
	got := []any{c.hosts, c.user, c.password, c.database, c.secure, c.compression, c.settings}
	want := []any{[]string{"a:9440", "b:1", "[::1]:9440"}, "me", "p/w@x", "db", true, "zstd", []wire.Setting{{Name: "log_comment", Value: "me@home", Important: true}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for raw, want := range map[string]string{
		"clickhouse://me:secret/x@host/db":                    "malformed",
		"clickhouse://me:12/secret@host/db":                   "malformed",
		"clickhouse://me:12?x=secret@host/db":                 "malformed",
		"clickhouse://me:secret#@host/db":                     "malformed",
		"clickhouse://me:secret%zz@host/db":                   "malformed",
		"clickhouse://me:secret":                              "malformed",
		"clickhouse://me:secret@a,,b":                         "malformed",
		"clickhouse://me:secret@host:99999":                   "malformed",
		"clickhouse://me:secret@host?compress=gzip":           "none, lz4 or zstd",
		"clickhouse://me:secret@host?timeout=5":               "such as 30s",
		"clickhouse://me:secret@host?secure=true":             "clickhouses://",
		"clickhouse://me:secret@host?tls_ca=ca.pem":           "clickhouses://",
		"clickhouse://me:secret@host?insert_deduplicate=0":    "cannot be changed",
		"clickhouse://me:secret@host?wait_for_async_insert=0": "cannot be changed",
		"clickhouse://me:secret@host?traceparent=00-12-34-01": "W3C",
	} {
		if _, err := parseURL(raw); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q and no password", raw, err, want)
		}
	}
}

func TestCompressionByDistance(t *testing.T) {
	for ip, want := range map[string]wire.Compression{"127.0.0.1": wire.None, "::1": wire.None, "192.0.2.1": wire.LZ4} {
		if got := new(config).compressionFor(&net.TCPAddr{IP: net.ParseIP(ip)}); got != want {
			t.Errorf("%s: got %#x, want %#x", ip, got, want)
		}
	}
}

func TestPasswords(t *testing.T) {
	server := guardedServer(t).NewDatabase(t)
	server.Query(t, "CREATE TABLE t (n UInt8) ENGINE = Memory")
	bare := as("reader", server)
	with := func(password string) string { return strings.Replace(bare, "@", ":"+url.QueryEscape(password)+"@", 1) }

	table := tableOf(t, openDB(t, strings.ReplaceAll(with(password), "+", "%20")), "t")
	expectError(t, table.Insert(t.Context(), batchOf(table, "", row{1})), sink.Denied, false, "INSERT")
	_, err := Open(t.Context(), with("wrong-secret"))
	if expectError(t, err, sink.Denied, false, "Authentication failed"); strings.Contains(err.Error(), "secret") {
		t.Errorf("the password is in %v", err)
	}

	file := filepath.Join(t.TempDir(), "password")
	testserver.Check(t, os.WriteFile(file, []byte(password+"\n"), 0o600))
	db := openDB(t, bare+"?password_file="+file)
	_ = db.Close() // each call now needs a new connection
	testserver.Check(t, os.WriteFile(file, []byte("replaced"), 0o600))
	expectError(t, db.exec(t.Context(), "SELECT 1"), sink.Denied, false, "Authentication failed")

	t.Setenv("CLICKHOUSE_PASSWORD", password)
	openDB(t, bare)
}

func TestWrongPlace(t *testing.T) {
	server := chtest.NewDatabase(t)
	_, err := Open(t.Context(), through(server, deadAddr(t)))
	expectError(t, err, sink.Unavailable, false, "ClickHouse at 127.0.0.1:")
	_, err = Open(t.Context(), through(server, server.Server.HTTPAddr)+"?dial_timeout=1s")
	expectError(t, err, sink.Unavailable, false, "usually 9000")
	_, err = Open(t.Context(), server.Server.URL("nowhere"))
	expectError(t, err, sink.Missing, false, "nowhere")
	_, err = openDB(t, server.URL).Table(t.Context(), "t; DROP TABLE t", sink.TableOptions{})
	expectError(t, err, sink.Missing, false, "t; DROP TABLE t")
}

// deadAddr returns an address of the test's own that drops every connection.
func deadAddr(t *testing.T) string {
	listener, err := net.Listen("tcp", testserver.Addr(0))
	testserver.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestTLS(t *testing.T) {
	server, _ := newTable(t, "(n UInt32, s String)"+withWindow)
	ca, otherCA := testserver.NewAuthority(t), testserver.NewAuthority(t)
	serve := func(name string, clients tls.ClientAuthType) string {
		config := ca.Issue(t, name).ServerConfig()
		config.ClientAuth, config.ClientCAs = clients, ca.Pool
		proxy := testserver.NewProxy(t, server.Server.Addr, testserver.ProxyOptions{TLS: config})
		return "clickhouses://" + proxy.Addr + "/" + server.Name + "?compress=lz4"
	}
	right, misnamed := serve("127.0.0.1", tls.NoClientCert), serve("db.test", tls.NoClientCert)
	mutual, trust := serve("127.0.0.1", tls.RequireAndVerifyClientCert), "&tls_ca="+ca.CertFile
	client, stranger := ca.Issue(t, "client"), otherCA.Issue(t, "client")
	with := func(c *testserver.Certificate) string { return "&tls_cert=" + c.CertFile + "&tls_key=" + c.KeyFile }

	for _, url := range []string{right + trust, misnamed + trust + "&tls_server_name=db.test", mutual + trust + with(client)} {
		insert(t, tableOf(t, openDB(t, url), "t"), "", row{1, strings.Repeat("x", 1<<20)})
	}
	expect(t, server, "SELECT sum(length(s)) FROM t", fmt.Sprint(3<<20))
	for url, want := range map[string]string{
		right:                                  "unknown authority",
		right + "&tls_ca=" + otherCA.CertFile:  "unknown authority",
		misnamed + trust:                       "127.0.0.1",
		right + trust + "&tls_server_name=x.y": "x.y",
		mutual + trust:                         "certificate",
		mutual + trust + with(stranger):        "tls",
	} {
		_, err := Open(t.Context(), url)
		expectError(t, err, sink.Denied, false, want)
	}

	db := openDB(t, mutual+trust+with(client))
	_ = db.Close() // each call now needs a new connection
	testserver.Check(t, os.WriteFile(client.CertFile, []byte(stranger.CertPEM), 0o600))
	testserver.Check(t, os.WriteFile(client.KeyFile, []byte(stranger.KeyPEM), 0o600))
	expectError(t, db.exec(t.Context(), "SELECT 1"), sink.Denied, false, "tls")
}

// The embedded server is built without SSH, so a scripted peer takes the signature and ssh-keygen judges it.
func TestSSHSignature(t *testing.T) {
	for kind, passphrase := range map[string]string{"ed25519": "", "ecdsa": "unlock", "rsa": ""} {
		dir := t.TempDir()
		keygen := func(input string, args ...string) error {
			cmd := exec.Command("ssh-keygen", args...)
			cmd.Dir, cmd.Stdin = dir, strings.NewReader(input)
			if output, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("ssh-keygen: %w: %s", err, output)
			}
			return nil
		}
		testserver.Check(t, keygen("", "-q", "-t", kind, "-N", passphrase, "-f", "key"))
		public, err := os.ReadFile(filepath.Join(dir, "key.pub"))
		testserver.Check(t, err)

		listener, err := net.Listen("tcp", testserver.Addr(0))
		testserver.Check(t, err)
		go func() {
			_, _ = Open(t.Context(), fmt.Sprintf("clickhouse://me:%s@%s/db?ssh_key=%s/key", passphrase, listener.Addr(), dir))
			_ = listener.Close()
		}()
		signature := takeSignature(t, listener)

		testserver.Check(t, os.WriteFile(filepath.Join(dir, "signers"), append([]byte("me "), public...), 0o600))
		testserver.Check(t, os.WriteFile(filepath.Join(dir, "signature"), signature, 0o600))
		verify := []string{"-Y", "verify", "-f", "signers", "-I", "me", "-n", "clickhouse", "-s", "signature"}
		testserver.Check(t, keygen(fmt.Sprint(wire.NewestRevision, "dbme", "riddle"), verify...))
		if keygen(fmt.Sprint(wire.NewestRevision, "dbme", "other"), verify...) == nil {
			t.Errorf("%s: the signature fits any challenge", kind)
		}
	}
}

func takeSignature(t *testing.T, listener net.Listener) []byte {
	conn, err := listener.Accept()
	testserver.Check(t, err)
	defer conn.Close()
	in := bufio.NewReader(conn)
	read := func(n uint64) []byte {
		data := make([]byte, n)
		_, err := io.ReadFull(in, data)
		testserver.Check(t, err)
		return data
	}
	want := binary.AppendUvarint([]byte("\x00\x08millrace\x01\x00"), wire.NewestRevision)
	want = append(want, "\x02db\x1a SSH KEY AUTHENTICATION me\x00\x0b"...)
	if hello := read(uint64(len(want))); !bytes.Equal(hello, want) {
		t.Fatalf("got %q, want %q", hello, want)
	}
	_, err = conn.Write([]byte("\x12\x06riddle"))
	if testserver.Check(t, err); read(1)[0] != 12 {
		t.Fatal("no answer to the challenge")
	}
	size, err := binary.ReadUvarint(in)
	testserver.Check(t, err)
	return read(size)
}
