package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/internal/load"
	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/pgtest"
)

// A fixture runs the real program against an empty database, which it reads back by another route.
type fixture struct {
	*testing.T
	clickHouse bool
	url, addr  string
	do         func(sql string) (string, error)
	// dir is the working folder, and env all of the environment.
	dir   string
	env   []string
	stdin io.Reader
}

func newClickHouse(t *testing.T) *fixture { return clickHouseFixture(t, chtest.NewDatabase(t)) }
func newPostgres(t *testing.T) *fixture   { return postgresFixture(t, pgtest.NewDatabase(t)) }

func clickHouseFixture(t *testing.T, db *chtest.Database) *fixture {
	return &fixture{T: t, clickHouse: true, url: db.URL, addr: db.Server.Addr, do: db.Do, dir: t.TempDir()}
}

func postgresFixture(t *testing.T, db *pgtest.Database) *fixture {
	return &fixture{T: t, url: db.URL, addr: db.Server.Addr, do: db.Do, dir: t.TempDir()}
}

// eachDatabase runs beside other tests, as each has its own database and spends much of its time waiting.
func eachDatabase(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	t.Run("clickhouse", func(t *testing.T) { test(newClickHouse(t)) })
	t.Run("postgres", func(t *testing.T) { test(newPostgres(t)) })
}

func (f *fixture) query(sql string) string {
	f.Helper()
	text, err := f.do(sql)
	if err != nil {
		f.Fatalf("%s: %v", sql, err)
	}
	return text
}

func (f *fixture) expect(sql, want string) {
	f.Helper()
	if got := f.query(sql); got != want {
		f.Fatalf("%s:\ngot  %.600q\nwant %.600q", sql, got, want)
	}
}

// create makes the table t from columns in types that both databases know.
func (f *fixture) create(columns string) {
	f.Helper()
	engine := ""
	if f.clickHouse {
		engine = " ENGINE = MergeTree ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 10000"
	}
	f.query("CREATE TABLE t (" + columns + ")" + engine)
}

const numbered = "id bigint, note text"

// rows returns CSV records for that table.
func rows(from, to int) string {
	var text strings.Builder
	for id := from; id <= to; id++ {
		fmt.Fprintf(&text, "%d,note %d\n", id, id)
	}
	return text.String()
}

const header = "id,note\n"

// expectRows checks that t holds rows(1, n), each the given number of times.
func (f *fixture) expectRows(n, times int) {
	f.Helper()
	f.expect(fmt.Sprintf("SELECT count(*), coalesce(sum(CASE WHEN copies = %d AND id BETWEEN 1 AND %d AND note = concat('note ', id) THEN 1 ELSE 0 END), 0) "+
		"FROM (SELECT id, note, count(*) AS copies FROM t GROUP BY id, note) AS counted", times, n), fmt.Sprintf("%d\t%d", n, n))
}

// write makes a file in the working folder and returns its absolute path.
func (f *fixture) write(name, content string) string {
	f.Helper()
	path := filepath.Join(f.dir, name)
	testserver.Check(f, os.MkdirAll(filepath.Dir(path), 0o755))
	testserver.Check(f, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// rejects returns the contents of bad.jsonl.
func (f *fixture) rejects() string {
	f.Helper()
	content, err := os.ReadFile(filepath.Join(f.dir, "bad.jsonl"))
	testserver.Check(f, err)
	return string(content)
}

// proxy sends the program's connections through a proxy that can break them.
func (f *fixture) proxy() *testserver.Proxy {
	proxy := testserver.NewProxy(f, f.addr, testserver.ProxyOptions{})
	f.url = strings.Replace(f.url, f.addr, proxy.Addr, 1)
	return proxy
}

// small makes a few thousand rows into many batches.
func small(args ...string) []string { return append(args, "--chunk-bytes=1000", "--batch-rows=200") }

type process struct {
	*testserver.Child
	f              *fixture
	stdout, stderr bytes.Buffer
}

type result struct {
	load.Summary
	f              *fixture
	status         int
	stdout, stderr string
}

func (f *fixture) start(args ...string) *process {
	f.Helper()
	p := &process{f: f}
	cmd := exec.Command(testserver.Binary(f, "bulkload"), append([]string{"--to", f.url, "--table", "t", "--json"}, args...)...)
	cmd.Dir, cmd.Env = f.dir, append([]string{"HOME=" + f.dir}, f.env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = f.stdin, &p.stdout, &p.stderr
	var err error
	p.Child, err = testserver.StartChild(cmd)
	testserver.Check(f, err)
	f.Cleanup(p.Kill)
	return p
}

func (p *process) wait() result {
	p.f.Helper()
	select {
	case <-p.Done:
	case <-time.After(testserver.Patience):
		p.Signal(syscall.SIGQUIT) // which prints its stacks
		<-p.Done
		p.f.Fatalf("it hangs: %s", &p.stderr)
	}
	r := result{f: p.f, status: p.Cmd.ProcessState.ExitCode(), stdout: p.stdout.String(), stderr: p.stderr.String()}
	if r.status == 0 || r.status == exitFailed {
		testserver.Check(p.f, json.Unmarshal(p.stdout.Bytes(), &r.Summary))
	}
	if r.RowsRead != r.RowsLoaded+r.RowsRejected {
		p.f.Fatalf("the counts do not add up: %s", r.stdout)
	}
	return r
}

func (f *fixture) load(args ...string) result { f.Helper(); return f.start(args...).wait().exits(0) }
func (f *fixture) fail(args ...string) result {
	f.Helper()
	return f.start(args...).wait().exits(exitFailed)
}

func (r result) exits(status int) result {
	r.f.Helper()
	if r.status != status {
		r.f.Fatalf("exit status %d, want %d: %s", r.status, status, r.stderr)
	}
	return r
}

func (r result) says(phrases ...string) result {
	r.f.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.stderr, phrase) {
			r.f.Fatalf("the output lacks %q: %s", phrase, r.stderr)
		}
	}
	return r
}

func (r result) counts(loaded, rejected, skipped int64) result {
	r.f.Helper()
	if r.RowsLoaded != loaded || r.RowsRejected != rejected || r.RowsSkipped != skipped {
		r.f.Fatalf("want %d loaded, %d rejected and %d skipped: %s%s", loaded, rejected, skipped, r.stdout, r.stderr)
	}
	return r
}

// await waits until a query gives want.
func (f *fixture) await(sql, want string) {
	f.Helper()
	for deadline := time.Now().Add(testserver.Patience); f.query(sql) != want; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("%s never gave %q", sql, want)
		}
	}
}
