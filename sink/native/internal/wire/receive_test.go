package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"reflect"
	"slices"
	"testing"
	"time"

	"millrace/internal/testserver"
	"millrace/internal/testserver/chtest"
)

type tap struct {
	net.Conn
	tape io.Writer
}

func (t tap) Read(p []byte) (int, error) { return io.TeeReader(t.Conn, t.tape).Read(p) }

type deaf struct{}

func (deaf) Log(int, string, string) {}
func (deaf) Progress(_, _ uint64)    {}
func (deaf) Event(string, int64)     {}

var chatty = Query{
	SQL:      "SELECT toString(number), arrayJoin([1, NULL]) FROM numbers(2)",
	Settings: []Setting{{Name: "send_logs_level", Value: "debug"}}, Observer: deaf{},
}

func session(t testing.TB, peer net.Conn, compression Compression) ([][]string, error) {
	conn, err := Connect(t.Context(), peer, Options{User: "default", Compression: compression, Timeout: time.Minute})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Select(t.Context(), chatty, nil)
}

// record returns all that a real server says in a session.
func record(t testing.TB, compression Compression) []byte {
	raw, err := net.Dial("tcp", chtest.Shared(t).Addr)
	testserver.Check(t, err)
	var tape bytes.Buffer
	rows, err := session(t, tap{raw, &tape}, compression)
	if want := [][]string{{"0", "1"}, {"0", Null}, {"1", "1"}, {"1", Null}}; err != nil || !reflect.DeepEqual(rows, want) {
		t.Fatalf("got %q, %v", rows, err)
	}
	return tape.Bytes()
}

func TestEveryTruncationIsAnError(t *testing.T) {
	for _, compression := range []Compression{None, LZ4} {
		tape := record(t, compression)
		for size := range len(tape) + 1 {
			_, err := session(t, recording{says: bytes.NewReader(tape[:size])}, compression)
			if ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); ended != (size < len(tape)) || !ended && err != nil {
				t.Fatalf("%d bytes of %d: got %v", size, len(tape), err)
			}
		}
	}
}

func TestEveryFlippedByteOfAFrameIsAnError(t *testing.T) {
	for _, method := range []Compression{LZ4, ZSTD} {
		frame, err := makeFrame(nil, method, bytes.Repeat([]byte("plain"), 50))
		testserver.Check(t, err)
		for i := -1; i < len(frame); i++ {
			changed := bytes.Clone(frame)
			if i >= 0 {
				changed[i] ^= 0x10
			}
			r := reader{source: &unframer{in: &reader{source: bytes.NewReader(changed)}}}
			if r.bytes(250); (r.err == nil) != (i < 0) {
				t.Errorf("method %#x, byte %d: got %v", method, i, r.err)
			}
		}
	}
}

func FuzzServerPackets(f *testing.F) {
	const info, heading = "00 010002ffffffff00", "0163 06537472696e67"
	for _, seed := range []string{
		"01" + info + "01 01" + heading + "00 0178 05",                                 // a row
		"01" + info + "01 03" + heading + "0101 01 818080808080808040 0178 05",         // sparse
		"01" + info + "01 02" + heading + "0104 02 01 0000 01 0178 05",                 // replicated
		"0e" + info + "01 01 0474797065 05496e743634 00 0100000000000000",              // events
		"03 01020304050607 06 0102030405060708 0b 00 00 11 00 02 3c000000 000178 0000", // the rest
	} {
		f.Add(unhex(f, seed), uint8(82), false)
	}
	f.Add(unhex(f, "00 0143 1a 07 d8a903 00 03555443 00 01 00 00 00 0000000000000000 00 00 00"), uint8(82), false) // hello
	f.Add(unhex(f, "0c000000 0100 010002ffffffff000000 00000000"), uint8(86), true)
	f.Add([]byte("0000\x85\x00"), uint8(158), true)
	f.Fuzz(func(t *testing.T, says []byte, revision uint8, framed bool) {
		options := Options{Revision: OldestRevision + int(revision)}
		_, _ = Connect(t.Context(), recording{says: bytes.NewReader(says)}, options)
		if framed && revision%2 == 1 {
			options.Compression = LZ4
		}
		conn := newConn(recording{says: bytes.NewReader(says)}, options)
		if framed && revision%2 == 0 {
			conn.in.source = &unchunker{source: conn.in.source}
		}
		rows, err := conn.Select(t.Context(), Query{Observer: deaf{}}, nil)
		// A varint may have more bytes than it needs, which sets the top bit of its first.
		if err == nil && !slices.ContainsFunc(says, func(b byte) bool { return b&0x7f == serverEndOfStream }) {
			t.Errorf("%d rows and success from a stream with no end", len(rows))
		}
	})
}
