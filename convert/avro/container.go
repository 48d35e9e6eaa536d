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
)

var (
	errCutShort = errors.New("the Avro file is cut short; copy or write it again")
	errDamaged  = errors.New("the Avro file is damaged")
	errGoesOn   = fmt.Errorf("%w: a block goes on after its last record", errDamaged)
)

// tooLarge is the error of blocks that pass a limit, in bytes.
type tooLarge int

func (limit tooLarge) Error() string {
	return fmt.Sprintf("the Avro file has a block of over %d MiB; write it with a smaller sync interval", limit>>20)
}

// IsFile reports whether the first bytes of a file are those of a container.
func IsFile(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// A container is a file that is being read from its start.
type container struct {
	schemaText, codec string

	reader *bufio.Reader
	marker [markerSize]byte
	// next is the header that has been read, if its block has not.
	next *blockHeader
}

func openContainer(r io.Reader) (*container, error) {
	c := &container{reader: bufio.NewReader(r)}
	if head, err := c.reader.Peek(len(magic)); !IsFile(head) {
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		return nil, errors.New("it does not start as an Avro container file does; check the file, or leave out --format")
	}
	_, _ = c.reader.Discard(len(magic)) // they were just peeked at
	if err := c.readMetadata(); err != nil {
		return nil, err
	}
	if c.codec = cmp.Or(c.codec, nullCodec); c.codec != nullCodec && codecs[c.codec] == nil {
		return nil, fmt.Errorf("the Avro file has the codec %.32q; write it with null, deflate, snappy, zstandard, bzip2 or xz", c.codec)
	}
	return c, c.readFull(c.marker[:])
}

func (c *container) readMetadata() error {
	for room := int64(maxHeader); ; {
		count, err := c.readLong()
		if count < 0 && err == nil {
			count = -count
			_, err = c.readLong()
		}
		if count == 0 || err != nil {
			return err
		}
		for range count {
			var entry [2][]byte
			for i := range entry {
				size, err := c.readLong()
				if err != nil {
					return err
				}
				if size < 0 || size >= room {
					return fmt.Errorf("%w, or its header is over %d MiB", errDamaged, maxHeader>>20)
				}
				room -= size + 1
				if entry[i], err = c.appendBytes(nil, int(size)); err != nil {
					return err
				}
			}
			switch string(entry[0]) {
			case "avro.schema":
				c.schemaText = string(entry[1])
			case "avro.codec":
				c.codec = string(entry[1])
			}
		}
	}
}

func (c *container) readLong() (int64, error) {
	n, err := binary.ReadVarint(c.reader)
	return n, unexpected(err)
}

func (c *container) readFull(dst []byte) error {
	_, err := io.ReadFull(c.reader, dst)
	return unexpected(err)
}

// appendBytes takes memory as the bytes arrive, because a damaged size can be anything.
func (c *container) appendBytes(dst []byte, size int) ([]byte, error) {
	for size > 0 {
		step := min(size, max(len(dst), 1<<20))
		dst, size = slices.Grow(dst, step)[:len(dst)+step], size-step
		if err := c.readFull(dst[len(dst)-step:]); err != nil {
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

// blocks is some consecutive blocks of a file, whose records are in data.
type blocks struct {
	data    []byte
	records int
	list    []block
}

type block struct{ records, end int }

type blockHeader struct{ records, size int }

// peekBlock returns the header of the file's next block, or io.EOF.
func (c *container) peekBlock() (blockHeader, error) {
	if c.next != nil {
		return *c.next, nil
	}
	if _, err := c.reader.Peek(1); err != nil {
		return blockHeader{}, err
	}
	count, err := c.readLong()
	if err != nil {
		return blockHeader{}, err
	}
	size, err := c.readLong()
	switch {
	case err != nil:
		return blockHeader{}, err
	case count < 0 || count > maxLarge || size < 0:
		return blockHeader{}, badCount(count, size)
	case size > maxLarge:
		return blockHeader{}, tooLarge(maxLarge)
	}
	c.next = &blockHeader{int(count), int(size)}
	return *c.next, nil
}

// readBlock adds the block whose header is h to b. If it fails it leaves b as it was.
func (c *container) readBlock(h blockHeader, b *blocks) error {
	end := len(b.data) + h.size
	data, err := c.appendBytes(b.data, h.size+markerSize)
	if err == nil {
		err = c.checkMarker(data[end:])
	}
	if err == nil {
		b.data, b.records, b.list = data[:end], b.records+h.records, append(b.list, block{h.records, end})
	}
	return err
}

// checkMarker ends the reading of a block.
func (c *container) checkMarker(marker []byte) error {
	if c.next = nil; !bytes.Equal(marker, c.marker[:]) {
		return fmt.Errorf("%w: a block does not end in the file's marker", errDamaged)
	}
	return nil
}

func badCount(records, size int64) error {
	return fmt.Errorf("%w: a block claims %d records in %d bytes", errDamaged, records, size)
}
