package main

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/testserver"
)

// python runs a script of testdata with pyarrow and polars at hand.
func python(t *testing.T, script string, args ...string) string {
	t.Helper()
	packages, err := testserver.Install("pyarrow-27.0.0-polars-2.2.0", func(dir string) error {
		_, err := testserver.Run(dir, "python3", "-m", "pip", "install", "--only-binary=:all:", "--target", dir, "pyarrow==27.0.0", "polars==2.2.0")
		return err
	})
	testserver.Check(t, err)
	cmd := exec.Command("python3", append([]string{filepath.Join("testdata", script)}, args...)...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+packages)
	output, err := testserver.Output(cmd)
	testserver.Check(t, err)
	return output
}

// A loaded file is one for compare.py, with the file that holds its table as JSON lines.
type loaded struct {
	File, Rows string
	Postgres   bool
	Rejected   int64
}

// loadIntoNewTable loads a file with --create, allowing any number of bad rows.
func (f *fixture) loadIntoNewTable(path string, flags ...string) (loaded, result) {
	f.Helper()
	f.query("DROP TABLE IF EXISTS t")
	r := f.start(append(flags, path, "--create", "--max-errors=-1")...).wait()
	if r.status != 0 {
		return loaded{}, r.exits(exitFailed)
	}
	sql := "SELECT * FROM t FORMAT JSONEachRow SETTINGS date_time_output_format = 'iso', output_format_json_quote_denormals = 1"
	if !f.clickHouse {
		sql = "SET intervalstyle = iso_8601; SET timezone = 'UTC'; SELECT encode(convert_to(row_to_json(whole)::text, 'UTF8'), 'hex') FROM t AS whole"
	}
	rows := f.query(sql)
	if !f.clickHouse {
		var text []byte
		for line := range strings.Lines(rows) {
			row, err := hex.DecodeString(strings.TrimSpace(line))
			testserver.Check(f, err)
			text = append(append(text, row...), '\n')
		}
		rows = string(text)
	}
	return loaded{path, f.write(fmt.Sprintf("%x.rows", sha256.Sum256([]byte(path))), rows), !f.clickHouse, r.RowsRejected}, r
}

// compare fails the test for each load that differs from pyarrow's reading, and returns the files that pyarrow cannot read.
func (f *fixture) compare(loads []loaded) (unread []string) {
	f.Helper()
	listing, err := json.Marshal(loads)
	testserver.Check(f, err)
	for line := range strings.Lines(python(f.T, "compare.py", f.write("loads.json", string(listing)))) {
		if strings.Contains(line, "\tunread\t") {
			unread = append(unread, line)
		} else {
			f.Error(line)
		}
	}
	return unread
}

func TestFilesOfPyarrowAndPolars(t *testing.T) {
	dir := t.TempDir()
	python(t, "write.py", dir)
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	if len(paths) == 0 {
		t.Fatal("no file was written")
	}
	eachDatabase(t, func(f *fixture) {
		var loads []loaded
		for _, path := range paths {
			load, r := f.loadIntoNewTable(path, "--batch-rows=173")
			if r.status != 0 || r.RowsRejected > 0 || r.RowsLoaded == 0 {
				f.Errorf("%s: %s", path, r.stderr)
				continue
			}
			loads = append(loads, load)
		}
		if unread := f.compare(loads); unread != nil {
			f.Error(unread)
		}
	})
}
