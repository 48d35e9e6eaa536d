//go:build corpus

package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"millrace/internal/testserver"
)

// TestTypedCorpus loads every file of arrow-testing and parquet-testing into a new
// table, and compares the rows with those that pyarrow reads.
func TestTypedCorpus(t *testing.T) {
	for _, corpus := range []string{"arrow-testing", "parquet-testing"} {
		var paths []string
		testserver.Check(t, filepath.WalkDir(filepath.Join(os.Getenv("MILLRACE_CORPUS"), corpus), func(path string, _ fs.DirEntry, err error) error {
			if slices.Contains([]string{".stream", ".arrow_file", ".parquet"}, filepath.Ext(path)) {
				paths = append(paths, path)
			}
			return err
		}))
		t.Run(corpus, func(t *testing.T) {
			eachDatabase(t, func(f *fixture) { f.loadCorpus(paths, corpus == "arrow-testing") })
		})
	}
}

var rejectedColumn = regexp.MustCompile(`(?m)^rejected .*?: column "(\w+)"`)

// loadWidened makes text of each column that rejects a value. Arrow's generated files have dates
// beyond any database's range, and decimals with more digits than their own precision.
func (f *fixture) loadWidened(path string) (load loaded, r result) {
	text, flags := map[bool]string{true: "Nullable(String)", false: "text"}[f.clickHouse], []string(nil)
	for {
		known := len(flags)
		load, r = f.loadIntoNewTable(path, flags...)
		for _, match := range rejectedColumn.FindAllStringSubmatch(r.stderr, -1) {
			if flag := "--type=" + match[1] + "=" + text; !slices.Contains(flags, flag) {
				flags = append(flags, flag)
			}
		}
		if len(flags) == known {
			return load, r
		}
	}
}

func (f *fixture) loadCorpus(paths []string, widen bool) {
	var loads []loaded
	whole, partly, unfit, refused := 0, 0, 0, 0
	for _, path := range paths {
		load, r := f.loadIntoNewTable(path)
		_, message, _ := strings.Cut(r.stderr, path)
		message, _, _ = strings.Cut(message, "\n")
		switch {
		case r.status == 0 && r.RowsRejected == 0:
			loads, whole = append(loads, load), whole+1
			continue
		case r.status == 0:
			if widen {
				if load, r = f.loadWidened(path); r.status != 0 || r.RowsRejected > 0 {
					f.Fatalf("%s, with text columns: %s", path, r.stderr)
				}
			}
			loads, partly = append(loads, load), partly+1
		case strings.Contains(message, "two fields have the name"):
			unfit++
		default:
			refused++
		}
		if f.Logf("%s%s", path, message); message == "" || strings.Contains(message, "damaged") {
			f.Errorf("%s: the message names no feature: %s", path, r.stderr)
		}
	}
	unread := f.compare(loads)
	f.Logf("of %d files, %d load whole, %d have values and %d have names that the database cannot hold, and %d are refused; pyarrow cannot read %d: %s",
		len(paths), whole, partly, unfit, refused, len(unread), unread)
	if 100*whole < 95*(whole+refused) || whole == 0 {
		f.Error("fewer than 95% of the files that the database can hold were loaded")
	}
}
