package cast

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"millrace/batch"
	"millrace/convert/internal/kernel"
)

func sourceTypes() (types []*Type) {
	for _, width := range []int{1, 2, 4, 8} {
		types = append(types, &Type{Kind: Int, Width: width}, &Type{Kind: UInt, Width: width})
	}
	for _, width := range []int{4, 8, 16, 32} {
		for _, scale := range []int{-2, 0, 2, 20} {
			types = append(types, &Type{Kind: Decimal, Width: width, Scale: scale})
		}
	}
	for _, scale := range []int{0, 3, 9} {
		types = append(types, &Type{Kind: Timestamp, Width: 8, Scale: scale}, &Type{Kind: Timestamp, Width: 8, Scale: scale, Zone: time.UTC})
	}
	return append(types, &Type{Kind: Float, Width: 8}, &Type{Kind: Date, Width: 4}, &Type{Kind: Time, Width: 4}, &Type{Kind: Time, Width: 8, Scale: 9})
}

func columnTypes(t *testing.T) (types []*batch.Type) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for _, width := range []int{1, 2, 4, 8, 16, 32} {
		types = append(types, &batch.Type{Kind: batch.Int, Width: width}, &batch.Type{Kind: batch.UInt, Width: width})
	}
	for _, d := range [][3]int{{4, 9, 2}, {4, 1, 0}, {8, 18, 5}, {16, 30, 2}, {16, 38, 20}, {32, 76, 2}} {
		types = append(types, &batch.Type{Kind: batch.Decimal, Width: d[0], Precision: d[1], Scale: d[2]})
	}
	return append(types,
		&batch.Type{Kind: batch.Bool, Width: 1}, &batch.Type{Kind: batch.Float, Width: 4}, &batch.Type{Kind: batch.Float, Width: 8},
		&batch.Type{Kind: batch.Date, Width: 2, Max: math.MaxUint16}, &batch.Type{Kind: batch.Date, Width: 4, Min: -25567, Max: 120529},
		&batch.Type{Kind: batch.Timestamp, Width: 4, Max: math.MaxUint32, Zone: time.UTC},
		&batch.Type{Kind: batch.Timestamp, Width: 8, Scale: 3, Min: -2208988800000, Max: 10413791999999, Zone: berlin},
		&batch.Type{Kind: batch.Timestamp, Width: 8, Scale: 9, Min: -2208988800e9, Max: math.MaxInt64},
		&batch.Type{Kind: batch.Time, Width: 4, Min: -3599999, Max: 3599999}, &batch.Type{Kind: batch.Time, Width: 8, Scale: 6, Max: 86400e6},
	)
}

// randomVector favours the numbers beside powers of two and ten, where ranges end.
func randomVector(r *rand.Rand, t *Type, rows int) *Vector {
	v := &Vector{Type: t, Len: rows}
	for range rows {
		n := []int64{1 << r.IntN(64), powersOfTen[r.IntN(19)], r.Int64() >> r.IntN(64), r.Int64N(8e9) * powersOfTen[r.IntN(10)], 86400e3 * r.Int64N(1e5)}[r.IntN(5)]
		n = (n + []int64{-1, 0, 0, 1}[r.IntN(4)]) * []int64{1, 1, -1}[r.IntN(3)]
		if t.Kind == Float {
			n = int64(math.Float64bits(float64(n) / math.Pow10(r.IntN(4))))
		}
		words := []int64{n, n >> 63, n >> 63, n >> 63}
		if r.IntN(8) == 0 {
			words[1+r.IntN(3)] = r.Int64() >> r.IntN(64)
		}
		value, _ := binary.Append(nil, binary.LittleEndian, words)
		v.Data = append(v.Data, value[:t.Width]...)
	}
	return v
}

// outcomes spells each row of a fixed-width column, with its note.
func outcomes(column *batch.Column, notes []kernel.Note) []string {
	rows := make([]string, column.Len)
	for i := range rows {
		rows[i] = fmt.Sprintf("%x", column.Data[i*column.Type.Width:][:column.Type.Width])
	}
	for _, note := range notes {
		if rows[note.Index] += fmt.Sprint(" note ", note.Kind); note.Kind == kernel.IsBad {
			rows[note.Index] = "bad"
		}
	}
	return rows
}

func TestLoopsAgreeWithText(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, from := range sourceTypes() {
		for _, to := range columnTypes(t) {
			spellings := &kernel.Spellings{EpochUnit: []time.Duration{0, 0, time.Second, time.Millisecond}[r.IntN(4)]}
			c, err := Compile(from, to, spellings)
			if err != nil {
				continue
			}
			v, got, want := randomVector(r, from, 400), batch.NewColumn(to), batch.NewColumn(to)
			gotRows := outcomes(&got, c.Run(v, &got, nil))
			wantRows := outcomes(&want, compiler{spellings, spellings}.text(from, to).fill(v, &want, nil))
			for i := range v.Len {
				// Only between two floats does the binary value count, and not its shortest text.
				if gotRows[i] != wantRows[i] && (from.Kind != Float || to.Kind != batch.Float) {
					t.Errorf("%s %s as %+v: got %s, but its text gives %s", from, AppendText(nil, v, i), *to, gotRows[i], wantRows[i])
					break
				}
			}
		}
	}
}

func TestDictionariesAndStatesChangeNoValue(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	from, to := &Type{Kind: Decimal, Width: 16, Scale: 3}, &batch.Type{Kind: batch.Decimal, Width: 4, Precision: 9, Scale: 2}
	plain, _ := Compile(from, to, &kernel.Spellings{})
	lowType := &batch.Type{Kind: batch.LowCardinality, Elems: []*batch.Type{to}}
	low, _ := Compile(from, lowType, &kernel.Spellings{})
	for _, entries := range []int{3, 300, 70000} { // shorter and longer than the rows, with indexes of each width
		for _, rows := range []int{100, 80000} {
			dictionary, column := randomVector(r, from, entries), batch.NewColumn(to)
			byEntry := outcomes(&column, plain.Run(dictionary, &column, nil))
			v, want := dictionary.pick(make([]uint32, rows), make([]State, rows)), make([]string, rows)
			for i := range rows {
				v.Indexes[i], v.States[i] = r.Uint32N(uint32(entries)), State(max(r.IntN(8)-5, 0))
				if want[i] = byEntry[v.Indexes[i]]; v.States[i] != Given {
					v.Indexes[i], want[i] = math.MaxUint32, fmt.Sprint("00000000 note ", map[State]kernel.NoteKind{IsNull: kernel.IsNull, IsAbsent: kernel.IsAbsent}[v.States[i]])
				}
			}
			column.Reset()
			if got := outcomes(&column, plain.Run(&v, &column, nil)); !slices.Equal(got, want) {
				t.Errorf("%d rows of %d entries differ in a plain column", rows, entries)
			}
			indexed := batch.NewColumn(lowType)
			notes := low.Run(&v, &indexed, nil)
			for i := range rows {
				copy(column.Data[4*i:][:4], indexed.Children[0].Data[4*indexed.Index(i):])
			}
			if !slices.Equal(outcomes(&column, notes), want) {
				t.Errorf("%d rows of %d entries differ in a LowCardinality column", rows, entries)
			}
		}
	}
}

func TestText(t *testing.T) {
	for _, c := range []struct {
		typ         Type
		value, want string
	}{
		{Type{Kind: Float, Width: 2}, "\x00\xbe", "-1.5"},
		{Type{Kind: Float, Width: 2}, "\x01\x00", "5.9604645e-08"},
		{Type{Kind: Float, Width: 2}, "\x00\x7c", "Infinity"},
		{Type{Kind: Decimal, Width: 4, Scale: 3}, "\xfb\xff\xff\xff", "-0.005"},
		{Type{Kind: Decimal, Width: 4, Scale: -2}, "\x07\x00\x00\x00", "700"},
		{Type{Kind: Decimal, Width: 16}, string(make([]byte, 15)) + "\x80", "-170141183460469231731687303715884105728"},
		{Type{Kind: Timestamp, Width: 12, Zone: time.UTC}, string(make([]byte, 8)) + "\x2c\xfe\x51\x00", "9999-12-31T00:00:00Z"},
		{Type{Kind: Timestamp, Width: 8, Scale: 3}, "\xff\xff\xff\xff\xff\xff\xff\xff", "1969-12-31T23:59:59.999"},
		{Type{Kind: Duration, Width: 8, Scale: 3}, "\x24\xfa\xff\xff\xff\xff\xff\xff", "PT-1.500S"},
	} {
		if got := AppendText(nil, &Vector{Type: &c.typ, Len: 1, Data: []byte(c.value)}, 0); string(got) != c.want {
			t.Errorf("%s %x is %s, want %s", &c.typ, c.value, got, c.want)
		}
	}
}

func FuzzGeometry(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x02\x00\x00\x00\x01\x3f\xf0\x00\x00\x00\x00\x00\x00\x40\x00\x00\x00\x00\x00\x00\x00"), uint8(wkbLine))
	f.Fuzz(func(t *testing.T, value []byte, kind uint8) {
		v := &Vector{Type: &Type{Kind: Binary}, Len: 1, Data: value, Spans: []Span{{Size: uint32(len(value))}}}
		text := spellGeometry(max(uint32(kind)%(wkbPolygons+1), wkbPoint))(nil, v, 0)
		if !bytes.Equal(text, value) && (text[0] != '[' || bytes.Count(text, []byte("[")) != bytes.Count(text, []byte("]"))) {
			t.Errorf("%x is spelled %s", value, text)
		}
	})
}
