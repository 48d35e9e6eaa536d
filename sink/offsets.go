package sink

import (
	"context"
	"errors"
	"time"
)

// An OffsetKeeper is a table of a Transactor, with a consumer's offsets beside it.
type OffsetKeeper interface {
	// OffsetsTable returns the qualified name of their table.
	OffsetsTable() string
	// Offsets returns all that a group has stored. It creates their table if need be.
	Offsets(ctx context.Context, group string) ([]Offset, error)
	// SetOffsets stores each offset under the next version, provided that the
	// stored version is the one given. If any is not, it fails with ErrOvertaken
	// and the caller must roll back.
	SetOffsets(ctx context.Context, tx Tx, group string, offsets []Offset) error
}

// An Offset is how far a group has come in one partition.
type Offset struct {
	Topic     string
	Partition int32
	Next      int64
	// Version counts the changes to Next, so it is 0 before the first. Next alone
	// would not do for comparing: after a rewind it takes the same values again.
	Version int64
	// Updated is when it was stored. SetOffsets ignores it.
	Updated time.Time
}

// ErrNewerFormat means that bookkeeping was written by a later version of this program.
var ErrNewerFormat = errors.New("upgrade ingestd")

// ErrOvertaken means that offsets changed after they were read.
var ErrOvertaken = errors.New("another member has stored these messages")
