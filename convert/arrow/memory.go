package arrow

import (
	"sync"

	"millrace/convert/internal/buffer"
	"millrace/convert/internal/cast"
	"millrace/internal/mapped"
)

const (
	// A batch that is compressed, or comes through a pipe, has to be held whole. It
	// may take heapPerBatch of ordinary memory. The rest is backed by temporary files.
	heapPerBatch = 48 << 20
	// Smaller buffers are not worth a file.
	smallestSpill = 256 << 10
)

// An allocator gives the library pooled memory, and bounds what a batch takes of it.
type allocator struct {
	mu sync.Mutex
	// taken counts the bytes of the batch being read, from its start.
	taken int
	// limit, unless 0, refuses a batch where it would otherwise spill.
	limit   int
	spilled map[*byte][]byte
}

func (a *allocator) startBatch() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.taken = 0
}

func (a *allocator) Allocate(size int) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.taken += size
	switch {
	case a.limit > 0 && (size > a.limit || a.taken > a.limit):
		tooLarge()
	case a.limit > 0 || size < smallestSpill || size <= heapPerBatch && a.taken <= heapPerBatch:
		b := buffer.Get(size)
		clear(b) // the library counts on it when it joins dictionaries
		return b
	}
	b, err := mapped.Allocate(size)
	if err != nil {
		cast.Refuse("cannot hold a record batch of %d MiB: %w", size>>20, err)
	}
	if a.spilled == nil {
		a.spilled = map[*byte][]byte{}
	}
	a.spilled[&b[0]] = b
	return b
}

func (a *allocator) Reallocate(size int, old []byte) []byte {
	b := a.Allocate(size)
	copy(b, old)
	a.Free(old)
	return b
}

func (a *allocator) Free(b []byte) {
	if len(b) == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if whole := a.spilled[&b[0]]; whole != nil {
		delete(a.spilled, &b[0])
		mapped.Free(whole)
		return
	}
	buffer.Put(b)
}

// close frees what the library lost hold of when it failed.
func (a *allocator) close() {
	for _, b := range a.spilled {
		mapped.Free(b)
	}
}
