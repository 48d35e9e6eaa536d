package kafka

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// pools[n] holds buffers of 1<<n bytes.
var pools [bits.UintSize]sync.Pool

// An allowance bounds the bytes in one Reader's buffers.
type allowance struct {
	limit int64
	free  *semaphore.Weighted
}

// A buffer holds one reply, shared by the slices cut from it.
type buffer struct {
	data  []byte
	users atomic.Int32
	from  *allowance
}

func newAllowance(limit int64) *allowance {
	return &allowance{limit: limit, free: semaphore.NewWeighted(limit)}
}

// take waits for room. A reply larger than the limit waits to be the only one.
func (a *allowance) take(ctx context.Context, size int) (*buffer, error) {
	class := sizeClass(size)
	if err := a.free.Acquire(ctx, min(1<<class, a.limit)); err != nil {
		return nil, err
	}
	b, _ := pools[class].Get().(*buffer)
	if b == nil {
		b = &buffer{data: make([]byte, 1<<class)}
	}
	b.data, b.from = b.data[:size], a
	b.users.Store(1)
	return b, nil
}

func (b *buffer) release() {
	if b.users.Add(-1) > 0 {
		return
	}
	from, size := b.from, cap(b.data)
	pools[sizeClass(size)].Put(b)
	from.free.Release(min(int64(size), from.limit))
}

func sizeClass(size int) int { return bits.Len(uint(max(size, 4096) - 1)) }
