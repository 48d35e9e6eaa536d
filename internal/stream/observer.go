package stream

import (
	"time"

	"millrace/convert"
	"millrace/sources/kafka"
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

// A Position is how far the group has come in a partition.
type Position struct {
	kafka.TopicPartition
	kafka.Watermarks
	// Committed is the next offset to store, or kafka.NoOffset.
	Committed int64
	// Intent is the id of the unfinished batch that starts at Committed, if any.
	Intent string
}

// Lag returns the number of offsets still to store.
func (p Position) Lag() int64 { return max(0, p.High-max(p.Committed, p.Earliest)) }

// An Intent describes a batch that was begun and is not yet recorded as finished.
type Intent struct {
	ID      string
	Written time.Time
	Ranges  []kafka.Range
}

// A GroupStatus is what a pipeline's group has stored.
type GroupStatus struct {
	Positions []Position
	Intents   []Intent
}

// A TableCheck is what a sample of messages would do to one table.
type TableCheck struct {
	Table  string
	Topics []string
	// Create is the statement that a run would make the missing table with.
	Create                               string
	Messages, Rows, Tombstones, Rejected int
	// Rejects describes the first few rejects, each with its place and reason.
	Rejects []string
	// ExtraFields names the fields that the table lacks.
	ExtraFields []string
}

// Reloaded counts the rejects of one table that Reload moved and those it left.
type Reloaded struct {
	Table        string
	Loaded, Left int
}

type unobserved struct{}

func (unobserved) Ready(bool)           {}
func (unobserved) Stored(*StoredBatch)  {}
func (unobserved) Retried(string)       {}
func (unobserved) Skipped(int64)        {}
func (unobserved) Positions([]Position) {}
