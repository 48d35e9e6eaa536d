package protobuf

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	pr "google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"millrace/convert/internal/shred/shredtest"
	"millrace/internal/testserver"
)

var schemas = []string{`syntax = "proto3";
	import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
	message M {
		int32 a = 1; int64 b = 2; uint32 c = 3; uint64 d = 4; sint32 e = 5; sint64 f = 6; fixed32 g = 7; fixed64 h = 8;
		sfixed32 i = 9; sfixed64 j = 10; float k = 11; double l = 12; bool m = 13; string n = 14; bytes o = 15; E p = 16;
		optional string q = 17; repeated sint64 r = 18; repeated fixed32 s = 19 [packed = false]; repeated E t = 20;
		In u = 21; repeated In v = 22; map<string, In> w = 23; map<int64, E> x = 24; M self = 5000;
		oneof choice { string y = 25; In z = 26; google.protobuf.Int64Value wrapped = 27; }
		google.protobuf.Timestamp at = 28; repeated google.protobuf.StringValue names = 29; google.protobuf.Struct any = 30;
	}
	message In { string s = 1; repeated string list = 2; oneof o { int32 n = 3; M back = 4; } map<bool, bytes> m = 5; }
	enum E { A = 0; B = 1; MINUS = -5; }`,
	`syntax = "proto2";
	message M {
		optional string a = 1 [default = "d"]; optional bytes b = 2 [default = "\001"]; optional sint32 c = 3 [default = -4];
		optional float d = 4 [default = 1.5]; optional double e = 5 [default = -inf]; optional bool f = 6 [default = true];
		optional int32 g = 7 [default = -1]; optional sfixed64 h = 8 [default = -2]; optional int64 none = 9;
		optional group Outer = 10 { optional int32 n = 1; repeated group R = 2 { required string s = 1; } }
		repeated int32 list = 11;
	}`,
	`edition = "2023";
	message M { int32 a = 1; int32 b = 2 [features.field_presence = IMPLICIT]; M m = 3 [features.message_encoding = DELIMITED]; repeated double d = 4; }`,
}

func randomize(r *rand.Rand, m pr.Message, depth int) {
	fields := m.Descriptor().Fields()
	if m.Descriptor().Name() == "Timestamp" {
		m.Set(fields.Get(0), pr.ValueOfInt64(r.Int64N(315537897600)-62135596800))
		m.Set(fields.Get(1), pr.ValueOfInt32(r.Int32N(1e9)))
		return
	}
	for i := range fields.Len() {
		f := fields.Get(i)
		switch {
		case f.Cardinality() != pr.Required && (r.IntN(2+depth/2) > 0 || depth > 4):
		case f.IsMap():
			for range r.IntN(3) {
				entries := m.Mutable(f).Map()
				entries.Set(randomValue(r, f.MapKey(), pr.Value{}, 0).MapKey(), randomValue(r, f.MapValue(), entries.NewValue(), depth))
			}
		case f.IsList():
			for range r.IntN(4) {
				list := m.Mutable(f).List()
				list.Append(randomValue(r, f, list.NewElement(), depth))
			}
		default:
			m.Set(f, randomValue(r, f, m.NewField(f), depth))
		}
	}
}

func randomValue(r *rand.Rand, f pr.FieldDescriptor, blank pr.Value, depth int) pr.Value {
	if f.Message() != nil {
		randomize(r, blank.Message(), depth+1)
		return blank
	}
	n := int64(r.Uint64()) >> r.IntN(64)
	text := strings.Repeat([]string{"", "a", `"\`, "é\n", "NULL"}[r.IntN(5)], r.IntN(3)*r.IntN(40))
	return pr.ValueOf(map[pr.Kind]any{
		pr.Int32Kind: int32(n), pr.Sint32Kind: int32(n), pr.Sfixed32Kind: int32(n), pr.Uint32Kind: uint32(n), pr.Fixed32Kind: uint32(n),
		pr.Int64Kind: n, pr.Sint64Kind: n, pr.Sfixed64Kind: n, pr.Uint64Kind: uint64(n), pr.Fixed64Kind: uint64(n),
		pr.FloatKind: math.Float32frombits(r.Uint32()), pr.DoubleKind: math.Float64frombits(r.Uint64()),
		pr.BoolKind: n&1 == 1, pr.StringKind: text, pr.BytesKind: []byte(text), pr.EnumKind: pr.EnumNumber(n%3 - 5*(n&1)),
	}[f.Kind()])
}

// expected is the JSON, as decoded, that the library's message should become.
func expected(m pr.Message) any {
	fields := m.Descriptor().Fields()
	switch name := m.Descriptor().Name(); {
	case name == "Timestamp":
		return time.Unix(m.Get(fields.Get(0)).Int(), m.Get(fields.Get(1)).Int()).UTC().Format(time.RFC3339Nano)
	case name == "Struct" || name == "ListValue" || isWrapper(m.Descriptor()):
		return expectedField(fields.Get(0), m.Get(fields.Get(0)))
	case name == "Value":
		if f := m.WhichOneof(m.Descriptor().Oneofs().Get(0)); f != nil && f.Enum() == nil {
			return expectedField(f, m.Get(f))
		}
		return nil
	}
	object := map[string]any{}
	for i := range fields.Len() {
		if f := fields.Get(i); m.Has(f) || !f.HasPresence() || f.HasDefault() {
			object[string(f.Name())] = expectedField(f, m.Get(f))
		}
	}
	return object
}

func expectedField(f pr.FieldDescriptor, v pr.Value) any {
	switch value := v.Interface().(type) {
	case pr.Map:
		object := map[string]any{}
		for key, inner := range value.Range {
			object[key.String()] = expectedField(f.MapValue(), inner)
		}
		return object
	case pr.List:
		list := []any{}
		for i := range value.Len() {
			list = append(list, expectedField(f, value.Get(i)))
		}
		return list
	case pr.Message:
		return expected(value)
	case pr.EnumNumber:
		if named := f.Enum().Values().ByNumber(value); named != nil {
			return string(named.Name())
		}
		return fmt.Sprint(value)
	case []byte:
		return fmt.Sprintf(`\x%x`, value)
	case float32, float64:
		if x := v.Float(); x*0 != 0 {
			return strings.NewReplacer("+Inf", "Infinity", "-Inf", "-Infinity").Replace(strconv.FormatFloat(x, 'g', -1, 64))
		}
	case bool, string:
		return value
	}
	text, _ := json.Marshal(v.Interface())
	return json.Number(shortExponent.ReplaceAll(text, []byte("e-0$1")))
}

var shortExponent = regexp.MustCompile(`e-(\d)$`)

// agree fails if a message was accepted, and the library refuses it or reads it otherwise.
func agree(t *testing.T, d pr.MessageDescriptor, data []byte, outcome string) {
	t.Helper()
	if outcome[0] == '!' || !utf8.ValidString(outcome) { // such text is left to the column
		return
	}
	message := dynamicpb.NewMessage(d)
	if err := unmarshal(data, message); err != nil {
		if !errors.Is(err, errNoVerdict) && !strings.Contains(err.Error(), "UTF-8") {
			t.Fatalf("%x gave %s, and the library says: %v", data, outcome, err)
		}
		return
	}
	var got any
	decoder := json.NewDecoder(strings.NewReader(outcome))
	decoder.UseNumber()
	testserver.Check(t, decoder.Decode(&got))
	if want := expected(message); !reflect.DeepEqual(got, want) {
		t.Fatalf("%x\ngot  %v\nwant %v", data, got, want)
	}
}

var errNoVerdict = errors.New("the library panicked")

// unmarshal allows for the library's panic on a map entry whose key is repeated with another wire type.
func unmarshal(data []byte, message proto.Message) (err error) {
	defer func() {
		if r := recover(); r != nil && strings.Contains(fmt.Sprint(r), "cannot convert nil to map key") {
			err = errNoVerdict
		} else if r != nil {
			panic(r)
		}
	}()
	return proto.Unmarshal(data, message)
}

func randomMessage(t testing.TB, r *rand.Rand, d pr.MessageDescriptor) []byte {
	message := dynamicpb.NewMessage(d)
	randomize(r, message, 0)
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	testserver.Check(t, err)
	return data
}

func TestAgreesWithTheLibrary(t *testing.T) {
	for seed, schema := range schemas {
		r, d := rand.New(rand.NewPCG(uint64(seed), 0)), firstType(t, schema)
		var messages [][]byte
		for range 600 {
			// One message after another is the two merged.
			whole, merged, damaged := randomMessage(t, r, d), append(randomMessage(t, r, d), randomMessage(t, r, d)...), append(randomMessage(t, r, d), 8, 0)
			damaged[r.IntN(len(damaged))] = byte(r.Uint32())
			messages = append(messages, whole, merged, damaged[:len(damaged)-r.IntN(3)])
		}
		for i, outcome := range shredtest.Decode(t, shredtest.AsJSON(t, Local(d)), messages...) {
			if agree(t, d, messages[i], outcome); i%3 < 2 && outcome[0] == '!' {
				t.Fatalf("%x: %s", messages[i], outcome)
			}
		}
	}
}

func sample(t testing.TB, d pr.MessageDescriptor) []byte {
	message := dynamicpb.NewMessage(d)
	testserver.Check(t, protojson.Unmarshal([]byte(`{"a":-1,"n":"x","p":"B","r":[1,2],"v":[{"list":["y"],"back":{"a":1}}],"w":{"k":{"n":1}},
		"wrapped":"5","at":"2024-01-01T00:00:00Z","any":{"k":[1.5,null,"s",{"t":true}]}}`), message))
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	testserver.Check(t, err)
	return data
}

func TestNoAllocationPerRow(t *testing.T) {
	d := firstType(t, schemas[0])
	shredtest.CheckAllocations(t, shredtest.AsJSON(t, Local(d)), sample(t, d))
}

func FuzzMessage(f *testing.F) {
	d := firstType(f, schemas[0])
	decoder, good := shredtest.AsJSON(f, Local(d)), sample(f, d)
	f.Add(good)
	f.Add(randomMessage(f, rand.New(rand.NewPCG(1, 1)), d))
	f.Fuzz(func(t *testing.T, data []byte) {
		shredtest.CheckIndependent(t, decoder, good, data)
		agree(t, d, data, shredtest.Decode(t, decoder, data)[0])
	})
}
