package kafkatest

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testserver"
)

func expectValues(t *testing.T, b *Broker, topic string, want ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testserver.Patience)
	defer cancel()
	client := b.Client(t, kgo.ConsumeTopics(topic))
	var got []string
	for len(got) < len(want) && ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestApacheKafkaBehindAProxyKeepsDataAcrossACrash(t *testing.T) {
	port, err := testserver.FreePort()
	testserver.Check(t, err)
	proxy := testserver.NewProxy(t, testserver.Addr(port), testserver.ProxyOptions{Split: Frames})
	var fetches atomic.Int64
	proxy.SetHook(func(p testserver.Packet) testserver.Verdict {
		const fetchKey = 1
		if p.ToServer && p.Data[5] == fetchKey {
			fetches.Add(1)
		}
		return testserver.Forward
	})
	s := New(t, Options{Listeners: []Listener{{Name: "PROXIED", Port: port, AdvertisedPort: proxy.Port}}})
	topic := s.NewTopic(t, 2)
	topic.Produce(t, "a", "b", "c")
	testserver.Check(t, s.Restart())
	expectValues(t, &Broker{Addr: proxy.Addr}, topic.Name, "a", "b", "c")
	if fetches.Load() == 0 {
		t.Error("the fetches went round the proxy")
	}
}

func TestFake(t *testing.T) {
	topic := NewFake(t).NewTopic(t, 2)
	topic.Produce(t, "a", "b", "c")
	expectValues(t, topic.Broker, topic.Name, "a", "b", "c")
}
