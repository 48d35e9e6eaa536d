package batch

import "sync/atomic"

// A Budget divides a number of bytes evenly among the pipelines of a process.
// Each sizes its batches to fit its share and stops reading while they wait, so
// one whose destination is down cannot starve the rest. It is safe for concurrent use.
type Budget struct {
	limit   int64
	members atomic.Int64
	used    atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Join counts one more pipeline, until leave is called.
func (b *Budget) Join() (leave func()) {
	b.members.Add(1)
	return func() { b.members.Add(-1) }
}

// Share returns the bytes that each pipeline may hold at present.
func (b *Budget) Share() int64 { return b.limit / max(1, b.members.Load()) }

// Add records bytes taken into use, or given back if negative.
func (b *Budget) Add(bytes int64) { b.used.Add(bytes) }

// Used returns the bytes in use.
func (b *Budget) Used() int64 { return b.used.Load() }
