// Package workload makes the rows that the benchmark and the demo load.
//
// Each workload is a folder with its table for both databases and a ClickHouse query that generates its rows.
package workload

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"millrace/internal/testserver/chtest"
)

//go:embed */*.sql
var queries embed.FS

// Workload is some rows of one table.
type Workload struct {
	Table string // trips, lineitem, events or a shape
	Rows  int
}

// The workloads at their full size.
var (
	Trips    = Workload{"trips", 5_000_000}
	Lineitem = Workload{"lineitem", 5_000_000}
	Events   = Workload{"events", 2_000_000}
)

func (w Workload) sql(name string) string {
	if s, ok := shapes[w.Table]; ok {
		return s.sql(w.Table, name)
	}
	if name == "text" {
		name = "rows"
	}
	text, err := queries.ReadFile(w.Table + "/" + name + ".sql")
	if err != nil {
		panic(err) // the files are compiled in
	}
	return strings.TrimSpace(string(text))
}

// ClickHouseTable returns the CREATE TABLE statement for ClickHouse.
func (w Workload) ClickHouseTable() string { return w.sql("clickhouse") }

// PostgresTable returns the CREATE TABLE statement for PostgreSQL.
func (w Workload) PostgresTable() string { return w.sql("postgres") }

// Query returns the ClickHouse query that generates the rows, the same ones every time.
func (w Workload) Query() string { return w.query("rows") }

func (w Workload) query(name string) string {
	return strings.NewReplacer("{rows:UInt64}", fmt.Sprint(w.Rows), "{seed:UInt32}", "toUInt32(1)").Replace(w.sql(name))
}

// Formats maps a file extension to ClickHouse's name for the format.
var Formats = map[string]string{
	"csv": "CSVWithNames", "jsonl": "JSONEachRow", "arrow": "Arrow", "parquet": "Parquet", "avro": "Avro", "native": "Native",
	"json": "JSONEachRow", "tsv": "TSVWithNames", "csv.gz": "CSVWithNames", "jsonl.zst": "JSONEachRow",
}

// File returns the path of the rows in the format of an extension, generating the file in dir if it is not there.
func (w Workload) File(dir, extension string) (string, error) {
	format := Formats[extension]
	if shapes[w.Table].line != "" {
		format = "LineAsString"
	}
	asArray := fmt.Sprint("--output_format_json_array_of_rows=", extension == "json")
	return w.Cached(dir, extension, func(path string) error { return Export(w.query("text"), format, path, asArray) })
}

// Cached returns the path in dir of a file derived from the rows, after calling write if it is not there.
func (w Workload) Cached(dir, extension string, write func(path string) error) (string, error) {
	name := w.Table
	if w != Trips && w != Lineitem && w != Events {
		name += fmt.Sprint("-", w.Rows)
	}
	path := filepath.Join(dir, name+"."+extension)
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return path, err
	}
	partial := filepath.Join(dir, fmt.Sprint("partial-", os.Getpid(), "-", filepath.Base(path))) // the extension tells the compression
	if err := write(partial); err != nil {
		_ = os.Remove(partial)
		return "", fmt.Errorf("generate %s: %w", path, err)
	}
	return path, os.Rename(partial, path)
}

// Export has ClickHouse write the result of a query to a file. Settings are spelled --name=value.
func Export(query, format, path string, settings ...string) error {
	_, err := chtest.Local(append(settings,
		"--format_csv_null_representation", "",
		"--max_block_size=8192",
		"--output_format_json_escape_forward_slashes=0",
		"--output_format_arrow_compression_method=none",
		"--query", fmt.Sprintf("%s INTO OUTFILE %s FORMAT %s", query, Quote(path), format))...)
	return err
}

// Quote makes text a ClickHouse string literal.
func Quote(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'"
}
