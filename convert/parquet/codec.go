package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"millrace/convert/internal/cast"
)

// The compression codecs.
const (
	codecNone = iota
	codecSnappy
	codecGzip
	codecLZO
	codecBrotli
	codecLZ4
	codecZstd
	codecLZ4Raw
)

var zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
	return cast.Must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true)))
})

// decompress fills dst exactly.
func decompress(dst, src []byte, codec int) {
	size := 0
	switch codec {
	case codecSnappy:
		if size = cast.Must(s2.DecodedLen(src)); size == len(dst) {
			cast.Must(s2.Decode(dst, src))
		}
	case codecGzip:
		size = readAll(dst, cast.Must(gzip.NewReader(bytes.NewReader(src))))
	case codecBrotli:
		size = readAll(dst, brotli.NewReader(bytes.NewReader(src)))
	case codecZstd:
		size = len(cast.Must(zstdDecoder().DecodeAll(src, dst[:0])))
	case codecLZ4, codecLZ4Raw:
		// Writers have meant both Hadoop's frames and a bare block by the older name.
		if size = len(dst); codec == codecLZ4Raw || !unframeHadoop(dst, src) {
			size = cast.Must(lz4.UncompressBlock(src, dst))
		}
	case codecLZO:
		cast.Refuse("LZO compression is not supported; write the file with Snappy or Zstandard")
	default:
		cast.Refuse("Parquet's compression codec %d is not supported; write the file with Snappy or Zstandard", codec)
	}
	if size != len(dst) {
		panic("a page does not have the size that its header gives")
	}
}

// readAll reads to the end, where any checksum is, and returns more than dst's length if there is more.
func readAll(dst []byte, r io.Reader) int {
	size := cast.Must(io.ReadFull(r, dst))
	more, err := io.ReadFull(r, make([]byte, 1))
	if !errors.Is(err, io.EOF) {
		cast.Must(0, err)
	}
	return size + more
}

func unframeHadoop(dst, src []byte) bool {
	const header = 8
	for len(src) >= header {
		plain, size := int(binary.BigEndian.Uint32(src)), int(binary.BigEndian.Uint32(src[4:]))
		if src = src[header:]; plain > len(dst) || size > len(src) {
			return false
		}
		if n, err := lz4.UncompressBlock(src[:size], dst[:plain]); err != nil || n != plain {
			return false
		}
		dst, src = dst[plain:], src[size:]
	}
	return len(dst) == 0 && len(src) == 0
}
