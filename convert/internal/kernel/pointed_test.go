package kernel

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// sameAsPortable reads the texts between commas as one run.
func sameAsPortable(t *testing.T, texts string) {
	data := []byte(strings.Repeat("7.", 20))
	var cells []Cell
	for text := range strings.SplitSeq(texts, ",") {
		cells = append(cells, Cell{uint32(len(data)), uint32(len(text)) | oneIf(len(cells)%3 == 0)*Quoted})
		data = append(append(data, text...), "-.9"[len(cells)%3])
	}
	data = Pad(data)
	var got, want pointedRun
	cells = cells[:min(len(cells), len(want))]
	took, should := got.read(data, cells, '.'), readPointed(want[:], data, cells, '.')
	if !slices.Equal(got[:took], want[:should]) {
		t.Fatalf("%q: got %v, but the portable loop gives %v", texts, got[:took], want[:should])
	}
}

func TestVectorNumbersAgreeWithTheirTwin(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	for range 50000 {
		texts, longest := make([]string, 1+random.IntN(12)), []int{2, 8, 9, 32}[random.IntN(4)]
		for i := range texts {
			text := []byte(randomNumber(random))
			if text = text[:min(len(text), 1+random.IntN(longest))]; random.IntN(12) == 0 {
				const damage = "-.,/:e \x00\x1d\x1e\xb0"
				text[random.IntN(len(text))] = damage[random.IntN(len(damage))]
			}
			texts[i] = string(text)
		}
		sameAsPortable(t, strings.Join(texts, ","))
	}
}

func FuzzVectorNumbers(f *testing.F) {
	f.Add("1,-2.5,.5,12345678,0.000012345678901234567,9999999999999999999")
	f.Fuzz(sameAsPortable)
}
