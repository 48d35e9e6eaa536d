package native

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/kafkatest"
)

// A stream is a topic that real ingestd processes load into a table. The broker is the
// in-process one: these tests are about the destination.
type stream struct {
	*kafkatest.Topic
	t   *testing.T
	dir string
}

func newStream(t *testing.T, url, table string) stream {
	s := stream{kafkatest.NewFake(t).NewTopic(t, 3), t, t.TempDir()}
	config := fmt.Appendf(nil, "[kafka]\nbrokers = [%q]\n[[pipeline]]\nname = 'p'\ntopics = [%q]\nformat = 'json'\nto = %q\n"+
		"table = %q\nflush_interval = '50ms'\n", s.Broker.Addr, s.Name, url, table)
	testserver.Check(t, os.WriteFile(filepath.Join(s.dir, "config.toml"), config, 0o600))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.output())
		}
	})
	return s
}

// produce adds 500 messages, numbered from first, of which every hundredth is bad.
func (s stream) produce(first int) {
	var values []string
	for n := first; n < first+500; n++ {
		if values = append(values, fmt.Sprintf(`{"n":%d,"s":"text %[1]d"}`, n)); n%100 == 99 {
			values[len(values)-1] = fmt.Sprintf(`{"n":-%d}`, n)
		}
	}
	s.Produce(s.t, values...)
}

func (s stream) start(args ...string) *testserver.Child {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	testserver.Check(s.t, err)
	defer log.Close()
	cmd := exec.Command(testserver.Binary(s.t, "ingestd"), append(args, "--config", filepath.Join(s.dir, "config.toml"))...)
	cmd.Stdout, cmd.Stderr = log, log
	child, err := testserver.StartChild(cmd)
	testserver.Check(s.t, err)
	s.t.Cleanup(child.Kill)
	return child
}

func (s stream) output() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return string(text)
}

func (s stream) exits(child *testserver.Child, status int) {
	s.t.Helper()
	select {
	case <-child.Done:
	case <-time.After(testserver.Patience):
		s.t.Fatal("ingestd did not exit")
	}
	if got := child.Cmd.ProcessState.ExitCode(); got != status {
		s.t.Fatalf("exit status %d, want %d", got, status)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testserver.Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// testIngestd kills and restarts each shard in turn, and so also the host that ingestd enters by.
func (c cluster) testIngestd(t *testing.T) {
	const key = "cityHash64(s)"
	c.create(t, "t", keyColumns, "uneven", key)
	s := newStream(t, through(c[0], c[0].Server.Addr, c[1].Server.Addr), "t")
	child := s.start("run")
	stored := func(rows int) {
		await(t, "the rows", func() bool { got, _ := c[0].Do("SELECT uniqExact(n) FROM t"); return got == fmt.Sprint(rows) })
	}
	s.produce(0)
	for i, shard := range []*chtest.Database{c[1], c[0]} {
		stored(495 * (i + 1))
		failures := strings.Count(s.output(), "try again")
		shard.Server.Kill()
		s.produce(500 * (i + 1))
		await(t, "a failure", func() bool { return strings.Count(s.output(), "try again") > failures })
		testserver.Check(t, shard.Server.Start())
	}
	stored(1485)
	child.Signal(syscall.SIGTERM)
	s.exits(child, 0)
	s.exits(s.start("run", "--drain"), 0)
	c.expectPlaced(t, key, 1485)
	expect(t, c[1], "SELECT count(), uniqExact(kafka_value) FROM clusterAllReplicas(uneven, default, t_rejects)", "15\t15")

	// With the group forgotten, the messages are loaded again only if the shards are empty.
	for _, statement := range []string{"SELECT 1", "TRUNCATE TABLE t_local"} {
		c.each(t, statement)
		deleted, err := kadm.NewClient(s.Broker.Client(t)).DeleteGroup(t.Context(), "p")
		testserver.Check(t, errors.Join(err, deleted.Err))
		s.exits(s.start("run", "--drain"), 0)
		c.expectPlaced(t, key, 1485)
	}
}

func TestIngestdStopsAtFailingViewAndGoesOn(t *testing.T) {
	server, _ := newTable(t, "(n UInt32, s String) ENGINE = MergeTree PARTITION BY n % 8 ORDER BY intDiv(1, n - 7) "+
		"SETTINGS non_replicated_deduplication_window = 1000")
	server.Query(t, "CREATE TABLE target (n UInt32, x Int8)"+withWindow)
	server.Query(t, "CREATE MATERIALIZED VIEW v TO target AS SELECT n, intDiv(1, n - 300) AS x FROM t")
	s := newStream(t, server.URL, "t")
	s.produce(0)
	for range 2 {
		if s.exits(s.start("run", "--drain"), 1); !strings.Contains(s.output(), "MODIFY QUERY") {
			t.Fatal("it did not say what to do")
		}
	}
	server.Query(t, "ALTER TABLE v MODIFY QUERY SELECT n, intDivOrZero(1, n - 300) AS x FROM t")
	s.exits(s.start("run", "--drain"), 0)
	for _, name := range []string{"t", "target"} {
		expect(t, server, "SELECT count(), uniqExact(n) FROM "+name, "494\t494")
	}
	expect(t, server, "SELECT count(), countIf(error_message LIKE 'Division by zero%') FROM t_rejects", "6\t1")
}

// The rows that the server refused are in no intent, so settling must find them again.
func TestSettlingKeepsRefusedRows(t *testing.T) {
	server, _ := newTable(t, "(n UInt32, s String, d Int8 DEFAULT intDiv(1, n - 7))"+withWindow)
	server.Query(t, "CREATE MATERIALIZED VIEW v"+withWindow+" AS SELECT intDiv(1, n - 8) FROM t")
	s := newStream(t, server.URL, "t")
	s.ProduceRecords(t, []*kgo.Record{{Value: []byte(`{"n":7}`)}, {Value: []byte(`{"n":8}`)}}) // to one partition
	for range 2 {
		s.exits(s.start("run", "--drain"), 1)
	}
	s.exits(s.start("settle", "--pipeline=p", "--stored", "--intent", regexp.MustCompile(`\w+@\w+`).FindString(s.output())), 0)
	expect(t, server, "SELECT (SELECT groupArray(n) FROM t), (SELECT groupArray(kafka_value) FROM t_rejects)", "[8]\t"+`['{"n":7}']`)
}
