package avro

import (
	"fmt"

	"millrace/convert/internal/shred"
	"millrace/internal/mapped"
)

const (
	// Some writers make one block of a whole table. A block that is stored in more
	// than largeBytes, or has more than largeRecords, is cut into runs.
	largeBytes, largeRecords = 4 << 20, 1 << 16
	// maxLarge bounds such a block, compressed or not.
	maxLarge = 1 << 30
	// maxEmptyRecords bounds the records of a block that take no bytes at all.
	maxEmptyRecords = 1 << 20
)

func (h blockHeader) isLarge() bool { return h.size > largeBytes || h.records > largeRecords }

// A largeBlock has the records of one block, in memory that is backed by a temporary file.
type largeBlock struct {
	memory []byte
	// rest has the records that no run has taken.
	rest    []byte
	records int
}

// readLarge reads the block whose header is h.
func (c *container) readLarge(h blockHeader) (*largeBlock, error) {
	stored, err := mapped.Allocate(h.size + markerSize)
	if err != nil {
		return nil, err
	}
	b := &largeBlock{memory: stored, rest: stored[:h.size], records: h.records}
	err = mapped.Guard(func() error {
		if err := c.readFull(stored); err != nil {
			return err
		}
		if err := c.checkMarker(stored[h.size:]); err != nil || c.codec == nullCodec {
			return err
		}
		return b.expand(c.codec)
	})
	if err == nil && b.records > len(b.rest)+maxEmptyRecords {
		err = badCount(int64(b.records), int64(len(b.rest)))
	}
	if err != nil {
		b.free()
		return nil, err
	}
	return b, nil
}

func (b *largeBlock) expand(codec string) error {
	// Only what is written takes room. With the margin, no codec outgrows it before it stops.
	const margin = 1 << 20
	expanded, err := mapped.Allocate(maxLarge + margin)
	if err != nil {
		return err
	}
	defer mapped.Free(b.memory)
	b.memory = expanded
	b.rest, err = appendExpanded(expanded[:0], b.rest, codec, maxLarge)
	return err
}

func (b *largeBlock) free() { mapped.Free(b.memory) }

// cut copies records to a run that has none. Only reading a record shows where it ends, so
// it returns the fault of one that cannot be read.
func (b *largeBlock) cut(r *run, layouts *shred.Layouts, rows int, exact bool) error {
	return mapped.Guard(func() (err error) {
		at, count := 0, 0
		for ; count < min(rows, b.records) && (exact || at < runBytes); count++ {
			var end int
			if end, err = recordEnd(layouts, b.rest, at); err != nil {
				err = fmt.Errorf("row %d: %w", r.first+int64(count)+1, err)
				break
			}
			at = end
		}
		if count > 0 {
			r.codec, r.blocks = nullCodec, blocks{append(r.data[:0], b.rest[:at]...), count, []block{{count, at}}}
		}
		if b.rest, b.records = b.rest[at:], b.records-count; b.records == 0 && len(b.rest) > 0 {
			return errGoesOn
		}
		return err
	})
}

func recordEnd(layouts *shred.Layouts, data []byte, at int) (int, error) {
	l, size, err := layouts.Find(data[at:])
	if err != nil {
		return 0, err
	}
	defer l.Clear()
	end, _, fault := l.Reader.(*Reader).ReadNext(data, at+size)
	if fault != nil {
		return 0, fault
	}
	return end, nil
}
