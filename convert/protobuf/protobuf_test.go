package protobuf

import (
	"bytes"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/shred/shredtest"
	"millrace/internal/testserver"
	"millrace/sources/registry"
)

// The tests against the databases are in internal/formats.

func firstType(t testing.TB, text string) protoreflect.MessageDescriptor {
	t.Helper()
	schema, err := parseRegistered(&registry.Schema{Text: text})
	testserver.Check(t, err)
	return schema.(*index).types[0]
}

func TestValues(t *testing.T) {
	const imports = `syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
		import "google/protobuf/struct.proto"; import "google/type/date.proto"; import "google/type/timeofday.proto";
		import "confluent/type/decimal.proto"; import "confluent/meta.proto"; enum E { A = 0; }`
	nested := func(depth int) string {
		var data []byte
		for range depth {
			data = protowire.AppendBytes([]byte{0x0a}, data)
		}
		return hex.EncodeToString(data)
	}
	for _, tc := range []struct{ name, field, data, want string }{
		{"int32 that a writer widened", "int32", "088080808010", "!syntax"},
		{"uint32 that a writer made signed", "uint32", "08ffffffffffffffffff01", "!syntax"},
		{"another wire type", "int32", "0d01000000", "!syntax"},
		{"only unknown fields", "int32", "1001", "!syntax"},
		{"some unknown fields", "int32", "10010802", "2"},
		{"no bytes", "int32", "", "0"},
		{"field 0", "int32", "0001", "!syntax"},
		{"unnamed number", "E", "0807", `"7"`},
		{"packed and not", "repeated sint32", "0a0201020803", "[-1,1,-2]"},
		{"year 1", "google.protobuf.Timestamp", "0a0d088092b8c398feffffff011001", `"0001-01-01T00:00:00.000000001Z"`},
		{"year 10000", "google.protobuf.Timestamp", "0a07088083d1ffaf07", "!range"},
		{"two halves of a time", "google.protobuf.Timestamp", "0a0208010a021002", `"1970-01-01T00:00:01.000000002Z"`},
		{"300 years", "google.protobuf.Duration", "0a06088080a0a423", "!range"},
		{"date", "google.type.Date", "0a0708e80f1002181d", `"2024-02-29"`},
		{"date with no day", "google.type.Date", "0a0508e80f1002", "!range"},
		{"time of day", "google.type.TimeOfDay", "0a060809101e2005", `"09:30:00.000000005"`},
		{"decimal", "confluent.type.Decimal", "0a080a02fb1e10041802", "-12.50"},
		{"100 deep", "M", nested(100), strings.Repeat(`{"v":`, 99) + "{}" + strings.Repeat("}", 99)},
		{"101 deep", "M", nested(101), "!limit"},
		{"many empty messages", "repeated Wide", strings.Repeat("0a00", 1<<22), "!limit"},
	} {
		data, _ := hex.DecodeString(tc.data)
		message := firstType(t, imports+"message M {"+tc.field+` v = 1 [(confluent.field_meta) = {doc: "x"}]; } message Wide { int32 a = 1; int32 b = 2; }`)
		got := shredtest.Decode(t, shredtest.AsJSON(t, Local(message)), data)[0]
		if got != `{"v":`+tc.want+`}` && !strings.HasPrefix(got, tc.want+":") {
			t.Errorf("%s: got %.200s, want %.200s", tc.name, got, tc.want)
		}
	}
}

func TestAFieldThatIsLeftOutStillEndsItsOneof(t *testing.T) {
	message := firstType(t, `syntax = "proto3"; message M { oneof o { string a = 1; string b = 2; } }`)
	newDecoder, err := Local(message).Compile(&batch.Schema{Fields: []batch.Field{{Name: "a", Type: shredtest.Text}}}, convert.Options{IgnoreExtra: true})
	testserver.Check(t, err)
	if got := shredtest.Decode(t, newDecoder(), []byte("\x0a\x01x\x12\x01y"), []byte("\x12\x01y\x0a\x01x")); got[0] != "-" || got[1] != "x" {
		t.Errorf("got %q", got)
	}
}

func TestIndexesChooseTheType(t *testing.T) {
	schema, err := parseRegistered(&registry.Schema{Text: `syntax = "proto3"; message A {} message B { map<string, string> m = 1; message C {} message D {} }`})
	testserver.Check(t, err)
	for indexes, want := range map[string]protoreflect.Name{
		"\x00": "A", "\x02\x00": "A", "\x02\x02": "B", "\x04\x02\x02": "D", "\x04\x02\x04": "", "\x02\x04": "", "\x01": "", "\x04\x02": "", "": "",
	} {
		choice, size, fault := schema.Choose([]byte(indexes))
		if got := schema.(*index).types[choice].Name(); (fault != nil) != (want == "") || fault == nil && (got != want || size != len(indexes)) {
			t.Errorf("%x: got %s, %d, %v", indexes, got, size, fault)
		}
	}
}

func TestReadFile(t *testing.T) {
	dir := t.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		testserver.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		testserver.Check(t, os.WriteFile(path, content, 0o644))
		return path
	}
	write("common/base.proto", []byte(`syntax = "proto3"; package common; message Base { int32 n = 1; }`))
	path := write("shop/v1/order.proto", []byte(`syntax = "proto3"; package shop; import "common/base.proto"; message Order { common.Base base = 1; } message Other {}`))
	order, err := ReadFile(path, "Order")
	testserver.Check(t, err)
	if _, err := ReadFile(path, ""); err == nil || !strings.Contains(err.Error(), "shop.Order, shop.Other") {
		t.Errorf("with no name: %v", err)
	}

	set, err := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{
		protodesc.ToFileDescriptorProto(order.ParentFile()), protodesc.ToFileDescriptorProto(order.ParentFile().Imports().Get(0)),
	}})
	testserver.Check(t, err)
	compiled, err := ReadFile(write("all.desc", set), "shop.Order")
	testserver.Check(t, err)
	if got := shredtest.Decode(t, shredtest.AsJSON(t, Local(compiled)), []byte("\x0a\x02\x08\x07"))[0]; got != `{"base":{"n":7}}` {
		t.Errorf("got %s", got)
	}
	if _, err := ReadFile(write("bad.desc", bytes.Repeat([]byte{0xff}, 9)), ""); err == nil {
		t.Error("rubbish passed for descriptors")
	}

	write("common/base.proto", []byte(`syntax = "proto3"; package common; message Base { int64 n = 1; }`))
	changed, err := ReadFile(path, "Order")
	testserver.Check(t, err)
	if Describe(changed) == Describe(order) {
		t.Error("a change to an import does not show")
	}
}
