package debezium

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/avro"
	"millrace/convert/internal/shred/shredtest"
	"millrace/internal/testserver"
)

// The tests against Debezium itself and the databases are in internal/formats.

// newDecoder fills id, v, the version and the mark of deletion, and then any other columns.
func newDecoder(t testing.TB, format *Format, others ...string) convert.MessageDecoder {
	schema := &batch.Schema{}
	for _, name := range append([]string{"id", "v", "version", "deleted"}, others...) {
		schema.Fields = append(schema.Fields, batch.Field{Name: name, Type: shredtest.Text, HasDefault: true})
	}
	options := convert.Options{IgnoreExtra: true, Columns: map[string]convert.Source{"version": {Path: []string{"__source_lsn"}}}}
	decoder, err := format.Compile(schema, options, &Versioned{Version: "version", Deleted: "deleted", Key: []string{"id"}})
	testserver.Check(t, err)
	return decoder()
}

func wrapped(v, payload string) string {
	return `{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"id","type":"int32"},{"field":"v",` + v + `}]}]},"payload":` + payload + `}`
}

func insert(v string) string { return `{"op":"c","source":{"lsn":7},"after":{"id":1,"v":` + v + `}}` }

const decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`

func TestEvents(t *testing.T) {
	decoder := newDecoder(t, &Format{Placeholder: "(unchanged)"})
	for _, tc := range []struct{ name, event, want string }{
		{"decimal", wrapped(decimal, insert(`"+x4="`)), "1 -12.50 7 false"},
		{"the same schema again", wrapped(decimal, insert(`"AQ=="`)), "1 0.01 7 false"},
		{"more after the payload", wrapped(decimal, insert(`"AQ=="`)+`,"x":{}`), "1 0.01 7 false"},
		{"decimal as a number", wrapped(decimal, insert(`1234`)), "!invalid"},
		{"payload first", `{"payload":` + insert(`1`) + `,` + strings.TrimSuffix(wrapped(`"type":"int8"`, "0")[1:], `,"payload":0}`) + `}`, "1 1 7 false"},
		{"null schema", `{"schema":null,"payload":` + insert(`"a\n"`) + `}`, "1 a\n 7 false"},
		{"a field that the schema lacks", wrapped(decimal, insert(`null,"w":1`)), "!field"},
		{"a field twice", insert(`1,"v":2`), "!field"},
		{"delete", ` {"op" : "d", "before" : {"v" : "made up", "id" : 1}, "after" : null} `, "1 - - true"},
		{"delete with no key", `{"op":"d","before":{"id":null,"v":1}}`, "!missing"},
		{"row with no key", `{"op":"c","after":{"v":1}}`, "!missing"},
		{"the connector's own placeholder", insert(`["(unchanged)"]`), "!missing"},
		{"text like the placeholder", insert(`"(unchanged) "`), "1 (unchanged)  7 false"},
		{"truncate", `{"op":"t"}`, "!invalid"},
		{"unwrapped", `{"id":1}`, "!syntax"},
		{"a document in a string", `{"op":"c","after":"{}"}`, "!syntax"},
		{"lone surrogate", insert(`"\ud83c"`), "!encoding"},
	} {
		if got := shredtest.Decode(t, decoder, []byte(tc.event))[0]; got != tc.want && !strings.HasPrefix(got, tc.want+":") {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestJSONKeyFields(t *testing.T) {
	for key, want := range map[string]string{
		`{"b":1,"a":"name"}`: "[a b]",
		`{"schema":{"name":"k","fields":[]},"payload":{"id":1}}`: "[id]",
		`{"schema":"s","payload":1}`:                             "[payload schema]",
		`Struct{id=1}`:                                           "[]",
		`{"id":`:                                                 "[]",
	} {
		if got := fmt.Sprint(jsonKeyFields([]byte(key))); got != want {
			t.Errorf("%s: got %s, want %s", key, got, want)
		}
	}
}

func TestParseType(t *testing.T) {
	for name, want := range map[string]string{"Decimal(3)": "0.001", "Date": "1970-01-02", "NanoTime": "00:00:00.000000001", "MicroDuration": "PT0.000001S"} {
		declared, err := ParseType(name)
		testserver.Check(t, err)
		value := map[bool]string{true: `"AQ=="`, false: "1"}[declared.Kind == "bytes"]
		got := shredtest.Decode(t, newDecoder(t, &Format{Types: map[string]*avro.Type{"v": declared}}), []byte(insert(value)))[0]
		if got != fmt.Sprintf("1 %s 7 false", want) {
			t.Errorf("%s: got %s", name, got)
		}
	}
	for _, name := range []string{"Decimal", "Decimal(2", "Decimal(10,2)", "timestamp"} {
		if _, err := ParseType(name); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

var seeds = []string{
	insert(`{"a":[1.5,"x"]}`),
	wrapped(`"type":"array","items":{"type":"map","keys":{"type":"string"},"values":{`+decimal+`}}`, insert(`[{"k":"AQ=="},null]`)),
	wrapped(`"type":"struct","fields":[{"field":"x","type":"double"},{"field":"t","type":"int64"}]`, insert(`{"x":"NaN","t":1704070923456789}`)),
}

func TestNoAllocationPerRow(t *testing.T) {
	for _, event := range seeds {
		shredtest.CheckAllocations(t, newDecoder(t, &Format{}, "__op", "__ts_ms"), []byte(event))
	}
}

func FuzzJSON(f *testing.F) {
	decoder := newDecoder(f, &Format{})
	for _, event := range seeds {
		f.Add([]byte(event))
	}
	f.Fuzz(func(t *testing.T, event []byte) {
		shredtest.CheckIndependent(t, decoder, []byte(seeds[1]), event)
		if got := shredtest.Decode(t, decoder, event)[0]; !json.Valid(event) && !strings.HasPrefix(got, "!") {
			t.Errorf("%q is not JSON, and gave %s", event, got)
		}
	})
}
