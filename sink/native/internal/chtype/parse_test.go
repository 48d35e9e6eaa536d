package chtype

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"millrace/batch"
)

var parser = Parser{Zone: time.UTC}

func TestParse(t *testing.T) {
	text := &batch.Type{Kind: batch.String, Name: "String"}
	for name, want := range map[string]batch.Type{
		"Decimal(19, 4)": {Kind: batch.Decimal, Width: 16, Precision: 19, Scale: 4},
		"DateTime64(9)":  {Kind: batch.Timestamp, Width: 8, Scale: 9, Min: -2208988800e9, Max: math.MaxInt64, Zone: time.UTC},
		"DateTime64(3)":  {Kind: batch.Timestamp, Width: 8, Scale: 3, Min: -2208988800e3, Max: 10413791999999, Zone: time.UTC},
		"Time64(1)":      {Kind: batch.Time, Width: 8, Scale: 1, Min: -35999999, Max: 35999999},
		`Enum8('a' = 1, 'b\'c,)\n' = -2)`: {
			Kind: batch.Enum, Width: 1, Numbered: true, Labels: []batch.Label{{Name: "b'c,)\n", Number: -2}, {Name: "a", Number: 1}},
		},
		"Tuple(`a (b` String, c String)": {Kind: batch.Tuple, Names: []string{"a (b", "c"}, Elems: []*batch.Type{text, text}},
		"LowCardinality(Nullable(String))": {
			Kind: batch.LowCardinality, NullIndex: true, Elems: []*batch.Type{{Kind: batch.String, Name: "String", Prefixed: true}},
		},
	} {
		want.Name = name
		if got, err := parser.Parse(name); err != nil || !reflect.DeepEqual(*got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestParseNamesWhatItCannotWrite(t *testing.T) {
	for name, want := range map[string]string{
		"Array(AggregateFunction(uniq, UInt8))": "type AggregateFunction(uniq, UInt8) cannot be written",
		"Map(String, QBit(Float32, 2))":         "type QBit(Float32, 2) cannot be written",
		"DateTime('Mars/Olympus')":              `"Mars/Olympus" is not known`,
		"Enum8('a' = 128)":                      "cannot be written",
		"Array(String":                          "malformed",
		strings.Repeat("Array(", 200) + "Int8" + strings.Repeat(")", 200): "more than 100 deep",
	} {
		if _, err := parser.Parse(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %q", name, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"Map(LowCardinality(String), Array(Nullable(Decimal(9, 2))))", `Enum16('a\x41''' = -1)`, "Nested(`a b` Dynamic, c Geometry)",
		"SimpleAggregateFunction(any, DateTime64(3, 'UTC'))", "Variant(JSON(a UInt8), FixedString(2), Tuple())",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		for _, quoted := range []string{Quote(name), QuoteName(name)} {
			if text, rest, ok := CutQuoted(quoted); !ok || text != name || rest != "" {
				t.Errorf("%s reads back as %q, then %q", quoted, text, rest)
			}
		}
		parsed, err := parser.Parse(name)
		if err != nil {
			return
		}
		column := batch.NewColumn(parsed)
		if column.AppendZero(); column.Len != 1 {
			t.Errorf("%q makes a column that cannot hold its zero", name)
		}
	})
}
