package chtest

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"millrace/internal/testserver"
)

func TestServerKeepsDataAndOptionsAcrossRestarts(t *testing.T) {
	s := New(t, Options{Timezone: "Asia/Seoul", Users: User("ann", "a<b")})
	for _, db := range []*Database{s.NewDatabase(t), s.Database("default")} {
		db.Query(t, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n")
		db.Query(t, "INSERT INTO t VALUES (1), (2)")
		if db.Name == "default" {
			s.Stop()
		}
		testserver.Check(t, s.Restart())
		if got := db.Query(t, "SELECT sum(n), timezone() FROM t"); got != "3\tAsia/Seoul" {
			t.Errorf("%s: got %q", db.Name, got)
		}
	}
	conn, err := net.Dial("tcp", s.Addr)
	testserver.Check(t, err)
	testserver.Check(t, conn.Close())
	for password, accepted := range map[string]bool{"a%3Cb": true, "wrong": false} {
		reply, err := client.Get("http://ann:" + password + "@" + s.HTTPAddr + "/?query=SELECT+1")
		testserver.Check(t, err)
		testserver.Check(t, reply.Body.Close())
		if (reply.StatusCode == http.StatusOK) != accepted {
			t.Errorf("password %s: %s", password, reply.Status)
		}
	}
	if _, err := s.Do("SELECT nothing"); err == nil {
		t.Error("a bad query gave no error")
	}
}

func TestLocal(t *testing.T) {
	if got, err := Local("--query", "SELECT 6 * 7 FORMAT TSV"); got != "42\n" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := Local("--query", "SELECT nothing"); err == nil || !strings.Contains(err.Error(), "nothing") {
		t.Errorf("a bad query gave %v", err)
	}
}

func TestEveryVersionOutlivesABrokenConnection(t *testing.T) {
	for _, version := range []Version{Oldest, Current, Newest} {
		t.Run(string(version), func(t *testing.T) {
			s := New(t, Options{Version: version})
			conn, err := net.Dial("tcp", s.Addr)
			testserver.Check(t, err)
			_, err = conn.Write([]byte("\x00\x01x\x01\x01\x01\x00\x06nobody\x00")) // Hello from an unknown user
			testserver.Check(t, err)
			_, _ = io.ReadAll(conn)
			testserver.Check(t, conn.Close())
			if got := s.NewDatabase(t).Query(t, "SELECT version()"); !strings.HasPrefix(got, string(version)+".") {
				t.Errorf("got version %s", got)
			}
		})
	}
}
