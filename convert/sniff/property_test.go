package sniff_test

import (
	"encoding/csv"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"millrace/convert"
	"millrace/convert/sniff"
)

var awkward = []string{
	"plain", "two words", "a, b", "a;b", "a|b", "a\tb", "a\nb", `say "hi"`, `"Heroes"`, `"Weird" Al`, `5" nail`, "it's",
	`C:\temp\new`, `dir\Old`, `\\host\share`, `end\`, "1,5", "name", "sep=;",
}

// write saves rows as CSV, or as a dump with backslash escapes if the separator is 0.
func write(rows [][]string, separator rune, crlf bool) string {
	var text strings.Builder
	if separator != 0 {
		w := csv.NewWriter(&text)
		w.Comma, w.UseCRLF = separator, crlf
		_ = w.WriteAll(rows) // a builder cannot fail
		return text.String()
	}
	escape := strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`)
	for _, row := range rows {
		text.WriteString(row[0] + "\t" + escape.Replace(row[1]) + "\t" + escape.Replace(row[2]) + "\n")
	}
	return text.String()
}

// Tiny files give the least evidence. Each must be read rightly, or else not in silence.
func TestNoFileIsMisreadInSilence(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const files = 20000
	doubts := 0
	for range files {
		var rows [][]string
		for id := range 1 + random.IntN(4) {
			rows = append(rows, []string{strconv.Itoa(id), awkward[random.IntN(len(awkward))], awkward[random.IntN(len(awkward))]})
		}
		saved := rows
		if random.IntN(2) == 0 {
			saved = slices.Concat([][]string{{"id", "name", "note"}}, rows)
		}
		text := write(saved, []rune{',', ';', '\t', '|', 0}[random.IntN(5)], random.IntN(2) == 0)
		layout, err := sniff.Detect(fileOf("x", text), table("id:int name note"), sniff.Given{})
		if err != nil || len(layout.Notes) > 0 {
			doubts++
			continue
		}
		var got [][]string
		for rest := []byte(text[layout.Start:]); len(rest) > 0; {
			fields, size, _ := convert.Fields(rest, layout.Options)
			got, rest = append(got, fields), rest[size:]
		}
		if !slices.EqualFunc(got, rows, func(a, b []string) bool {
			return slices.EqualFunc(a, b, func(a, b string) bool { return strings.ReplaceAll(a, "\r\n", "\n") == b })
		}) {
			t.Errorf("%q is read as %s: %q", text, describe(layout, nil), got)
		}
	}
	if doubts > files/20 {
		t.Errorf("%d of %d files got an error or a note", doubts, files)
	}
}
