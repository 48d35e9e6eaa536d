package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const (
	codecNone = iota
	codecGzip
	codecSnappy
	codecLZ4
	codecZstd
)

// maxBatchBytes bounds a batch once decompressed. Brokers accept 1 MiB,
// compressed, unless told otherwise.
const maxBatchBytes = 128 << 20

var errBatchTooLarge = fmt.Errorf("%w: the batch is over %d MiB once decompressed", ErrUnsupported, maxBatchBytes>>20)

func appendDecompressed(dst []byte, codec byte, src []byte) (_ []byte, err error) {
	limit := len(dst) + maxBatchBytes
	switch codec {
	case codecNone:
		dst = append(dst, src...)
	case codecGzip:
		dst, err = appendGzip(dst, src, limit)
	case codecSnappy:
		dst, err = appendSnappy(dst, src, limit)
	case codecLZ4:
		dst, err = appendLZ4(dst, src, limit)
	case codecZstd:
		dst, err = appendZstd(dst, src)
	default:
		return nil, fmt.Errorf("%w: compression codec %d", ErrUnsupported, codec)
	}
	if len(dst) > limit || errors.Is(err, errBatchTooLarge) {
		return nil, errBatchTooLarge
	}
	if err != nil {
		return nil, fmt.Errorf("%w: decompressing: %w", ErrCorrupt, err)
	}
	return dst, nil
}

type gunzipper struct {
	source bytes.Reader
	gzip   gzip.Reader
}

var gunzippers = sync.Pool{New: func() any { return new(gunzipper) }}

func appendGzip(dst, src []byte, limit int) ([]byte, error) {
	g := gunzippers.Get().(*gunzipper)
	defer gunzippers.Put(g)
	g.source.Reset(src)
	err := g.gzip.Reset(&g.source)
	for err == nil && len(dst) <= limit {
		dst = slices.Grow(dst, 32<<10)
		var n int
		n, err = g.gzip.Read(dst[len(dst):cap(dst)])
		if dst = dst[:len(dst)+n]; errors.Is(err, io.EOF) {
			return dst, nil
		}
	}
	return dst, err
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxBatchBytes))
})

func appendZstd(dst, src []byte) ([]byte, error) {
	decoder, err := zstdDecoder()
	if err != nil {
		return nil, err
	}
	// The decoder grows a full buffer by just what one frame needs, which would
	// copy it again for every small batch.
	dst, err = decoder.DecodeAll(src, slices.Grow(dst, min(len(dst), decodeBytes)))
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = errBatchTooLarge
	}
	return dst, err
}

// appendSnappy reads both forms: Java clients frame their blocks, after a
// 16-byte header, and librdkafka sends one bare block.
func appendSnappy(dst, src []byte, limit int) (_ []byte, err error) {
	if !bytes.HasPrefix(src, []byte("\x82SNAPPY\x00")) {
		return appendSnappyBlock(dst, src, limit)
	}
	in := wire{rest: src}
	in.take(16)
	for len(in.rest) > 0 && err == nil {
		dst, err = appendSnappyBlock(dst, in.take(int(in.int32())), limit)
	}
	if in.short {
		err = io.ErrUnexpectedEOF
	}
	return dst, err
}

func appendSnappyBlock(dst, block []byte, limit int) ([]byte, error) {
	size, err := s2.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if size > limit-len(dst) {
		return nil, errBatchTooLarge
	}
	dst = slices.Grow(dst, size)
	_, err = s2.Decode(dst[len(dst):len(dst)+size], block)
	return dst[:len(dst)+size], err
}

// appendLZ4 walks an LZ4 frame itself so that each block is decompressed
// straight into dst; the library's frame reader copies and allocates. The
// frame's optional checksums are stepped over, as the batch's CRC covers its bytes.
func appendLZ4(dst, src []byte, limit int) ([]byte, error) {
	const (
		magic         = "\x04\x22\x4d\x18"
		versionMask   = 0xc1 // with the dictionary flag, which Kafka never sets
		version1      = 0x40
		independent   = 0x20
		blockChecksum = 0x10
		contentSize   = 0x08
		stored        = 1 << 31
	)
	if len(src) < 7 || string(src[:4]) != magic || src[4]&versionMask != version1 {
		return nil, errors.New("not an LZ4 frame")
	}
	flags, maxBlock, start := src[4], 1<<(8+2*(src[5]>>4&7)), len(dst)
	in := wire{rest: src[7:]}
	if flags&contentSize != 0 {
		in.take(8)
	}
	for len(in.rest) >= 4 && len(dst) <= limit {
		header := binary.LittleEndian.Uint32(in.take(4))
		if header == 0 {
			return dst, nil
		}
		block := in.take(int(header &^ stored))
		if flags&blockChecksum != 0 {
			in.take(4)
		}
		if header&stored != 0 {
			dst = append(dst, block...)
			continue
		}
		room := min(maxBlock, 255*len(block)) // no block expands more than that
		dst = slices.Grow(dst, room)
		var history []byte
		if flags&independent == 0 {
			history = dst[start:]
		}
		n, err := lz4.UncompressBlockWithDict(block, dst[len(dst):len(dst)+room], history)
		if err != nil {
			return nil, err
		}
		dst = dst[:len(dst)+n]
	}
	return dst, io.ErrUnexpectedEOF
}
