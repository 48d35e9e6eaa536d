// Package pgtest runs real PostgreSQL servers and PgBouncer, and reads them with
// text queries, so that results come from the server's own output routines.
package pgtest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"millrace/internal/testserver"
)

// Version is a major version of PostgreSQL.
type Version int

// The versions that can be installed.
const (
	V15 Version = 15 // Debian's; the default
	V18 Version = 18 // conda-forge's
)

// Options adjust a server. The zero value is PostgreSQL 15 in UTC and UTF-8. The superuser
// "postgres" needs no password; every other role logs in with SCRAM.
type Options struct {
	Version  Version
	Settings []string                // lines of postgresql.conf, such as "max_connections = 5"
	TLS      *testserver.Certificate // offer TLS with this certificate
	Durable  bool                    // keep fsync on; without it, commits still survive Kill
}

// Server is a running PostgreSQL, or a PgBouncer in front of one.
type Server struct {
	testserver.Process
	Addr string // host:port

	port     int
	programs programs
	upstream *Server // set for PgBouncer
}

// programs is a folder of installed programs.
type programs struct {
	dir string
	env []string
}

func (p programs) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.dir, name), args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "TZ=UTC"}, p.env...) // none of the user's PG* variables
	return cmd
}

func install(version Version) (programs, error) {
	switch version {
	case V15:
		const system = "/usr/lib/postgresql/15/bin"
		if _, err := os.Stat(system + "/postgres"); err == nil {
			return programs{dir: system}, nil
		}
		root, err := testserver.InstallDebian("postgresql-15", "postgresql-15", "postgresql-client-15")
		return programs{dir: root + system, env: []string{testserver.DebianLibraries(root)}}, err
	case V18:
		root, err := testserver.InstallForAll("postgresql-18", testserver.Conda("postgresql=18"))
		return programs{dir: filepath.Join(root, "env", "bin")}, err
	}
	return programs{}, fmt.Errorf("no build of PostgreSQL %d", version)
}

// nobody is the user that servers run as when we are root, which they refuse to be.
const nobody = 65534

func unprivileged(cmd *exec.Cmd) *exec.Cmd {
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

func giveToServer(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}

func (s *Server) writeFiles(files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(s.Dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
		if err := giveToServer(path); err != nil {
			return err
		}
	}
	return nil
}

// newServer sets up what PostgreSQL and PgBouncer have in common.
func newServer(name string, installed programs) (*Server, error) {
	dir, err := testserver.TempDir(name)
	if err != nil {
		return nil, err
	}
	port, err := testserver.FreePort()
	if err != nil {
		return nil, err
	}
	s := &Server{Addr: testserver.Addr(port), port: port, programs: installed}
	s.Dir = dir
	s.Ready = func() error {
		_, err := s.Do("SELECT 1")
		return err
	}
	return s, giveToServer(dir)
}

// Start installs PostgreSQL if need be and starts a server. The caller closes it.
func Start(opts Options) (*Server, error) {
	installed, err := install(cmp.Or(opts.Version, V15))
	if err != nil {
		return nil, err
	}
	s, err := newServer("postgresql", installed)
	if err != nil {
		return nil, err
	}
	initdb := unprivileged(installed.command("initdb", "-D", "data", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync"))
	initdb.Dir = s.Dir
	if _, err := testserver.Output(initdb); err != nil {
		return nil, err
	}
	if err := s.writeFiles(configFiles(s.port, opts)); err != nil {
		return nil, err
	}
	s.Command = func() *exec.Cmd { return unprivileged(installed.command("postgres", "-D", "data")) }
	// SIGQUIT ends every backend at once with no checkpoint, so the next start is a crash recovery.
	s.StopSignal, s.KillSignal = syscall.SIGINT, syscall.SIGQUIT
	return s, s.Start()
}

func configFiles(port int, opts Options) map[string]string {
	files := map[string]string{
		"data/pg_hba.conf": "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n",
	}
	settings := []string{fmt.Sprint("port = ", port), "listen_addresses = '127.0.0.1'", "unix_socket_directories = ''"}
	if !opts.Durable {
		settings = append(settings, "fsync = off")
	}
	if opts.TLS != nil {
		settings = append(settings, "ssl = on")
		files["data/server.crt"], files["data/server.key"] = opts.TLS.CertPEM, opts.TLS.KeyPEM
	}
	files["data/postgresql.auto.conf"] = strings.Join(append(settings, opts.Settings...), "\n") + "\n"
	return files
}

const bouncerINI = `[databases]
* = host=127.0.0.1 port=%d user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
`

// StartBouncer starts PgBouncer in transaction mode in front of s. The caller closes it.
func (s *Server) StartBouncer() (*Server, error) {
	root, err := testserver.InstallDebian("pgbouncer", "pgbouncer")
	if err != nil {
		return nil, err
	}
	b, err := newServer("pgbouncer", s.programs)
	if err != nil {
		return nil, err
	}
	if err := b.writeFiles(map[string]string{"pgbouncer.ini": fmt.Sprintf(bouncerINI, s.port, b.port)}); err != nil {
		return nil, err
	}
	installed := programs{dir: filepath.Join(root, "usr", "sbin"), env: []string{testserver.DebianLibraries(root)}}
	b.upstream = s
	b.Command = func() *exec.Cmd { return unprivileged(installed.command("pgbouncer", "pgbouncer.ini")) }
	b.StopSignal, b.KillSignal = syscall.SIGTERM, syscall.SIGKILL
	return b, b.Start()
}

// URL returns the address of a database, for the superuser, as our commands take it.
func (s *Server) URL(database string) string { return "postgres://postgres@" + s.Addr + "/" + database }

// Do runs statements in the database "postgres". See Database.Do.
func (s *Server) Do(sql string) (string, error) { return s.Database("postgres").Do(sql) }
