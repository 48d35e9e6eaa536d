package convert_test

import (
	"strings"
	"testing"

	"millrace/batch"
	"millrace/convert"
)

var (
	csvFile   = convert.Options{Format: convert.CSV}
	tsvFile   = convert.Options{Format: convert.TSV}
	jsonLines = convert.Options{Format: convert.JSON}
	jsonArray = convert.Options{Format: convert.JSON, Array: true}
)

func TestFilesGiveTheSameRowsWhereverTheyAreCut(t *testing.T) {
	pair := table(integer, nullable(text))
	defaults := table(integer, integer)
	defaults.Fields[0].Required, defaults.Fields[1].HasDefault = true, true
	point := &batch.Type{Kind: batch.Tuple, Elems: []*batch.Type{integer, text}, Names: []string{"x", "y"}}
	tags := of(batch.Array, &batch.Type{Kind: batch.LowCardinality, Elems: []*batch.Type{text}, NullIndex: true})
	for _, tc := range []struct {
		name       string
		schema     *batch.Schema
		options    convert.Options
		file, want string
	}{
		{"line end in quotes", pair, csvFile, "1,\"a\nb\"\n2,c", `1 1 "a\nb"; 3 2 "c"`},
		{"doubled quotes", pair, csvFile, "1,\"a\"\"b\"\r\n2,\"\"\"\"\r\n", `1 1 "a\"b"; 2 2 "\""`},
		{"quotes in bare fields", pair, csvFile, "1,5\" nail\n2,7\" nail\n3,bolt\n", `1 1 "5\" nail"; 2 2 "7\" nail"; 3 3 "bolt"`},
		{"nulls in text", pair, csvFile, "1,\n2,\"\"\n3,NULL\n4,\\N\n5,\"\\N\"\n", `1 1 NULL; 2 2 ""; 3 3 "NULL"; 4 4 NULL; 5 5 "\\N"`},
		{"nulls in numbers", table(nullable(integer), text), csvFile, "n/a,\n Null , x \n", `1 NULL ""; 2 NULL " x "`},
		{"chosen nulls", table(nullable(integer), nullable(text)), convert.Options{Format: convert.CSV, Values: convert.Values{Nulls: []string{"-999"}}}, "-999,-999\nNA,x\n", `1 NULL NULL; 2 !invalid`},
		{"blank and empty rows", pair, csvFile, "\n1,a\n,\r\n \n2,b\n\n", `2 1 "a"; 5 2 "b"`},
		{"blank line of one column", table(nullable(integer)), csvFile, "1\n\n2\n", `1 1; 2 NULL; 3 2`},
		{"wrong field counts", pair, csvFile, "1\n2,b,c\n3,c\n", `1 !field; 2 !field; 3 3 "c"`},
		{"broken quotes", pair, csvFile, "1,\"a\"b\n2,b\n3,\"c\n", `1 !syntax; 2 2 "b"; 3 !syntax`},
		{"bad encoding", pair, csvFile, "1,caf\xe9\n2,café\n", `1 !encoding; 2 2 "café"`},
		{"doubled carriage returns", pair, csvFile, "1,a\r\r\n2,\"b\"\r\r\n", `1 1 "a"; 2 2 "b"`},
		{"quotes as text", pair, convert.Options{Format: convert.CSV, Verbatim: true}, "1,\"a\n2,\"b\"\n3,\\N\n", `1 1 "\"a"; 2 2 "\"b\""; 3 3 NULL`},
		{"trailing separators", pair, convert.Options{Format: convert.CSV, Trailing: true}, "1,a,\r\n2,b,c\n3,\n", `1 1 "a"; 2 !field; 3 !field`},
		{"telephone numbers in variants", table(of(batch.Variant, double, integer, text)), csvFile, "555 123 456\n+4930\n", `1 "555 123 456"; 2 "+4930"`},
		{"strings in arrays of JSON", table(of(batch.Array, &batch.Type{Kind: batch.JSON})), jsonLines, `{"a":["1"]}{"a":"[\"2\"]"}{"a":"{\"3\"}"}`, `1 ["\"1\""]; 1 ["\"2\""]; 1 ["3"]`},
		{"old Mac lines", pair, convert.Options{Format: convert.CSV, BareCR: true}, "1,a\r2,\"b\"\r", `1 1 "a"; 2 2 "b"`},
		{"strict text", table(strict), csvFile, "a\x00b\nééééé\nsixsix\n\\.\n", `1 !encoding; 2 "ééééé"; 3 !range; 4 "\\."`},
		{"defaults", defaults, csvFile, "1,\n,2\n", `1 1 default; 2 !missing`},
		{"decimal comma", table(money, double), convert.Options{Format: convert.CSV, Delimiter: ';', Values: convert.Values{DecimalComma: true, Grouped: true}}, "1.234,5;0,25\n1.5;1\n", `1 123450 0.25; 2 !invalid`},
		{"times", table(millis), csvFile, "1718409600123\n2024-06-15T10:00:00+05:30\n15 Jun 2024 9:30 PM\n03/04/2026\n2023-02-30\n12345\n",
			`1 2024-06-15T00:00:00.123; 2 2024-06-15T04:30:00; 3 2024-06-15T21:30:00; 4 !ambiguous; 5 !invalid; 6 !ambiguous`},
		{"arrays in CSV", table(tags), csvFile, "\"[\"\"a\"\",null]\"\n\"['it\\'s','b']\"\n\"{it's,\"\"b c\"\",NULL}\"\n[]\n[a\n",
			`1 ["a" NULL]; 2 ["it's" "b"]; 3 ["it's" "b c" NULL]; 4 []; 5 !invalid`},
		{"TSV escapes", pair, tsvFile, "1\ta\\tb\\\\\n2\t\\N\n3\t\n4\t\"q\"\r\n5\ta\\\nb\n", `1 1 "a\tb\\"; 2 2 NULL; 3 3 ""; 4 4 "\"q\""; 5 5 "a\nb"`},
		{"arrays in TSV", table(tags), tsvFile, `['a\'b\\']` + "\n" + `{"a\\"b"}`, `1 ["a'b\\"]; 2 ["a\"b"]`},
		{"keys in any order", pair, jsonLines, `{"a":1,"b":"x"}` + "\n" + `{ "B" : null, "a": "2" }{"\u0061":3}`, `1 1 "x"; 2 2 NULL; 2 3 omitted`},
		{"absent and null", defaults, jsonLines, `{"a":1}` + "\n" + `{"a":2,"b":null}` + "\n" + `{"b":0}` + "\n" + `{"a":null}`, `1 1 omitted; 2 2 default; 3 !missing; 4 !missing`},
		{"surrogates", table(text), jsonLines, `{"a":"\ud83c\udf0d"}` + "\n" + `{"a":"x\ud83c"}`, `1 "🌍"; 2 !encoding`},
		{"half a surrogate in a key", table(text), jsonLines, `{"a\ud83c":"x"}`, `1 !encoding`},
		{"extra and repeated keys", pair, jsonLines, `{"a":1,"z":2}` + "\n" + `{"a":1,"A":2}`, `1 !field; 2 !field`},
		{"broken lines", pair, jsonLines, "{\"a\":\n{\"a\":2}\nnonsense\n[1]\n{\"a\":5}\n{\"a\":6", `1 !syntax; 2 2 omitted; 3 !syntax; 4 !syntax; 5 5 omitted; 6 !syntax`},
		{"array on one line", pair, jsonArray, `[{"a":1},{"a":x,"b":"}"},{"a":3}]`, `1 1 omitted; 1 !syntax; 1 3 omitted`},
		{"pretty array", pair, jsonArray, "[\n {\n  \"a\": 1 1,\n  \"b\": {\n  }\n },\n {\n  \"a\": 2\n }\n]\n", `2 !syntax; 7 2 omitted`},
		{"object inside a broken record", pair, jsonLines, "{\"a\":x,\"b\":[\n  {\"a\":7}\n]}\n{\"a\":2}", `1 !syntax; 4 2 omitted`},
		{"the same, not indented", pair, jsonLines, "{\n\"a\":x,\n\"b\":[\n{\"a\":7},\n{\"a\":8}\n]\n}\n{\"a\":2}", `1 !syntax; 8 2 omitted`},
		{"the same, in an array", pair, jsonArray, "[\n{\"a\":x,\"b\":[\n{\"a\":7},\n{\"a\":8}\n]},\n{\"a\":2}\n]", `2 !syntax; 6 2 omitted`},
		{"inner objects with no comma", pair, jsonLines, "{\n \"b\": [\n  {\"a\":7}\n  {\"a\":8}\n ]\n}\n{\"a\":2}", `1 !syntax; 7 2 omitted`},
		{"inner object with no opening", pair, jsonLines, "{\"b\": [\n  \"a\":7},\n  {\"a\":8}\n ]}\n{\"a\":2}", `1 !syntax; 5 2 omitted`},
		{"indented lines, one cut short", pair, jsonLines, "  {\"a\":1}\n  {\"b\":[\n  {\"a\":3}\n  {\"a\":4}", `1 1 omitted; 2 !syntax; 3 3 omitted; 4 4 omitted`},
		{"unclosed brackets in an array", pair, jsonArray, "[\n{\"b\":[1},\n{\"a\":2,\n{\"a\":3}\n]", `2 !syntax; 3 !syntax; 4 3 omitted`},
		{"nested values", table(of(batch.Map, text, of(batch.Array, integer)), point, text), jsonLines,
			`{"a":{"k":[1,2],"l":[]},"b":{"y":"]"},"c":{"raw": 1}}` + "\n" + `{"b":[7,"z"]}` + "\n" + `{"a":{"k":[1,null]}}` + "\n" + `{"b":{"z":1}}`,
			`1 ["k":[1 2] "l":[]] (0 "]") "{\"raw\": 1}"; 2 omitted (7 "z") omitted; 3 !invalid; 4 !field`},
		{"object for an array", table(tags), jsonLines, `{"a":{"k":"v"}}`, `1 !invalid`},
		{"variants", table(of(batch.Variant, double, integer, text)), csvFile, "1\n1.5\n\"1\"\n007\n\\N\n123456789012345678901\n", `1 1; 2 1.5; 3 "1"; 4 "007"; 5 NULL; 6 "123456789012345678901"`},
		{"numerics", table(&batch.Type{Kind: batch.Numeric}, &batch.Type{Kind: batch.Numeric, Precision: 3, Scale: -1}), csvFile, "-.050,995\n1e3,4\n0,9995\n", `1 "-0.050" "1000"; 2 "1000" "0"; 3 !range`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			plan := compile(t, tc.schema, tc.options)
			for size := 1; size <= len(tc.file); size++ {
				if got := load(plan, tc.file, size); got != tc.want {
					t.Fatalf("read %d bytes at a time\n got %s\nwant %s", size, got, tc.want)
				}
			}
		})
	}
}

func TestMessages(t *testing.T) {
	keyed := table(integer, text)
	keyed.Fields[0].Key = true
	pairs := of(batch.Map, text, text)
	for _, tc := range []struct {
		name     string
		schema   *batch.Schema
		options  convert.Options
		messages []string
		want     string
	}{
		{"a message is rejected whole", table(integer), jsonLines, []string{"", `{"a":1}{"a":"x"}{"a":"y"}`, "", `[{"a":2}, {"a":3}]`, "", `{"a":4}]`}, `0 !invalid; 1 2; 1 3; 2 !syntax`},
		{"every message has an outcome", table(integer), convert.Options{Format: convert.JSON, IgnoreExtra: true}, []string{"", " ", "", "[]", "", `{"z":1}`, "", "tombstone"}, `0 !syntax; 1 !syntax; 2 !field`},
		{"CSV", keyed, csvFile, []string{"", "1,a\n2,\"b\"", "", "3,\"c", "", "4,d"}, `0 1 "a"; 0 2 "b"; 1 !syntax; 2 4 "d"`},
		{"tombstones", keyed, convert.Options{Format: convert.JSON, DeleteTombstones: true}, []string{"7", "tombstone", `{"a":8}`, "tombstone", "x", "tombstone", "", `{"a":9,"b":"x"}`},
			`0 7 omitted delete; 1 8 omitted delete; 2 !invalid; 3 9 "x"`},
		{"envelope", table(text, integer, integer, millis, text, text, pairs), convert.Options{Format: convert.JSON, Columns: map[string]convert.Source{
			"a": {Kind: convert.FromTopic}, "b": {Kind: convert.FromPartition}, "c": {Kind: convert.FromOffset}, "d": {Kind: convert.FromTimestamp},
			"e": {Kind: convert.FromKey}, "f": {Kind: convert.FromHeader, Text: "trace"}, "g": {Kind: convert.FromHeaders},
		}}, []string{"k\xff", "{}"}, `0 "clicks" 3 100 1970-01-01T00:00:00.005 "k\xff" "t\"1" ["trace":"t\"1"]`},
		{"paths, constants and leftovers", table(integer, integer, text, pairs), convert.Options{Format: convert.JSON, Columns: map[string]convert.Source{
			"a": {Path: []string{"user", "id"}}, "b": {Kind: convert.FromConstant, Text: "5"}, "c": {Kind: convert.FromRaw}, "d": {Kind: convert.FromRest},
		}}, []string{"", `{"user":{"id":1},"z":2}`, "", `{"user":null}`}, `0 1 5 "{\"user\":{\"id\":1},\"z\":2}" ["z":"2"]; 1 omitted 5 "{\"user\":null}" []`},
	} {
		if got := consume(t, compile(t, tc.schema, tc.options), messagesOf(tc.messages...)); got != tc.want {
			t.Errorf("%s\n got %s\nwant %s", tc.name, got, tc.want)
		}
	}
}

func TestAdjustmentsCountOnlyRowsThatLoad(t *testing.T) {
	result := compile(t, table(money, millis), csvFile).NewDecoder().Decode([]byte("2.678,2024-06-15 00:00:00.1239\n2.678,x\n2.670,0\n"))
	if want := (convert.Adjustments{Rounded: 1, Cut: 1}); result.Adjusted != want {
		t.Errorf("got %+v, want %+v", result.Adjusted, want)
	}
	if got, want := strings.Join(outcomes(result, 1), "; "), "1 268 2024-06-15T00:00:00.123; 2 !invalid; 3 267 1970-01-01T00:00:00"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestErrorsSayWhatAndHowToFixIt(t *testing.T) {
	schema := &batch.Schema{Fields: []batch.Field{
		{Name: "qty", Type: &batch.Type{Kind: batch.UInt, Width: 2, Name: "UInt16"}, Required: true},
		{Name: "full_label", Type: text},
	}}
	for header, want := range map[string]string{
		"qty,ful label":  `the table has no column for the field "ful label" (the nearest is "full_label"); rename the field, add the column, or leave it out with --ignore-extra`,
		"qty,QTY":        `the fields "qty" and "QTY" are both for the column "qty"`,
		"Full-Label":     `the input has no field "qty"`,
		"qty,Full Label": `column "qty": value "70000" does not fit UInt16 (0 to 65535); correct the value, or widen the column`,
	} {
		plan, err := convert.Compile(schema, convert.Options{Format: convert.CSV, Header: strings.Split(header, ",")})
		if err == nil {
			err = &plan.NewDecoder().Decode([]byte("70000,x\n")).Rejects[0]
		}
		if !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", header, err, want)
		}
	}
}

// One column takes an object whole while another takes a member of it. What a
// decoder saw at the same place in an earlier chunk must not cut the object's values.
func TestObjectReadWholeAndByPath(t *testing.T) {
	columns := map[string]convert.Source{"b": {Path: []string{"a", "id"}}}
	plan := compile(t, table(of(batch.Map, text, text), integer), convert.Options{Format: convert.JSON, Columns: columns})
	decoder := plan.NewDecoder()
	for _, c := range [][2]string{
		{`{"a":{"k":[1,{"x":2}]}}`, `0 ["k":"[1,{\"x\":2}]"] omitted`},
		{`{"a":{"kkkk":[10,20,30],"id":7}}`, `0 ["kkkk":"[10,20,30]" "id":"7"] 7`},
		{`{"a":{"kkkk":[100,20,3,4],"id":7}}`, `0 ["kkkk":"[100,20,3,4]" "id":"7"] 7`},
		{`{"a":{"kkkk":{"p":10,"q":2,"r":3}}}`, `0 ["kkkk":"{\"p\":10,\"q\":2,\"r\":3}"] omitted`},
	} {
		if got := outcomes(decoder.Decode([]byte(c[0])), 0); len(got) != 1 || got[0] != c[1] {
			t.Errorf("%s gave %s, want %s", c[0], got, c[1])
		}
	}
}
