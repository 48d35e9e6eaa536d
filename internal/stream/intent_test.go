package stream

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/sink"
	"millrace/sources/kafka"
)

// randomLoad has the largest numbers and names that Kafka can give.
func randomLoad(random *rand.Rand) *load {
	l := &load{id: strings.Repeat("i", 36)}
	for topic := range 1 + random.IntN(20) {
		name := string(rune('a'+topic)) + strings.Repeat("x", random.IntN(249))
		for partition := range 1 + random.IntN(200) {
			from := random.Int64N(1 << 62)
			l.ranges = append(l.ranges, kafka.Range{
				TopicPartition: kafka.TopicPartition{Topic: name, Partition: int32(partition) * 5000},
				From:           from, To: from + 1000 + random.Int64N(1<<61),
			})
		}
	}
	l.ranges = divide(l.ranges, 1)[0]
	share := random.Float64() * random.Float64() * random.Float64()
	for _, span := range l.ranges {
		for offset := span.From; offset < span.From+100; offset++ {
			if random.Float64() < share {
				l.rejects = append(l.rejects, reject{place: place{span.TopicPartition, offset}})
			}
		}
	}
	return l
}

func TestIntentsFitAndSurviveTheirNotes(t *testing.T) {
	random, digests := rand.New(rand.NewPCG(1, 2)), 0
	const rounds = 300
	for range rounds {
		l := randomLoad(random)
		in := newIntent(l, sink.Deduplication{Parts: random.Int64(), Checks: "x > 0"})
		in.Written = time.UnixMilli(in.Written.UnixMilli())
		anchor, text := in.Ranges[0], in.anchorNote()
		n, err := parseNote(anchor.TopicPartition, kafka.Commit{Offset: anchor.From, Metadata: text})
		if err != nil || len(text) > kafka.MaxMetadataBytes || !reflect.DeepEqual(n.intent, in) {
			t.Fatalf("%d bytes, error %v:\n got %+v\nwant %+v", len(text), err, n.intent, in)
		}
		if in.digest != "" {
			digests++
		} else {
			var listed []place
			for _, span := range l.ranges {
				for offset := span.From; offset <= span.From+100; offset++ {
					if p := (place{span.TopicPartition, offset}); n.intent.lists(p) {
						listed = append(listed, p)
					}
				}
			}
			if !slices.Equal(listed, l.rejected()) {
				t.Fatalf("%d listed of %d", len(listed), len(l.rejects))
			}
		}
		if n, _ := parseNote(anchor.TopicPartition, kafka.Commit{Metadata: in.siblingNote()}); n.id != in.ID || n.anchor != anchor.TopicPartition {
			t.Fatalf("sibling: %+v", n)
		}
	}
	if digests == 0 || digests == rounds {
		t.Errorf("%d of %d intents have a digest; both kinds should occur", digests, rounds)
	}
}

func TestTokenOlderThanTheTableRemembers(t *testing.T) {
	in := &intent{Intent: Intent{Written: time.Now().Add(-time.Hour)}, parts: 5}
	now := sink.Deduplication{Window: 10000, Parts: 6, MaxAge: 2 * time.Hour}
	if doubt := in.doubt(&load{}, now); doubt != "" {
		t.Errorf("within its age: %s", doubt)
	}
	if now.MaxAge = time.Hour; !strings.Contains(in.doubt(&load{}, now), "remembers tokens for 1h") {
		t.Error("no doubt past its age")
	}
}

func FuzzIntent(f *testing.F) {
	f.Add([]byte("\x01i\x00\x00\x00\x00\x01\x01t\x00\x05\x09\x01\x02\x03"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = parseNote(kafka.TopicPartition{}, kafka.Commit{Metadata: notePrefix + string(data)})
		if in, ok := decodeIntent(data); ok {
			if again, ok := decodeIntent(in.encode()); !ok || !reflect.DeepEqual(again, in) {
				t.Errorf("got %+v, want %+v", again, in)
			}
		}
	})
}
