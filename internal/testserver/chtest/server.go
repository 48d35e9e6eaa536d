// Package chtest runs real ClickHouse servers, and reads them over HTTP, a route that is not our client.
package chtest

import (
	"cmp"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"millrace/internal/testserver"
)

// ChunkedFraming is a Config that makes the server insist on chunked framing both ways.
const ChunkedFraming = "<proto_caps><send>chunked</send><recv>chunked</recv></proto_caps>"

// Options adjust a server. The zero value is ClickHouse 26.7 in UTC, whose user "default" has no password.
type Options struct {
	Version  Version
	Timezone string
	Port     int    // the native port, from testserver.FreePort, when Config must name it in advance
	Config   string // XML elements for the server's configuration, such as <remote_servers>
	Users    string // XML elements for <users>, beside "default"; see User
}

// User returns the element of Options.Users for a user with a password.
func User(name, password string) string {
	return fmt.Sprintf("<%s><password>%s</password><networks><ip>127.0.0.1</ip></networks>"+
		"<profile>default</profile><quota>default</quota></%[1]s>", name, html.EscapeString(password))
}

// Server is a running ClickHouse.
type Server struct {
	testserver.Process
	Addr     string // native protocol, host:port
	HTTPAddr string
}

// Start installs ClickHouse if need be and starts a server. The caller closes it.
func Start(opts Options) (*Server, error) {
	opts.Version, opts.Timezone = cmp.Or(opts.Version, Current), cmp.Or(opts.Timezone, "UTC")
	dir, err := testserver.TempDir("clickhouse")
	if err != nil {
		return nil, err
	}
	httpPort, err := testserver.FreePort()
	if err == nil && opts.Port == 0 {
		opts.Port, err = testserver.FreePort()
	}
	if err != nil {
		return nil, err
	}
	if err := writeConfig(dir, httpPort, opts); err != nil {
		return nil, err
	}
	words, env, err := serverCommand(opts.Version)
	if err != nil {
		return nil, err
	}
	s := &Server{Addr: testserver.Addr(opts.Port), HTTPAddr: testserver.Addr(httpPort)}
	s.Process = testserver.Process{
		Dir: dir, StopSignal: syscall.SIGTERM, KillSignal: syscall.SIGKILL,
		// The idle prompt keeps chDB alive. Without a terminal it also aborts on any
		// connection error, such as a reset (ClickHouse issue 115666).
		Terminal: true,
		Command: func() *exec.Cmd {
			cmd := exec.Command(words[0], words[1:]...)
			cmd.Env = append(append(os.Environ(), env...), "TZ="+opts.Timezone)
			return cmd
		},
		Ready: func() error {
			_, err := s.Do("SELECT 1")
			return err
		},
	}
	return s, s.Start()
}

const configXML = `<clickhouse>
<listen_host>127.0.0.1</listen_host><tcp_port>%d</tcp_port><http_port>%d</http_port>
<path>%s/data/</path><users_config>%[3]s/users.xml</users_config>
<mark_cache_size>5368709120</mark_cache_size>
<interactive>1</interactive><disable_suggestion>1</disable_suggestion><history_file>/dev/null</history_file>
%s
</clickhouse>`

const usersXML = `<clickhouse>
<profiles><default/></profiles><quotas><default/></quotas>
<users>
<default><password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>
<access_management>1</access_management><named_collection_control>1</named_collection_control></default>
%s
</users>
</clickhouse>`

func writeConfig(dir string, httpPort int, opts Options) error {
	if opts.Version == Oldest {
		opts.Config += "<logger><console>1</console><level>warning</level></logger>"
	}
	config := fmt.Appendf(nil, configXML, opts.Port, httpPort, html.EscapeString(dir), opts.Config)
	if err := os.WriteFile(filepath.Join(dir, "config.xml"), config, 0o600); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "users.xml"), fmt.Appendf(nil, usersXML, opts.Users), 0o600)
}

// URL returns the address of a database as our commands take it.
func (s *Server) URL(database string) string { return "clickhouse://" + s.Addr + "/" + database }

// Do runs one statement in the database "default". See Database.Do.
func (s *Server) Do(sql string) (string, error) { return s.Database("default").Do(sql) }

// A kept connection would be dead after a restart.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Post sends body over HTTP with the given parameters (query, database, settings) and returns the exact reply.
func (s *Server) Post(params url.Values, body io.Reader) (string, error) {
	// Without wait_end_of_query, a failure after the first rows comes with status 200.
	request, err := http.NewRequest(http.MethodPost, "http://"+s.HTTPAddr+"/?wait_end_of_query=1&"+params.Encode(), body)
	if err != nil {
		return "", err
	}
	if file, ok := body.(*os.File); ok { // with a known length, the kernel sends the file with no copy
		info, err := file.Stat()
		if err != nil {
			return "", err
		}
		request.ContentLength = info.Size()
	}
	reply, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		return "", fmt.Errorf("ClickHouse: %s", strings.TrimSpace(string(text)))
	}
	return string(text), err
}
