package sink

import (
	"context"
	"time"
)

// A ProgressKeeper is a Deduplicator with a table beside it that keeps a copy of
// what consumer groups commit, for when Kafka has forgotten that.
type ProgressKeeper interface {
	ProgressTable() ProgressTable
	// Emptied reports whether no row is left in the table, or in any that it hands rows to.
	Emptied(ctx context.Context) (bool, error)
}

// A ProgressTable serves all the tables of one database.
type ProgressTable interface {
	Name() string
	// Read returns the latest rows for a table, and creates the progress table if
	// need be. It passes over a server that is down, unless whole is set.
	Read(ctx context.Context, table string, whole bool) ([]Progress, error)
	Write(ctx context.Context, rows []Progress) error
}

// A ProgressKey says whose progress a row is.
type ProgressKey struct {
	Table, Group string
	// TopicID tells a topic from another of its name. It is empty if the brokers give none.
	Topic, TopicID string
	Partition      int32
}

// A Progress is a copy of one partition's commit.
type Progress struct {
	ProgressKey
	Next     int64
	Metadata string
	// Emptied says that the table has been seen empty since the commit.
	Emptied bool
	// Version orders the rows of a key, which may arrive in any order.
	Version int64
	// Updated is when it was stored. Write ignores it.
	Updated time.Time
}
