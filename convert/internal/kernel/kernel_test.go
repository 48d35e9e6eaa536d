package kernel

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
	_ "time/tzdata"

	"millrace/batch"
)

func fixedTypes(t testing.TB) []*batch.Type {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	types := []*batch.Type{
		{Kind: batch.Bool, Width: 1}, {Kind: batch.UUID, Width: 16}, {Kind: batch.IPv4, Width: 4},
		{Kind: batch.Float, Width: 4}, {Kind: batch.Float, Width: 8}, {Kind: batch.FixedString, Width: 2},
		{Kind: batch.Decimal, Width: 4, Precision: 9, Scale: 2}, {Kind: batch.Decimal, Width: 8, Precision: 18, Scale: 18},
		{Kind: batch.Decimal, Width: 16, Precision: 38, Scale: 10}, {Kind: batch.Decimal, Width: 32, Precision: 76, Scale: 25},
		{Kind: batch.Date, Width: 2, Max: math.MaxUint16}, {Kind: batch.Date, Width: 4, Min: -25567, Max: 120529},
		{Kind: batch.Timestamp, Width: 4, Max: math.MaxUint32, Zone: berlin},
		{Kind: batch.Timestamp, Width: 8, Scale: 3, Min: -2208988800000, Max: 10413791999999, Zone: time.UTC},
		{Kind: batch.Timestamp, Width: 8, Scale: 9, Min: -2208988800e9, Max: math.MaxInt64},
		{Kind: batch.Enum, Width: 1, Labels: []batch.Label{{Name: "true", Number: -3}, {Name: "NA", Number: 2}}},
	}
	for width := 1; width <= 32; width *= 2 {
		types = append(types, &batch.Type{Kind: batch.Int, Width: width}, &batch.Type{Kind: batch.UInt, Width: width})
	}
	return types
}

// run converts one text. With room around it, the fast loops may take it.
func run(k Kernel, typ *batch.Type, text string, roomy bool) ([]byte, NoteKind) {
	var room []byte
	if roomy {
		room = bytes.Repeat([]byte("1"), reach)
	}
	data := slices.Concat(room, []byte(text), room)
	column := batch.NewColumn(typ)
	for _, note := range k.Run(Input{Data: data, Dialect: CSV}, []Cell{{uint32(len(room)), uint32(len(text))}}, &column, nil) {
		return column.Data, note.Kind
	}
	return column.Data, None
}

func digits(random *rand.Rand, n int) string {
	text := make([]byte, n)
	for i := range text {
		text[i] = "0123456789990"[random.IntN(13)]
	}
	return string(text)
}

func randomNumber(random *rand.Rand) string {
	text := []string{"", "-"}[random.IntN(2)] + digits(random, 1+random.IntN(1+random.IntN(22)))
	if random.IntN(8) == 0 {
		text = "0"
	}
	if random.IntN(2) == 0 {
		text += "." + "0000000000"[:random.IntN(2)*random.IntN(11)] + digits(random, random.IntN(1+random.IntN(20)))
	}
	return text
}

func randomExponent(random *rand.Rand) string {
	return fmt.Sprintf([]string{"e%d", "E%+03d", "e%+d"}[random.IntN(3)], random.IntN(90)-45+random.IntN(2)*(random.IntN(600)-300))
}

func randomText(random *rand.Rand) string {
	when := time.Unix(random.Int64N(14e9)-3e9, random.Int64N(1e9)).In(time.FixedZone("", 1800*(random.IntN(40)-20)))
	layouts := []string{time.DateOnly, time.DateTime, time.RFC3339, time.RFC3339Nano, time.DateTime + ".000", time.DateTime + ".000000-07", "2006-01-02T15:04:05.0Z"}
	text := []byte([]string{
		randomNumber(random), randomNumber(random), when.Format(layouts[random.IntN(len(layouts))]),
		when.Format(layouts[random.IntN(len(layouts))]), fmt.Sprint(when.UnixNano() / int64(powersOfTen[3*random.IntN(4)])),
		fmt.Sprintf("%d.%d.%d.%d", random.IntN(300), random.IntN(300), random.IntN(30), random.IntN(260)),
		fmt.Sprintf("%08x-%04X-%04x-%04x-%012x", random.Uint32(), random.IntN(1<<16), random.IntN(1<<16), random.IntN(1<<16), random.Int64N(1<<48)),
		[]string{"true", "false", "True", "FALSE", "t", "f", "0", "1", "NA", `\N`, ""}[random.IntN(11)], randomNumber(random) + randomExponent(random),
	}[random.IntN(9)])
	if len(text) > 0 && random.IntN(3) == 0 {
		const damage = "0123456789-+.,:/ Tge\x00\x10\xb0\xff"
		text[random.IntN(len(text))] = damage[random.IntN(len(damage))]
	}
	return string(text)
}

func fastEqualsCareful(t *testing.T, k Kernel, typ *batch.Type, text string) {
	want, wantNote := run(k, typ, text, false)
	if got, note := run(k, typ, text, true); !bytes.Equal(got, want) || note != wantNote {
		t.Fatalf("%q as %+v: the fast loop gives %x (note %d), the careful routine %x (note %d)", text, *typ, got, note, want, wantNote)
	}
}

func TestFastLoopsAgreeWithCarefulRoutines(t *testing.T) {
	for i, typ := range fixedTypes(t) {
		random, k := rand.New(rand.NewPCG(3, uint64(i))), New(typ, &Spellings{})
		for range 10000 {
			fastEqualsCareful(t, k, typ, randomText(random))
		}
	}
}

func FuzzValues(f *testing.F) {
	random := rand.New(rand.NewPCG(4, 4))
	for range 30 {
		f.Add(randomText(random))
	}
	types := fixedTypes(f)
	var kernels []Kernel
	for _, typ := range types {
		kernels = append(kernels, New(typ, &Spellings{}))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for i, k := range kernels {
			if len(text) < reach {
				fastEqualsCareful(t, k, types[i], text)
			}
		}
	})
}

func TestFloatsAreTheNearest(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for _, width := range []int{4, 8} {
		typ := &batch.Type{Kind: batch.Float, Width: width}
		k := New(typ, &Spellings{})
		for i := range 100000 {
			text := randomNumber(random)
			if i%4 == 0 { // on or beside a tie between two floats
				text = fmt.Sprint(uint64(1)<<(24+random.IntN(39))+uint64(1)<<random.IntN(12), []string{"", ".0", ".0000001"}[random.IntN(3)])
			}
			if i%3 == 0 {
				text += randomExponent(random)
			}
			value, err := strconv.ParseFloat(text, 8*width)
			if err != nil {
				continue // too large, which other tests see refused
			}
			want := binary.LittleEndian.AppendUint64(nil, math.Float64bits(value))
			if width == 4 {
				want = binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(value)))
			}
			if got, _ := run(k, typ, text, true); !bytes.Equal(got, want) {
				t.Fatalf("%s in %d bytes: got %x, want %x", text, width, got, want)
			}
		}
	}
}

// A run takes the ways that a lone cell does not: exponents come and go along it.
func TestARunOfFloatsEqualsEachAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	for round := range 400 {
		typ := &batch.Type{Kind: batch.Float, Width: 4 << (round % 2)}
		k, column := New(typ, &Spellings{Exact: round%4 > 1}), batch.NewColumn(typ)
		var data, want []byte
		var cells []Cell
		var wantNotes []Note
		for i, oneIn := int32(0), 1+random.IntN(2)*random.IntN(300); i < 500; i++ {
			text := strconv.FormatFloat(random.NormFloat64(), 'f', random.IntN(20)-1, 64)
			if random.IntN(oneIn) == 0 {
				text = []string{randomText(random), text + randomExponent(random), fmt.Sprint(math.Float64frombits(random.Uint64()))}[random.IntN(3)]
			}
			cells, data = append(cells, Cell{uint32(len(data)), uint32(len(text))}), append(data, text...)
			value, note := run(k, typ, text, false)
			if want = append(want, value...); note != None {
				wantNotes = append(wantNotes, Note{Index: i, Kind: note})
			}
		}
		notes := k.Run(Input{Data: Pad(data), Dialect: CSV}, cells, &column, nil)
		if !bytes.Equal(column.Data, want) || !slices.EqualFunc(notes, wantNotes, func(a, b Note) bool { return a.Index == b.Index && a.Kind == b.Kind }) {
			t.Fatalf("round %d: the values or notes differ", round)
		}
	}
}

func TestExactNumbersAgreeWithBigArithmetic(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	for _, typ := range fixedTypes(t) {
		if typ.Kind != batch.Int && typ.Kind != batch.UInt && typ.Kind != batch.Decimal {
			continue
		}
		k := New(typ, &Spellings{})
		for range 3000 {
			text := randomNumber(random) + []string{"", "", fmt.Sprint("e", random.IntN(90)-20)}[random.IntN(3)]
			want, wantNote := exactly(text, typ)
			if got, note := run(k, typ, text, true); note != wantNote || note != IsBad && !bytes.Equal(got, want) {
				t.Fatalf("%s as %+v: got %x (note %d), want %x (note %d)", text, *typ, got, note, want, wantNote)
			}
		}
	}
}

func exactly(text string, typ *batch.Type) (stored []byte, note NoteKind) {
	pow := func(base, n int) *big.Int {
		return new(big.Int).Exp(big.NewInt(int64(base)), big.NewInt(int64(n)), nil)
	}
	value, _ := new(big.Rat).SetString(text)
	value.Mul(value, new(big.Rat).SetInt(pow(10, typ.Scale)))
	n, _ := new(big.Int).SetString(value.FloatString(0), 10) // rounds half away from zero
	low, high := new(big.Int), pow(2, 8*typ.Width)
	switch typ.Kind {
	case batch.Int:
		high = pow(2, 8*typ.Width-1)
		low.Neg(high)
	case batch.Decimal:
		high = pow(10, typ.Precision)
		low.Sub(big.NewInt(1), high)
	}
	if n.Cmp(low) < 0 || n.Cmp(high) >= 0 || !value.IsInt() && typ.Kind != batch.Decimal {
		return nil, IsBad
	}
	stored = n.Mod(n, pow(2, 8*typ.Width)).FillBytes(make([]byte, typ.Width))
	slices.Reverse(stored)
	return stored, roundedUnless(value.IsInt()).Kind
}

func TestLocalTimesAgreeWithTheTimePackage(t *testing.T) {
	for _, name := range []string{"Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		typ := &batch.Type{Kind: batch.Timestamp, Width: 4, Max: math.MaxUint32, Zone: zone}
		k := New(typ, &Spellings{})
		const start, end, step = 1293840000, 1356998400, 1800 // 2011 and 2012
		shown := map[string][]int64{}
		for instant := int64(start - 2*secondsPerDay); instant < end+2*secondsPerDay; instant += step {
			wall := time.Unix(instant, 0).In(zone).Format(time.DateTime)
			shown[wall] = append(shown[wall], instant)
		}
		for wall := int64(start); wall < end; wall += step {
			text := time.Unix(wall, 0).UTC().Format(time.DateTime)
			got, note := run(k, typ, text, true)
			want := shown[text]
			if note != []NoteKind{IsBad, None, Repeated}[len(want)] || len(want) > 0 && int64(binary.LittleEndian.Uint32(got)) != want[0] {
				t.Fatalf("%s in %s: got %d (note %d), want the first of %v", text, name, binary.LittleEndian.Uint32(got), note, want)
			}
		}
	}
}
