package convert_test

import (
	"errors"
	"strings"
	"testing"

	"millrace/convert"
	"millrace/convert/sniff"
)

func TestRecordsPastALimitAreRejectedAlone(t *testing.T) {
	long := strings.Repeat("x", convert.MaxRecord)
	deep := strings.Repeat("[", 10001) + strings.Repeat("]", 10001)
	for _, tc := range []struct {
		name      string
		format    convert.Format
		bad, good string
	}{
		{"long CSV", convert.CSV, long + "x", "y"},
		{"long JSON", convert.JSON, `{"a":"` + long + `"}`, `{"a":"y"}`},
		{"deep JSON", convert.JSON, `{"a":` + deep + `}`, `{"a":"y"}`},
	} {
		plan := compile(t, table(text), convert.Options{Format: tc.format})
		result := plan.NewDecoder().Decode([]byte(tc.bad + "\n" + tc.good + "\n"))
		if len(result.Rejects) != 1 || result.Rejects[0].Reason != "limit" || result.Block.Rows() != 1 {
			t.Errorf("%s: %d rejects and %d rows, want one of each and the reason limit", tc.name, len(result.Rejects), result.Block.Rows())
		}
	}
}

func TestLimitOnFields(t *testing.T) {
	for count, want := range map[int]error{convert.MaxFields: nil, convert.MaxFields + 1: convert.ErrTooManyFields} {
		names := strings.Split("a"+strings.Repeat(",z", count-1), ",")
		options := convert.Options{Format: convert.CSV, Header: names, IgnoreExtra: true}
		if _, err := convert.Compile(table(text), options); !errors.Is(err, want) {
			t.Errorf("a header of %d: %v", count, err)
		}
		mapping, err := convert.NewMapping(table(text), options)
		if err == nil {
			_, err = mapping.Bind(names)
		}
		if !errors.Is(err, want) {
			t.Errorf("a schema of %d: %v", count, err)
		}
	}

	line := []byte(strings.Repeat("1,", 1<<20) + "\n")
	if fields, size, _ := convert.Fields(line, convert.Options{Format: convert.CSV}); len(fields) != convert.MaxFields+1 || size != len(line) {
		t.Errorf("kept %d fields of %d bytes", len(fields), size)
	}
	if _, err := sniff.Detect(sniff.File{Name: "wide.csv", Head: line, Whole: true}, nil, sniff.Given{}); !errors.Is(err, convert.ErrTooManyFields) {
		t.Errorf("detecting: %v", err)
	}
}
