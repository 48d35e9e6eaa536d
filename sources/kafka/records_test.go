package kafka

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/sources"
)

// An encoding is one way in which producers compress a batch.
type encoding struct {
	name     string
	codec    int16
	compress func([]byte) []byte
}

func through[W io.WriteCloser](open func(io.Writer) W) func([]byte) []byte {
	return func(data []byte) []byte {
		var out bytes.Buffer
		w := open(&out)
		if _, err := w.Write(data); err != nil || w.Close() != nil {
			panic("compressing into memory failed")
		}
		return out.Bytes()
	}
}

func lz4With(options ...lz4.Option) func([]byte) []byte {
	return through(func(out io.Writer) *lz4.Writer {
		w := lz4.NewWriter(out)
		if err := w.Apply(options...); err != nil {
			panic(err)
		}
		return w
	})
}

var (
	uncompressed = encoding{"none", codecNone, slices.Clone[[]byte]}
	javaLZ4      = encoding{"lz4", codecLZ4, lz4With(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))}
	encodings    = []encoding{
		uncompressed,
		javaLZ4,
		{"lz4 with every option", codecLZ4, func(data []byte) []byte {
			return lz4With(lz4.BlockChecksumOption(true), lz4.SizeOption(uint64(len(data))))(data)
		}},
		{"gzip", codecGzip, through(gzip.NewWriter)},
		{"bare snappy", codecSnappy, func(data []byte) []byte { return snappy.Encode(nil, data) }},
		{"framed snappy", codecSnappy, func(data []byte) []byte { return xerial.Encode(nil, data) }},
		{"zstd", codecZstd, through(func(out io.Writer) *zstd.Encoder {
			w, _ := zstd.NewWriter(out, zstd.WithWindowSize(1<<20))
			return w
		})},
	}
)

// encodeBatch has franz-go encode values at consecutive offsets from base.
func encodeBatch(e encoding, base int64, values ...string) []byte {
	var records []byte
	for i, value := range values {
		r := kmsg.Record{OffsetDelta: int32(i), Value: []byte(value)}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		records = r.AppendTo(records)
	}
	return sealBatch(kmsg.RecordBatch{
		FirstOffset: base, Attributes: e.codec, LastOffsetDelta: int32(len(values) - 1),
		NumRecords: int32(len(values)), Records: e.compress(records),
	})
}

func sealBatch(b kmsg.RecordBatch) []byte {
	b.Magic, b.Length = 2, int32(49+len(b.Records))
	return withChecksum(b.AppendTo(nil))
}

func withChecksum(batch []byte) []byte {
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

func newCursor(from, to int64) *cursor {
	c := &cursor{Range: Range{TopicPartition{"t", 0}, from, to}}
	c.expansion.Store(assumedExpansion)
	return c
}

// decodeAll returns the values in [from, to) and the offset that was reached.
func decodeAll(records []byte, from, to int64) (values []string, next int64, err error) {
	cut, err := cutSlices(newCursor(from, to), fetched{records: records})
	next = from
	var m sources.Messages
	for _, s := range cut {
		if s.Start != next {
			return nil, 0, fmt.Errorf("a slice starts at %d after one that ended at %d", s.Start, next)
		}
		for s.More() {
			if err := s.Decode(&m); err != nil {
				return nil, 0, err
			}
			for _, message := range m.List {
				values = append(values, string(message.Value.Of(m.Data)))
			}
		}
		next = s.Decoded()
	}
	return values, next, err
}

func events(n int) []string {
	random := rand.New(rand.NewPCG(1, 2))
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprintf(`{"id":%d,"session":"%x","url":"https://example.com/%d","agent":"%s"}`,
			i, random.Uint64(), random.IntN(1000), strings.Repeat("Mozilla/5.0 ", 30))
	}
	return values
}

func TestEveryEncodingDecodes(t *testing.T) {
	noise := make([]byte, 100<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	want := append(events(500), "", string(noise))
	for _, e := range encodings {
		records := slices.Concat(encodeBatch(e, 0, want[:1]...), encodeBatch(e, 1, want[1:]...))
		if got, _, err := decodeAll(records, 0, NoEnd); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %d of %d values, error %v", e.name, len(got), len(want), err)
		}
	}
}

func TestLZ4BlockMayReferToTheOneBefore(t *testing.T) {
	frame := "\x04\x22\x4d\x18\x40\x40\xc0" + // linked blocks
		"\x08\x00\x00\x80abcdefgh" + // stored
		"\x10\x00\x00\x00\x04\x08\x00\xc0123456789012" + // copy 8 from 8 back, then 12 literals
		"\x00\x00\x00\x00"
	got, err := appendDecompressed([]byte("> "), codecLZ4, []byte(frame))
	if want := "> abcdefghabcdefgh123456789012"; err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestCutOffBatchIsLeftForTheNextFetch(t *testing.T) {
	first := encodeBatch(javaLZ4, 10, "a", "b")
	records := slices.Concat(first, encodeBatch(javaLZ4, 12, "c"))
	for size := range len(records) {
		want, wantNext := "", int64(10)
		if size >= len(first) {
			want, wantNext = "ab", 12
		}
		if got, next, err := decodeAll(records[:size], 10, NoEnd); err != nil || strings.Join(got, "") != want || next != wantNext {
			t.Fatalf("cut at %d: got %q up to %d, %v", size, got, next, err)
		}
	}
}

func TestRangesOverGapsAndEmptyBatches(t *testing.T) {
	const letters = "abc.........mn" // by offset; 3 to 6 are gone and 7 to 11 are an empty batch
	records := slices.Concat(
		encodeBatch(uncompressed, 0, "a", "b", "c"),
		sealBatch(kmsg.RecordBatch{FirstOffset: 7, LastOffsetDelta: 4}),
		encodeBatch(javaLZ4, 12, "m", "n"))
	for from := range len(letters) {
		for to := from + 1; to <= len(letters); to++ {
			got, next, err := decodeAll(records, int64(from), int64(to))
			if want := strings.ReplaceAll(letters[from:to], ".", ""); err != nil || strings.Join(got, "") != want || next != int64(to) {
				t.Errorf("[%d, %d): got %q up to %d, %v; want %q", from, to, got, next, err, want)
			}
		}
	}
}

func TestDamageIsRefused(t *testing.T) {
	good := encodeBatch(uncompressed, 0, "a", "b")
	for i := 16; i < len(good); i++ {
		bad := slices.Clone(good)
		bad[i] ^= 0x40
		if _, _, err := decodeAll(bad, 0, NoEnd); !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrUnsupported) {
			t.Errorf("byte %d changed: got %v", i, err)
		}
	}
	for _, count := range []byte{1, 3} {
		bad := slices.Clone(good)
		bad[60] = count
		if _, _, err := decodeAll(withChecksum(bad), 0, NoEnd); !errors.Is(err, ErrCorrupt) {
			t.Errorf("two records counted as %d: got %v", count, err)
		}
	}
}

func TestOversizedBatchIsRefused(t *testing.T) {
	zeros := make([]byte, maxBatchBytes+1)
	for _, e := range encodings[1:] {
		if _, err := appendDecompressed(nil, byte(e.codec), e.compress(zeros)); !errors.Is(err, errBatchTooLarge) {
			t.Errorf("%s: got %v", e.name, err)
		}
	}
}

func TestSlicesStaySmallWhateverTheBatches(t *testing.T) {
	for name, batch := range map[string][]byte{
		"one message each":  encodeBatch(uncompressed, 0, events(1)...),
		"highly compressed": encodeBatch(javaLZ4, 0, strings.Repeat("x", 200<<10)),
	} {
		var records []byte
		for offset := range uint64(min(10000, 500<<10/len(batch)*4)) {
			binary.BigEndian.PutUint64(batch, offset)
			records = append(records, batch...)
		}
		c := newCursor(0, NoEnd)
		var m sources.Messages
		// The first pass has only a guess of the compression; the second has learnt it.
		for _, limit := range []int{decodeBytes + 201<<10, 2 * sliceBytes} {
			cut, err := cutSlices(c, fetched{records: records})
			if err != nil {
				t.Fatal(err)
			}
			if err := cut[0].Decode(&m); err != nil || len(m.Data) > limit || len(m.Data) < sliceBytes/2 {
				t.Errorf("%s: decoded %d bytes at once, limit %d, error %v", name, len(m.Data), limit, err)
			}
		}
	}
}

func FuzzRecordBatches(f *testing.F) {
	for _, e := range encodings {
		f.Add(encodeBatch(e, 5, "a", "", strings.Repeat("abc", 40)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = slices.Clone(data)
		if b, _ := firstBatch(data); b != nil {
			withChecksum(b) // or nothing would get past it
		}
		cut, _ := cutSlices(newCursor(0, NoEnd), fetched{records: data, aborted: []abortedTransaction{{1, 0}}})
		var m sources.Messages
		for _, s := range cut {
			for s.More() && s.Decode(&m) == nil {
				for _, message := range m.List {
					if message.Offset < s.Start || message.Offset >= s.Next || int(max(message.Key.End, message.Value.End)) > len(m.Data) {
						t.Fatalf("%+v lies outside its slice", message)
					}
				}
			}
		}
	})
}

func FuzzFetchReply(f *testing.F) {
	reply := kmsg.FetchResponse{Version: 11, Topics: []kmsg.FetchResponseTopic{{
		Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{{
			AbortedTransactions: []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 1}},
			RecordBatches:       encodeBatch(uncompressed, 0, "a"),
		}},
	}}}
	f.Add(reply.AppendTo(make([]byte, 4)), uint8(11-oldestFetchVersion))
	f.Fuzz(func(t *testing.T, data []byte, version uint8) {
		if parts, _ := parseFetchReply(data, oldestFetchVersion+int16(version%8)); len(parts) > len(data)/30 {
			t.Fatalf("%d partitions from %d bytes", len(parts), len(data))
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	const perBatch, batches = 100, 40
	values := events(perBatch * batches)
	for _, e := range encodings {
		var records []byte
		for i := 0; i < len(values); i += perBatch {
			records = append(records, encodeBatch(e, int64(i), values[i:i+perBatch]...)...)
		}
		b.Run(e.name, func(b *testing.B) {
			b.SetBytes(int64(len(strings.Join(values, ""))))
			b.ReportAllocs()
			c := newCursor(0, NoEnd)
			var m sources.Messages
			for b.Loop() {
				cut, err := cutSlices(c, fetched{records: records})
				count := 0
				for _, s := range cut {
					for s.More() && err == nil {
						err = s.Decode(&m)
						count += len(m.List)
					}
				}
				if err != nil || count != len(values) || string(m.List[len(m.List)-1].Value.Of(m.Data)) != values[count-1] {
					b.Fatalf("decoded %d messages, error %v", count, err)
				}
			}
			b.ReportMetric(float64(b.N*len(values))/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
