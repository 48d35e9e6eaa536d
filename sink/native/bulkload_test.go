package native

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"millrace/internal/testserver"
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
