package kafka

import (
	"encoding/base64"
	"errors"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testserver/kafkatest"
)

func TestTopicIDs(t *testing.T) {
	broker := kafkatest.Shared(t)
	names := []string{broker.NewTopic(t, 3).Name, broker.NewTopic(t, 1).Name}
	listed, err := kadm.NewClient(broker.Client(t)).ListTopics(t.Context(), names...)
	check(t, err)
	want := map[string]string{}
	for name, topic := range listed {
		want[name] = base64.RawURLEncoding.EncodeToString(topic.ID[:])
	}
	c := NewClient(Config{Brokers: []string{broker.Addr}})
	defer c.Close()
	got, err := c.TopicIDs(t.Context(), append(names, "missing", names[0]))
	if err != nil || len(got) != 2 || !maps.Equal(got, want) {
		t.Errorf("got %v and error %v, want %v", got, err, want)
	}
}

func FuzzIDReply(f *testing.F) {
	reply := kmsg.MetadataResponse{
		Version: idVersion, Brokers: []kmsg.MetadataResponseBroker{{Host: "host", Rack: new("rack")}},
		Topics: []kmsg.MetadataResponseTopic{{
			Topic: new("t"), TopicID: [16]byte{1}, Partitions: []kmsg.MetadataResponseTopicPartition{{Replicas: []int32{1, 2}}},
		}},
	}
	reply.Topics[0].UnknownTags.Set(9, []byte("tag"))
	f.Add(reply.AppendTo(make([]byte, 5)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if ids, err := parseIDReply(data); err == nil && len(ids) > len(data)/16 {
			t.Errorf("%d IDs in %d bytes", len(ids), len(data))
		}
		if _, err := parseIDReply(data[:min(len(data), 15)]); !errors.Is(err, ErrCorrupt) {
			t.Errorf("a reply cut short gave %v", err)
		}
	})
}
