package load

import (
	"cmp"
	"math"
	"runtime"
	"time"

	"millrace/batch"
	"millrace/sink"
)

// The sizes that decide speed and memory.
const (
	// chunkBytes of text, and the columns made from them, stay in a core's cache.
	chunkBytes = 512 << 10
	// sampleBytes from the start of a text file settle its layout.
	sampleBytes = 128 << 10

	// ClickHouse stores an insert on one core, and sorts a batch of this size within its caches.
	clickHouseBatchRows  = 4 << 20
	clickHouseBatchBytes = 32 << 20
	// Writers beyond one a core keep the cores busy while batches wait for answers, and a far server needs more.
	nearWaiting, farWaiting = 1, 4
	farRoundTrip            = 10 * time.Millisecond
	// With more, the default budget would leave each batch under 20 MiB.
	maxClickHouseWriters = 11
	// It also pays in each insert for every partition and every stream of a column. With
	// manyStreams, or partitions, batches are as large as the budget allows fewer writers.
	manyStreams     = 100
	maxLargeWriters = 4

	// PostgreSQL parses on one core for each connection.
	postgresBatchRows  = 1 << 20
	postgresBatchBytes = 16 << 20
	postgresWriters    = 4
	maxPostgresWriters = 8

	// DefaultMemory is the budget for rows between reading and storing.
	DefaultMemory = 256 << 20

	// Files are opened ahead of the reader, on each core or, if that means waiting for a network, maxOpeners at once.
	maxOpeners       = 8
	smallFilesAtOnce = 16

	// maxOpenFiles bounds those that one batch keeps open, for formats whose rows borrow from their file.
	maxOpenFiles = 200
	// maxSampledFiles are read to design a table, or pipeSampleBytes of a pipe.
	maxSampledFiles = 16
	pipeSampleBytes = 8 << 20

	// maxPlans bounds the plans kept for files with equal options.
	maxPlans = 64
	// maxDecoders bounds those that a worker keeps, each with its own working memory.
	maxDecoders = 4
)

// The waits.
const (
	// retryFor is how long a passing error may last.
	retryFor = time.Minute
	// blockingCheck is how often a transaction that waits for its turn asks whether it is in the way.
	blockingCheck = 100 * time.Millisecond
	// maxTurnWait ends a wait that the server cannot see, such as one for a pooler's last connection.
	maxTurnWait = 10 * time.Second
	// The count of a table's parts is read again after partsRefresh, or sooner once
	// the batches since then could have used much of its window, at windowPerBatch each.
	partsRefresh   = 10 * time.Second
	windowPerBatch = 200
	// signalDelay is how much later than the end of a pipe the signal that caused it may be seen.
	signalDelay = 50 * time.Millisecond
	// claimLease is how long after one claim the next is safe from rivals.
	claimLease = 500 * time.Millisecond
	// settleDelay is how long an outcome waits for a claim to carry it.
	settleDelay = 200 * time.Millisecond
	// settleTimeout bounds the attempt to record outcomes after a failure.
	settleTimeout = 10 * time.Second
)

// Tuning overrides those sizes. A field left 0 keeps its default.
type Tuning struct {
	Workers, Writers      int
	ChunkBytes            int
	BatchRows, batchBytes int
	Memory                int64
}

// withDefaults fills in the sizes that suit a table, which is nil if it is only imagined.
func (t Tuning) withDefaults(table sink.Table, transactions bool) Tuning {
	cores := runtime.GOMAXPROCS(0)
	rows, bytes, writers := postgresBatchRows, postgresBatchBytes, min(max(postgresWriters, cores), maxPostgresWriters)
	if !transactions {
		rows = clickHouseBatchRows
		bytes, writers = clickHouseSizes(table, cores)
	}
	memory := cmp.Or(t.Memory, DefaultMemory)
	return Tuning{
		// Each worker holds a chunk and two blocks outside the budget.
		Workers:    cmp.Or(t.Workers, min(cores, max(1, int(memory/(16*chunkBytes))))),
		Writers:    cmp.Or(t.Writers, writers),
		ChunkBytes: t.ChunkBytes,
		BatchRows:  cmp.Or(t.BatchRows, rows),
		batchBytes: bytes,
		Memory:     memory,
	}
}

func clickHouseSizes(table sink.Table, cores int) (bytes, writers int) {
	var cost sink.InsertCost
	total := 0
	if coster, ok := table.(sink.Coster); ok {
		cost = coster.InsertCost()
		for _, field := range table.Schema().Fields {
			total += streams(field.Type)
		}
	}
	switch {
	case cost.Partitioned || total >= manyStreams:
		return math.MaxInt, min(max(2, cores/2), maxLargeWriters)
	case cost.RoundTrip >= farRoundTrip:
		return clickHouseBatchBytes, min(cores+farWaiting, maxClickHouseWriters)
	}
	return clickHouseBatchBytes, min(cores+nearWaiting, maxClickHouseWriters)
}

func streams(t *batch.Type) int {
	n := 1
	for _, elem := range t.Elems {
		n += streams(elem)
	}
	return n
}
