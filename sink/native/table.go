package native

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"millrace/batch"
	"millrace/sink"
	"millrace/sink/native/internal/chtype"
	"millrace/sink/native/internal/wire"
)

// A Table is a table as it was when described. It implements sink.Table and sink.Deduplicator.
type Table struct {
	db      *DB
	name    tableName
	columns []column // all of them, in the table's order
	schema  *batch.Schema
	// fields has what the wire needs to know of each of the schema's fields.
	fields []field
	// distribution is nil unless the table's engine is Distributed.
	distribution *distribution

	// tokenless, if set, says why a token could lose rows here. Inserts then drop no repeats.
	tokenless string
	// stopsClock says that tokens carry a time. See clock.go.
	stopsClock bool
	definition definition
	learned    *learned
}

// learned is what a table finds out about its hosts as it goes.
type learned struct {
	sync.Mutex
	memories map[*host]string              // see memoryOf
	surveys  map[string]sink.Deduplication // the last word on each memory
	home     *host                         // once findHome has chosen
}

// A column is a row of DESCRIBE TABLE.
type column struct {
	wire.Heading
	// kind is empty, DEFAULT, EPHEMERAL, MATERIALIZED or ALIAS.
	kind, expression string
}

func (c column) computed() bool { return c.kind == "MATERIALIZED" || c.kind == "ALIAS" }

type field struct {
	column
	// sentAs is the type on the wire. If it is not the column's, the server casts it.
	sentAs string
	// unwritable says why no row may give a value, if that is so.
	unwritable error
	nest       *nest
}

// Table describes a table as it is now. The result is a *Table.
func (db *DB) Table(ctx context.Context, name string, options sink.TableOptions) (sink.Table, error) {
	if options.Upsert {
		return nil, errorf(sink.Invalid, "ClickHouse has no upsert: insert into a ReplacingMergeTree table instead")
	}
	parsed, err := parseName(name, db.database)
	if err != nil {
		return nil, err
	}
	var t *Table
	err = tryEach(ctx, db.hosts, func(h *host) error {
		t, err = db.tableAt(ctx, h, parsed)
		return err
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (db *DB) tableAt(ctx context.Context, h *host, name tableName) (*Table, error) {
	var (
		columns     []column
		definitions []definition
	)
	err := together(
		func() (err error) { columns, err = h.describe(ctx, name); return err },
		func() (err error) { definitions, err = site{host: h}.define(ctx, name); return err },
	)
	if err != nil {
		return nil, err
	}
	t := &Table{
		db: db, name: name, columns: columns, definition: definitions[0], schema: &batch.Schema{},
		learned: &learned{memories: map[*host]string{}, surveys: map[string]sink.Deduplication{}},
	}
	for _, c := range columns {
		t.addColumn(c)
	}
	t.addNests()
	return t, t.follow(ctx, h)
}

// follow finds out what lies behind the table, as far as that bears on how to insert.
func (t *Table) follow(ctx context.Context, h *host) error {
	target, distributed := t.definition.distributed()
	if distributed {
		t.distribution = &distribution{spread: target}
	}
	if !t.db.since(22, 2) {
		return nil
	}
	if !distributed && t.definition.views == nil {
		t.stopsClock = keysAreClocked([]definition{t.definition})
		return nil
	}
	// This fails while a shard is down, so a shard that is silent after it is out of our reach.
	reached, err := site{host: h}.reach(ctx, t.name)
	if err == nil {
		t.stopsClock = keysAreClocked(reached)
		t.tokenless, err = whereShardsMeet(ctx, reached)
	}
	if err == nil && distributed && t.tokenless == "" {
		err = t.distribute(ctx, h, reached)
	}
	if sink.CauseOf(err) == sink.Denied {
		t.tokenless, err = fmt.Sprintf("the shards behind %s cannot be checked: %v", t.name, err), nil
	}
	return err
}

func (t *Table) addColumn(c column) {
	if c.computed() {
		t.schema.Computed = append(t.schema.Computed, c.Name)
		return
	}
	sentAs := chtype.StandIn(c.Type)
	columnType, unwritable := t.db.types.Parse(sentAs)
	if unwritable != nil {
		// It keeps its place as text, and is an error only once a row fills it.
		columnType = &batch.Type{Kind: batch.String, Name: c.Type, Parsed: true}
	}
	t.fields = append(t.fields, field{column: c, sentAs: sentAs, unwritable: unwritable})
	t.schema.Fields = append(t.schema.Fields, batch.Field{
		Name: c.Name, Type: columnType, HasDefault: c.expression != "", ByNameOnly: c.kind == "EPHEMERAL",
	})
}

func (h *host) describe(ctx context.Context, name tableName) ([]column, error) {
	rows, err := h.query(ctx, "DESCRIBE TABLE "+name.sql())
	columns := make([]column, len(rows))
	for i, row := range rows {
		columns[i] = column{wire.Heading{Name: row[0], Type: row[1]}, row[2], row[3]}
	}
	return columns, err
}

// Name returns the qualified name.
func (t *Table) Name() string { return t.name.String() }

// Schema lists the columns that an insert can fill.
func (t *Table) Schema() *batch.Schema { return t.schema }

// InsertCost implements sink.Coster.
func (t *Table) InsertCost() sink.InsertCost {
	key := t.definition.partitionKey
	return sink.InsertCost{Partitioned: key != "" && key != "tuple()", RoundTrip: t.db.roundTrip}
}

// Changed reports whether any column, type or default has changed, or the shards that
// we divide rows among. It costs one round trip, and another for the shards.
func (t *Table) Changed(ctx context.Context) (changed bool, err error) {
	err = tryEach(ctx, t.db.hosts, func(h *host) error {
		columns, err := h.describe(ctx, t.name)
		changed = !slices.Equal(columns, t.columns)
		if d := t.distribution; err == nil && !changed && d != nil && d.keys != nil {
			var shards []shard
			shards, err = h.shards(ctx, d.cluster)
			changed = layoutOf(shards, h) != layoutOf(d.shards, h)
		}
		return err
	})
	return changed && err == nil, err
}
