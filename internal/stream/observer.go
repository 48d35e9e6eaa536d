package stream

import (
	"time"

	"millrace/convert"
)

// An Observer hears what a pipeline does. Its methods are called from several
// goroutines, at most a few times a batch, and must not block.
type Observer interface {
	// Ready says whether the pipeline is in its group and not waiting for a server.
	Ready(ready bool)
	// Stored reports a batch that the database has acknowledged.
	Stored(b *StoredBatch)
	// Retried reports a failure that the pipeline waits out. The cause is one of a
	// few words, fit for a label.
	Retried(cause string)
	// Skipped reports offsets that expired before they were read.
	Skipped(offsets int64)
	// Positions reports all of the member's partitions, every few seconds. A
	// partition that is left out is no longer the member's.
	Positions(positions []Position)
}

// A StoredBatch describes one batch.
type StoredBatch struct {
	Table string
	// Messages counts rejects and tombstones too. Bytes is their keys and values.
	Messages, Bytes, Rows int64
	// Tombstones counts those that were skipped.
	Tombstones int64
	// Rejects counts messages by reason.
	Rejects map[string]int64
	// ExtraValues counts the values left out because the table lacks their field.
	ExtraValues int64
	Adjusted    convert.Adjustments
	// Insert is the time that the database took.
	Insert time.Duration
	// Oldest is the earliest timestamp of a message, or zero if there is none.
	Oldest time.Time
	// Replayed marks a batch that was found unfinished. An earlier attempt, perhaps
	// by another process, may have counted it.
	Replayed bool
}

type unobserved struct{}

func (unobserved) Ready(bool)           {}
func (unobserved) Stored(*StoredBatch)  {}
func (unobserved) Retried(string)       {}
func (unobserved) Skipped(int64)        {}
func (unobserved) Positions([]Position) {}
