package convert_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"millrace/batch"
	"millrace/convert"
	"millrace/sources"
)

var (
	integer = &batch.Type{Kind: batch.Int, Width: 8, Name: "Int64"}
	text    = &batch.Type{Kind: batch.String, Prefixed: true, Name: "String"}
	strict  = &batch.Type{Kind: batch.String, StrictText: true, MaxChars: 5, Name: "varchar(5)"}
	double  = &batch.Type{Kind: batch.Float, Width: 8, Name: "Float64"}
	money   = &batch.Type{Kind: batch.Decimal, Width: 8, Precision: 10, Scale: 2, Name: "Decimal(10, 2)"}
	millis  = &batch.Type{Kind: batch.Timestamp, Width: 8, Scale: 3, Min: -2208988800000, Max: 10413791999999, Zone: time.UTC}
)

func of(kind batch.Kind, elems ...*batch.Type) *batch.Type {
	return &batch.Type{Kind: kind, Elems: elems}
}

func nullable(t *batch.Type) *batch.Type { return of(batch.Nullable, t) }

// table names its columns a, b, c and so on.
func table(types ...*batch.Type) *batch.Schema {
	schema := &batch.Schema{}
	for i, t := range types {
		schema.Fields = append(schema.Fields, batch.Field{Name: string(rune('a' + i)), Type: t})
	}
	return schema
}

func compile(t testing.TB, schema *batch.Schema, options convert.Options) *convert.Plan {
	t.Helper()
	plan, err := convert.Compile(schema, options)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// values spells out a column.
func values(c *batch.Column) []string {
	var parts [][]string
	for i := range c.Children {
		parts = append(parts, values(&c.Children[i]))
	}
	out, texts, start := make([]string, c.Len), c.Strings(), uint64(0)
	for row := range out {
		switch kind := c.Type.Kind; {
		case kind.IsFixed():
			out[row] = fixedValue(c.Type, c.Data[row*c.Type.Width:][:c.Type.Width])
		case kind.IsString():
			out[row] = fmt.Sprintf("%q", texts.Next())
		case kind == batch.Nullable && c.Data[row] == 1, c.Type.NullIndex && c.Index(row) == 0,
			kind == batch.Variant && c.Data[row] == batch.NullMember:
			out[row] = "NULL"
		case kind == batch.Nullable:
			out[row] = parts[0][row]
		case kind == batch.LowCardinality:
			out[row] = parts[0][c.Index(row)]
		case kind == batch.Variant:
			out[row], parts[c.Data[row]] = parts[c.Data[row]][0], parts[c.Data[row]][1:]
		case kind == batch.Tuple:
			out[row] = "(" + strings.Join(across(parts, row), " ") + ")"
		default:
			var elements []string
			for ; start < c.Ends[row]; start++ {
				elements = append(elements, strings.Join(across(parts, int(start)), ":"))
			}
			out[row] = "[" + strings.Join(elements, " ") + "]"
		}
	}
	return out
}

func across(columns [][]string, row int) (cells []string) {
	for _, column := range columns {
		cells = append(cells, column[row])
	}
	return cells
}

func fixedValue(t *batch.Type, value []byte) string {
	if t.Width != 8 {
		return fmt.Sprintf("%x", value)
	}
	word := binary.LittleEndian.Uint64(value)
	switch t.Kind {
	case batch.Float:
		return fmt.Sprintf("%#v", math.Float64frombits(word))
	case batch.Timestamp:
		return time.UnixMilli(int64(word)).UTC().Format("2006-01-02T15:04:05.999")
	}
	return fmt.Sprint(int64(word))
}

// outcomes spells out each record of a result in order, as its row or its
// reason for rejection, after its place counted from first.
func outcomes(result convert.Result, first int) []string {
	block := result.Block
	defer block.Release()
	columns := make([][]string, len(block.Columns))
	for i := range columns {
		if columns[i] = values(&block.Columns[i]); len(columns[i]) != block.Rows() {
			panic(fmt.Sprint("column ", i, " has ", len(columns[i]), " values for ", block.Rows(), " rows"))
		}
		for row := range columns[i] {
			if why := block.Absences[i].At(row); why != batch.Given {
				columns[i][row] = map[batch.Absence]string{batch.Omitted: "omitted", batch.Defaulted: "default"}[why]
			}
		}
	}
	var out []string
	rejects := result.Rejects
	rejectsBefore := func(start uint32) {
		for ; len(rejects) > 0 && rejects[0].Origin.Start < start; rejects = rejects[1:] {
			out = append(out, fmt.Sprintf("%d !%s", first+int(rejects[0].Origin.Record), rejects[0].Reason))
		}
	}
	for row, origin := range block.Origins {
		rejectsBefore(origin.Start)
		cells := across(columns, row)
		if len(block.Deletes) > 0 && block.Deletes[row] {
			cells = append(cells, "delete")
		}
		out = append(out, fmt.Sprint(first+int(origin.Record), " ", strings.Join(cells, " ")))
	}
	rejectsBefore(math.MaxUint32)
	return out
}

// load decodes a file as a reader would that gets size bytes at a time.
func load(plan *convert.Plan, file string, size int) string {
	var out []string
	decoder, line, data := plan.NewDecoder(), 1, []byte(file)
	for have := size; len(data) > 0; have += size {
		cut := len(data)
		if have < len(data) {
			cut = plan.Cut(data[:have:have])
		}
		result := decoder.Decode(data[:cut:cut])
		out = append(out, outcomes(result, line)...)
		data, have, line = data[cut:], have-cut, line+result.Lines
	}
	return strings.Join(out, "; ")
}

// messagesOf packs values into a chunk. The value "tombstone" stands for null.
func messagesOf(keysAndValues ...string) *sources.Messages {
	m := &sources.Messages{Topic: "clicks", Partition: 3}
	add := func(s string) sources.Span {
		m.Data = append(m.Data, s...)
		return sources.Span{Start: uint32(len(m.Data) - len(s)), End: uint32(len(m.Data))}
	}
	m.Headers = []sources.Header{{Name: add("trace"), Value: add(`t"1`)}}
	for i := 0; i < len(keysAndValues); i += 2 {
		m.List = append(m.List, sources.Message{
			Offset: int64(100 + i/2), UnixMilli: 5, EndHeader: 1,
			Key: add(keysAndValues[i]), Value: add(keysAndValues[i+1]), NullValue: keysAndValues[i+1] == "tombstone",
		})
	}
	return m
}

func consume(t *testing.T, plan *convert.Plan, messages *sources.Messages) string {
	t.Helper()
	result, err := plan.NewDecoder().DecodeMessages(messages)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(outcomes(result, 0), "; ")
}
