package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/bench/workload"
	"millrace/internal/testserver"
	"millrace/internal/testserver/kafkatest"
)

const topic = "events"

// startKafka starts a broker whose topic holds the whole workload.
func startKafka(t *trial, encode func(*trial) (messages, error)) (*kafkatest.Server, messages, error) {
	m, err := encode(t)
	if err != nil {
		return nil, m, err
	}
	server, err := kafkatest.Start(kafkatest.Options{FullSpeed: true})
	if err != nil {
		return nil, m, err
	}
	t.closers = append(t.closers, server.Close)
	var options []kgo.Opt
	if m.unbatched {
		options = append(options, kgo.ProducerBatchMaxBytes(800)) // two events are larger
	}
	if err := workload.Publish(server.Broker, topic, m.path, m.split, options...); err != nil {
		return nil, m, err
	}
	// One unmeasured pass has the broker set up its offsets topic and compile its fetch path.
	return server, m, consume(server.Broker, t.workload.Rows, func([][]byte) error { return nil })
}

const ingestdConfig = `[kafka]
brokers = [%q]

[[pipeline]]
name = %q
topics = [%q]
to = %q
table = %q
%s
`

// ingestd is our loader for a topic, at default settings, timed from its start to its exit.
func (t *trial) ingestd(kafka *kafkatest.Server, m messages, url string) loader {
	return loader{name: ours, load: func() (cost, error) {
		config := filepath.Join(kafka.Dir, "ingestd.toml")
		text := fmt.Appendf(nil, ingestdConfig, kafka.Addr, newGroup(), topic, url, t.workload.Table, m.pipeline)
		if err := os.WriteFile(config, text, 0o600); err != nil {
			return cost{}, err
		}
		spent, _, err := measureCommand(exec.Command(filepath.Join(t.bin, "ingestd"), "run", "--config", config, "--drain"))
		return spent, err
	}}
}

func newGroup() string { return "bench-" + rand.Text() }

func kafkaToClickHouse(encode func(*trial) (messages, error)) func(*trial) error {
	return func(t *trial) error {
		c, err := startClickHouse(t)
		if err != nil {
			return err
		}
		kafka, m, err := startKafka(t, encode)
		if err != nil {
			return err
		}
		us := t.ingestd(kafka, m, c.URL)
		us.prepare = func() error { // exactly-once needs it; the engine is spared its cost
			return doAll(c.Do, "ALTER TABLE "+c.table+" MODIFY SETTING non_replicated_deduplication_window = 1000")
		}
		t.loaders = []loader{us, {name: "kafka-engine", load: func() (cost, error) { return c.runKafkaEngine(kafka.Addr, m, t.workload.Rows) }}}
		return nil
	}
}

// runKafkaEngine times ClickHouse's Kafka table engine from the first message it reads to the last.
// That spares it joining the group, and the flush interval that it waits out before its last insert.
func (c *clickHouse) runKafkaEngine(broker string, m messages, rows int) (cost, error) {
	structure := c.structure()
	if m.textIP {
		structure = strings.Replace(structure, "IPv4", "String", 1)
	}
	queue := fmt.Sprintf(`CREATE TABLE queue (%s) ENGINE = Kafka SETTINGS kafka_broker_list = '%s', kafka_topic_list = '%s',
		kafka_group_name = '%s', kafka_num_consumers = 2, kafka_thread_per_consumer = 1, %s`, structure, broker, topic, newGroup(), m.engine)
	if err := doAll(c.Do, queue, "CREATE MATERIALIZED VIEW pump TO "+c.table+" AS SELECT * FROM queue"); err != nil {
		return cost{}, err
	}
	const read = "SELECT sum(num_messages_read) FROM system.kafka_consumers"
	if err := c.await(read, 1); err != nil {
		return cost{}, err
	}
	start := time.Now()
	if err := c.await(read, rows); err != nil {
		return cost{}, err
	}
	spent := cost{wall: time.Since(start).Seconds()}
	return spent, c.await("SELECT count() FROM "+c.table, rows)
}

// await polls until a query's number reaches a goal, or the engine reports a failure.
func (c *clickHouse) await(query string, goal int) error {
	poll := fmt.Sprintf("SELECT (%s) >= %d, arrayStringConcat(groupArrayArray(exceptions.text)) FROM system.kafka_consumers", query, goal)
	for deadline := time.Now().Add(testserver.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		reply, err := c.Do(poll)
		reached, failures, _ := strings.Cut(reply, "\t")
		if failures != "" {
			return fmt.Errorf("%.500s", failures)
		}
		if err != nil || reached == "1" {
			return err
		}
	}
	return fmt.Errorf("%s never reached %d", query, goal)
}
