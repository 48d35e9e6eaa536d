package sink

import "context"

// A Replacer is a table that takes a change to a row as a new row, and keeps the
// latest version of each key.
type Replacer interface {
	// Replacing fails as Invalid if the table does not do that, or cannot mark a row as deleted.
	Replacing(ctx context.Context) (Replacing, error)
}

// Replacing names the columns by which a Replacer works.
type Replacing struct {
	Version, Deleted string
	// Key and Partition name those that decide where a row belongs.
	Key, Partition []string
}
