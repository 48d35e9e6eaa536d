// Package shredtest helps to test the formats that are built on package shred.
package shredtest

import (
	"slices"
	"testing"

	"millrace/batch"
	"millrace/convert"
	"millrace/sources"
)

// Text is the type of a column that takes any value.
var Text = &batch.Type{Kind: batch.String, Name: "String"}

// Messages packs values into a chunk.
func Messages(values ...[]byte) *sources.Messages {
	m := &sources.Messages{}
	for i, value := range values {
		start := len(m.Data)
		m.Data = append(m.Data, value...)
		m.List = append(m.List, sources.Message{Offset: int64(i), Value: sources.Span{Start: uint32(start), End: uint32(len(m.Data))}})
	}
	m.Data = slices.Clip(m.Data)
	return m
}

// AsJSON returns a decoder whose one column takes each record as JSON.
func AsJSON(t testing.TB, format convert.TypedFormat) convert.MessageDecoder {
	t.Helper()
	newDecoder, err := format.Compile(&batch.Schema{Fields: []batch.Field{{Name: "(all)", Type: Text}}},
		convert.Options{Columns: map[string]convert.Source{"(all)": {Kind: convert.FromRest}}})
	if err != nil {
		t.Fatal(err)
	}
	return newDecoder()
}

// Decode returns for each message the text in its row's columns, with spaces
// between, or else "!" and why it was rejected. Every column must be a Text.
func Decode(t testing.TB, decoder convert.MessageDecoder, values ...[]byte) []string {
	t.Helper()
	result, err := decoder.DecodeMessages(Messages(values...))
	if err != nil {
		t.Fatal(err)
	}
	block, outcomes := result.Block, make([]string, len(values))
	defer block.Release()
	if block.Rows()+len(result.Rejects) != len(values) {
		t.Fatalf("%d rows and %d rejects from %d messages", block.Rows(), len(result.Rejects), len(values))
	}
	for i := range block.Columns {
		texts := block.Columns[i].Strings()
		for row, origin := range block.Origins {
			text := string(texts.Next())
			if block.Absences[i].At(row) != batch.Given {
				text = "-"
			}
			if i > 0 {
				text = " " + text
			}
			outcomes[origin.Record] += text
		}
	}
	for _, reject := range result.Rejects {
		outcomes[reject.Origin.Record] = "!" + string(reject.Reason) + ": " + reject.Error()
	}
	return outcomes
}

// CheckIndependent fails unless a message, whatever it is, has no effect on a good one around it.
func CheckIndependent(t testing.TB, decoder convert.MessageDecoder, good, other []byte) {
	t.Helper()
	alone, otherAlone := Decode(t, decoder, good)[0], Decode(t, decoder, other)[0]
	if alone[0] == '!' {
		t.Fatalf("the good message is rejected: %s", alone)
	}
	got := Decode(t, decoder, other, good, other, other, good, other)
	if want := []string{otherAlone, alone, otherAlone, otherAlone, alone, otherAlone}; !slices.Equal(got, want) {
		t.Fatalf("with %x:\ngot  %q\nwant %q", other, got, want)
	}
}

// CheckAllocations fails if decoding a good message allocates.
func CheckAllocations(t *testing.T, decoder convert.MessageDecoder, good []byte) {
	t.Helper()
	const rows = 2000
	messages := Messages(slices.Repeat([][]byte{good}, rows)...)
	allocations := testing.AllocsPerRun(5, func() {
		result, err := decoder.DecodeMessages(messages)
		if err != nil || result.Block.Rows() != rows {
			t.Fatal(err, result.Rejects[:1])
		}
		result.Block.Release()
	})
	if allocations > rows/10 {
		t.Errorf("%v allocations for %d rows", allocations, rows)
	}
}
