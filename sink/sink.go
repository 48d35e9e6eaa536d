// Package sink is the boundary between the pipeline and a database. Its
// subpackages implement it. They know nothing of formats or Kafka.
//
// A sink only reads the batches that it is given, and keeps no reference to
// them once a call returns. Databases and tables are safe for concurrent use.
package sink

import (
	"context"
	"time"

	"millrace/batch"
)

// A Database is a pool of connections to one destination.
type Database interface {
	// Table describes a table as it is now. The name may be qualified and quoted
	// as in the database's SQL.
	Table(ctx context.Context, name string, options TableOptions) (Table, error)
	// CreateSQL returns the statement that Create runs.
	CreateSQL(spec TableSpec) (string, error)
	// Create makes a table unless it exists. The table can drop repeated batches.
	Create(ctx context.Context, spec TableSpec) error
	// CheckCreate fails as Denied if the table is missing and the user may not create it.
	CheckCreate(ctx context.Context, table string) error
	Close() error
}

// TableOptions says how rows are written.
type TableOptions struct {
	// Upsert makes a row replace or delete the one with its key. The last row wins.
	Upsert bool
	// Key names the key's columns. The default is the primary key.
	Key []string
}

// A Table takes batches of its schema.
type Table interface {
	// Name returns the qualified name, in a form that Database.Table accepts.
	Name() string
	Schema() *batch.Schema
	// Insert stores a batch. It does not retry: a failure is an *Error.
	Insert(ctx context.Context, b *batch.Batch) error
	// Sift finds the rows that made Insert fail as Refused, in order, and stores
	// nothing. It stops once it has found more than limit.
	Sift(ctx context.Context, b *batch.Batch, limit int) ([]Refusal, error)
	// Changed reports whether the table's columns now differ from Schema.
	Changed(ctx context.Context) (bool, error)
	// AddColumns adds the columns that the table lacks.
	AddColumns(ctx context.Context, columns []ColumnSpec) error
}

// A Coster is a table that knows what an insert costs besides its rows.
type Coster interface {
	InsertCost() InsertCost
}

// An InsertCost is a guide to how large batches should be, and how many in flight.
type InsertCost struct {
	// Partitioned says that each insert may make a part in each partition.
	Partitioned bool
	RoundTrip   time.Duration
}

// A Refusal is a row that only the server could tell was bad.
type Refusal struct {
	Block, Row int
	// Column is empty if the server named none.
	Column  string
	Message string
}

// A TableSpec describes a table to create.
type TableSpec struct {
	Name    string
	Columns []ColumnSpec
	// Key is the sort key in ClickHouse and the primary key in PostgreSQL.
	Key []string
}

// A ColumnSpec describes a column to create.
type ColumnSpec struct {
	Name string
	// Type is spelled as its Name says or, with no Name, as the database's nearest
	// type that holds all its values.
	Type *batch.Type
}

// ColumnsOf returns a column for each field.
func ColumnsOf(fields []batch.Field) []ColumnSpec {
	columns := make([]ColumnSpec, len(fields))
	for i, field := range fields {
		columns[i] = ColumnSpec{field.Name, field.Type}
	}
	return columns
}
