package avro

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// An object container file is a header and then blocks:
//
//	header: magic | map of metadata | marker
//	block:  count of records | size | records, compressed | marker

const (
	magic      = "Obj\x01"
	markerSize = 16
	maxHeader  = 16 << 20
	// maxBlocks bounds the blocks that are decoded together, compressed or not.
	maxBlocks = 512 << 20
	// maxEmptyRecords bounds the records of a block that take no bytes at all.
	maxEmptyRecords = 1 << 20
)

var (
	errCutShort = errors.New("the Avro file is cut short; copy or write it again")
	errDamaged  = errors.New("the Avro file is damaged")
	errTooLarge = fmt.Errorf("the Avro file has a block of over %d MiB; write it with a smaller sync interval", maxBlocks>>20)
)

// IsFile reports whether the first bytes of a file are those of a container.
func IsFile(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// A File is an object container file that is being read from its start.
type File struct {
	// SchemaText is the writer's schema, and Codec the name of the compression.
	SchemaText, Codec string

	reader *bufio.Reader
	marker [markerSize]byte
}

// OpenFile reads a file's header.
func OpenFile(r io.Reader) (*File, error) {
	f := &File{reader: bufio.NewReader(r)}
	if head, err := f.reader.Peek(len(magic)); !IsFile(head) {
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		return nil, errors.New("this is not an Avro container file; check --format")
	}
	_, _ = f.reader.Discard(len(magic)) // they were just peeked at
	if err := f.readMetadata(); err != nil {
		return nil, err
	}
	if f.Codec = cmp.Or(f.Codec, "null"); codecs[f.Codec] == nil {
		return nil, fmt.Errorf("the Avro file has the codec %.32q; write it with null, deflate, snappy, zstandard, bzip2 or xz", f.Codec)
	}
	return f, f.readFull(f.marker[:])
}

func (f *File) readMetadata() error {
	for room := int64(maxHeader); ; {
		count, err := f.readLong()
		if count < 0 && err == nil {
			count = -count
			_, err = f.readLong()
		}
		if count == 0 || err != nil {
			return err
		}
		for range count {
			var entry [2][]byte
			for i := range entry {
				size, err := f.readLong()
				if err != nil {
					return err
				}
				if size < 0 || size >= room {
					return fmt.Errorf("%w, or its header is over %d MiB", errDamaged, maxHeader>>20)
				}
				room -= size + 1
				if entry[i], err = f.appendBytes(nil, int(size)); err != nil {
					return err
				}
			}
			switch string(entry[0]) {
			case "avro.schema":
				f.SchemaText = string(entry[1])
			case "avro.codec":
				f.Codec = string(entry[1])
			}
		}
	}
}

func (f *File) readLong() (int64, error) {
	n, err := binary.ReadVarint(f.reader)
	return n, unexpected(err)
}

func (f *File) readFull(dst []byte) error {
	_, err := io.ReadFull(f.reader, dst)
	return unexpected(err)
}

// appendBytes takes memory as the bytes arrive, because a damaged size can be anything.
func (f *File) appendBytes(dst []byte, size int) ([]byte, error) {
	for size > 0 {
		step := min(size, max(len(dst), 1<<20))
		dst, size = slices.Grow(dst, step)[:len(dst)+step], size-step
		if err := f.readFull(dst[len(dst)-step:]); err != nil {
			return dst, err
		}
	}
	return dst, nil
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}

// Blocks is some consecutive blocks of a file.
type Blocks struct {
	// Data has the blocks' records, as they are stored.
	Data    []byte
	Records int64
	blocks  []block
}

type block struct{ records, end int }

// ReadBlock adds the file's next block to b, or returns io.EOF.
func (f *File) ReadBlock(b *Blocks) error {
	if _, err := f.reader.Peek(1); err != nil {
		return err
	}
	count, err := f.readLong()
	if err != nil {
		return err
	}
	size, err := f.readLong()
	switch {
	case err != nil:
		return err
	case count < 0 || count > maxBlocks || size < 0:
		return fmt.Errorf("%w: a block claims %d records in %d bytes", errDamaged, count, size)
	case size > maxBlocks:
		return errTooLarge
	}
	end := len(b.Data) + int(size)
	if b.Data, err = f.appendBytes(b.Data, int(size)+markerSize); err != nil {
		return err
	}
	if !bytes.Equal(b.Data[end:], f.marker[:]) {
		return fmt.Errorf("%w: a block does not end in the file's marker", errDamaged)
	}
	b.Data, b.Records, b.blocks = b.Data[:end], b.Records+count, append(b.blocks, block{int(count), end})
	return nil
}
