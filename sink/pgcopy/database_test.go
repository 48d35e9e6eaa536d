package pgcopy

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/testserver"
	"millrace/internal/testserver/pgtest"
	"millrace/sink"
)

func privateFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	testserver.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestConnect(t *testing.T) {
	authority := testserver.NewAuthority(t)
	server := pgtest.New(t, pgtest.Options{Version: pgtest.V18, TLS: authority.Issue(t, "127.0.0.1")})
	server.Database("postgres").Query(t, "CREATE ROLE ann LOGIN PASSWORD 'hush/hush'")
	_, port, _ := net.SplitHostPort(server.Addr)
	down := testserver.NewProxy(t, server.Addr, testserver.ProxyOptions{})
	down.SetHook(func(testserver.Packet) testserver.Verdict { return testserver.Cut })
	plain := pgtest.Shared(t, pgtest.V15).Addr
	bare, login := "postgres://ann@"+server.Addr+"/postgres", "postgres://ann:hush%2Fhush@"
	url := login + server.Addr + "/postgres?"

	for _, tc := range []struct {
		name, url, variable, value string
		encrypted                  bool
	}{
		{name: "disable", url: url + "sslmode=disable"},
		{name: "allow", url: url + "sslmode=allow"},
		{name: "prefer by default", url: url, encrypted: true},
		{name: "require with channel binding", url: url + "sslmode=require&channel_binding=require", encrypted: true},
		{name: "verify-ca", url: url + "sslmode=verify-ca&sslrootcert=" + authority.CertFile, encrypted: true},
		{name: "verify-full", url: url + "sslmode=verify-full&sslrootcert=" + authority.CertFile, encrypted: true},
		{name: "protocol 3.2", url: url + "min_protocol_version=3.2", encrypted: true},
		{name: "3.2 falls back to 3.0", url: "postgres://postgres@" + plain + "/postgres?max_protocol_version=3.2"},
		{name: "second host", url: login + down.Addr + "," + server.Addr + "/postgres?target_session_attrs=read-write", encrypted: true},
		{"PGPASSWORD", bare, "PGPASSWORD", "hush/hush", true},
		{"password file", bare, "PGPASSFILE", privateFile(t, "127.0.0.1:"+port+":*:ann:hush/hush\n"), true},
		{"service file", "postgres://?service=s", "PGSERVICEFILE", privateFile(t,
			"[s]\nhost=127.0.0.1\nport="+port+"\ndbname=postgres\nuser=ann\npassword=hush/hush\nsslmode=disable\n"), false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if tc.variable != "" {
				t.Setenv(tc.variable, tc.value)
			}
			rows, err := connect(t, tc.url).Query(t.Context(), "SELECT ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
			if err != nil || rows[0][0] != fmt.Sprint(tc.encrypted) {
				t.Errorf("got %v, %v", rows, err)
			}
		})
	}

	stranger := testserver.NewAuthority(t)
	for _, tc := range []struct {
		name, url, phrase string
		cause             sink.Cause
	}{
		{"wrong password", "postgres://ann:hush@" + server.Addr + "/postgres", "authentication failed", sink.Denied},
		{"no database at PgBouncer", login + pgtest.SharedBouncer(t).Addr + "/nothing", "nothing", sink.Missing},
		{"no database", login + server.Addr + "/nothing", "nothing", sink.Missing},
		{"down", login + down.Addr + "/postgres", "", sink.Unavailable},
		{"no standby yet", url + "target_session_attrs=standby", "", sink.Unavailable},
		{"unknown authority", url + "sslmode=verify-full&sslrootcert=" + stranger.CertFile, "certificate", sink.Invalid},
		{"no TLS", login + plain + "/postgres?sslmode=require", "TLS", sink.Invalid},
		{"no protocol 3.2", "postgres://postgres@" + plain + "/postgres?min_protocol_version=3.2", "protocol", sink.Invalid},
		{"bad setting", url + "timezone=Nowhere", "Nowhere", sink.Invalid},
		{"bad sslmode", url + "sslmode=maybe", "sslmode", sink.Invalid},
		{"bad escape", "postgres://ann:hush%zz@" + server.Addr, "URL", sink.Invalid},
		{"unescaped password", "postgres://ann:hush/hush@" + server.Addr, "URL", sink.Invalid},
	} {
		t.Run(tc.name, func(t *testing.T) {
			_, err := Open(t.Context(), tc.url)
			wantError(t, err, tc.cause, tc.phrase)
			if strings.Contains(err.Error(), "hush") {
				t.Errorf("the password is in %q", err)
			}
		})
	}

	t.Run("restart", func(t *testing.T) {
		f := newFixture(t, server)
		table := f.create("CREATE TABLE t (a int)")
		server.Stop()
		wantError(t, table.Insert(t.Context(), f.rows(table, `{"a":1}`)), sink.Unavailable, "")
		f.check(server.Start())
		f.insert(table, `{"a":2}`)
		f.want("TABLE t", "2")
	})
}

func TestReadOnlyServerIsLeft(t *testing.T) {
	for _, upsert := range []bool{false, true} {
		f := on15(t)
		f.sql("CREATE TABLE t (a int PRIMARY KEY)")
		f.sql("ALTER DATABASE " + f.server.Name + " SET default_transaction_read_only = on")
		f.db = connect(t, f.server.URL)
		table := f.table("t", sink.TableOptions{Upsert: upsert})
		wantError(t, table.Insert(t.Context(), f.rows(table, `{"a":1}`)), sink.Unavailable, "read-only")
		// Only new connections see this.
		f.server.Server.Database("postgres").Query(t, "ALTER DATABASE "+f.server.Name+" RESET ALL")
		f.insert(table, `{"a":1}`)
	}
}

func TestServerSettings(t *testing.T) {
	f := on15(t)
	f.sql("CREATE TABLE t (at timestamptz)")
	for zone, want := range map[string]string{"Asia/Kolkata": "04:30:00", "UTC+3": "13:00:00"} {
		f.sql("TRUNCATE t; ALTER DATABASE " + f.server.Name + " SET timezone = '" + zone + "'")
		f.db = connect(t, f.server.URL)
		f.insert(f.table("t", sink.TableOptions{}), `{"at":"2024-06-15 10:00:00"}`)
		f.want("SELECT (at AT TIME ZONE 'UTC')::time FROM t", want)
	}

	name := f.server.Name + "_latin"
	f.sql("CREATE DATABASE " + name + " ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
	latin := f.server.Server.Database(name)
	f = &fixture{t, latin, connect(t, latin.URL)}
	table := f.create("CREATE TABLE t (a text)")
	wantRefusals(t, f.insertSifted(table, f.rows(table, `{"a":"é"} {"a":"日"}`)), "0.1 a character with byte sequence")
	f.want("SELECT ascii(a), length(a) FROM t", "233|1")
}

func TestNoPartOfAPasswordIsTakenForAHostOrDatabase(t *testing.T) {
	for _, password := range []string{"a@hush", "12/hush", "/hush", "a@b?hush", "a@b=hush"} {
		_, err := parseConfig("postgres://ann:" + password + "@127.0.0.1/shop")
		if wantError(t, err, sink.Invalid, "%40"); strings.Contains(err.Error(), "hush") {
			t.Errorf("the password is in %q", err)
		}
	}
	for _, url := range []string{"postgres://ann:a%40b@127.0.0.1/shop?application_name=a@b", "postgres://127.0.0.1/shop?user=ann@corp"} {
		_, err := parseConfig(url)
		testserver.Check(t, err)
	}
}
