package pgcopy

import (
	"context"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"millrace/batch"
	"millrace/sink"
)

// A Table takes batches of the schema that it had when it was looked up.
type Table struct {
	db                       *Database
	oid, namespace, relation string
	layout                   *layout
	types                    map[uint32]pgType
	schema                   *batch.Schema
	columns                  []column // in the order of schema.Fields
	upsert                   bool
	key                      []int // indexes into columns
}

// A column is how one field of the schema is written.
type column struct {
	attribute
	quoted string
	codec  *codec
	// nullByDefault says that sending NULL is the same as leaving the column out.
	nullByDefault bool
	// needed says that a new row must give a value.
	needed bool
}

// writableKinds are plain, partitioned and foreign tables, and views.
var writableKinds = []string{"r", "p", "f", "v"}

// Table describes a table or view. The name is read as in SQL.
func (db *Database) Table(ctx context.Context, name string, options sink.TableOptions) (sink.Table, error) {
	quoted, err := quoteTable(name)
	if err != nil {
		return nil, err
	}
	t := &Table{db: db, upsert: options.Upsert}
	if err := db.Transact(ctx, func(tx *Tx) error { return t.read(ctx, tx, quoted) }); err != nil {
		return nil, err
	}
	if err := t.chooseKey(options.Key); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Table) read(ctx context.Context, tx *Tx, name string) (err error) {
	if t.layout, err = tx.lockLayout(ctx, name); err != nil {
		return err
	}
	t.oid, t.namespace, t.relation = t.layout.OID, t.layout.Namespace, t.layout.Relation
	if !slices.Contains(writableKinds, t.layout.Kind) || len(t.layout.Attributes) == 0 {
		return failure(sink.Invalid, "%s is not a table with columns that rows can be written to", t.Name())
	}
	if t.types, err = tx.readTypes(ctx, t.oid); err != nil {
		return err
	}
	mapper := typeMapper{types: t.types}
	major, _, _ := strings.Cut(tx.conn.ParameterStatus("server_version"), ".")
	mapper.version, _ = strconv.Atoi(major)
	if _, zoned := t.types[oidTimestampTZ]; zoned {
		if mapper.zone, err = tx.serverZone(ctx); err != nil {
			return err
		}
	}
	t.schema = &batch.Schema{}
	for _, a := range t.layout.Attributes {
		t.addColumn(a, &mapper)
	}
	return nil
}

func (t *Table) addColumn(a attribute, mapper *typeMapper) {
	if a.Generated {
		t.schema.Computed = append(t.schema.Computed, a.Name)
		return
	}
	resolved := mapper.resolve(a.Type, a.Modifier, a.Dimensions)
	notNull, hasDefault := a.NotNull || resolved.notNull, a.HasDefault || resolved.hasDefault
	// A view hides the defaults of its table.
	hasDefault = hasDefault || t.layout.Kind == "v"
	c := column{
		attribute: a, quoted: quote(a.Name), codec: mapper.codec(resolved, a.TypeName),
		nullByDefault: !notNull && !hasDefault, needed: notNull && !hasDefault,
	}
	field := batch.Field{Name: a.Name, Type: c.codec.typ, HasDefault: hasDefault}
	// A trigger may fill the column, and an update can do without it.
	field.Required = c.needed && !t.layout.Triggers && !t.upsert
	if !notNull {
		field.Type = nullable(field.Type)
	}
	t.columns = append(t.columns, c)
	t.schema.Fields = append(t.schema.Fields, field)
}

// chooseKey marks the named columns, or else the primary key's, as the key.
func (t *Table) chooseKey(names []string) error {
	keys := t.layout.UniqueKeys
	if len(names) == 0 && len(keys) > 0 && keys[0].Primary {
		names = keys[0].Columns
	}
	for i := range t.columns {
		if field := &t.schema.Fields[i]; slices.Contains(names, field.Name) {
			t.key = append(t.key, i)
			field.Key = true
			field.Required = t.columns[i].needed && !t.layout.Triggers
		}
	}
	sameColumns := func(key uniqueKey) bool {
		return slices.Equal(slices.Sorted(slices.Values(key.Columns)), slices.Sorted(slices.Values(names)))
	}
	switch {
	case !t.upsert:
		return nil
	case len(names) == 0:
		return failure(sink.Invalid, "table %s has no primary key to update rows by (a deferrable one cannot serve); "+
			"add one, or name the columns of a unique index as the key", t.Name())
	case len(t.key) != len(names):
		return failure(sink.Invalid, "the key (%s) is not among the columns that can be written in table %s",
			strings.Join(names, ", "), t.Name())
	case !slices.ContainsFunc(keys, sameColumns):
		return failure(sink.Invalid, "table %s has no unique index on the key; run CREATE UNIQUE INDEX ON %[1]s (%s)",
			t.Name(), t.columnList(t.key))
	}
	return nil
}

func (t *Table) columnList(indexes []int) string {
	names := make([]string, len(indexes))
	for i, index := range indexes {
		names[i] = t.columns[index].quoted
	}
	return strings.Join(names, ", ")
}

// Name returns the schema-qualified name, quoted where SQL needs it.
func (t *Table) Name() string { return t.layout.Name }

// Schema lists the columns that an insert can fill.
func (t *Table) Schema() *batch.Schema { return t.schema }

// Insert stores a batch in one transaction.
func (t *Table) Insert(ctx context.Context, b *batch.Batch) error {
	return t.db.Transact(ctx, func(tx *Tx) error { return tx.Insert(ctx, t, b) })
}

// Changed reports whether the table or one of its types has been altered.
func (t *Table) Changed(ctx context.Context) (changed bool, err error) {
	err = t.db.Transact(ctx, func(tx *Tx) error {
		now, err := tx.lockLayout(ctx, t.Name())
		if err != nil {
			return err
		}
		types, err := tx.readTypes(ctx, now.OID)
		// Triggers decide which fields are required.
		changed = err == nil && (!now.sameColumns(t.layout) || now.Triggers != t.layout.Triggers || !reflect.DeepEqual(types, t.types))
		return err
	})
	return changed, err
}

// hold makes sure that the table has the batch's schema and keeps it until the
// transaction ends. Binary values carry no type, so the server would take the
// bytes of an int8 as a float8 without complaint. It returns the table with its
// present indexes, triggers and policies, which only decide the route.
func (tx *Tx) hold(ctx context.Context, table sink.Table, b *batch.Batch) (*Table, error) {
	t, ok := table.(*Table)
	if !ok {
		return nil, failure(sink.Invalid, "%s is not a PostgreSQL table", table.Name())
	}
	for _, block := range b.Blocks {
		if block.Schema != t.schema && !reflect.DeepEqual(block.Schema.Fields, t.schema.Fields) {
			return nil, failure(sink.Changed, "the rows were converted for other columns than those of table %s", t.Name())
		}
	}
	now, err := tx.lockLayout(ctx, t.Name())
	if err != nil {
		return nil, err
	}
	if !now.sameColumns(t.layout) {
		return nil, failure(sink.Changed, "table %s has been altered since its columns were read", t.Name())
	}
	current := *t
	current.layout = now
	return &current, nil
}
