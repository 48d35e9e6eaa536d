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

// codecs has, by name, the functions that append a block's records to dst.
// None lets dst grow far past maxBlocks.
var codecs = map[string]func(dst, block []byte) ([]byte, error){
	"null":      func(dst, block []byte) ([]byte, error) { return append(dst, block...), nil }, //nolint:unparam // The others can fail.
	"deflate":   appendDeflate,
	"snappy":    appendSnappy,
	"zstandard": appendZstandard,
	"bzip2": func(dst, block []byte) ([]byte, error) {
		return appendAll(dst, bzip2.NewReader(bytes.NewReader(block)))
	},
	"xz": func(dst, block []byte) ([]byte, error) {
		r, err := xz.NewReader(bytes.NewReader(block))
		if err != nil {
			return dst, err
		}
		return appendAll(dst, r)
	},
}

// expand appends the blocks' records to dst, and makes the blocks' ends places in it.
func (b *blocks) expand(dst []byte, codec string) ([]byte, error) {
	start := 0
	for i, stored := range b.list {
		var err error
		switch dst, err = codecs[codec](dst, b.data[start:stored.end]); {
		case errors.Is(err, errTooLarge) || len(dst) > maxBlocks:
			return nil, errTooLarge
		case err != nil:
			return nil, fmt.Errorf("%w: %s: %w", errDamaged, codec, err)
		}
		start, b.list[i].end = stored.end, len(dst)
	}
	return dst, nil
}

func appendAll(dst []byte, r io.Reader) ([]byte, error) {
	buffer := bytes.NewBuffer(dst)
	_, err := buffer.ReadFrom(io.LimitReader(r, int64(maxBlocks+1-len(dst))))
	return buffer.Bytes(), err
}

var inflaters = sync.Pool{New: func() any { return flate.NewReader(nil) }}

func appendDeflate(dst, block []byte) ([]byte, error) {
	r := inflaters.Get().(io.ReadCloser)
	defer inflaters.Put(r)
	if err := r.(flate.Resetter).Reset(bytes.NewReader(block), nil); err != nil {
		return dst, err
	}
	return appendAll(dst, r)
}

func appendSnappy(dst, block []byte) ([]byte, error) {
	block, sum := block[:max(len(block)-crc32.Size, 0)], block[max(len(block)-crc32.Size, 0):]
	size, err := snappy.DecodedLen(block)
	const bestRatio = 32 // three bytes copy 64 at most
	switch {
	case err != nil || size > bestRatio*len(block):
		return dst, snappy.ErrCorrupt
	case len(dst)+size > maxBlocks:
		return dst, errTooLarge
	}
	dst = slices.Grow(dst, size)[:len(dst)+size]
	records, err := snappy.Decode(dst[len(dst)-size:], block)
	if err == nil && crc32.ChecksumIEEE(records) != binary.BigEndian.Uint32(sum) {
		err = errors.New("a block fails its checksum")
	}
	return dst, err
}

var zstandard = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxBlocks), zstd.WithDecoderConcurrency(0))
})

func appendZstandard(dst, block []byte) ([]byte, error) {
	decoder, err := zstandard()
	if err != nil {
		return dst, err
	}
	if dst, err = decoder.DecodeAll(block, dst); errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = errTooLarge
	}
	return dst, err
}
