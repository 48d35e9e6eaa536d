// Command demo starts ClickHouse and Kafka, loads a file with bin/bulkload, streams a topic with
// bin/ingestd, shows the rows and the rates, and cleans up. `make demo` builds both and runs it.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"millrace/bench/workload"
	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/kafkatest"
)

var (
	trips  = workload.Workload{Table: "trips", Rows: 1_000_000}
	events = workload.Workload{Table: "events", Rows: 500_000}
)

const config = `[kafka]
brokers = [%q]

[[pipeline]]
name = "events"
topics = ["events"]
format = "json"
to = %q
table = "events"
`

type demo struct {
	dir string // for the files, and where the commands run
	db  *chtest.Database
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("demo: ", err)
	}
	heading("Done. The servers are stopped and their data removed.")
}

func run() error {
	heading("Starting ClickHouse")
	server, err := chtest.Start(chtest.Options{})
	if err != nil {
		return err
	}
	defer server.Close()
	dir, err := testserver.TempDir("demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	d := demo{dir: dir, db: server.Database("default")}
	if err := d.loadFile(); err != nil {
		return err
	}
	return d.streamTopic()
}

func (d demo) loadFile() error {
	heading(fmt.Sprintf("Loading a CSV file of %d taxi rides", trips.Rows))
	path, err := trips.File(d.dir, "csv")
	if err != nil {
		return err
	}
	if _, err := d.db.Do(trips.ClickHouseTable()); err != nil {
		return err
	}
	args := []string{filepath.Base(path), "--to", d.db.URL, "--table", trips.Table}
	if err := d.load(trips, "bulkload", args...); err != nil {
		return err
	}
	return d.show("SELECT pickup_at, passengers, distance, payment, total FROM trips ORDER BY pickup_at LIMIT 5")
}

func (d demo) streamTopic() error {
	heading(fmt.Sprintf("Starting Apache Kafka and filling a topic with %d JSON events", events.Rows))
	kafka, err := kafkatest.Start(kafkatest.Options{})
	if err != nil {
		return err
	}
	defer kafka.Close()
	path, err := events.File(d.dir, "jsonl")
	if err != nil {
		return err
	}
	if err := workload.Publish(kafka.Broker, "events", path, bufio.ScanLines); err != nil {
		return err
	}

	heading("Streaming the topic, exactly once")
	if _, err := d.db.Do(events.ClickHouseTable() + " SETTINGS non_replicated_deduplication_window = 1000"); err != nil {
		return err
	}
	text := fmt.Sprintf(config, kafka.Addr, d.db.URL)
	fmt.Printf("$ cat config.toml\n%s\n", text)
	if err := os.WriteFile(filepath.Join(d.dir, "config.toml"), []byte(text), 0o600); err != nil {
		return err
	}
	if err := d.load(events, "ingestd", "run", "--config", "config.toml", "--drain"); err != nil {
		return err
	}
	return d.show("SELECT ts, kind, country, ip, tags, props FROM events ORDER BY ts LIMIT 5")
}

// load runs one of our commands in view, and has ClickHouse count what arrived.
func (d demo) load(w workload.Workload, command string, args ...string) error {
	program, err := filepath.Abs(filepath.Join("bin", command))
	if err != nil {
		return err
	}
	fmt.Println("$", command, strings.Join(args, " "))
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = d.dir, os.Stdout, os.Stderr
	start := time.Now()
	child, err := testserver.StartChild(cmd)
	if err != nil {
		return err
	}
	if err := child.Wait(); err != nil {
		return fmt.Errorf("%s: %w", command, err)
	}
	seconds := time.Since(start).Seconds()
	count, err := d.db.Do("SELECT count() FROM " + w.Table)
	if err != nil {
		return err
	}
	if count != fmt.Sprint(w.Rows) {
		return fmt.Errorf("%s holds %s rows, and should hold %d", w.Table, count, w.Rows)
	}
	fmt.Printf("\nClickHouse counts %s rows, loaded in %.2f s: %.0f rows a second.\n", count, seconds, float64(w.Rows)/seconds)
	return nil
}

func (d demo) show(query string) error {
	rows, err := d.db.Do(query + " FORMAT PrettyCompactNoEscapes")
	if err == nil {
		fmt.Printf("\n%s\n%s\n", query, rows)
	}
	return err
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }
