package convert

import (
	"slices"
	"strings"
	"testing"
)

func TestParseSource(t *testing.T) {
	for text, want := range map[string]Source{
		"@timestamp":     {Path: []string{"@timestamp"}},
		`k8s\.io.dc\:id`: {Path: []string{"k8s.io", "dc:id"}},
		"kafka:offset":   {Kind: FromOffset},
		"header:a.b":     {Kind: FromHeader, Text: "a.b"},
		"constant:":      {Kind: FromConstant},
	} {
		if got, err := ParseSource(text); err != nil || got.Kind != want.Kind || got.Text != want.Text || !slices.Equal(got.Path, want.Path) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "a..b", "kafka:ofset"} {
		if got, err := ParseSource(text); err == nil {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}

func FuzzParseSource(f *testing.F) {
	f.Add("kafka:key", `a.b\`)
	escape := strings.NewReplacer(`\`, `\\`, ".", `\.`, ":", `\:`).Replace
	f.Fuzz(func(t *testing.T, outer, inner string) {
		got, err := ParseSource(escape(outer) + "." + escape(inner))
		if outer != "" && inner != "" && !slices.Equal(got.Path, []string{outer, inner}) {
			t.Errorf("got %q, %v", got.Path, err)
		}
	})
}
