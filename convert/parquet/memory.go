package parquet

import (
	"sync/atomic"

	"millrace/convert/internal/buffer"
	"millrace/convert/internal/cast"
	"millrace/internal/mapped"
)

const (
	// A page of every field is needed at once, and some writers make pages of 100 MB.
	// A file's pages may take pageHeap of ordinary memory. The rest is backed by temporary files.
	pageHeap = 128 << 20
	// Smaller buffers are not worth a file.
	smallestSpill = 2 << 20
)

// A pageMemory hands out the buffers of one file's pages.
type pageMemory struct{ heap atomic.Int64 }

// A pageBuffer is rubbish at first. buffer.Spare bytes follow it, within its capacity.
type pageBuffer struct {
	bytes   []byte
	spilled bool
}

func (m *pageMemory) get(size int) pageBuffer {
	if size < smallestSpill || m.heap.Load()+int64(size) <= pageHeap {
		m.heap.Add(int64(size))
		return pageBuffer{bytes: buffer.Get(size)}
	}
	b, err := mapped.Allocate(size + buffer.Spare)
	if err != nil {
		cast.Refuse("cannot hold a page of %d MiB: %w", size>>20, err)
	}
	return pageBuffer{b[:size], true}
}

// put frees a buffer, if it has not been freed.
func (m *pageMemory) put(b *pageBuffer) {
	switch {
	case b.spilled:
		mapped.Free(b.bytes[:cap(b.bytes)])
	case b.bytes != nil:
		m.heap.Add(-int64(len(b.bytes)))
		buffer.Put(b.bytes)
	}
	*b = pageBuffer{}
}
