package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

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

// Run streams until stop is closed, and then stores what it has read, commits
// and leaves the group. It also returns nil once Drain or End is reached. Ending
// ctx leaves at once, which is as safe as a crash.
//
// A wrong password, a missing topic or a table that does not suit is an error at
// the start. Later it is waited out, like every failure of a server.
func Run(ctx context.Context, stop <-chan struct{}, o Options) error {
	s := newStream(o)
	defer s.close()
	defer s.Observer.Ready(false)
	if s.End.After(time.Now()) {
		return fmt.Errorf("the end time %s has not come yet", s.End.Format(time.RFC3339))
	}
	defer s.Budget.Join()() // this share is for fetched bytes; each lane has one for its batches
	running, cancel := until(ctx, stop)
	defer cancel()

	s.Log.Info("starting the pipeline", "group", s.Group.Name, "to", destination.Display(s.To))
	w := s.newWaiter()
	w.trouble(true)
	for {
		err := s.prepare(running)
		switch {
		case running.Err() != nil:
			return ctx.Err()
		case err == nil:
			defer s.keepFlushing(ctx)()
			return s.runMember(ctx, running, w)
		case s.Drain || !passes(err):
			return err
		}
		w.wait(running, err)
	}
}

// passes reports whether a failure at the start is likely to end by itself.
func passes(err error) bool {
	cause := sink.CauseOf(err)
	return cause == sink.Unavailable || cause == sink.Missing || cause == sink.Changed || kafka.Temporary(err) ||
		errors.Is(err, errNoSample)
}

// prepare fixes the run's bounds and opens every table once, to fail early.
func (s *stream) prepare(ctx context.Context) error {
	defer s.watch("checking the topics and tables")()
	partitions, err := s.client.Partitions(ctx, s.Group.Subscription)
	if err != nil {
		return err
	}
	tables, err := s.byTable(partitions)
	if err != nil {
		return err
	}
	if err := s.fixBounds(ctx, partitions); err != nil {
		return err
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	for name, partitions := range tables {
		t, err := s.openTarget(ctx, name, partitions)
		if err == nil && !s.AtLeastOnce {
			err = t.prepareOffsets(ctx)
		}
		// One topic whose table is yet to come must not hold up the others.
		if err != nil && (s.Drain || !passes(err) || len(tables) == 1) {
			return err
		}
	}
	return nil
}

// prepareOffsets opens the database's record of the group. A topic in that has been
// begun, even if Kafka has forgotten so, and Start.Latest no longer applies to it.
func (t *target) prepareOffsets(ctx context.Context) error {
	begun := map[string]bool{}
	if keeper, ok := t.table.(sink.OffsetKeeper); ok {
		rows, err := keeper.Offsets(ctx, t.Group.Name)
		if err != nil {
			return err
		}
		for _, row := range rows {
			begun[row.Topic] = true
		}
	} else {
		b := t.newBackup()
		if _, err := b.read(ctx, nil, false); err != nil {
			return err
		}
		for p := range b.copies {
			begun[p.Topic] = true
		}
	}
	maps.DeleteFunc(t.latest, func(p kafka.TopicPartition, _ int64) bool { return begun[p.Topic] })
	return nil
}
