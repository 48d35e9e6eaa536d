//go:build soak

package soak

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"millrace/internal/testserver"
	"millrace/internal/testserver/kafkatest"
)

// avroVersions are the fields that differ between the writer's schemas.
var avroVersions = []string{
	`{"name":"size","type":"int"}`,
	`{"name":"late","type":"int","default":7},{"name":"size","type":"long"}`,
	`{"name":"size","type":"long"},{"name":"late","type":["int","null"],"default":-1},{"name":"nested","type":{"type":"array","items":"int"},"default":[1]}`,
}

// avroMessages returns message's twin. Writers move on to a new schema every so
// often, and some stay a version behind, so that each batch mixes them.
func avroMessages(t *testing.T, registry *srfake.Registry) func(id int) []byte {
	var codecs []*goavro.Codec
	var framings [][]byte
	for version := range 100 {
		schema := fmt.Sprintf(`{"type":"record","name":"V%d","fields":[{"name":"id","type":"long"},%s,
			{"name":"line","type":"int"},{"name":"amount","type":"int"},{"name":"note","type":"string"}]}`, version, avroVersions[version%len(avroVersions)])
		codec, err := goavro.NewCodec(schema)
		testserver.Check(t, err)
		id, _, err := registry.RegisterSchema(fmt.Sprint(version), sr.Schema{Schema: schema})
		testserver.Check(t, err)
		framing, err := new(sr.ConfluentHeader).AppendEncode(nil, id, nil)
		testserver.Check(t, err)
		codecs, framings = append(codecs, codec), append(framings, framing[:len(framing):len(framing)])
	}
	return func(id int) []byte {
		record := map[string]any{"id": id, "line": 0, "size": 1, "amount": 1, "note": note}
		switch id % cycle {
		case tombstone:
			return nil
		case tooLarge:
			record["size"] = 40000
		case refused:
			record["amount"] = -1
		}
		version := (id/5000 + id/7%2) % len(codecs)
		data, err := codecs[version].BinaryFromNative(framings[version], record)
		if err != nil {
			t.Error(err)
		}
		if id%cycle == malformed {
			return data[:len(data)-1]
		}
		return data
	}
}

// The registry, which is franz-go's fake, fails one request in ten throughout.
func TestSoakWithChangingSchemas(t *testing.T) {
	b := newBroker(t, kafkatest.Options{})
	for name, newDatabase := range databases {
		t.Run(name, func(t *testing.T) {
			registry, db := srfake.New(), newDatabase(t)
			t.Cleanup(registry.Close)
			var requests atomic.Int64
			registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				fails := requests.Add(1)%10 == 0
				if fails {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
				return fails
			})
			db.oneRowEach = true
			format := fmt.Sprintf("format = 'avro'\nregistry.urls = [%q]", registry.URL())
			newTrialOf(t, b, db, 6, 3000, format, avroMessages(t, registry)).run(1, 0)
		})
	}
}
