// Package stream runs one pipeline from Kafka topics to tables, so that every
// message ends as its rows or as one reject, once. docs/delivery.md has the
// protocol.
//
// A member of the consumer group divides its partitions into routes, one a
// table, and each route into lanes. A lane runs one sequence of batches and owns
// their blocks. Nothing is retried in place: after any failure the route drops
// what it holds and starts again from what is stored, as it would after a crash.
//
// A route stores through one of three deliveries: intents (ClickHouse, with a
// backup of the group's commits), transactions (PostgreSQL) or atLeastOnce.
package stream

import (
	"log/slog"
	"time"

	"millrace/batch"
	"millrace/convert"
	"millrace/sink"
	"millrace/sources/kafka"
)

// Options describes one pipeline. The zero value of an optional field is its default.
type Options struct {
	// Name is the pipeline's name, as the commands that messages suggest need it.
	Name  string
	Kafka kafka.Config
	Group kafka.GroupConfig

	// Start is where a partition begins if the group has no offset for it.
	Start Start
	// End, unless zero, ends each partition before its first message of that time
	// or later. The run finishes once everything before is stored.
	End time.Time
	// Drain finishes the run once everything that was in the topics at its start
	// is stored, by this member or another.
	Drain bool
	// SkipExpired goes on past messages that Kafka deleted before they were read,
	// where the pipeline would otherwise stop.
	SkipExpired bool

	Format Format
	// Convert has the mapping and the spellings. Its Format, IgnoreExtra and
	// DeleteTombstones are set here.
	Convert convert.Options

	// To is the database's URL.
	To string
	// Table names the table. TopicPlaceholder in it stands for the topic's name.
	Table string
	// Tables names the table of a topic, in place of Table.
	Tables map[string]string
	// Write has the upsert mode.
	Write sink.TableOptions
	// DeleteTombstones makes a message with no value delete its key. It needs upserts.
	DeleteTombstones bool
	// CreateTable makes a missing table from a sample of the messages.
	CreateTable bool
	// MaxColumns, unless 0, adds a column for each new field, up to that many
	// columns in the table altogether.
	MaxColumns int

	// AtLeastOnce writes no intents and accepts a table that keeps repeats.
	AtLeastOnce bool
	// DeadLetterTopic, if set, takes the rejects in place of <table>_rejects.
	DeadLetterTopic string

	// FlushInterval is the longest that a message waits for its batch to fill.
	FlushInterval time.Duration
	// BatchRows and BatchBytes seal a batch sooner.
	BatchRows, BatchBytes int
	// Lanes is the number of inserts in flight, shared among the tables, each of
	// which has at least one.
	Lanes int

	// Budget is shared by the pipelines of a process.
	Budget   *batch.Budget
	Log      *slog.Logger
	Observer Observer
}

// TopicPlaceholder in Options.Table stands for the topic's name, with each dot
// and hyphen changed to an underscore.
const TopicPlaceholder = "{topic}"

// A Start is the earliest offset, unless a field is set.
type Start struct {
	Latest bool
	// Time starts at the first message of that time or later.
	Time time.Time
}

// The defaults of Options.
const (
	DefaultFlushInterval = time.Second
	DefaultBatchRows     = 500_000
	DefaultBatchBytes    = 64 << 20
	// DefaultMaxColumns also bounds a table that CreateTable makes.
	DefaultMaxColumns = 500
	// DefaultBudget leaves room within 512 MiB for the runtime and its garbage.
	DefaultBudget = 256 << 20
)
