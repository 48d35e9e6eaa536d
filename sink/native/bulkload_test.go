package native

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
)

// testBulkload has four workers load a folder by way of both hosts, while a shard is killed and restarted.
func (c cluster) testBulkload(t *testing.T) {
	const files, lines = 8, 5000
	dir := t.TempDir()
	for file := range files {
		text := []byte("n,s\n")
		for line := range lines {
			text = fmt.Appendf(text, "%d,text %[1]d\n", file*lines+line)
		}
		testserver.Check(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(file, ".csv")), text, 0o600))
	}
	start := func(entry int, args ...string) (wait func()) {
		var output bytes.Buffer
		args = append(args, filepath.Join(dir, "*.csv"), "--to", c[entry].URL, "--table", "loaded", "--batch-rows=500", "--chunk-bytes=4096")
		cmd := exec.Command(testserver.Binary(t, "bulkload"), args...)
		cmd.Stderr = &output
		child, err := testserver.StartChild(cmd)
		testserver.Check(t, err)
		return func() {
			if err := child.Wait(); err != nil {
				t.Logf("%v: %s", err, &output) // the run that follows must finish the job
			}
		}
	}
	c.create(t, "loaded", "(n UInt32, s String)", "uneven", "rand()")
	var waits []func()
	for worker := range 4 {
		waits = append(waits, start(worker%2, fmt.Sprintf("--shard=%d/4", worker)))
	}
	await(t, "a row", func() bool { return c[1].Query(t, "SELECT count() FROM loaded_local") != "0" })
	c[1].Server.Kill()
	testserver.Check(t, c[1].Server.Start())
	for _, wait := range waits {
		wait()
	}
	for _, entry := range []int{1, 0} {
		start(entry)()
		expect(t, c[0], "SELECT count(), uniqExact(n) FROM loaded", fmt.Sprintf("%d\t%[1]d", files*lines))
	}
}

// Some partitions are stored before the bad row is met, so only a window makes it safe to send the rest.
func TestBulkloadRejectsAmongPartitions(t *testing.T) {
	file := filepath.Join(t.TempDir(), "rows.csv")
	testserver.Check(t, os.WriteFile(file, []byte("n\n1\n2\n3\n4\n5\n6\n"), 0o600))
	for _, window := range []int{0, 1000} {
		server := chtest.NewDatabase(t)
		server.Query(t, fmt.Sprint("CREATE TABLE t (n Int32) ENGINE = MergeTree PARTITION BY n ORDER BY intDiv(1, n - 5) ",
			"SETTINGS non_replicated_deduplication_window = ", window))
		output, err := exec.Command(testserver.Binary(t, "bulkload"), file, "--to", server.URL, "--table=t", "--max-errors=1").CombinedOutput()
		if (err == nil) != (window > 0) {
			t.Errorf("with window %d: %v: %s", window, err, output)
		}
		expect(t, server, "SELECT count() = uniqExact(n), count() = 5 FROM t", fmt.Sprint("1\t", min(window, 1)))
	}
}

func (c cluster) testRowPolicy(t *testing.T) {
	file := filepath.Join(t.TempDir(), "rows.csv")
	testserver.Check(t, os.WriteFile(file, []byte("n\n1\n2\n3\n"), 0o600))
	c.create(t, "guarded", "(n UInt32)", "blind", "n")
	for _, between := range []string{"SELECT 1", "SELECT 1", "TRUNCATE TABLE guarded_local"} {
		c[1].Query(t, between)
		if output, err := exec.Command(testserver.Binary(t, "bulkload"), file, "--to", c[0].URL, "--table=guarded").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		expect(t, c[0], "SELECT count() FROM guarded", "0")
		expect(t, c[1], "SELECT count() FROM guarded_local", "3")
	}
	// This user cannot see the cluster, so it keeps a ledger on the entry host, which starts empty.
	load := func() ([]byte, error) {
		url := strings.Replace(c[0].URL, "://", "://loader@", 1) + "?only_listed_hosts=1"
		return exec.Command(testserver.Binary(t, "bulkload"), file, "--to", url, "--table=guarded").CombinedOutput()
	}
	_, err := load()
	testserver.Check(t, err)
	output, err := load()
	if err == nil || !bytes.Contains(output, []byte("needs a grant")) {
		t.Errorf("a user who cannot ask the shards: %v: %s", err, output)
	}
}

// A user who cannot see where the ledger is must not start a second one.
func (c cluster) testUnequalGrants(t *testing.T) {
	file := filepath.Join(t.TempDir(), "rows.csv")
	testserver.Check(t, os.WriteFile(file, []byte("n\n1\n2\n3\n"), 0o600))
	c.create(t, "shared", "(n UInt32)", "uneven", "n")
	for _, run := range []struct{ options, says, rows string }{
		{"", "", "3"},
		{"?user=loader", "GRANT SELECT ON system.clusters", "3"},
		{"?user=loader&only_listed_hosts=1", "", "6"},
		{"?user=writer", "cannot keep the ledger", "9"},
	} {
		output, err := exec.Command(testserver.Binary(t, "bulkload"), file, "--to", c[1].URL+run.options, "--table=shared").CombinedOutput()
		if !bytes.Contains(output, []byte(run.says)) {
			t.Errorf("with %q: %v: %s", run.options, err, output)
		}
		expect(t, c[0], "SELECT count() FROM shared", run.rows)
	}
}

// The queries that start a load run at once, and must make way for each other.
func TestBulkloadWithOneQueryAtATime(t *testing.T) {
	server := chtest.New(t, chtest.Options{}).Database("default") // the limit counts other tests' queries too
	server.Query(t, "CREATE TABLE t (n Int32)"+withWindow)
	file := filepath.Join(t.TempDir(), "rows.csv")
	testserver.Check(t, os.WriteFile(file, []byte("n\n1\n2\n3\n"), 0o600))
	for range 3 {
		output, err := exec.Command(testserver.Binary(t, "bulkload"), file, "--to", server.URL+"?max_concurrent_queries_for_user=1", "--table=t").CombinedOutput()
		if err != nil {
			t.Errorf("%v: %s", err, output)
		}
	}
	expect(t, server, "SELECT count() FROM t", "3")
}
