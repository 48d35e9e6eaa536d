package sink

import (
	"context"

	"millrace/batch"
)

// A Replacement says which of a table's rows an all-or-nothing load removes.
type Replacement uint8

// The replacements.
const (
	ReplaceNothing Replacement = iota
	ReplaceRows
	ReplacePartitions // those that the new rows fall in
)

// A Stager is a table that can take many batches all or nothing.
type Stager interface {
	// Stage refuses a table for which that cannot hold. The ledger is the table's
	// own, already read, or nil. Loads with equal names clear away what each other left.
	Stage(ctx context.Context, name string, replace Replacement, ledger Ledger) (Stage, error)
}

// A Stage holds rows that readers of the table cannot see yet. One goroutine uses it at a time.
type Stage interface {
	// Insert and Sift are as for Table. After a Refused insert the stage is still good.
	Insert(ctx context.Context, b *batch.Batch) error
	Sift(ctx context.Context, b *batch.Batch, limit int) ([]Refusal, error)
	// Publish shows the rows, and records the entries in the ledger if there is one.
	Publish(ctx context.Context, entries []Entry) error
	// Close discards whatever is not published.
	Close()
}
