//go:build corpus

package main

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/internal/testserver"
)

func TestCSVSpectrum(t *testing.T) {
	root := filepath.Join(os.Getenv("MILLRACE_CORPUS"), "csv-spectrum")
	paths, _ := filepath.Glob(filepath.Join(root, "csvs", "*.csv"))
	if len(paths) == 0 {
		t.Fatalf("%s has no files; set MILLRACE_CORPUS", root)
	}
	eachDatabase(t, func(f *fixture) {
		for _, path := range paths {
			name := strings.TrimSuffix(filepath.Base(path), ".csv")
			f.anew(name, func(f *fixture) {
				text, err := os.ReadFile(filepath.Join(root, "json", name+".json"))
				testserver.Check(f, err)
				var want, got []map[string]string
				testserver.Check(f, json.Unmarshal(text, &want))
				var columns []string
				for column := range want[0] {
					columns = append(columns, `"`+column+`" text`)
				}
				f.create(strings.Join(columns, ", "))
				f.load(path)
				for line := range strings.Lines(f.query(f.choose("SELECT * FROM t FORMAT JSONEachRow", "SELECT row_to_json(t) FROM t"))) {
					var row map[string]string
					testserver.Check(f, json.Unmarshal([]byte(line), &row))
					got = append(got, row)
				}
				if !slices.EqualFunc(got, want, maps.Equal) {
					f.Errorf("got %q\nwant %q", got, want)
				}
			})
		}
	})
}
