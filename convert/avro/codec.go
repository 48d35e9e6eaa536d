package avro

import (
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const (
	nullCodec = "null"
	// maxExpanded bounds the blocks that are expanded together in ordinary memory.
	maxExpanded = 128 << 20
)

// codecs has, by name, the functions that append a block's records to dst.
// None lets dst grow far past the limit.
var codecs = map[string]func(dst, block []byte, limit int) ([]byte, error){
	"deflate":   appendDeflate,
	"snappy":    appendSnappy,
	"zstandard": appendZstandard,
	"bzip2": func(dst, block []byte, limit int) ([]byte, error) {
		return appendAll(dst, bzip2.NewReader(bytes.NewReader(block)), limit)
	},
	"xz": func(dst, block []byte, limit int) ([]byte, error) {
		r, err := xz.NewReader(bytes.NewReader(block))
		if err != nil {
			return dst, err
		}
		return appendAll(dst, r, limit)
	},
}

// expand appends the blocks' records to dst, and makes the blocks' ends places in it.
func (b *blocks) expand(dst []byte, codec string) (_ []byte, err error) {
	start := 0
	for i, stored := range b.list {
		if dst, err = appendExpanded(dst, b.data[start:stored.end], codec, maxExpanded); err != nil {
			return nil, err
		}
		start, b.list[i].end = stored.end, len(dst)
	}
	return dst, nil
}

func appendExpanded(dst, block []byte, codec string, limit int) ([]byte, error) {
	switch dst, err := codecs[codec](dst, block, limit); {
	case errors.Is(err, tooLarge(limit)) || len(dst) > limit:
		return nil, tooLarge(limit)
	case err != nil:
		return nil, fmt.Errorf("%w: %s: %w", errDamaged, codec, err)
	default:
		return dst, nil
	}
}

func appendAll(dst []byte, r io.Reader, limit int) ([]byte, error) {
	buffer := bytes.NewBuffer(dst)
	_, err := buffer.ReadFrom(io.LimitReader(r, int64(limit+1-len(dst))))
	return buffer.Bytes(), err
}

var inflaters = sync.Pool{New: func() any { return flate.NewReader(nil) }}

func appendDeflate(dst, block []byte, limit int) ([]byte, error) {
	r := inflaters.Get().(io.ReadCloser)
	defer inflaters.Put(r)
	if err := r.(flate.Resetter).Reset(bytes.NewReader(block), nil); err != nil {
		return dst, err
	}
	return appendAll(dst, r, limit)
}

func appendSnappy(dst, block []byte, limit int) ([]byte, error) {
	block, sum := block[:max(len(block)-crc32.Size, 0)], block[max(len(block)-crc32.Size, 0):]
	size, err := snappy.DecodedLen(block)
	const bestRatio = 32 // three bytes copy 64 at most
	switch {
	case err != nil || size > bestRatio*len(block):
		return dst, snappy.ErrCorrupt
	case len(dst)+size > limit:
		return dst, tooLarge(limit)
	}
	dst = slices.Grow(dst, size)[:len(dst)+size]
	records, err := snappy.Decode(dst[len(dst)-size:], block)
	if err == nil && crc32.ChecksumIEEE(records) != binary.BigEndian.Uint32(sum) {
		err = errors.New("a block fails its checksum")
	}
	return dst, err
}

// zstandard has a decoder for each limit.
var zstandard = map[int]func() (*zstd.Decoder, error){maxExpanded: zstandardUpTo(maxExpanded), maxLarge: zstandardUpTo(maxLarge)}

func zstandardUpTo(limit uint64) func() (*zstd.Decoder, error) {
	return sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(limit), zstd.WithDecoderConcurrency(0))
	})
}

func appendZstandard(dst, block []byte, limit int) ([]byte, error) {
	decoder, err := zstandard[limit]()
	if err != nil {
		return dst, err
	}
	// The library would grow dst by just one block, and so copy it for every block.
	var frame zstd.Header
	if frame.Decode(block) == nil && frame.FrameContentSize <= uint64(limit) {
		const spare = 64
		dst = slices.Grow(dst, int(frame.FrameContentSize)+spare)
	}
	if dst, err = decoder.DecodeAll(block, dst); errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = tooLarge(limit)
	}
	return dst, err
}
