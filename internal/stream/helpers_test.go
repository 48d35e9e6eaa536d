package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
	"millrace/internal/testserver/kafkatest"
	"millrace/internal/testserver/pgtest"
	"millrace/sources/kafka"
)

const window = " SETTINGS non_replicated_deduplication_window = 10000"

// A rig is a topic, a database and a pipeline between them.
type rig struct {
	Options
	t     *testing.T
	topic *kafkatest.Topic
	do    func(sql string) (string, error)
	heard *witness
}

// newRig leaves the table, t, to the test.
func newRig(t *testing.T, broker *kafkatest.Broker, partitions int, url string, do func(string) (string, error), configs ...string) *rig {
	topic := broker.NewTopic(t, partitions, configs...)
	heard := &witness{t: t, rejects: map[string]int64{}, retries: map[string]int{}}
	return &rig{t: t, topic: topic, do: do, heard: heard, Options: Options{
		Name: "test", Kafka: kafka.Config{Brokers: []string{broker.Addr}},
		Group:  kafka.GroupConfig{Name: topic.Name, Subscription: kafka.Subscription{Topics: []string{topic.Name}}},
		Format: Format{Name: "json"}, To: url, Table: "t", FlushInterval: 20 * time.Millisecond,
		Observer: heard, Log: slog.New(slog.NewTextHandler(heard, nil)),
	}}
}

// onClickHouse has Apache Kafka and a table of these columns that drops repeats.
func onClickHouse(t *testing.T, partitions int, columns string, configs ...string) *rig {
	db := chtest.NewDatabase(t)
	r := newRig(t, kafkatest.Shared(t), partitions, db.URL, db.Do, configs...)
	if columns != "" {
		r.sql("CREATE TABLE t (" + columns + ") ENGINE = MergeTree ORDER BY tuple()" + window)
	}
	return r
}

// onTwoHosts has a table on each of two unrelated servers. The rig's own is the second in the URL.
func onTwoHosts(t *testing.T, columns string) (*rig, *chtest.Server, *chtest.Database) {
	first, second := chtest.New(t, chtest.Options{}), chtest.Shared(t)
	db := second.NewDatabase(t)
	r := newRig(t, kafkatest.Shared(t), 2, strings.Replace(db.URL, second.Addr, first.Addr+","+second.Addr, 1), db.Do)
	_, err := first.Do("CREATE DATABASE " + db.Name)
	testserver.Check(t, err)
	other := first.Database(db.Name)
	create := "CREATE TABLE t (" + columns + ") ENGINE = MergeTree ORDER BY id" + window
	r.sql(create)
	other.Query(t, create)
	return r, first, other
}

func onPostgreSQL(t *testing.T, partitions int, columns string) *rig {
	db := pgtest.NewDatabase(t)
	r := newRig(t, kafkatest.Shared(t), partitions, db.URL, db.Do)
	if columns != "" {
		r.sql("CREATE TABLE t (" + columns + ")")
	}
	return r
}

// onBoth runs a test on each database. The columns must be spelled so that both take them.
func onBoth(t *testing.T, partitions int, columns string, test func(*rig)) {
	t.Run("ClickHouse", func(t *testing.T) { test(onClickHouse(t, partitions, columns)) })
	t.Run("PostgreSQL", func(t *testing.T) { test(onPostgreSQL(t, partitions, columns)) })
}

// sql returns a result with spaces between values and commas between rows.
func (r *rig) sql(sql string) string {
	r.t.Helper()
	result, err := r.do(sql)
	testserver.Check(r.t, err)
	return flatten(result)
}

func flatten(result string) string {
	return strings.NewReplacer("\t", " ", "\n", ",").Replace(strings.TrimSuffix(result, "\n"))
}

func (r *rig) expect(sql, want string) {
	r.t.Helper()
	if got := r.sql(sql); got != want {
		r.t.Errorf("%s\n got: %s\nwant: %s", sql, got, want)
	}
}

func (r *rig) await(sql, want string) {
	r.t.Helper()
	r.waitFor(sql+" to give "+want, func() bool {
		got, _ := r.do(sql)
		return flatten(got) == want
	})
}

func (r *rig) waitFor(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(testserver.Patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (r *rig) produce(values ...string) { r.topic.Produce(r.t, values...) }

// ids produces {"id":N} for each N in [from, to).
func (r *rig) ids(from, to int) {
	var values []string
	for id := from; id < to; id++ {
		values = append(values, fmt.Sprintf(`{"id":%d}`, id))
	}
	r.produce(values...)
}

func (r *rig) records(records ...*kgo.Record) { r.topic.ProduceRecords(r.t, records) }

func (r *rig) admin() *kadm.Client { return kadm.NewClient(r.topic.Broker.Client(r.t)) }

func (r *rig) tryDrain() error {
	ctx, cancel := context.WithTimeout(r.t.Context(), testserver.Patience)
	defer cancel()
	o := r.Options
	o.Drain = true
	return Run(ctx, nil, o)
}

func (r *rig) drain() {
	r.t.Helper()
	testserver.Check(r.t, r.tryDrain())
}

func (r *rig) expectError(err error, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

// start runs the pipeline until the result is called, which requires a clean stop.
func (r *rig) start() (stop func()) {
	stopping, done := make(chan struct{}), make(chan error, 1)
	go func(o Options) { done <- Run(context.WithoutCancel(r.t.Context()), stopping, o) }(r.Options)
	stop = sync.OnceFunc(func() {
		close(stopping)
		if err := <-done; err != nil {
			r.t.Errorf("Run: %v", err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

// reset moves the group's offsets as Kafka's own tool does.
func (r *rig) reset(to map[int32]int64, metadata string) {
	r.t.Helper()
	var offsets kadm.Offsets
	for partition, offset := range to {
		offsets.Add(kadm.Offset{Topic: r.topic.Name, Partition: partition, At: offset, LeaderEpoch: -1, Metadata: metadata})
	}
	testserver.Check(r.t, r.admin().CommitAllOffsets(r.t.Context(), r.Group.Name, offsets))
}

// forgetGroup leaves Kafka as it is once a group's offsets have expired.
func (r *rig) forgetGroup() {
	r.t.Helper()
	deleted, err := r.admin().DeleteGroup(r.t.Context(), r.Group.Name)
	testserver.Check(r.t, errors.Join(err, deleted.Err))
}

func (r *rig) deleteTopic(name string) {
	r.t.Helper()
	_, err := r.admin().DeleteTopic(r.t.Context(), name)
	testserver.Check(r.t, err)
	r.waitFor("the topic and its offsets to go", func() bool {
		topics, err := r.admin().ListTopics(r.t.Context())
		commits, _ := r.admin().FetchOffsets(r.t.Context(), r.Group.Name)
		return err == nil && !topics.Has(name) && len(commits[name]) == 0
	})
}

func (r *rig) recreateTopic() {
	r.t.Helper()
	r.deleteTopic(r.topic.Name)
	testserver.Check(r.t, r.topic.Broker.CreateTopic(r.topic.Name, r.topic.Partitions))
}

func (r *rig) status() GroupStatus {
	r.t.Helper()
	status, err := Status(r.t.Context(), r.Options)
	testserver.Check(r.t, err)
	return status
}

// A witness is an Observer and a log.
type witness struct {
	t       *testing.T
	mu      sync.Mutex
	ready   bool
	total   StoredBatch
	batches int
	rejects map[string]int64
	retries map[string]int
	skipped int64
	log     string
}

// now returns a copy that is safe to read.
func (w *witness) now() *witness {
	w.mu.Lock()
	defer w.mu.Unlock()
	return &witness{
		ready: w.ready, total: w.total, batches: w.batches, skipped: w.skipped, log: w.log,
		rejects: maps.Clone(w.rejects), retries: maps.Clone(w.retries),
	}
}

func (w *witness) note(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *witness) Ready(ready bool)     { w.note(func() { w.ready = ready }) }
func (w *witness) Retried(cause string) { w.note(func() { w.retries[cause]++ }) }
func (w *witness) Skipped(n int64)      { w.note(func() { w.skipped += n }) }
func (w *witness) Positions([]Position) {}

func (w *witness) Stored(b *StoredBatch) {
	w.note(func() {
		w.total.add(b)
		w.total.Rows += b.Rows
		w.total.Replayed = cmp.Or(w.total.Replayed, b.Replayed)
		w.batches++
		for reason, n := range b.Rejects {
			w.rejects[reason] += n
		}
	})
}

func (w *witness) Write(line []byte) (int, error) {
	w.note(func() { w.log += string(line) })
	return w.t.Output().Write(line)
}
