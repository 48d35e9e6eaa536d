package docs

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/kafkatest"
	"millrace/internal/testserver/pgtest"
)

const (
	columns    = " (id bigint PRIMARY KEY, qty int)"
	mergeTree  = columns + " ENGINE = MergeTree"
	withWindow = mergeTree + " SETTINGS non_replicated_deduplication_window = 10000"
	badValue   = "7x"
)

// A reader follows one page from top to bottom, with the test's own servers in place of every address.
type reader struct {
	*testing.T
	page
	dir        string
	clickHouse *chtest.Database
	postgres   *pgtest.Database
	// rows counts those made for the table in hand. Their ids run from 1.
	rows int
	// topic stands in for "events", once a command or statement needs it.
	topic *kafkatest.Topic
	// engine says that ClickHouse's Kafka engine is reading the topic.
	engine bool
}

func TestExamplesWork(t *testing.T) {
	// A detached Kafka table keeps its place in the group until its session ends.
	clickHouse := chtest.New(t, chtest.Options{
		Config: "<kafka><session_timeout_ms>4000</session_timeout_ms><heartbeat_interval_ms>200</heartbeat_interval_ms></kafka>",
	})
	postgres, ran := pgtest.NewDatabase(t), map[string]int{}
	postgres.Query(t, "CREATE SCHEMA sales")
	for _, p := range append(manual(t), help(t)...) {
		t.Run(filepath.Base(p.name), func(t *testing.T) {
			r := &reader{T: t, page: p, dir: t.TempDir(), clickHouse: clickHouse.NewDatabase(t), postgres: postgres}
			for _, text := range captures("(?s)```\\w*\n.*?```", p.text) {
				block := page{text: text}
				for _, statement := range captures(`(?m)^ *((?:ALTER|CREATE|DETACH) [^;]+)`, strings.Join(block.blocks("sql"), "")) {
					r.execute(statement)
					ran["SQL"]++
				}
				for _, line := range block.shell() {
					ran[r.follow(line)]++
				}
			}
			for _, line := range captures("`(ingestd [^`]* config.toml[^`]*)`", p.prose()) {
				r.follow(line)
			}
		})
	}
	if !t.Failed() && (ran["SQL"] == 0 || ran["bulkload"] == 0 || ran["ingestd"] == 0) {
		t.Error("some kind of example was never found")
	}
}

// follow runs a line if it is ours, and returns its program.
func (r *reader) follow(line string) string {
	words := captures(`'[^']*'|"[^"]*"|\S+`, strings.TrimPrefix(line, "producer | "))
	for i := range words {
		words[i] = strings.Trim(words[i], `'"`)
	}
	switch words[0] {
	case "bulkload":
		r.bulkload(words[1:])
	case "ingestd":
		r.ingestd(words[1:])
	case "$EDITOR":
		write(r.T, r.dir, words[1], strings.ReplaceAll(joined(read(r.T, filepath.Join(r.dir, words[1]))), badValue, "7"))
	}
	return words[0]
}

func (r *reader) execute(statement string) {
	table := strings.Fields(statement)[2]
	switch {
	case strings.Contains(statement, "ENGINE = Kafka"):
		r.useKafka(mergeTree)
		statement = regexp.MustCompile(`kafka_broker_list = '[^']*'`).ReplaceAllString(statement, "kafka_flush_interval_ms = 200, kafka_broker_list = '"+r.topic.Broker.Addr+"'")
		statement, r.engine = strings.Replace(statement, "'events'", "'"+r.topic.Name+"'", 1), true
	case strings.HasPrefix(statement, "DETACH"):
		r.engine = false
	case strings.HasPrefix(statement, "ALTER"):
		r.clickHouse.Query(r, "CREATE TABLE IF NOT EXISTS "+table+mergeTree)
	}
	r.clickHouse.Query(r, statement)
}

func (r *reader) bulkload(args []string) {
	to, name := slices.Index(args, "--to")+1, slices.Index(args, "--table")+1
	if to == 0 || name == 0 {
		r.Fatalf("%q lacks --to or --table", args)
	}
	table, query, definition := args[name], r.clickHouse.Query, mergeTree
	switch scheme, _, _ := strings.Cut(args[to], "://"); scheme {
	case "clickhouse":
		args[to] = r.clickHouse.URL
	case "postgres", "$DB":
		args[to], query, definition = r.postgres.URL, r.postgres.Query, columns
	default:
		r.Fatalf("no server stands in for %s", args[to])
	}
	// A file that is already there has the rejects of the command before, and completes its table.
	if strings.HasSuffix(args[0], ".jsonl") && r.rows > 0 {
		r.rows++
	} else {
		query(r, "DROP TABLE IF EXISTS "+table)
		if r.rows = 0; !slices.Contains(args, "--create") {
			query(r, "CREATE TABLE "+table+definition)
		}
		for i := 0; !strings.HasPrefix(args[i], "--"); i++ {
			args[i] = r.makeInput(args[i], slices.Contains(args, "--max-errors"))
		}
	}
	if others := slices.Delete(slices.Clone(args), to, to+1); strings.Contains(strings.Join(others, " "), "://") {
		r.Fatalf("no server stands in for an address in %q", others)
	}
	cmd := r.command("bulkload", args)
	if strings.HasPrefix(args[0], "--") {
		cmd.Stdin = strings.NewReader(r.csv())
	}
	_, err := testserver.Output(cmd)
	testserver.Check(r, err)
	got, _ := strconv.Atoi(query(r, "SELECT count(*) FROM "+table+" WHERE qty = 7"))
	if shared := slices.Contains(args, "--shard"); got == 0 || shared != (got < r.rows) || got > r.rows {
		r.Fatalf("%q stored %d of %d rows", args, got, r.rows)
	}
}

// makeInput writes the files that an argument names. A local folder stands in for a bucket.
func (r *reader) makeInput(arg string, withBadRow bool) string {
	arg = strings.TrimPrefix(arg, "s3://")
	switch name := strings.ReplaceAll(arg, "*", "a"); {
	case strings.HasSuffix(name, "/"):
		for i := range 20 {
			write(r.T, r.dir, fmt.Sprint(name, i, ".csv"), r.csv())
		}
	case strings.HasSuffix(name, ".parquet"):
		r.rows++
		write(r.T, r.dir, name, string(r.clickHouse.Export(r, fmt.Sprintf("SELECT %d AS id, 7 AS qty", r.rows), "Parquet")))
	case strings.HasSuffix(name, ".gz"):
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		fmt.Fprint(w, r.csv())
		testserver.Check(r, w.Close())
		write(r.T, r.dir, name, packed.String())
	case withBadRow:
		write(r.T, r.dir, name, r.csv()+"0,"+badValue+"\n")
	default:
		write(r.T, r.dir, name, r.csv())
	}
	return arg
}

func (r *reader) csv() string {
	r.rows++
	return fmt.Sprintf("id,qty\n%d,7\n", r.rows)
}

func (r *reader) command(program string, args []string) *exec.Cmd {
	cmd := exec.Command(testserver.Binary(r, program), args...)
	cmd.Dir, cmd.Env = r.dir, []string{"HOME=" + r.dir}
	return cmd
}

// useKafka makes the topic and its table, and writes the page's whole config, or else ingestd.md's.
func (r *reader) useKafka(definition string) {
	if r.topic != nil {
		return
	}
	r.topic, r.rows = kafkatest.Shared(r).NewTopic(r, 2), 0
	r.clickHouse.Query(r, "CREATE TABLE events"+definition)
	r.produce()
	configs := append(r.blocks("toml"), read(r.T, "ingestd.md")[0].blocks("toml")...)
	text := configs[slices.IndexFunc(configs, func(text string) bool { return complete(text) == text })]
	for key, value := range map[string]string{
		"brokers": fmt.Sprintf("[%q]", r.topic.Broker.Addr), "topics": fmt.Sprintf("[%q]", r.topic.Name), "to": strconv.Quote(r.clickHouse.URL),
	} {
		text = regexp.MustCompile("(?m)^"+key+" = .*").ReplaceAllLiteralString(text, key+" = "+value)
	}
	if strings.Count(text, "://") != 1 || !strings.Contains(text, r.clickHouse.URL) || !strings.Contains(text, r.topic.Broker.Addr) {
		r.Fatalf("no server stands in for an address in\n%s", text)
	}
	write(r.T, r.dir, "config.toml", text)
}

func (r *reader) produce() {
	r.rows += 2
	r.topic.Produce(r, fmt.Sprintf(`{"id":%d,"qty":7}`, r.rows-1), fmt.Sprintf(`{"id":%d,"qty":7}`, r.rows))
}

func (r *reader) hasEachRowOnce() bool {
	return r.clickHouse.Query(r, "SELECT count(), uniqExact(id) FROM events WHERE qty = 7") == fmt.Sprintf("%[1]d\t%[1]d", r.rows)
}

func (r *reader) ingestd(args []string) {
	r.useKafka(withWindow)
	switch {
	case args[0] == "run":
		r.stream(args)
	case args[0] == "status" && r.engine:
		r.await("the Kafka engine to have no lag", func() bool {
			output, err := testserver.Output(r.command("ingestd", args))
			testserver.Check(r, err)
			return strings.Contains(output, ", lag 0\n")
		})
	case args[0] == "settle": // nothing is in doubt, so it can only get as far as looking for the intent
		if output, _ := r.command("ingestd", args).CombinedOutput(); !strings.Contains(string(output), `no unfinished batch "ID"`) {
			r.Fatalf("%q printed %s", args, output)
		}
	default:
		_, err := testserver.Output(r.command("ingestd", args))
		testserver.Check(r, err)
	}
}

// stream runs ingestd until it has stored some new messages.
func (r *reader) stream(args []string) {
	r.produce()
	cmd := r.command("ingestd", args)
	cmd.Stderr = r.Output()
	child, err := testserver.StartChild(cmd)
	testserver.Check(r, err)
	defer child.Kill()
	exited := func() bool {
		select {
		case <-child.Done:
			return true
		default:
			return false
		}
	}
	if !slices.Contains(args, "--drain") {
		r.await("each row once", func() bool { return exited() || r.hasEachRowOnce() })
		child.Signal(syscall.SIGTERM)
	}
	if r.await("ingestd to exit", exited); !cmd.ProcessState.Success() || !r.hasEachRowOnce() {
		r.Fatalf("%q ended with %v, and the ids %s", args, cmd.ProcessState, r.clickHouse.Query(r, "SELECT groupArray(id) FROM events"))
	}
}

func (r *reader) await(what string, holds func() bool) {
	for deadline := time.Now().Add(testserver.Patience); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}
