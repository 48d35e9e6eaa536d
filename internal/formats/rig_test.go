package formats

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/kafkatest"
	"millrace/internal/testserver/pgtest"
)

// A rig is an empty database, a topic and a registry, and the commands to run between them.
// The broker and the registry are franz-go's fakes. No real registry can be installed.
type rig struct {
	*testing.T
	clickHouse bool
	url, dir   string
	do         func(sql string) (string, error)
	topic      *kafkatest.Topic
	registry   *srfake.Registry
}

func newRig(t *testing.T, clickHouse bool) *rig {
	r := &rig{T: t, clickHouse: clickHouse, dir: t.TempDir(), topic: kafkatest.NewFake(t).NewTopic(t, 3), registry: srfake.New()}
	t.Cleanup(r.registry.Close)
	if clickHouse {
		db := chtest.NewDatabase(t)
		r.url, r.do = db.URL, db.Do
	} else {
		db := pgtest.NewDatabase(t)
		r.url, r.do = db.URL, db.Do
	}
	return r
}

func onBoth(t *testing.T, test func(r *rig)) {
	t.Run("ClickHouse", func(t *testing.T) { test(newRig(t, true)) })
	t.Run("PostgreSQL", func(t *testing.T) { test(newRig(t, false)) })
}

func (r *rig) pick(clickHouse, postgres string) string {
	if r.clickHouse {
		return clickHouse
	}
	return postgres
}

func (r *rig) sql(sql string) string {
	r.Helper()
	result, err := r.do(sql)
	testserver.Check(r, err)
	return result
}

// expect takes a result with | between values.
func (r *rig) expect(sql, want string) {
	r.Helper()
	if got := strings.ReplaceAll(r.sql(sql), "\t", "|"); got != want {
		r.Errorf("%s\n got: %.3000s\nwant: %.3000s", sql, got, want)
	}
}

const window = " SETTINGS non_replicated_deduplication_window = 10000"

func (r *rig) create(columns string) {
	r.Helper()
	r.sql("CREATE TABLE t (" + columns + ")" + r.pick(" ENGINE = MergeTree ORDER BY tuple()"+window, ""))
}

func (r *rig) write(name string, content []byte) string {
	path := filepath.Join(r.dir, name)
	testserver.Check(r, os.WriteFile(path, content, 0o600))
	return path
}

// register returns the framing of a schema's messages.
func (r *rig) register(subject string, schema sr.Schema, indexes ...int) []byte {
	id, _, err := r.registry.RegisterSchema(subject, schema)
	testserver.Check(r, err)
	framing, err := new(sr.ConfluentHeader).AppendEncode(nil, id, indexes)
	testserver.Check(r, err)
	return framing
}

func (r *rig) useRegistry() string { return fmt.Sprintf("registry.urls = [%q]\n", r.registry.URL()) }

// produce writes to the first partition.
func (r *rig) produce(values ...[]byte) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Value: value})
	}
	r.topic.ProduceRecords(r, records)
}

// A command is a running program, whose output is in a file.
type command struct {
	*testserver.Child
	r   *rig
	log string
}

func (r *rig) start(program string, args ...string) *command {
	log, err := os.CreateTemp(r.dir, "log")
	testserver.Check(r, err)
	defer log.Close()
	cmd := exec.Command(testserver.Binary(r, program), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.dir, log, log
	child, err := testserver.StartChild(cmd)
	testserver.Check(r, err)
	r.Cleanup(child.Kill)
	return &command{child, r, log.Name()}
}

func (c *command) output() string {
	text, err := os.ReadFile(c.log)
	testserver.Check(c.r, err)
	return string(text)
}

// ends waits for an exit status, and for output that has the phrases.
func (c *command) ends(status int, phrases ...string) {
	c.r.Helper()
	select {
	case <-c.Done:
	case <-time.After(testserver.Patience):
		c.Signal(syscall.SIGKILL)
		<-c.Done
	}
	for _, phrase := range append(phrases, "") {
		if got := c.Cmd.ProcessState.ExitCode(); got != status || !strings.Contains(c.output(), phrase) {
			c.r.Fatalf("got status %d, want %d and %q:\n%.4000s", got, status, phrase, c.output())
		}
	}
}

func (c *command) says(phrase string) {
	c.r.Helper()
	for deadline := time.Now().Add(testserver.Patience); !strings.Contains(c.output(), phrase); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.r.Fatalf("it never said %q:\n%s", phrase, c.output())
		}
	}
}

// drain starts ingestd with the pipeline's own lines of config.
func (r *rig) drain(settings string) *command {
	config := fmt.Appendf(nil, "[kafka]\nbrokers = [%q]\n[[pipeline]]\nname = 'p'\ntopics = [%q]\nto = %q\ntable = 't'\nflush_interval = '50ms'\n%s",
		r.topic.Broker.Addr, r.topic.Name, r.url, settings)
	return r.start("ingestd", "run", "--drain", "--config", r.write("config.toml", config))
}

func (r *rig) load(args ...string) *command {
	return r.start("bulkload", append(args, "--to", r.url, "--table", "t")...)
}

func join(parts ...[]byte) []byte { return bytes.Join(parts, nil) }

// java returns the command that runs a program in testdata with Apache Avro and Debezium.
func java(t *testing.T, program string, args ...string) *exec.Cmd {
	// The last is wanted only for its mapping of Kafka Connect's types to Avro.
	const pom = `<project><modelVersion>4.0.0</modelVersion><groupId>millrace</groupId><artifactId>encoders</artifactId><version>1</version><dependencies>
		<dependency><groupId>org.apache.avro</groupId><artifactId>avro</artifactId><version>1.12.2</version></dependency>
		<dependency><groupId>org.tukaani</groupId><artifactId>xz</artifactId><version>1.10</version></dependency>
		<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.17</version></dependency>
		<dependency><groupId>io.debezium</groupId><artifactId>debezium-embedded</artifactId><version>3.7.1.Final</version></dependency>
		<dependency><groupId>io.debezium</groupId><artifactId>debezium-connector-postgres</artifactId><version>3.7.1.Final</version></dependency>
		<dependency><groupId>io.apicurio</groupId><artifactId>apicurio-registry-utils-converter</artifactId><version>2.6.13.Final</version>
			<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions></dependency>
		</dependencies></project>`
	dir, err := testserver.Install("debezium-3.7.1-avro-1.12.2", func(dir string) error {
		err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom), 0o644)
		if err == nil {
			_, err = testserver.Run(dir, "mvn", "--batch-mode", "--quiet", "-DoutputDirectory=libs",
				"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies")
		}
		return err
	})
	testserver.Check(t, err)
	return exec.Command("java", append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", filepath.Join(dir, "libs", "*"), filepath.Join("testdata", program),
	}, args...)...)
}
