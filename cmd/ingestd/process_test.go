package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/kafkatest"
)

// Every password in these tests contains this, and no output may.
const secret = "s3cret"

// A process is a real ingestd, with its config file and all that it has printed.
type process struct {
	*testserver.Child
	t                  *testing.T
	configPath, logged string
}

func start(t *testing.T, config string, args ...string) *process {
	dir := t.TempDir()
	p := &process{t: t, configPath: filepath.Join(dir, "config.toml"), logged: filepath.Join(dir, "output")}
	p.writeConfig(config)
	output, err := os.Create(p.logged)
	testserver.Check(t, err)
	defer output.Close()
	cmd := exec.Command(testserver.Binary(t, "ingestd"), append(args, "--config", p.configPath)...)
	cmd.Stdout, cmd.Stderr = output, output
	p.Child, err = testserver.StartChild(cmd)
	testserver.Check(t, err)
	t.Cleanup(func() {
		p.Kill()
		if strings.Contains(p.output(), secret) {
			t.Error("a password was printed")
		}
		if t.Failed() {
			t.Logf("ingestd %s printed:\n%s", strings.Join(args, " "), p.output())
		}
	})
	return p
}

func (p *process) writeConfig(config string) {
	testserver.Check(p.t, os.WriteFile(p.configPath, []byte(config), 0o600))
}

func (p *process) output() string {
	output, err := os.ReadFile(p.logged)
	testserver.Check(p.t, err)
	return string(output)
}

// exits waits for the exit status and checks that each text was printed.
func (p *process) exits(status int, texts ...string) *process {
	p.t.Helper()
	select {
	case <-p.Done:
	case <-time.After(testserver.Patience):
		p.t.Fatal("ingestd did not exit")
	}
	if got := p.Cmd.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("exit status %d, want %d", got, status)
	}
	for _, text := range texts {
		if !strings.Contains(p.output(), text) {
			p.t.Errorf("it did not print %q", text)
		}
	}
	return p
}

// await waits for something that the running process should bring about.
func (p *process) await(what string, holds func() bool) {
	p.t.Helper()
	for giveUp := time.After(testserver.Patience); !holds(); {
		select {
		case <-p.Done:
			p.t.Fatalf("ingestd exited before %s", what)
		case <-giveUp:
			p.t.Fatalf("gave up waiting for %s", what)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (p *process) awaitLog(text string, times int) {
	p.t.Helper()
	p.await(text, func() bool { return strings.Count(p.output(), text) >= times })
}

func (p *process) reload(config string) {
	p.writeConfig(config)
	p.Signal(syscall.SIGHUP)
}

// awaitPage waits until a page of the HTTP server has the text.
func (p *process) awaitPage(address, path, text string) {
	p.t.Helper()
	p.await(path+" to show "+text, func() bool {
		reply, err := http.Get("http://" + address + path)
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		page, _ := io.ReadAll(reply.Body)
		if strings.Contains(string(page), secret) {
			p.t.Errorf("%s shows a password", path)
		}
		return strings.Contains(string(page), text)
	})
}

func freeAddress(t *testing.T) string {
	port, err := testserver.FreePort()
	testserver.Check(t, err)
	return testserver.Addr(port)
}

// A flow is a topic, and a ClickHouse table of the same name to load it into.
type flow struct {
	*kafkatest.Topic
	t        *testing.T
	db       *chtest.Database
	produced int
}

func newFlow(t *testing.T, broker *kafkatest.Broker) *flow {
	f := &flow{Topic: broker.NewTopic(t, 2), t: t, db: chtest.NewDatabase(t)}
	f.createTable()
	return f
}

func (f *flow) createTable() {
	f.db.Query(f.t, "CREATE TABLE "+f.Name+" (id Int32) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 10000")
}

// produce adds n messages, with ids counting on from 1.
func (f *flow) produce(n int) {
	var values []string
	for range n {
		f.produced++
		values = append(values, fmt.Sprintf(`{"id":%d}`, f.produced))
	}
	f.Produce(f.t, values...)
}

// complete reports whether the table has each produced id once.
func (f *flow) complete() bool {
	return f.query("SELECT count(), uniqExact(id), max(id) FROM %s") == fmt.Sprintf("%[1]d\t%[1]d\t%[1]d", f.produced)
}

func (f *flow) query(sql string) string {
	return strings.TrimSpace(f.db.Query(f.t, fmt.Sprintf(sql, f.Name)))
}

func (f *flow) kafka() string {
	return fmt.Sprintf("[kafka]\nbrokers = [%q]\nsession_timeout = '10s'\n", f.Broker.Addr)
}

func (f *flow) pipeline() string {
	return fmt.Sprintf("[[pipeline]]\nname = %[1]q\ntopics = [%[1]q]\ntable = %[1]q\nformat = 'json'\nto = %[2]q\nflush_interval = '100ms'\n", f.Name, f.db.URL)
}

func (f *flow) config() string { return f.kafka() + f.pipeline() }
