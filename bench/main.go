// Command bench times bulkload and ingestd beside their peers, on real servers, and checks every table they fill.
// docs/performance.md gives the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"millrace/bench/workload"
	"millrace/internal/testserver"
)

// bench holds the settings of a run.
type bench struct {
	rounds int
	rows   int
	data   string
	bin    string
	only   string
	chart  string
	bars   []bar
}

// benchCase is one named comparison. Its setup starts the servers it needs and fills in the trial.
type benchCase struct {
	name     string
	workload workload.Workload
	setup    func(*trial) error
}

var cases = append([]benchCase{
	{"clickhouse/trips.csv", workload.Trips, fileToClickHouse("csv")},
	{"clickhouse/lineitem.csv", workload.Lineitem, fileToClickHouse("csv")},
	{"clickhouse/events.jsonl", workload.Events, fileToClickHouse("jsonl")},
	{"clickhouse/trips.arrow", workload.Trips, fileToClickHouse("arrow")},
	{"clickhouse/lineitem.arrow", workload.Lineitem, fileToClickHouse("arrow")},
	{"clickhouse/trips.parquet", workload.Trips, fileToClickHouse("parquet")},
	{"clickhouse/lineitem.parquet", workload.Lineitem, fileToClickHouse("parquet")},
	{"clickhouse/trips.avro", workload.Trips, fileToClickHouse("avro")},
	{"clickhouse/kafka-json", workload.Events, kafkaToClickHouse(jsonMessages)},
	{"clickhouse/kafka-avro", workload.Events, kafkaToClickHouse(avroMessages)},
	{"clickhouse/kafka-protobuf", workload.Events, kafkaToClickHouse(protobufMessages)},
	{"postgres/trips.csv", workload.Trips, fileToPostgres("csv")},
	{"postgres/lineitem.csv", workload.Lineitem, fileToPostgres("csv")},
	{"postgres/events.jsonl", workload.Events, fileToPostgres("jsonl")},
	{"postgres/upsert", workload.Workload{Table: "lineitem", Rows: 1_000_000}, upsertToPostgres},
	{"postgres/kafka-json", workload.Events, kafkaToPostgres(jsonMessages)},
}, shapeCases()...)

func main() {
	log.SetFlags(0)
	var b bench
	flag.IntVar(&b.rounds, "rounds", 3, "how many times each loader runs")
	flag.IntVar(&b.rows, "rows", 0, "rows in every workload, for a quick check (default: their full sizes)")
	flag.StringVar(&b.data, "data", "", "`folder` that keeps the generated files (default: in the user's cache)")
	flag.StringVar(&b.bin, "bin", "bin", "`folder` that holds bulkload and ingestd")
	flag.StringVar(&b.only, "only", "", "run only these `loaders`, such as "+ours+",floor")
	flag.StringVar(&b.chart, "chart", "", "draw the ratios in this SVG `file`")
	flag.Usage = usage
	flag.Parse()
	if err := b.run(flag.Args()); err != nil {
		log.Fatal("bench: ", err)
	}
}

func usage() {
	log.Println("Usage: bench [FLAG...] [WORD...]\n\nRuns the cases whose names contain any WORD, or all of them:")
	for _, c := range cases {
		log.Println("  " + c.name)
	}
	log.Println()
	flag.PrintDefaults()
}

func (b *bench) run(words []string) error {
	chosen, err := choose(words)
	if err != nil {
		return err
	}
	if b.rounds < 1 || b.rows < 0 {
		return errors.New("-rounds and -rows must be positive")
	}
	if err := b.makeDataFolder(); err != nil {
		return err
	}
	fmt.Printf("%s/%s, %d cores; medians of %d rounds\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), b.rounds)
	var failed []string
	for _, c := range chosen {
		if err := b.runCase(c); err != nil {
			log.Printf("\n%s FAILED: %v", c.name, err)
			failed = append(failed, c.name)
		}
	}
	if failed != nil {
		return fmt.Errorf("failed: %s", strings.Join(failed, ", "))
	}
	if b.chart != "" {
		return writeChart(b.chart, b.bars)
	}
	return nil
}

func choose(words []string) ([]benchCase, error) {
	if len(words) == 0 {
		return cases, nil
	}
	for _, word := range words {
		if !slices.ContainsFunc(cases, func(c benchCase) bool { return strings.Contains(c.name, word) }) {
			return nil, fmt.Errorf("no case has %q in its name; -help lists them", word)
		}
	}
	return slices.DeleteFunc(slices.Clone(cases), func(c benchCase) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(c.name, word) })
	}), nil
}

func (b *bench) makeDataFolder() (err error) {
	if b.data == "" {
		cache, err := testserver.CacheDir()
		if err != nil {
			return err
		}
		b.data = filepath.Join(cache, "workloads")
	}
	if b.data, err = filepath.Abs(b.data); err != nil {
		return err
	}
	return os.MkdirAll(b.data, 0o755)
}

func (b *bench) runCase(c benchCase) error {
	t := &trial{bench: b, workload: c.workload}
	if b.rows > 0 {
		t.workload.Rows = b.rows
	}
	defer t.close()
	fmt.Printf("\n%s, %d rows\n", c.name, t.workload.Rows)
	if err := c.setup(t); err != nil {
		return err
	}
	results, err := t.run()
	if err != nil {
		return err
	}
	if drawn, ok := speedup(results); ok {
		drawn.name = c.name
		b.bars = append(b.bars, drawn)
	}
	return report(os.Stdout, t.workload.Rows, results)
}
