package wire

import (
	"bytes"
	"encoding/hex"
	"net"
	"strings"
	"testing"
	"time"

	"millrace/batch"
	"millrace/sink/native/internal/chtype"
)

// A recording is a peer that says fixed bytes, and keeps or counts what it hears.
type recording struct {
	net.Conn
	says  *bytes.Reader
	heard func([]byte)
}

func (r recording) Read(p []byte) (int, error)  { return r.says.Read(p) }
func (r recording) SetDeadline(time.Time) error { return nil }
func (r recording) Close() error                { return nil }

func (r recording) Write(p []byte) (int, error) {
	if r.heard != nil {
		r.heard(p)
	}
	return len(p), nil
}

func unhex(t testing.TB, text string) []byte {
	data, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func newColumn(t testing.TB, name string, prefixed bool) *batch.Column {
	parsed, err := chtype.Parser{Prefixed: prefixed}.Parse(name)
	if err != nil {
		t.Fatal(err)
	}
	column := batch.NewColumn(parsed)
	return &column
}

func appendText(c *batch.Column, text string) {
	switch c.Type.Kind {
	case batch.Array:
		appendText(&c.Children[0], text)
		c.Len, c.Ends = c.Len+1, append(c.Ends, uint64(c.Children[0].Len))
	case batch.LowCardinality:
		c.SeedDictionary()
		c.AppendIndex(uint32(c.Children[0].Len))
		appendText(&c.Children[0], text)
	case batch.Variant:
		member := 0
		for c.Children[member].Type.Kind != batch.String {
			member++
		}
		c.Extend(1, 1)[0] = byte(member)
		appendText(&c.Children[member], text)
	default:
		c.AppendString([]byte(text))
	}
}

// The bytes are worked out from the format. Each column is two parts: "a", then its zero and "b".
func TestGoldenColumns(t *testing.T) {
	const zero, one, two, three = "0000000000000000 ", "0100000000000000 ", "0200000000000000 ", "0300000000000000 "
	const dictionary = "0006000000000000 0400000000000000 00 0161 00 0162 "
	for _, c := range []struct {
		name  string
		sized bool
		want  string
	}{
		{"String", false, "0161 00 0162"},
		{"String", true, one + one + two + "6162"},
		{"Array(String)", true, one + one + two + one + two + "6162"},
		{"LowCardinality(String)", true, one + dictionary + three + "01 02 03"},
		{"LowCardinality(Nullable(String))", false, one + dictionary + three + "01 00 03"},
		{"Array(LowCardinality(String))", false, one + one + one + two + dictionary + two + "01 03"},
		{"Variant(Int8, String)", false, zero + "01 ff 01 0161 0162"},
		{"Dynamic", false, three + "01 06537472696e67 00 01 00 0161 0162"},
		{"JSON", true, one + "0161 027b7d 0162"},
	} {
		parts := []*batch.Column{newColumn(t, c.name, !c.sized), newColumn(t, c.name, !c.sized)}
		appendText(parts[0], "a")
		parts[1].AppendZero()
		appendText(parts[1], "b")
		var got []byte
		e := encoder{sized: c.sized, w: &writer{drain: func(pieces [][]byte) error { got = bytes.Join(pieces, nil); return nil }}}
		e.prefix(parts)
		e.values(parts)
		if e.w.flush(); !bytes.Equal(got, unhex(t, c.want)) {
			t.Errorf("%s:\ngot  %x\nwant %s", c.name, got, c.want)
		}
	}
}

func TestGoldenEmptyBlock(t *testing.T) {
	const block = "010002ffffffff000000"
	for _, c := range []struct {
		compression Compression
		chunked     bool
		want        string
	}{
		{None, false, "02 00" + block},
		{None, true, "0c000000 02 00" + block + "00000000"},
		{ZSTD, false, "02 00 bb9489a1c169e900ecaff168956a6474 02 13000000 0a000000" + block},
	} {
		var got []byte
		conn := newConn(recording{heard: func(p []byte) { got = append(got, p...) }}, Options{Compression: c.compression})
		conn.socket.chunked = c.chunked
		if err := conn.send(func() { conn.writeData(&Data{}) }); err != nil || !bytes.Equal(got, unhex(t, c.want)) {
			t.Errorf("%+v: got %x, %v", c, got, err)
		}
	}
}

func TestBorrowedValuesReachTheSocketUncopied(t *testing.T) {
	values, column := make([]byte, 8<<10), newColumn(t, "UInt64", true)
	column.Borrow(values, len(values)/8)
	sent := 0
	conn := newConn(recording{heard: func(p []byte) {
		if &p[0] == &values[0] && len(p) == len(values) {
			sent++
		}
	}}, Options{})
	data := &Data{Rows: 2 * column.Len, Columns: []Column{{Parts: []*batch.Column{column, column}}}}
	if err := conn.send(func() { conn.writeData(data) }); err != nil || sent != 2 {
		t.Errorf("the socket got the column's own memory %d times of 2: %v", sent, err)
	}
}

const blockRows, blocks = 4096, 32

// sample is rows of a number, a string, a word from a few, and a list of such words.
func sample(t testing.TB) *Data {
	data := &Data{Rows: blockRows * blocks}
	for i, name := range []string{"UInt64", "String", "LowCardinality(String)", "Array(LowCardinality(String))"} {
		column := Column{Heading: Heading{Name: string(rune('a' + i)), Type: name}}
		for range blocks {
			part := newColumn(t, name, true)
			for row := range blockRows {
				appendSample(part, row)
			}
			column.Parts = append(column.Parts, part)
		}
		data.Columns = append(data.Columns, column)
	}
	return data
}

var words = []string{"view", "click", "scroll", "search", "add_to_cart", "purchase", "leave", "return", "share", "rate"}

const sentence = "https://shop.example.com/catalog/item?ref=0123456789abcdef"

func appendSample(c *batch.Column, row int) {
	switch c.Type.Kind {
	case batch.UInt:
		copy(c.Extend(1, 8), []byte{byte(row), byte(row >> 8), 0, 0, 0, 0, 0, 0})
	case batch.String:
		c.AppendString([]byte(sentence[:20+row%30]))
	case batch.LowCardinality:
		for c.Children[0].Len < len(words) {
			c.Children[0].AppendString([]byte(words[c.Children[0].Len]))
		}
		c.AppendIndex(uint32(row % len(words)))
	default:
		for i := range row % 4 {
			appendSample(&c.Children[0], i)
		}
		c.Len, c.Ends = c.Len+1, append(c.Ends, uint64(c.Children[0].Len))
	}
}

func BenchmarkEncode(b *testing.B) {
	data := sample(b)
	for name, compression := range map[string]Compression{"none": None, "lz4": LZ4, "zstd": ZSTD} {
		b.Run(name, func(b *testing.B) {
			var first []byte
			conn := newConn(recording{heard: func(p []byte) { first = append(first, p...) }}, Options{Compression: compression, Revision: 54488})
			send := func() { _ = conn.send(func() { conn.writeData(data) }) }
			send()
			size := 0
			conn.socket.Conn = recording{heard: func(p []byte) { size += len(p) }}
			b.ReportAllocs()
			for b.Loop() {
				size = 0
				if send(); size != len(first) {
					b.Fatalf("sent %d bytes, then %d", len(first), size)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*data.Rows), "ns/row")
		})
	}
}

func TestEncodingAllocatesNothing(t *testing.T) {
	data := sample(t)
	conn := newConn(recording{}, Options{Revision: 54488})
	write := func() { conn.writeData(data) }
	if allocations := testing.AllocsPerRun(3, func() { _ = conn.send(write) }); allocations > 0 {
		t.Errorf("%v allocations for %d rows", allocations, data.Rows)
	}
}
