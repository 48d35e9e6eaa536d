package formats

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"millrace/convert/protobuf"
	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
)

func TestProtobufFromTheLibrary(t *testing.T) {
	const place = `syntax = "proto3"; package shop; message Place { string city = 1; int32 zip = 2; }`
	const order = `syntax = "proto3"; package shop; import "place.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
		import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto"; import "confluent/type/decimal.proto";
		message Other {}
		message Outer { message Order {
			uint64 id = 1; optional string note = 2; bytes blob = 3; Kind kind = 4; Kind code = 5; google.protobuf.Timestamp at = 6;
			google.protobuf.Duration took = 7; google.protobuf.Int32Value stock = 8; confluent.type.Decimal price = 9; repeated sint32 list = 10;
			map<string, double> scores = 11; Place place = 12; oneof payer { string card = 13; int64 account = 14; } google.protobuf.Struct more = 15;
			int32 zero = 16;
		} }
		enum Kind { SALE = 0; REFUND = 7; }`
	onBoth(t, func(r *rig) {
		r.write("place.proto", []byte(place))
		descriptor, err := protobuf.ReadFile(r.write("order.proto", []byte(order)), "Order")
		testserver.Check(t, err)
		r.register("place", sr.Schema{Schema: place, Type: sr.TypeProtobuf})
		framing := r.register("order", sr.Schema{
			Schema: order, Type: sr.TypeProtobuf, References: []sr.SchemaReference{{Name: "place.proto", Subject: "place", Version: 1}},
		}, 1, 0)
		for _, text := range []string{`{"id":"18446744073709551615","note":"","blob":"AP8=","kind":"REFUND","code":"REFUND","at":"1955-03-09T01:02:03.000004Z","took":"90.5s",
			"stock":0,"price":{"value":"+x4=","scale":2},"list":[-1,2],"scores":{"a":0.1},"place":{"city":"Oslo"},"account":"-3","more":{"k":[true]}}`, `{}`} {
			message := dynamicpb.NewMessage(descriptor)
			testserver.Check(t, protojson.Unmarshal([]byte(text), message))
			data, err := proto.Marshal(message)
			testserver.Check(t, err)
			r.produce(join(framing, data))
		}
		r.create(r.pick(`id UInt64, note Nullable(String), blob String, kind LowCardinality(String), code UInt8, at Nullable(DateTime64(6, 'UTC')), took Nullable(Time64(3)),
			stock Nullable(Int32), price Decimal(9, 2) DEFAULT 1, list Array(Int8), scores Map(String, Float64), place Tuple(zip Int32, city String), city Nullable(String),
			card Nullable(String), account Nullable(Int64), more JSON, zero Int32 DEFAULT 9`,
			`id numeric, note text, blob bytea, kind text, code smallint, at timestamptz, took interval, stock int, price numeric(9, 2) DEFAULT 1, list int[],
			scores jsonb, place jsonb, city text, card text, account bigint, more jsonb, zero int DEFAULT 9`))
		r.drain("format = 'protobuf'\ncolumns.city = 'place.city'\n" + r.useRegistry()).ends(0)
		r.expect(r.pick("SELECT * REPLACE (hex(blob) AS blob)", "SELECT *")+" FROM t ORDER BY id", r.pick(
			`0|\N||SALE|0|\N|\N|\N|1|[]|{}|(0,'')|\N|\N|\N|{}|0`+"\n"+
				`18446744073709551615||00FF|REFUND|7|1955-03-09 01:02:03.000004|00:01:30.500|0|-12.5|[-1,2]|{'a':0.1}|(0,'Oslo')|Oslo|\N|-3|{"k":[true]}|0`,
			`0|\N|\x|SALE|0|\N|\N|\N|1.00|{}|{}|\N|\N|\N|\N|\N|0`+"\n"+
				`18446744073709551615||\x00ff|REFUND|7|1955-03-09 01:02:03.000004+00|00:01:30.5|0|-12.50|{-1,2}|{"a": 0.1}|{"zip": 0, "city": "Oslo"}|Oslo|\N|-3|{"k": [true]}|0`))
	})
}

func TestProtobufFromClickHouse(t *testing.T) {
	onBoth(t, func(r *rig) {
		path := r.write("row.proto", []byte(`syntax = "proto3"; message Row { sint64 id = 1; optional string note = 2; string kind = 3; double price = 4;
			string day = 5; string at = 6; float ratio = 7; repeated int32 list = 8; }`))
		output, err := chtest.Local("--query", exported+" FORMAT Protobuf", "--format_schema", path+":Row")
		testserver.Check(t, err)
		var messages [][]byte
		for rest := []byte(output); len(rest) > 0; {
			message, size := protowire.ConsumeBytes(rest)
			messages, rest = append(messages, message), rest[size:]
		}
		r.produce(messages...)
		r.createExported()
		r.drain(fmt.Sprintf("format = 'protobuf'\nschema = %q", path)).ends(0)
		r.expectExported()
	})
}
