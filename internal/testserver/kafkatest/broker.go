package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testserver"
)

// Broker is the client's side of either kind of broker.
type Broker struct {
	Addr string // host:port of a plain listener
}

var shared = sync.OnceValues(func() (*Server, error) { return Start(Options{}) })

// Shared returns this test binary's one default Apache Kafka, which starts on first use.
func Shared(t testing.TB) *Broker {
	t.Helper()
	return testserver.Must(t, shared).Broker
}

// New starts an Apache Kafka that lasts as long as the test.
func New(t testing.TB, opts Options) *Server {
	t.Helper()
	return testserver.ForTest(t, Start, opts)
}

// Fake is kfake, an in-process broker that starts at once and can inject faults.
type Fake struct {
	*Broker
	Cluster *kfake.Cluster
}

// NewFake starts a kfake of one node, unless opts say otherwise, that lasts as long as the test.
func NewFake(t testing.TB, opts ...kfake.Opt) *Fake {
	t.Helper()
	defaults := []kfake.Opt{kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(500 * time.Millisecond)}
	cluster, err := kfake.NewCluster(append(defaults, opts...)...)
	testserver.Check(t, err)
	t.Cleanup(cluster.Close)
	return &Fake{Broker: &Broker{Addr: cluster.ListenAddrs()[0]}, Cluster: cluster}
}

// Connect returns a client that sends each record to the partition it names. The caller closes it.
func (b *Broker) Connect(opts ...kgo.Opt) (*kgo.Client, error) {
	defaults := []kgo.Opt{
		kgo.SeedBrokers(b.Addr), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(50 * time.Millisecond), kgo.UnknownTopicRetries(100),
	}
	return kgo.NewClient(append(defaults, opts...)...)
}

// Client is Connect for a client that lasts as long as the test. kadm.NewClient makes it an admin client.
func (b *Broker) Client(t testing.TB, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := b.Connect(opts...)
	testserver.Check(t, err)
	t.Cleanup(client.Close)
	return client
}

type admin struct {
	*kadm.Client
	ctx context.Context
}

func (b *Broker) admin(do func(admin) error) error {
	client, err := b.Connect()
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), testserver.Patience)
	defer cancel()
	return do(admin{kadm.NewClient(client), ctx})
}

// CreateTopic creates a topic, with configs such as "cleanup.policy=compact", and waits until every partition answers.
func (b *Broker) CreateTopic(name string, partitions int, configs ...string) error {
	values := map[string]*string{}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		values[key] = &value
	}
	return b.admin(func(a admin) error {
		if _, err := a.CreateTopic(a.ctx, int32(partitions), 1, values, name); err != nil {
			return err
		}
		for ; ; time.Sleep(25 * time.Millisecond) {
			ends, err := a.ListEndOffsets(a.ctx, name)
			if err = errors.Join(err, ends.Error()); err == nil && len(ends[name]) == partitions {
				return nil
			}
			if a.ctx.Err() != nil {
				return fmt.Errorf("topic %s is not ready: %w", name, errors.Join(a.ctx.Err(), err))
			}
		}
	})
}

// Topic is a topic made for one test.
type Topic struct {
	Broker     *Broker
	Name       string // unique in this test binary, so it also serves as a group name
	Partitions int
}

var topics atomic.Int64

// NewTopic creates an empty topic. See CreateTopic.
func (b *Broker) NewTopic(t testing.TB, partitions int, configs ...string) *Topic {
	t.Helper()
	topic := &Topic{Broker: b, Name: fmt.Sprintf("test_%d", topics.Add(1)), Partitions: partitions}
	testserver.Check(t, b.CreateTopic(topic.Name, partitions, configs...))
	return topic
}

// Produce stores one message for each value, taking the partitions in turn from the first.
func (topic *Topic) Produce(t testing.TB, values ...string) {
	t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Partition: int32(i % topic.Partitions), Value: []byte(value)}
	}
	topic.ProduceRecords(t, records)
}

// ProduceRecords stores records in the partitions they name, and fills in their offsets.
func (topic *Topic) ProduceRecords(t testing.TB, records []*kgo.Record, opts ...kgo.Opt) {
	t.Helper()
	client, err := topic.Broker.Connect(append(opts, kgo.DefaultProduceTopic(topic.Name))...)
	testserver.Check(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), testserver.Patience)
	defer cancel()
	testserver.Check(t, client.ProduceSync(ctx, records...).FirstErr())
}
