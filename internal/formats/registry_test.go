package formats

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"millrace/internal/testserver"
)

// writer registers a schema, and returns a function that frames a record given in Avro's JSON.
func (r *rig) writer(subject, schema string) func(record string) []byte {
	codec, err := goavro.NewCodec(schema)
	testserver.Check(r, err)
	framing := r.register(subject, sr.Schema{Schema: schema})
	return func(record string) []byte {
		native, _, err := codec.NativeFromTextual([]byte(record))
		testserver.Check(r, err)
		data, err := codec.BinaryFromNative(nil, native)
		testserver.Check(r, err)
		return join(framing, data)
	}
}

func record(fields string) string { return `{"type":"record","name":"R","fields":[` + fields + `]}` }

const (
	firstVersion  = `{"name":"id","type":"int"},{"name":"kind","type":"string"}`
	secondVersion = `{"name":"user","type":{"type":"record","name":"U","fields":[{"name":"age","type":"int"}]}},{"name":"kind","type":"string"},{"name":"id","type":"long"}`
)

func TestVersionsShareABatchAndKeepTheirOrder(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("id integer, kind " + r.pick("LowCardinality(String)", "text") + ", age integer DEFAULT -1, place bigint, key text, trace text, region text, raw " + r.pick("String", "bytea"))
		first, second := r.writer("a", record(firstVersion)), r.writer("b", record(secondVersion))
		unfit := r.writer("c", record(`{"name":"id","type":{"type":"array","items":"int"}}`))
		inHeader := first(`{"id":6,"kind":"y"}`)
		r.produce(first(`{"id":1,"kind":"x"}`), second(`{"id":2,"kind":"y","user":{"age":30}}`), []byte("not Avro"), first(`{"id":3,"kind":"z"}`), unfit(`{"id":[]}`),
			second(`{"id":3000000000,"kind":"x","user":{"age":1}}`), nil, join(r.register("p", sr.Schema{Schema: `syntax = "proto3";`, Type: sr.TypeProtobuf})),
			second(`{"id":5,"kind":"x","user":{"age":50}}`))
		r.topic.ProduceRecords(t, []*kgo.Record{{Key: []byte("k"), Value: inHeader[5:], Headers: []kgo.RecordHeader{
			{Key: "trace", Value: []byte("t1")}, {Key: "__value_schema_id", Value: inHeader[:5]},
		}}})
		r.drain(`format = "avro"
			columns = {age = "user.age", place = "kafka:offset", key = "kafka:key", trace = "header:trace", region = "constant:eu", raw = "record:raw"}
			` + r.useRegistry()).ends(0)
		r.expect("SELECT place, id, kind, age, region, length(raw) FROM t ORDER BY place", "0|1|x|-1|eu|8\n1|2|y|30|eu|9\n3|3|z|-1|eu|8\n8|5|x|50|eu|9\n9|6|y|-1|eu|3")
		r.expect("SELECT key, trace FROM t WHERE id = 6", "k|t1")
		r.expect(`SELECT kafka_offset, error_reason FROM t_rejects ORDER BY 1`, "2|syntax\n4|field\n5|range\n7|syntax")
	})
}

func TestARegistryInTroublePausesThePipeline(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("id integer")
		r.produce(r.writer("a", record(firstVersion))(`{"id":1,"kind":""}`))
		var status atomic.Int32
		r.registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			code := int(status.Load())
			if code != 0 {
				w.WriteHeader(code)
			}
			return code != 0
		})
		status.Store(map[bool]int32{true: http.StatusServiceUnavailable, false: http.StatusUnauthorized}[r.clickHouse])
		run := r.drain("format = 'avro'\n" + r.useRegistry())
		run.says(fmt.Sprint("answered ", status.Load()))
		status.Store(0)
		run.ends(0)
		r.expect("SELECT id, (SELECT count(*) FROM t_rejects) FROM t", "1|0")

		r.produce([]byte("\x00\x00\x00\x10\x00\x02\x00"))
		run = r.drain("format = 'avro'\n" + r.useRegistry())
		run.says("on_unknown_id")
		run.Signal(syscall.SIGTERM)
		<-run.Done
		r.drain("format = 'avro'\nregistry.on_unknown_id = 'reject'\n" + r.useRegistry()).ends(0)
		r.expect("SELECT id, (SELECT count(*) FROM t_rejects) FROM t", "1|1")
	})
}

func TestTheTableFollowsTheSchemas(t *testing.T) {
	onBoth(t, func(r *rig) {
		settings := "format = 'avro'\ncreate_table = true\nextra_fields = 'add'\n" + r.useRegistry()
		r.produce(r.writer("a", record(firstVersion))(`{"id":1,"kind":"0042"}`))
		r.drain(settings).ends(0)
		r.produce(r.writer("b", record(`{"name":"id","type":"int"},{"name":"day","type":{"type":"int","connect.name":"io.debezium.time.Date"}}`))(`{"id":2,"day":1}`))
		r.drain(settings).ends(0)
		r.expect("SELECT id + 1, kind, day + 1 FROM t ORDER BY id", "2|0042|\\N\n3|\\N|1970-01-03")
	})
}

func TestTombstonesDeleteTheirKeys(t *testing.T) {
	r := newRig(t, false)
	r.create("id integer PRIMARY KEY, kind text NOT NULL")
	value := r.writer("value", record(firstVersion))
	for id := 1; id <= 4; id++ {
		r.produce(value(fmt.Sprintf(`{"id":%d,"kind":"x"}`, id)))
	}
	r.topic.ProduceRecords(t, []*kgo.Record{
		{Key: r.writer("key", record(`{"name":"id","type":"int"}`))(`{"id":1}`)}, {Key: r.writer("bare", `"long"`)("2")}, {Key: []byte("3")}, {},
	})
	r.drain("format = 'avro'\nmode = 'upsert'\ntombstones = 'delete'\n" + r.useRegistry()).ends(0)
	r.expect("SELECT id, (SELECT count(*) FROM t_rejects) FROM t", "4|1")
}

func TestJSONSchemaFraming(t *testing.T) {
	onBoth(t, func(r *rig) {
		framing := r.register("j", sr.Schema{Schema: `{"type":"object"}`, Type: sr.TypeJSON})
		r.produce(join(framing, []byte(`{"id":1}`)), []byte(`{"id":2}`), nil, join(framing, []byte(`{"id"`)))
		r.drain("format = 'json-schema'\ncreate_table = true").ends(0)
		r.expect("SELECT sum(id), (SELECT count(*) FROM t_rejects) FROM t", "3|1")
	})
}
