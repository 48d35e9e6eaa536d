package sniff_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/sniff"
)

var types = map[string]*batch.Type{
	"int":   {Kind: batch.Int, Width: 8},
	"float": {Kind: batch.Float, Width: 8},
	"bool":  {Kind: batch.Bool, Width: 1},
	"date":  {Kind: batch.Date, Width: 4, Min: math.MinInt32, Max: math.MaxInt32},
	"":      {Kind: batch.String},
}

// table makes a schema from columns such as "id:int name". With none there is no table.
func table(columns string) *batch.Schema {
	if columns == "" {
		return nil
	}
	schema := &batch.Schema{}
	for column := range strings.FieldsSeq(columns) {
		name, kind, _ := strings.Cut(column, ":")
		schema.Fields = append(schema.Fields, batch.Field{Name: name, Type: &batch.Type{Kind: batch.Nullable, Elems: []*batch.Type{types[kind]}}})
	}
	return schema
}

const headSize = 4 << 10

type seeker struct{ *strings.Reader }

func (seeker) Close() error { return nil }

func fileOf(name, text string) sniff.File {
	return sniff.File{
		Name: name, Head: []byte(text[:min(len(text), headSize)]), Whole: len(text) <= headSize,
		Reopen: func() (io.ReadCloser, error) { return seeker{strings.NewReader(text)}, nil },
	}
}

// describe spells what a layout has beyond a CSV file with commas and no header.
func describe(layout sniff.Layout, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	o := layout.Options
	var words []string
	add := func(holds bool, word string) {
		if holds {
			words = append(words, word)
		}
	}
	add(o.Format == convert.JSON, "json")
	add(o.Array, "array")
	add(o.Delimiter != ',' && o.Delimiter != 0, strings.ReplaceAll(string(rune(o.Delimiter)), "\t", "tab"))
	add(o.Format == convert.TSV, "backslashes")
	add(o.Verbatim, "verbatim")
	add(o.BareCR, "cr")
	add(o.Trailing, "trailing")
	add(o.Header != nil, "["+strings.Join(o.Header, "/")+"]")
	add(layout.Lines > 0, fmt.Sprint("skip", layout.Lines))
	add(o.Values.DecimalComma, "comma")
	add(o.Values.Grouped, "grouped")
	add(o.Values.UnsureMark, "unsure")
	add(o.Values.DateOrder == convert.DayFirst, "dmy")
	add(o.Values.DateOrder == convert.MonthFirst, "mdy")
	add(len(layout.Notes) > 0, "noted")
	return strings.Join(words, " ")
}

const (
	pair   = "id:int name"
	priced = "id:int price:float"
	dated  = "id:int day:date"
)

// In each case, want is the layout, or phrases of the error between bars after a "!".
var cases = []struct{ name, file, columns, text, want string }{
	{"JSON lines by content", "x", pair, `{"id":1}`, "json"},
	{"JSON array after a mark", "x.txt", pair, "\ufeff [\n {\"id\":1}]", "json array"},
	{"brackets that are no JSON", "x", "[id]:int [name]", "[id],[name]\n1,a\n", "[[id]/[name]] skip1"},
	{"JSON dates", "x.json", dated, `{"day":"03\/04\/2026"}{"day":null}{"day":"03/14/2026"}`, "json mdy"},
	{"JSON dates in doubt", "x.json", dated, "{\"id\":1}\n{\"day\":\"03/04/2026\"}", `!line 2: "03/04/2026"|--date-order`},

	{"semicolons", "x.csv", pair, "ID;Name\n1;a, b\n2;c, d\n", "; [ID/Name] skip1 unsure"},
	{"semicolons with no header", "x.csv", pair, "1;a, b\n2;c, d\n", "; unsure"},
	{"semicolons in values", "x.csv", pair, "1,a;b\n2,c;d\n", ""},
	{"bars in values", "x.csv", "", "id,tags\n1,a|b|c\n2,d|e|f\n", "[id/tags] skip1"},
	{"bars with a trailing one", "x.tbl", pair, "1|a, b|\n2|c|\n", "| trailing"},
	{"commas named as tabs", "x.tsv", pair, "id,name\n1,a\n", "[id/name] skip1"},
	{"Excel's separator line", "x.csv", pair, "sep=:\r\nid:name\r\n1:a\r\n", ": [id/name] skip2"},
	{"old Mac lines", "x.csv", pair, "id,name\r1,\"a\nb\"\r2,c\r", "cr [id/name] skip1"},
	{"a return in quotes", "x.csv", pair, "1,\"a\rb\"\n2,c", ""},
	{"a lone column with commas", "x.csv", "price:float", "price\n1,5\n2,25\n", "tab [price] skip1 comma grouped"},
	{"a lone column with commas and no table", "x.csv", "", "price\n1,5\n2,25\n", "tab [price] skip1 comma grouped"},
	{"a lone column with semicolons", "x.csv", "name", "name\na;b\nc;d\n", "[name] skip1"},
	{"a lone column with semicolons and no table", "x.csv", "", "name\na;b\nc;d\ne;f\n", "[name] skip1 noted"},
	{"more fields than a lone column", "x.csv", "name", "1,a\n2,b\n", ""},

	{"a dump", "x.tsv", pair, "1\t\\N\n2\ta\\tb\n", "tab backslashes"},
	{"a dump with quotes as text", "x.tsv", pair, "1\t\\N\n2\t\"Heroes\"\n3\tb\n", "tab backslashes"},
	{"a dump with a path", "x.tsv", pair, "1\tC:\\\\temp\\\\new\n", "tab backslashes"},
	{"likely escapes", "x.tsv", pair, "1\ta\\nb\n", "tab backslashes noted"},
	{"a path of valid escapes", "x.tsv", pair, "1\tC:\\temp\\new\n", "tab"},
	{"a path among words", "x.tsv", pair, "1\tsee C:\\temp\n", "tab"},
	{"a path or a dump", "x.tsv", pair, "1\t\\N\n2\tA:\\nyes\n", "!line 2|--escapes"},
	{"a network path", "x.tsv", pair, "1\t\\\\files\\share\n", "tab"},
	{"a network path of valid escapes", "x.tsv", pair, "1\t\\\\nas\\temp\n", "!--escapes"},
	{"a path and quotes as text", "x.tsv", pair, "1\tdocs\\Old\n2\t\"Weird\" Al\n", "tab verbatim"},
	{"a path that ends a line", "x.tsv", pair, "1\tdocs\\\n2\tb\n", "tab"},
	{"a path or escapes", "x.tsv", pair, "1\tx\n2\tdocs\\file\n", `!line 2: "docs\\file"|--escapes`},
	{"a spreadsheet", "x.txt", pair, "1\t\"a\nb\"\n2\t\"say \"\"hi\"\"\"\n", "tab"},
	{"a spreadsheet's commas", "x.txt", pair, "1\t\"a, b\"\n2\tc\n", "tab noted"},
	{"every text quoted", "x.tsv", pair, "\"id\"\t\"name\"\n1\t\"a\"\n", "tab [id/name] skip1 noted"},
	{"ditto marks", "x.tsv", pair, "1\ta\n2\t\"\n3\t\"\n", "tab backslashes"},
	{"quotes or a dump", "x.tsv", pair, "1\t\"a\"\n2\t\\N\n", "!--escapes"},
	{"a path far down", "x.tsv", pair, strings.Repeat("1\ta\n", 99999) + "2\tC:\\temp\n", "tab"},
	{"a path far below a likely escape", "x.tsv", pair, "1\tdir\\new\n" + strings.Repeat("1\ta\n", 9999) + "2\tdir\\Old\n", "tab"},
	{"a path far below a network path", "x.tsv", pair, "1\tsee \\\\host\n" + strings.Repeat("1\ta\n", 99) + "2\tdir\\Old\n", "tab"},

	{"titles", "x.csv", pair, "Sales, by month\n\n,\nid,name\n1,a\n", "[id/name] skip4 noted"},
	{"a title that is a column's name", "x.csv", pair, "Name\nid,name\n1,a\n", "[id/name] skip2 noted"},
	{"titles with values", "x.csv", "a:int b c d", "Made,2024-01-01,,\na,b,c,d\n1,x,y,z\n", "[a/b/c/d] skip2 noted"},
	{"titles and no table", "x.csv", "", "Sales;;\n\nid;a;b\n1;x;y\n2;x;y\n", "; [id/a/b] skip3 unsure noted"},
	{"a bare title and no table", "x.csv", "", "Sales\nid;name\n1;x\n2;y\n", "; [id/name] skip2 unsure noted"},
	{"records above a header", "x.csv", pair, "1,a\nid,name\n2,b\n", "!line 1|header on line 2|--header"},
	{"short records above a header", "x.csv", pair, "1,\nid,name\n2,b\n", "!--header"},
	{"records of words above a header", "x.csv", "key value", "a,b\nkey,value\nc,d\n", "!line 1|--header"},
	{"a header in another encoding", "x.csv", "a b", "b,\xe4\nx,y\n", "!line 1|--encoding|--header no"},
	{"a record in another encoding", "x.csv", pair, "1,\xe4\n2,y\n", ""},
	{"UTF-16 with no mark", "x.csv", "", "i\x00d\x00\n\x001\x00\n\x00", "!--encoding"},
	{"a name among values", "x.csv", pair, "1,name\n2,b\n", ""},
	{"a lone column's name further down", "x.csv", "word", "apple\nword\nzebra\n", "noted"},
	{"names that the table lacks", "x.csv", pair, "Code,Full Label\n7,x\n", `!line 1: "Code,Full Label"|id, name|--header no`},
	{"a first row of words", "x.csv", "a b", "Ann,Oslo\nBo,Rome\n", "!line 1|--header yes or --header no"},
	{"a first row of words that recur", "x.csv", "a b", "Ann,Oslo\nBo,Oslo\n", ""},
	{"a first row that fits", "x.csv", "ok:bool b", "yes,Oslo\nno,Rome\n", ""},
	{"a lone name that is nearly right", "x.csv", "name", "Full Name\nAnn\n", "!--header no"},
	{"foreign names with a year", "x.csv", "place n:int", "Country,2020\nChad,5\nPeru,7\n", "!--header"},
	{"a trailing separator", "x.csv", pair, "id,name,\n1,a,\n", "[id/name/] skip1"},
	{"one on records only", "x.csv", pair, "id,name\n1,a,\n", "[id/name/] skip1"},
	{"one on the header only", "x.csv", pair, "id,name,\n1,a\n", "[id/name] skip1"},
	{"an empty last column", "x.csv", pair, "1,\n2,\n", ""},
	{"unnamed columns", "x.csv", "", ",a,,b\n0,x,,y\n1,x,,y\n", "[column_1/a//b] skip1 noted"},
	{"numbers and no table", "x.csv", "", "0.25\n12.5\n3.5\n", "[column_1] grouped"},
	{"years as names", "x.csv", "", "land,2019,2020\nChad,1,2\n", "[land/2019/2020] skip1"},
	{"years as values", "x.csv", "", "Chad,2019,2020\nPeru,2001,2002\n", "[column_1/column_2/column_3]"},
	{"a word above numbers", "x.csv", "", "none,5\n1,6\n2,7\n", "!--header"},
	{"sparse records and no table", "x.csv", "", "Ann,,\nBo,x,y\nCy,x,y\n", "!line 1|--header"},

	{"decimal commas", "x.csv", priced, "1;1.234\n2;0,5\n", "; comma grouped"},
	{"quoted groups", "x.csv", priced, "1,\"1,234\"\n2,0.5\n", "grouped"},
	{"groups in an integer", "x.csv", priced, "\"1,234\",2\n", "grouped"},
	{"a comma in doubt", "x.csv", priced, "1,2\n2,\"1,234\"\n", `!line 2: "1,234"|--decimal-mark`},
	{"a comma in doubt below a point", "x.csv", priced, "1,1.234\n2,\"1,234\"\n", `!--decimal-mark`},
	{"a point in doubt", "x.csv", priced, "1;1.234\n", `!line 1: "1.234"|--decimal-mark`},
	{"a point among commas", "x.csv", priced, "1,1.234\n", ""},
	{"both marks", "x.csv", priced, "1;1,5\n2;2,5\n3;3.5\n", "; comma"},
	{"both marks and a doubt", "x.csv", priced, "1;1,5\n2;2.5\n3;3.500\n", `!line 3: "3.500"|--decimal-mark`},
	{"a stray comma among points", "x.csv", priced, "1,1.234\n2,2.345\n3,\"1,5\"\n", `!--decimal-mark`},
	{"a comma far below points", "x.tsv", priced, strings.Repeat("1\t1.234\n", 9999) + "2\t1,5\n", "!line 1|--decimal-mark"},
	{"a fraction in an integer", "x.csv", priced, "\"1,5\",1.234\n", ""},
	{"commas in text", "x.csv", "id:int name price:float", "1;1,5;2.5\n", "; grouped"},
	{"a decimal comma far down", "x.csv", priced, strings.Repeat("1;2\n", 99999) + "2;2,5\n", "; comma grouped"},

	{"the day first", "x.csv", dated, "1,03/04/2026\n2,13/04/2026\n", "dmy"},
	{"dots", "x.csv", dated, "1,03.04.2026\n", "dmy"},
	{"dots with the month first", "x.csv", dated, "1,03.04.2026\n2,03.14.2026\n", "!--date-order"},
	{"no order", "x.csv", dated, "1,04/04/2026\n2,03/04/2026\n", `!line 2: "03/04/2026"|--date-order`},
	{"both orders", "x.csv", dated, strings.Repeat("1,13/04/2026\n", 9) + "2,04/13/2026\n", `!line 1: "13/04/2026"|line 10: "04/13/2026"`},
	{"dates in text", "x.csv", pair, "1,03/04/2026\n", ""},
	{"an order far down", "x.csv", dated, strings.Repeat("1,01/02/2026\n", 50000) + "2,01/13/2026\n", "mdy"},
	{"an order far below dates that need none", "x.csv", dated, strings.Repeat("1,01/01/2026\n", 5000) + "1,01/02/2026\n2,01/13/2026\n", "mdy"},
	{"an order below nulls", "x.csv", dated, strings.Repeat("1,\n", 500) + "1,01/02/2026\n2,01/13/2026\n", "mdy"},
}

func TestDetect(t *testing.T) {
	for _, tc := range cases {
		got := describe(sniff.Detect(fileOf(tc.file, tc.text), table(tc.columns), sniff.Given{}))
		ok := got == tc.want
		if phrases, fails := strings.CutPrefix(tc.want, "!"); fails {
			ok = strings.HasPrefix(got, "error")
			for phrase := range strings.SplitSeq(phrases, "|") {
				ok = ok && strings.Contains(got, phrase)
			}
		}
		if !ok {
			t.Errorf("%s:\n got %s\nwant %s", tc.name, got, tc.want)
		}
	}
}

func TestWhatIsGivenWins(t *testing.T) {
	for _, tc := range []struct {
		given      sniff.Given
		text, want string
	}{
		{sniff.Given{Header: sniff.NoHeader}, "id,name\n", ""},
		{sniff.Given{Header: sniff.HasHeader}, "1,2\n3,4\n", "[1/2] skip1"},
		{sniff.Given{Options: convert.Options{Header: []string{"name", "id"}}}, "a,1\n", "[name/id]"},
		{sniff.Given{Options: convert.Options{Header: []string{"name", "id"}}, Header: sniff.HasHeader}, "x,y\na,1\n", "[name/id] skip1"},
		{sniff.Given{Options: convert.Options{Delimiter: ' '}}, "1 a,b\n", " "},
		{sniff.Given{Options: convert.Options{Format: convert.CSV}}, "1\ta\\tb\n", "tab"},
		{sniff.Given{Options: convert.Options{Format: convert.TSV, Delimiter: '|'}}, "1|a\\|b\n2|\\N\n", "| backslashes"},
		{sniff.Given{SkipLines: 2}, "1,a\n2,b\nid;name\n", "; [id/name] skip3 unsure"},
		{sniff.Given{Header: sniff.HasHeader}, "1,a\nid,name\n", "[id/name] skip2 noted"},
		{sniff.Given{Escapes: sniff.NoEscapes}, "1,\"a\n2,b\n", "verbatim"},
		{sniff.Given{Options: convert.Options{Values: convert.Values{Grouped: true}}}, "1.000;a\n", "; grouped"},
		{sniff.Given{Options: convert.Options{Columns: map[string]convert.Source{"id": {Path: []string{"Code"}}}}}, "code\n7\n", "[code] skip1"},
	} {
		if got := describe(sniff.Detect(fileOf("x", tc.text), table(pair), tc.given)); got != tc.want {
			t.Errorf("%+v, %q:\n got %s\nwant %s", tc.given, tc.text, got, tc.want)
		}
	}
}

func TestPlainFileIsSettledByItsHead(t *testing.T) {
	file := fileOf("x.csv", "id,price,day,name\n"+strings.Repeat("1,2.5,2024-01-15,\"a, b\"\n", 1000))
	file.Reopen = func() (io.ReadCloser, error) { return nil, errors.New("read again") }
	if _, err := sniff.Detect(file, table("id:int price:float day:date name"), sniff.Given{}); err != nil {
		t.Fatal(err)
	}
}

func TestLongFirstRecordNeedsALongerHead(t *testing.T) {
	_, err := sniff.Detect(fileOf("x.csv", "id,name\n1,"+strings.Repeat("x", headSize)), table(pair), sniff.Given{})
	if !errors.Is(err, sniff.ErrShortHead) {
		t.Fatal(err)
	}
}

func FuzzDetect(f *testing.F) {
	for i, tc := range cases {
		f.Add([]byte(tc.text[:min(len(tc.text), 200)]), uint8(i))
	}
	f.Add([]byte(`{"a":[1,[2],{"b":null}],"c":"\u00e9"}`), uint8(3))
	f.Fuzz(func(t *testing.T, text []byte, choice uint8) {
		file := sniff.File{Name: []string{"x", "x.tsv"}[choice>>2&1], Head: text, Whole: true}
		if choice&8 != 0 {
			file.Head, file.Whole = text[:len(text)/2], false
			file.Reopen = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(text)), nil }
		}
		layout, err := sniff.Detect(file, table([]string{pair, "price:float day:date", "name", ""}[choice&3]), sniff.Given{Header: sniff.Header(choice >> 4 % 3)})
		if err != nil {
			return
		}
		if layout.Start > len(file.Head) {
			t.Fatalf("the records start at %d of %d", layout.Start, len(file.Head))
		}
		inference := sniff.NewInference(convert.Values{}, sniff.ClickHouse)
		if err := inference.AddFile(file, layout); err != nil && !strings.Contains(err.Error(), "two fields") {
			t.Fatal(err)
		}
		inference.Columns()
	})
}

func BenchmarkDetect(b *testing.B) {
	file := fileOf("x.csv", "id,price,day,name\n"+strings.Repeat("1,2.5,2024-01-15,\"a, b\"\n", 100))
	schema := table("id:int price:float day:date name")
	b.ReportAllocs()
	for b.Loop() {
		if layout, err := sniff.Detect(file, schema, sniff.Given{}); err != nil || layout.Lines != 1 {
			b.Fatal(layout, err)
		}
	}
}
