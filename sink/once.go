package sink

import (
	"context"
	"time"

	"millrace/batch"
)

// A database stores each row once in one of two ways: its tables are
// Deduplicators, or it is a Transactor.

// A Deduplicator is a table that drops a batch whose token it remembers.
type Deduplicator interface {
	// Deduplication describes the table and every table that its rows reach.
	Deduplication(ctx context.Context) (Deduplication, error)
}

// Deduplication says how long a table remembers tokens.
type Deduplication struct {
	// Window is the number of parts remembered by the table that remembers the
	// fewest, or 0 if one of them remembers none.
	Window int
	// MaxAge is when a token is forgotten whatever the window, or 0 for never.
	MaxAge time.Duration
	// Fixes has a statement, or else an explanation, for each table whose window
	// is missing or too small to be safe.
	Fixes []string
	// Parts grows by at least one for each part written to any of the tables.
	Parts int64
	// Checks is the text of the table's CHECK constraints.
	Checks string
	// Computed is the text of its defaults, keys and indexes, which refuse a row that makes them throw.
	Computed string
	// KeepsRows says that the table's engine never merges rows away.
	KeepsRows bool
}

// A Transactor is a database that commits rows and bookkeeping together.
type Transactor interface {
	Begin(ctx context.Context) (Tx, error)
}

// A Tx is one transaction, used by one goroutine at a time.
type Tx interface {
	// Insert writes to a table of the same database.
	Insert(ctx context.Context, table Table, b *batch.Batch) error
	Commit(ctx context.Context) error
	// Rollback ends the transaction unless it has ended.
	Rollback()
}
