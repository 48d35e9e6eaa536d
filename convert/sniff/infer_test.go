package sniff_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/sniff"
)

func spell(t *batch.Type) string {
	switch t = t.Base(); t.Kind {
	case batch.Array:
		return spell(t.Elems[0]) + "[]"
	case batch.Numeric:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case batch.Timestamp:
		return fmt.Sprintf("timestamp(%d,%t)", t.Scale, t.Zone != nil)
	}
	return map[batch.Kind]string{
		batch.Bool: "bool", batch.Int: "int", batch.Float: "float", batch.Date: "date", batch.UUID: "uuid", batch.String: "text", batch.JSON: "json",
	}[t.Kind]
}

func spellColumns(inference *sniff.Inference) string {
	var columns []string
	for _, column := range inference.Columns() {
		columns = append(columns, column.Name+":"+spell(column.Type))
	}
	return strings.Join(columns, " ")
}

func infer(t *testing.T, file sniff.File, limits sniff.Limits) string {
	t.Helper()
	layout, err := sniff.Detect(file, nil, sniff.Given{Header: sniff.HasHeader})
	inference := sniff.NewInference(convert.Values{}, limits)
	if err == nil {
		err = inference.AddFile(file, layout)
	}
	if err != nil {
		t.Fatal(err)
	}
	return spellColumns(inference)
}

func TestTypesOfFields(t *testing.T) {
	for _, tc := range []struct{ values, clickHouse, postgres string }{
		{values: "1|-2|NA||9223372036854775807", clickHouse: "int"},
		{values: "1|18446744073709551000", clickHouse: "decimal(38,0)"},
		{values: strings.Repeat("9", 80), clickHouse: "text"},
		{values: "1|0042", clickHouse: "text"},
		{values: "+4930123456", clickHouse: "text"},
		{values: "555 123 456", clickHouse: "text"},
		{values: "12E3|45E1", clickHouse: "text"},
		{values: "1e3|1012.5", clickHouse: "float"},
		{values: "20240615", clickHouse: "int"},
		{values: "1|0.25|1e-7|NaN|-inf", clickHouse: "float"},
		{values: "0.30000000000000004|0.10000000000000001", clickHouse: "float"},
		{values: "19.99|5.50|3", clickHouse: "decimal(38,18)"},
		{values: "0.5|9007199254740993", clickHouse: "decimal(38,18)"},
		{values: "3.14159265358979323846", clickHouse: "decimal(38,20)"},
		{values: "1e-400|1.5", clickHouse: "text"},
		{values: "1.10|1.1|1.2.3", clickHouse: "text"},
		{values: "TRUE|false|", clickHouse: "bool"},
		{values: "true|1", clickHouse: "text"},
		{values: "NA|NULL", clickHouse: "text"},
		{values: "Nan", clickHouse: "text"},
		{values: "2024-06-15|15 Jun 2024", clickHouse: "date"},
		{values: "2023-02-30|2024-01-01", clickHouse: "text"},
		{values: "2024.1.5", clickHouse: "text"},
		{values: "1850-01-01|9999-12-31", clickHouse: "text", postgres: "date"},
		{values: "2024-06-15|2024-06-15 10:30:00.25", clickHouse: "timestamp(6,false)"},
		{values: "2024-06-15T10:30:00+02:00", clickHouse: "timestamp(6,true)"},
		{values: "2024-06-15T10:30:00.123456789Z", clickHouse: "timestamp(9,true)", postgres: "text"},
		{values: "1/15/24", clickHouse: "text"},
		{values: "123e4567-e89b-12d3-a456-426614174000", clickHouse: "uuid"},
		{values: "123e4567e89b12d3a456426614174000", clickHouse: "text"},
	} {
		file := fileOf("x.csv", "n,v\n1,"+strings.ReplaceAll(tc.values, "|", "\n1,"))
		if tc.postgres == "" {
			tc.postgres = tc.clickHouse
		}
		for limits, want := range map[sniff.Limits]string{sniff.ClickHouse: tc.clickHouse, sniff.PostgreSQL: tc.postgres} {
			if got := infer(t, file, limits); got != "n:int v:"+want {
				t.Errorf("%s within %v: got %s, want %s", tc.values, limits, got, want)
			}
		}
	}
}

func TestTypesOfJSON(t *testing.T) {
	for _, tc := range []struct{ messages, want string }{
		{`{"a":1,"b":"7"}|{"A":2.5,"c":null}|{"d":`, "a:float b:text c:text"},
		{`[{"a":"2024-06-15"},{"a":null,"b":true}]`, "a:date b:bool"},
		{`{"a":"2024-06-15"}|{"a":""}`, "a:text"},
		{`{"e":"x","E":1}|{"E":2,"e":"y"}`, "e:text E:int"},
		{`{"a":1}|{"a":"x"}`, "a:text"},
		{`{"a":[1,null],"b":[ "x" ],"c":{}}|{"a":[],"b":["2024-06-15"],"c":"x"}`, "a:int[] b:text[] c:json"},
		{`{"a":[1,"x"],"b":[[1]],"c":[{}],"d":[]}`, "a:json b:json c:json d:json"},
		{`{"a":[1],"b":[1]}|{"a":null}`, "a:json b:json"},
	} {
		inference := sniff.NewInference(convert.Values{}, sniff.PostgreSQL)
		for message := range strings.SplitSeq(tc.messages, "|") {
			inference.AddJSON([]byte(message))
		}
		if got := spellColumns(inference); got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.messages, got, tc.want)
		}
	}
}

func TestSamplesReachTheEndOfALargeFile(t *testing.T) {
	filler := strings.Repeat("x", 1000)
	const rows = 40_000
	for name, text := range map[string]string{
		"x.csv":   "a,b\n" + strings.Repeat("1,\""+filler+"\n\"\n", rows) + "1.5,x\n",
		"x.jsonl": strings.Repeat(`{"a":1,"b":"`+filler+"\"}\n", rows) + `{"a":1.5}`,
		"x.json":  "[" + strings.Repeat(`{"a":1,"b":"`+filler+`"},`, rows) + `{"a":1.5}]`,
	} {
		if got := infer(t, fileOf(name, text), sniff.ClickHouse); got != "a:float b:text" {
			t.Errorf("%s: got %s", name, got)
		}
	}
	stream := fileOf("x.csv", "a,b\n"+strings.Repeat("1,"+filler+"\n", rows)+strings.Repeat("1.5,"+filler+"\n", rows/8))
	reopen := stream.Reopen
	stream.Reopen = func() (io.ReadCloser, error) {
		r, err := reopen()
		return io.NopCloser(r), err
	}
	if got := infer(t, stream, sniff.ClickHouse); got != "a:float b:text" {
		t.Errorf("with no seeking: got %s", got)
	}
}
