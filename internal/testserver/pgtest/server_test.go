package pgtest

import (
	"fmt"
	"strings"
	"testing"

	"millrace/internal/testserver"
)

func TestServerKeepsDataAcrossACrash(t *testing.T) {
	for _, version := range []Version{V15, V18} {
		s := New(t, Options{Version: version, TLS: testserver.NewAuthority(t).Issue(t, "127.0.0.1")})
		db := s.NewDatabase(t)
		db.Query(t, "CREATE TABLE t AS SELECT 7 AS n")
		testserver.Check(t, s.Restart())
		got := db.Query(t, `SELECT n, NULL, '', current_setting('server_version_num')::int / 10000,
			'2026-01-01 09:00 Asia/Seoul'::timestamptz FROM t`)
		if want := fmt.Sprintf("7\t\\N\t\t%d\t2026-01-01 00:00:00+00", version); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		got, err := testserver.Output(db.Psql("-Atc", "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))
		if got != "t\n" || err != nil {
			t.Errorf("psql over TLS: got %q, %v", got, err)
		}
	}
}

func TestBouncerPoolsByTransaction(t *testing.T) {
	bouncer := SharedBouncer(t)
	if got := bouncer.NewDatabase(t).Query(t, "SELECT inet_server_port()"); strings.HasSuffix(bouncer.Addr, got) {
		t.Errorf("the server's port %s is the bouncer's", got)
	}
}
