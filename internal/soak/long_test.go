//go:build soak

package soak

import (
	"bytes"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/kafkatest"
)

var (
	faults   = flag.Int("faults", 200, "the least number of faults")
	messages = flag.Int("messages", 10_000_000, "the least number of messages")
	rate     = flag.Int("rate", 30_000, "the messages produced a second; lower it on a busy machine")
)

func TestSoak(t *testing.T) {
	b := newBroker(t, kafkatest.Options{})
	for name, newDatabase := range databases {
		t.Run(name, func(t *testing.T) { newTrial(t, b, newDatabase(t), 12, *rate).run(*faults, *messages) })
	}
}

// measured is a pipeline of the released binary at default settings, with no proxies.
func measured(b *testing.B, columns string) (*fleet, *kafkatest.Topic, *chtest.Database) {
	topic := kafkatest.New(b, kafkatest.Options{FullSpeed: true}).NewTopic(b, 8)
	db := chtest.New(b, chtest.Options{}).NewDatabase(b)
	db.Query(b, "CREATE TABLE events ("+columns+") ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 10000")
	return newFleet(b, testserver.Binary(b, "ingestd"), topic.Broker.Addr, topic.Name, db.URL, `format = "json"`), topic, db
}

func count(b *testing.B, db *chtest.Database) int {
	n, err := strconv.Atoi(strings.TrimSpace(db.Query(b, "SELECT count() FROM events")))
	testserver.Check(b, err)
	return n
}

// BenchmarkLatency reports the time from a message's sending until a query has
// returned it, at 50,000 messages a second and the default flush interval of 1 s.
func BenchmarkLatency(b *testing.B) {
	const perSecond, warmUp, length = 50_000, 4 * time.Second, 10 * time.Second
	f, topic, db := measured(b, "id Int64, kind LowCardinality(String), note String")
	f.join()
	sent := make([]time.Time, 2*perSecond*(warmUp+length)/time.Second)
	padding := strings.Repeat("x", 400)
	p := startProducer(b, topic, perSecond, func(id int) []byte {
		sent[id] = time.Now()
		return fmt.Appendf(nil, `{"id":%d,"kind":"k%d","note":"%s"}`, id, id%7, padding)
	})

	// A partition's messages arrive in order, so its highest id accounts for all before.
	var seen []time.Time
	next := make([]int, topic.Partitions)
	for i := range next {
		next[i] = i
	}
	stored := 0
	for began := time.Now(); time.Since(began) < warmUp+length; time.Sleep(10 * time.Millisecond) {
		if now := count(b, db); now > stored {
			stored = now
			for _, field := range strings.Fields(db.Query(b, fmt.Sprintf(
				"SELECT max(id) FROM events WHERE id >= %d GROUP BY id %% %d", slices.Min(next), len(next)))) {
				highest, _ := strconv.Atoi(field)
				seen = append(seen, make([]time.Time, max(0, highest+1-len(seen)))...)
				for id := &next[highest%len(next)]; *id <= highest; *id += len(next) {
					seen[*id] = time.Now()
				}
			}
		}
	}
	total := p.finish(0)
	if f.drain(); count(b, db) != total {
		b.Fatalf("%d rows, want %d", count(b, db), total)
	}
	var waits []time.Duration
	for id := int(warmUp.Seconds()) * perSecond; id < slices.Min(next); id++ {
		waits = append(waits, seen[id].Sub(sent[id]))
	}
	slices.Sort(waits)
	b.ReportMetric(float64(len(waits)), "messages")
	b.ReportMetric(float64(waits[len(waits)/2].Milliseconds()), "median-ms")
	b.ReportMetric(float64(waits[len(waits)*99/100].Milliseconds()), "p99-ms")
}

// BenchmarkBacklog reports ingestd's peak memory while 10 GB of messages build
// up behind a database that is frozen and then down, and while it catches up.
func BenchmarkBacklog(b *testing.B) {
	const size = 1000
	messages := *messages
	f, topic, db := measured(b, "id Int64, note String")
	f.join()
	padding := bytes.Repeat([]byte("x"), size)
	p := startProducer(b, topic, 1000, func(id int) []byte { return fmt.Appendf(nil, `{"id":%d,"note":"%s"}`, id, padding) })
	waitFor(b, "the first rows", func() bool { return count(b, db) > 0 })

	testserver.Check(b, syscall.Kill(db.Server.Pid(), syscall.SIGSTOP))
	p.finish(messages)
	db.Server.Kill()
	time.Sleep(5 * time.Second)
	b.ReportMetric(residentMiB(b, f.members[0], "VmHWM"), "stopped-MiB")

	testserver.Check(b, db.Server.Start())
	waitFor(b, "the backlog to load", func() bool { time.Sleep(time.Second); return count(b, db) >= messages })
	b.ReportMetric(residentMiB(b, f.members[0], "VmHWM"), "caught-up-MiB")
	if f.drain(); count(b, db) != messages {
		b.Fatalf("%d rows, want %d", count(b, db), messages)
	}
}
