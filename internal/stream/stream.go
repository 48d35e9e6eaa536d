package stream

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"millrace/batch"
	"millrace/internal/destination"
	"millrace/sink"
	"millrace/sources/kafka"
)

// A stream is one pipeline's settings and connections.
type stream struct {
	Options
	client *kafka.Client
	// db and deadLetters are set by connect.
	db          sink.Database
	deadLetters *kafka.Producer

	// latest has the starts for Start.Latest, and ends the ends of a bounded run.
	// Both are fixed before the group is joined.
	latest, ends offsets

	// turns bounds the calls to the database, however many tables there are.
	turns chan struct{}

	mu          sync.Mutex
	troubles    int                  // the pipeline is ready while there are none
	extraFields map[string]bool      // those already logged
	recorders   map[string]*recorder // by the name of their table
}

func newStream(o Options) *stream {
	o.FlushInterval = cmp.Or(o.FlushInterval, DefaultFlushInterval)
	o.BatchRows = cmp.Or(o.BatchRows, DefaultBatchRows)
	o.BatchBytes = cmp.Or(o.BatchBytes, DefaultBatchBytes)
	// The server takes an insert on one thread, so even two cores have use for two.
	o.Lanes = cmp.Or(o.Lanes, min(max(2, runtime.GOMAXPROCS(0)/2), 4))
	o.Group.SessionTimeout = cmp.Or(o.Group.SessionTimeout, kafka.DefaultSessionTimeout)
	o.Budget = cmp.Or(o.Budget, batch.NewBudget(DefaultBudget))
	o.Log = cmp.Or(o.Log, slog.Default())
	if o.Observer == nil {
		o.Observer = unobserved{}
	}
	o.Convert.IgnoreExtra, o.Convert.DeleteTombstones = true, o.DeleteTombstones
	o.Convert.Values.Exact = o.Convert.Values.Exact || o.CreateTable // a guessed type must not round
	return &stream{
		Options: o, client: kafka.NewClient(o.Kafka),
		turns: make(chan struct{}, max(o.Lanes, minTurns)), extraFields: map[string]bool{}, recorders: map[string]*recorder{},
	}
}

const minTurns = 16

// turn waits for a turn at the database, and returns the function that ends it.
func (s *stream) turn(ctx context.Context, task string) (end func()) {
	select {
	case s.turns <- struct{}{}:
		done := s.watch(task)
		return func() {
			done()
			<-s.turns
		}
	case <-ctx.Done():
		return func() {} // the caller's next call fails
	}
}

// connect opens whichever of the database and the dead-letter topic is not open yet.
func (s *stream) connect(ctx context.Context) error {
	if s.db == nil {
		db, err := destination.Open(ctx, s.To)
		if err != nil {
			return err
		}
		s.db = db
	}
	if s.DeadLetterTopic == "" || s.deadLetters != nil {
		return nil
	}
	var err error
	s.deadLetters, err = s.client.NewProducer(ctx, s.DeadLetterTopic)
	return err
}

func (s *stream) close() {
	if s.db != nil {
		s.db.Close()
	}
	if s.deadLetters != nil {
		s.deadLetters.Close()
	}
	s.client.Close()
}

var topicToName = strings.NewReplacer(".", "_", "-", "_")

func (s *stream) tableOf(topic string) string {
	return cmp.Or(s.Tables[topic], strings.ReplaceAll(s.Table, TopicPlaceholder, topicToName.Replace(topic)))
}

// byTable sorts partitions under the names of their tables.
func (s *stream) byTable(partitions []kafka.TopicPartition) (map[string][]kafka.TopicPartition, error) {
	tables := map[string][]kafka.TopicPartition{}
	for _, p := range partitions {
		name := s.tableOf(p.Topic)
		if name == "" {
			return nil, fatalf("topic %q has no table; add it to tables, or set table", p.Topic)
		}
		if p.Topic == s.DeadLetterTopic {
			return nil, fatalf("the pipeline would read its own dead-letter topic %q; name another", p.Topic)
		}
		tables[name] = append(tables[name], p)
	}
	return tables, nil
}

// subscribedTables is byTable for the whole subscription.
func (s *stream) subscribedTables(ctx context.Context) (map[string][]kafka.TopicPartition, error) {
	partitions, err := s.client.Partitions(ctx, s.Group.Subscription)
	if err != nil {
		return nil, err
	}
	return s.byTable(partitions)
}

// eachTable connects, and visits the subscription's tables in the order of their names.
func (s *stream) eachTable(ctx context.Context, visit func(name string, partitions []kafka.TopicPartition) error) error {
	tables, err := s.subscribedTables(ctx)
	if err != nil {
		return err
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if err := visit(name, tables[name]); err != nil {
			return err
		}
	}
	return nil
}
