package wire

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/go-faster/city"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Compression is a way to pack blocks, numbered as in a frame's header.
type Compression byte

// The compression methods.
const (
	None Compression = 0
	LZ4  Compression = 0x82
	ZSTD Compression = 0x90

	stored Compression = 0x02 // framed, but not compressed
)

// A frame is:
//
//	checksum of the rest (16) | method (1) | size from method on (4) | plain size (4) | body
const (
	checksumSize = 16
	headerSize   = checksumSize + 9
	frameSize    = 1 << 20  // of the plain bytes that we put in a frame, as the server does
	largestFrame = 16 << 20 // that we read
	// Pieces this long are compressed where they are. Shorter ones are joined first.
	shortestAlone = 64 << 10
)

var (
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderCRC(false), zstd.WithWindowSize(frameSize))
	})
	zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(largestFrame))
	})
)

// A framer compresses pieces into frames.
type framer struct {
	method Compression
	out    *writer
	joined []byte
	frame  []byte
}

func (f *framer) drain(pieces [][]byte) error {
	for _, piece := range pieces {
		alone := len(piece) >= shortestAlone
		if alone || len(f.joined)+len(piece) > frameSize {
			f.emit(f.joined)
			f.joined = f.joined[:0]
		}
		if alone {
			f.emit(piece)
		} else {
			f.joined = append(f.joined, piece...)
		}
	}
	f.emit(f.joined)
	f.joined = f.joined[:0]
	return f.out.err
}

func (f *framer) emit(data []byte) {
	for plain := range slices.Chunk(data, frameSize) {
		if f.out.err != nil {
			return
		}
		f.frame, f.out.err = makeFrame(f.frame, f.method, plain)
		f.out.share(f.frame)
		if len(f.frame) >= shortestShared {
			f.out.flush() // before the next frame takes the buffer
		}
	}
}

// makeFrame overwrites buffer with the frame for plain.
func makeFrame(buffer []byte, method Compression, plain []byte) ([]byte, error) {
	frame := slices.Grow(buffer[:0], headerSize+lz4.CompressBlockBound(len(plain)))[:headerSize]
	switch method {
	case LZ4:
		n, err := lz4.CompressBlock(plain, frame[headerSize:cap(frame)], nil)
		if err != nil {
			return nil, err
		}
		frame = frame[:headerSize+n]
	case ZSTD:
		encoder, err := zstdEncoder()
		if err != nil {
			return nil, err
		}
		frame = encoder.EncodeAll(plain, frame)
	}
	if size := len(frame) - headerSize; size == 0 || size >= len(plain) {
		method, frame = stored, append(frame[:headerSize], plain...)
	}
	frame[checksumSize] = byte(method)
	binary.LittleEndian.PutUint32(frame[checksumSize+1:], uint32(len(frame)-checksumSize))
	binary.LittleEndian.PutUint32(frame[checksumSize+5:], uint32(len(plain)))
	*(*[checksumSize]byte)(frame) = checksum(frame[checksumSize:])
	return frame, nil
}

func checksum(data []byte) (sum [checksumSize]byte) {
	hash := city.CH128(data)
	binary.LittleEndian.PutUint64(sum[:], hash.Low)
	binary.LittleEndian.PutUint64(sum[8:], hash.High)
	return sum
}

// An unframer reads the plain bytes of frames, never taking a frame before it is needed.
type unframer struct {
	in            *reader
	frame, buffer []byte
	plain         []byte // what is left of the last frame
}

func (u *unframer) Read(p []byte) (int, error) {
	for len(u.plain) == 0 {
		if err := u.next(); err != nil {
			return 0, err
		}
	}
	n := copy(p, u.plain)
	u.plain = u.plain[n:]
	return n, nil
}

func (u *unframer) next() error {
	u.frame = append(u.frame[:0], u.in.bytes(headerSize)...)
	if u.in.err != nil {
		return u.in.err
	}
	size := u.in.bounded(uint64(binary.LittleEndian.Uint32(u.frame[checksumSize+1:])), largestFrame)
	plainSize := u.in.bounded(uint64(binary.LittleEndian.Uint32(u.frame[checksumSize+5:])), largestFrame)
	u.frame = append(u.frame, u.in.bytes(checksumSize+size-headerSize)...)
	if u.in.err != nil {
		return u.in.err
	}
	if checksum(u.frame[checksumSize:]) != [checksumSize]byte(u.frame) {
		return errCorrupt
	}
	plain, err := u.expand(Compression(u.frame[checksumSize]), u.frame[headerSize:], plainSize)
	if err != nil || len(plain) != plainSize {
		return errCorrupt
	}
	u.plain = plain
	return nil
}

func (u *unframer) expand(method Compression, body []byte, size int) ([]byte, error) {
	u.buffer = slices.Grow(u.buffer[:0], size)
	switch method {
	case stored:
		return body, nil
	case LZ4:
		n, err := lz4.UncompressBlock(body, u.buffer[:size])
		return u.buffer[:n], err
	case ZSTD:
		decoder, err := zstdDecoder()
		if err != nil {
			return nil, err
		}
		return decoder.DecodeAll(body, u.buffer)
	}
	return nil, errCorrupt
}

var errCorrupt = errors.New("a compressed frame from the server is corrupt")
