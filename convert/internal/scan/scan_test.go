package scan

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// agree holds the vector code and its twins to a reading of one byte at a time.
func agree(t *testing.T, data []byte) {
	wanted := [4]byte{',', '\n', '"', 0}
	masks := Classify(nil, data, wanted)
	twin := make([]Masks, len(data)/BlockSize)
	classifyPortable(twin, data, wanted)
	if !slices.Equal(twin, masks[:len(twin)]) {
		t.Fatalf("Classify and its twin differ on %q", data)
	}
	for which, c := range wanted {
		var want []uint32
		for i := range data {
			if data[i] == c {
				want = append(want, uint32(i)+7)
			}
		}
		var column []uint64
		for _, m := range masks {
			column = append(column, m[which])
		}
		portable := make([]uint32, len(data))
		portable = portable[:positionsPortable(portable, column, 7)]
		if got := Positions(nil, column, 7); !slices.Equal(got, want) || !slices.Equal(portable, want) {
			t.Fatalf("%q in %q: got %v and %v from the twin, want %v", c, data, got, portable, want)
		}
	}
	var index Index
	index.Reset(data)
	twinStops := make([]byte, len(data)/BlockSize*8)
	if markStopsPortable(twinStops, data); !slices.Equal(twinStops, index.stops[:len(twinStops)]) {
		t.Fatalf("markStops and its twin differ on %q", data)
	}
	stringStop, stop := len(data), len(data)
	for i := len(data); i >= 0; i-- {
		if c := At(data, i); c == '"' || c == '\\' || c < ' ' {
			stringStop, stop = i, i
		} else if c >= 0x80 {
			stop = i
		}
		if StringStop(data, i) != stringStop || index.Stop(i) != stop {
			t.Fatalf("from %d in %q: got stops %d and %d, want %d and %d", i, data, StringStop(data, i), index.Stop(i), stringStop, stop)
		}
	}
}

func TestVectorCodeAgreesWithItsTwins(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const special = ",\n\"\x00\\\x1f \x80\xa2\xff"
	for range 2000 {
		data, oneIn := make([]byte, random.IntN(400)), 1+random.IntN(3)*random.IntN(100)
		alphabet := special[:1+random.IntN(len(special))]
		for i := range data {
			if data[i] = 'a'; random.IntN(oneIn) == 0 {
				data[i] = alphabet[random.IntN(len(alphabet))]
			}
		}
		agree(t, data)
	}
}

// escapesAgree reads text with and without the spare capacity that lets the vector code take it.
func escapesAgree(t *testing.T, text, after string) {
	roomy := []byte(text + after + strings.Repeat(" ", vectorSize))[:len(text)]
	for mark, table := range map[byte]*Escapes{'\\': &JSONEscapes, '"': {'"': '"'}, 'n': {'\n': 'x', 'n': 0x80}} {
		got, gotRest := table.AppendUnescaped([]byte("<"), roomy, mark)
		want, wantRest := table.AppendUnescaped([]byte("<"), slices.Clip(roomy), mark)
		if string(got) != string(want) || len(gotRest) != len(wantRest) {
			t.Fatalf("%q with mark %q: got %q and %q, want %q and %q", text, mark, got, gotRest, want, wantRest)
		}
	}
	var index Index
	quoted := []byte(`"` + text + `"` + after)
	end, escaped, ok := index.SkipString(quoted, 0)
	var value string
	decoder := json.NewDecoder(strings.NewReader(string(quoted)))
	if err := decoder.Decode(&value); ok != (err == nil) || ok && (end != int(decoder.InputOffset()) || escaped != slices.Contains(quoted[:end], '\\')) {
		t.Fatalf("%q: got end %d, escaped %v, ok %v, but the standard library gives %d, %v", quoted, end, escaped, ok, decoder.InputOffset(), err)
	}
}

func TestVectorEscapesAgreeWithTheirTwins(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 3))
	pieces := []string{"a", "n", "é", "0123456", `\\`, `\"`, `\n`, `\/`, `\t`, `\u00e9`, `""`, `\`, `"`, "\n", `\q`}
	text := func(most int) (s string) {
		for kinds, n := 1+random.IntN(len(pieces)), random.IntN(most); n > 0; n-- {
			s += pieces[random.IntN(kinds)]
		}
		return s
	}
	for range 30000 {
		escapesAgree(t, text(60), text(30))
	}
}

func FuzzEscapes(f *testing.F) {
	f.Add(strings.Repeat(`a\\\"\n""`, 9), `\`)
	f.Fuzz(escapesAgree)
}

func FuzzTwins(f *testing.F) {
	f.Add([]byte(strings.Repeat("a,\"b\\\"\n", 20)))
	f.Fuzz(agree)
}

func sameAsTheStandardLibrary(t *testing.T, data []byte) {
	// What follows in memory must not count, though the vector code reads it.
	data = append(slices.Clip(data), strings.Repeat("1],", BlockSize)[len(data)%3:]...)[:len(data)]
	if got, want := ValidJSON(data), json.Valid(data); got != want {
		t.Fatalf("ValidJSON(%.200q) = %v, but the standard library says %v", data, got, want)
	}
}

func TestArraysOfNumbersAreCheckedInFull(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	numbers := []string{"0", "7", "-0", "10", "-0.5", "100.001", "0.12345678901234567", "1e-5", "[1]", "[]", strings.Repeat("9", 63)}
	for range 100000 {
		text := []byte("[")
		for range 1 + random.IntN(20) {
			text = append(text, []string{"", "", " ", "  "}[random.IntN(4)]+numbers[random.IntN(1+random.IntN(len(numbers)))]+","...)
		}
		text[len(text)-1] = ']'
		for range random.IntN(3) {
			const damage = "0-., ]/:\xb1"
			text[random.IntN(len(text))] = damage[random.IntN(len(damage))]
		}
		sameAsTheStandardLibrary(t, text)
	}
}

func FuzzValidJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-0.5e+3,true,false,null,"\u00e9\n"],"b":{}}`, `01`, `1.`, `-`, `1e`, `[1,]`, `{"a"}`, "\"\t\"", `"\x"`, ``,
		strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth),
		strings.Repeat("[", MaxDepth+1) + strings.Repeat("]", MaxDepth+1),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(sameAsTheStandardLibrary)
}
