package convert_test

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/convert"
)

func randomString(random *rand.Rand, pieces []string, most int) string {
	var s strings.Builder
	for range random.IntN(most) {
		s.WriteString(pieces[random.IntN(len(pieces))])
	}
	return s.String()
}

// The files span many tiles, and have enough distinct values to widen a dictionary's indexes.
func TestWhatTheStandardLibraryWritesComesBack(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	pieces := []string{"a", "bc", "é", "運", "0123456789", ",", "\"", "\n", " ", "\t", "\\\\"}
	schema := table(integer, text, of(batch.LowCardinality, text), &batch.Type{Kind: batch.String})
	for round := range 12 {
		var csvText, jsonText strings.Builder
		var wantCSV, wantJSON []string
		writer, encoder, line := csv.NewWriter(&csvText), json.NewEncoder(&jsonText), 1
		for row := range 1500 {
			cell := func() string { return randomString(random, pieces[:5+round%7], 2+round*round/2) }
			b, c, d := cell(), cell(), cell()
			if err := errors.Join(writer.Write([]string{fmt.Sprint(row), b, c, d}), encoder.Encode(map[string]string{"a": fmt.Sprint(row), "b": b, "c": c, "d": d})); err != nil {
				t.Fatal(err)
			}
			wantCSV = append(wantCSV, fmt.Sprintf("%d %d %q %q %q", line, row, b, c, d))
			wantJSON = append(wantJSON, fmt.Sprintf("%d %d %q %q %q", row+1, row, b, c, d))
			line += 1 + strings.Count(b+c+d, "\n")
		}
		writer.Flush()
		for _, size := range []int{1 + random.IntN(300), 1 + random.IntN(50000), 1 << 30} {
			if load(compile(t, schema, csvFile), csvText.String(), size) != strings.Join(wantCSV, "; ") {
				t.Fatalf("round %d: CSV read %d bytes at a time gave other rows", round, size)
			}
			if load(compile(t, schema, jsonLines), jsonText.String(), size) != strings.Join(wantJSON, "; ") {
				t.Fatalf("round %d: JSON read %d bytes at a time gave other rows", round, size)
			}
		}
	}
}

// Blank cells and nested JSON have fast paths that a row on its own does not take.
func TestARowIsTheSameAmongOthersAsAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(10, 10))
	point := &batch.Type{Kind: batch.Tuple, Elems: []*batch.Type{nullable(integer), text}, Names: []string{"x", "y"}}
	schema := table(nullable(money), integer, of(batch.Map, text, of(batch.Array, point)))
	schema.Fields[1].HasDefault = true
	numbers := []string{"null", "null", "null", "12", "-7", "2.678", "true"}
	points := []string{`{"x":1,"y":"a"}`, `{ "x" : null , "y" : "]\n" }`, `{"y":"é"}`, `[2, "b"]`, `[2]`, `{"x":1.5,"y":[1]}`}
	var lines, rows, wantJSON, wantCSV []string
	jsonPlan, csvPlan := compile(t, schema, jsonLines), compile(t, schema, csvFile)
	for range 3000 {
		a, b := numbers[random.IntN(len(numbers))], numbers[random.IntN(len(numbers))]
		c := fmt.Sprintf(`{"k":[%s,%s], "l":[]}`, points[random.IntN(4)], points[random.IntN(len(points))])
		line := strings.Replace(fmt.Sprintf(`{"a":%s,"b":%s,"c":%s}`, a, b, c), `"b":null,`, "", random.IntN(2))
		row := strings.ReplaceAll(a+","+b, "null", "") + `,"` + strings.ReplaceAll(c, `"`, `""`) + `"`
		lines, rows = append(lines, line), append(rows, row)
		wantJSON = append(wantJSON, outcomes(jsonPlan.NewDecoder().Decode([]byte(line)), len(lines))...)
		wantCSV = append(wantCSV, outcomes(csvPlan.NewDecoder().Decode([]byte(row)), len(rows))...)
	}
	if load(jsonPlan, strings.Join(lines, "\n"), 1<<30) != strings.Join(wantJSON, "; ") {
		t.Error("JSON rows differ among others")
	}
	if load(csvPlan, strings.Join(rows, "\n"), 1<<30) != strings.Join(wantCSV, "; ") {
		t.Error("CSV rows differ among others")
	}
	if strings.ReplaceAll(strings.Join(wantJSON, "\n"), "omitted", "default") != strings.Join(wantCSV, "\n") {
		t.Error("nested JSON is read otherwise inside a CSV field")
	}
}

func TestADictionaryOfMostlyNewValuesEqualsPlainText(t *testing.T) {
	random := rand.New(rand.NewPCG(13, 13))
	var rows strings.Builder
	for row := range 70000 {
		value := fmt.Sprint(row)
		if random.IntN(40) == 0 {
			value = []string{"", "7", "too long", `"a""b"`}[random.IntN(4)]
		}
		fmt.Fprintln(&rows, "0,"+value)
	}
	labels := &batch.Type{Kind: batch.LowCardinality, Elems: []*batch.Type{strict}, NullIndex: true}
	if load(compile(t, table(integer, labels), csvFile), rows.String(), 1<<30) != load(compile(t, table(integer, nullable(strict)), csvFile), rows.String(), 1<<30) {
		t.Error("the rows differ")
	}
}

func TestArraysOfNumbersComeBack(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 14))
	var file strings.Builder
	var want []string
	for row := range 3000 {
		var written, read []string
		for range random.IntN(30) {
			value := []float64{float64(random.IntN(1000)), random.NormFloat64(), random.NormFloat64() * 1e-9}[random.IntN(1+row%3)]
			written, read = append(written, fmt.Sprint(value)), append(read, fmt.Sprintf("%#v", value))
		}
		list := "[" + strings.Join(written, []string{",", ", ", " ,", ",  "}[random.IntN(4)]) + "]"
		fmt.Fprintf(&file, `{"a":[%s,%[1]s],"b":1}`+"\n", list)
		want = append(want, fmt.Sprintf("%d [[%s] [%[2]s]] 1", row+1, strings.Join(read, " ")))
	}
	if load(compile(t, table(of(batch.Array, of(batch.Array, double)), integer), jsonLines), file.String(), 50000) != strings.Join(want, "; ") {
		t.Error("the rows differ")
	}
}

// The first rows of a chunk decide whether its blank cells are sifted out.
func TestSiftedColumnsEqualPlainOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 11))
	ended := &batch.Type{Kind: batch.String}
	color := &batch.Type{Kind: batch.Enum, Width: 1, Labels: []batch.Label{{Name: "x", Number: 5}, {Name: "1", Number: 0}}}
	labels := &batch.Type{Kind: batch.LowCardinality, Elems: []*batch.Type{text}, NullIndex: true}
	types := []*batch.Type{
		integer, nullable(money), text, nullable(text), ended, nullable(strict), color, nullable(color), labels, of(batch.LowCardinality, text),
		{Kind: batch.Int, Width: 2}, {Kind: batch.Int, Width: 16}, {Kind: batch.FixedString, Width: 4}, nullable(&batch.Type{Kind: batch.FixedString, Width: 3}),
	}
	fields := []string{"", "", `\N`, `"\N"`, `""`, "NA", "1", "2.678", "x", strings.Repeat("long", 40)}
	members := []string{"", "", `,"b":null`, `,"b":""`, `,"b":1`, `,"b":2.678`, `,"b":"x"`}
	for round := range 40 * len(types) {
		schema := table(integer, types[round%len(types)])
		schema.Fields[1].HasDefault, schema.Fields[1].Required = random.IntN(2) == 0, random.IntN(8) == 0
		options := []convert.Options{csvFile, tsvFile, jsonLines}[random.IntN(3)]
		options.Values.Nulls = [][]string{nil, {""}, {"x"}}[random.IntN(3)]
		layout, choices, full := "0,%s\n", fields, "1"
		switch options.Format {
		case convert.TSV:
			layout = "0\t%s\n"
		case convert.JSON:
			layout, choices, full = "{\"a\":0%s}\n", members, `,"b":1`
		}
		var rows strings.Builder
		for range 200 {
			fmt.Fprintf(&rows, layout, choices[random.IntN(len(choices))])
		}
		after := func(first string) string {
			all := load(compile(t, schema, options), strings.Repeat(fmt.Sprintf(layout, first), 64)+rows.String(), 1<<30)
			return strings.SplitN(all, "; ", 65)[64]
		}
		if plain, sifted := after(full), after(choices[2*random.IntN(2)]); plain != sifted {
			t.Fatalf("round %d:\nplain:  %s\nsifted: %s", round, plain, sifted)
		}
	}
}

// sameWhereverCut also holds the vector path to the careful one, which a final
// line with no line end, and any irregular neighbour, force a row to take.
func sameWhereverCut(t *testing.T, options convert.Options, file string, size int) {
	plan := compile(t, table(nullable(text), nullable(of(batch.Variant, integer, of(batch.Array, text), of(batch.Map, text, integer), text))), options)
	if whole, cut := load(plan, file, len(file)+1), load(plan, file, size); whole != cut {
		t.Fatalf("%q\nwhole: %s\n%d bytes at a time: %s", file, whole, size, cut)
	}
}

var jsonPieces = []string{`{"a":`, `{"a":1}`, "{\"b\":[\"x\"]}\n", `,"b":`, "{", "}", "}\n", "[", "]", ",", ":", `"`, `"x"`, `"\u00e9"`, `\`, "1", "-", "0", ".5", "e3", "null", "true", " ", "\n"}

func TestDamagedFilesGiveTheSameRowsWhereverTheyAreCut(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	delimited := []string{"a", "12", ",", ",", "\t", "\n", "\r\n", "\r", `"`, `""`, `\`, " ", "x,y\n", "\"p\",\"q\"\n", "x\ty\n", "[", "]", strings.Repeat("z", 60)}
	for range 3000 {
		size := 1 + random.IntN(40)
		sameWhereverCut(t, csvFile, randomString(random, delimited, 40), size)
		sameWhereverCut(t, tsvFile, randomString(random, delimited, 40), size)
		sameWhereverCut(t, jsonLines, randomString(random, jsonPieces, 30), size)
		sameWhereverCut(t, jsonArray, randomString(random, jsonPieces, 30), size)
	}
}

func FuzzCSV(f *testing.F) {
	f.Add("a,\"['b']\"\n\"c\"\"\n\",{\"\"k\"\":1}\r\n", uint8(3), false)
	f.Add("a\\t\t\\N\n", uint8(3), true)
	f.Fuzz(func(t *testing.T, file string, size uint8, tabs bool) {
		sameWhereverCut(t, map[bool]convert.Options{false: csvFile, true: tsvFile}[tabs], file, int(size)+1)
	})
}

// fastRoom is how much input must follow a record for every fast loop to take it.
const fastRoom = 300

func TestPlainMembersAreReadAsOthersAre(t *testing.T) {
	random := rand.New(rand.NewPCG(12, 12))
	keys := []string{"a", "b", "A", "c", "é", `\u0061`, "", "thirteen_long", "fourteen_longer", strings.Repeat("k", 29), strings.Repeat("k", 30)}
	values := []string{`"x"`, `""`, `"é"`, `"\""`, "0", "-0.5", "12", "012", "1.", "1e3", "-", "true", "false", "null", "nulls", "[1]", `{"b":3}`, strings.Repeat("9", 24), "0." + strings.Repeat("1", 30)}
	spaces := []string{"", "", "", " ", " ", "\n", "  "}
	schema := table(nullable(text), nullable(text), nullable(text), nullable(text), nullable(text))
	schema.Fields[2].Name, schema.Fields[3].Name, schema.Fields[4].Name = keys[7], keys[9], keys[10]
	pick := func(list []string) string { return list[random.IntN(len(list))] }
	for _, ignoreExtra := range []bool{false, true} {
		plan := compile(t, schema, convert.Options{Format: convert.JSON, IgnoreExtra: ignoreExtra})
		roomy := plan.NewDecoder()
		for range 10000 {
			var members []string
			for range random.IntN(4) {
				members = append(members, fmt.Sprintf(`%s"%s":%s%s`, pick(spaces), pick(keys), pick(spaces), pick(values)))
			}
			record := "{" + strings.Join(members, ",") + "}\n"
			careful, fast := plan.NewDecoder().Decode([]byte(record)), roomy.Decode([]byte(record+strings.Repeat(" ", fastRoom)))
			if got, want := fmt.Sprint(fast.Lines, fast.ExtraValues, outcomes(fast, 1)), fmt.Sprint(careful.Lines, careful.ExtraValues, outcomes(careful, 1)); got != want {
				t.Fatalf("%q: got %s, want %s", record, got, want)
			}
		}
	}
}

// sameSyntax checks one record, which follows a good one so that there are guesses to go wrong.
func sameSyntax(t *testing.T, decoder *convert.Decoder, record string) {
	wrapped := `{"a":1,"b":` + record + `}`
	messages := messagesOf("", `{"a":1,"b":{"a":1,"b":2}}`, "", wrapped)
	messages.Data = append(messages.Data, strings.Repeat(`1},"`, fastRoom/4)[len(record)%4:]...)
	result, _ := decoder.DecodeMessages(messages)
	defer result.Block.Release()
	accepted := len(result.Rejects) == 0 || result.Rejects[0].Reason != "syntax" && result.Rejects[0].Reason != "limit"
	// A message may hold several objects.
	want, stream := true, json.NewDecoder(strings.NewReader(wrapped))
	for want && stream.InputOffset() < int64(len(wrapped)) {
		var value json.RawMessage
		want = stream.Decode(&value) == nil && value[0] == '{'
	}
	// A reject for a value hides whatever follows it in the message.
	if hidden := accepted && len(result.Rejects) > 0; accepted != want && !hidden {
		t.Fatalf("%q: accepted is %v, but the standard library says %v", wrapped, accepted, want)
	}
}

func syntaxDecoder(t testing.TB) *convert.Decoder {
	columns := map[string]convert.Source{"b": {Path: []string{"b", "b"}}}
	return compile(t, table(text, nullable(text)), convert.Options{Format: convert.JSON, IgnoreExtra: true, Columns: columns}).NewDecoder()
}

func TestJSONSyntaxIsTheStandardLibrarys(t *testing.T) {
	random, decoder := rand.New(rand.NewPCG(9, 9)), syntaxDecoder(t)
	for range 100000 {
		sameSyntax(t, decoder, randomString(random, jsonPieces, 7))
	}
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"a":"x\n","b":[1.5e3,{"k":null}]}`, uint8(5), false)
	f.Add("[\n{\n \"a\": 1\n},\n{\"b\":{\"k\":2}}]", uint8(2), true)
	decoder := syntaxDecoder(f)
	f.Fuzz(func(t *testing.T, file string, size uint8, array bool) {
		sameSyntax(t, decoder, file)
		sameWhereverCut(t, convert.Options{Format: convert.JSON, Array: array}, file+strings.Repeat("\n", fastRoom), int(size)+1)
		sameWhereverCut(t, convert.Options{Format: convert.JSON, Array: array}, file, int(size)+1)
	})
}
