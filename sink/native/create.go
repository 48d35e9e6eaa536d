package native

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"millrace/sink"
	"millrace/sink/native/internal/chtype"
)

// CreateSQL returns the statement that Create runs.
func (db *DB) CreateSQL(spec sink.TableSpec) (string, error) {
	name, err := parseName(spec.Name, db.database)
	if err != nil {
		return "", err
	}
	if len(spec.Columns) == 0 {
		return "", errorf(sink.Invalid, "table %s needs at least one column", name)
	}
	var columns, key []string
	settings := fmt.Sprint("non_replicated_deduplication_window = ", goodWindow)
	for _, c := range spec.Columns {
		columns = append(columns, "    "+columnSQL(c))
	}
	for _, k := range spec.Key {
		key = append(key, QuoteName(k))
	}
	if slices.ContainsFunc(spec.Columns, func(c sink.ColumnSpec) bool {
		return slices.Contains(spec.Key, c.Name) && strings.Contains(chtype.Spell(c.Type), "Nullable(")
	}) {
		settings += ", allow_nullable_key = 1"
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (\n%s\n) ENGINE = MergeTree ORDER BY tuple(%s)\nSETTINGS %s",
		name.sql(), strings.Join(columns, ",\n"), strings.Join(key, ", "), settings), nil
}

func columnSQL(c sink.ColumnSpec) string { return QuoteName(c.Name) + " " + chtype.Spell(c.Type) }

// Create makes a table that drops repeated batches, unless it exists.
func (db *DB) Create(ctx context.Context, spec sink.TableSpec) error {
	sql, err := db.CreateSQL(spec)
	if err != nil {
		return err
	}
	return db.Exec(ctx, sql, nil)
}

// AddColumns adds the columns that the table lacks.
func (t *Table) AddColumns(ctx context.Context, columns []sink.ColumnSpec) error {
	if len(columns) == 0 {
		return nil
	}
	var actions []string
	for _, c := range columns {
		actions = append(actions, "ADD COLUMN IF NOT EXISTS "+columnSQL(c))
	}
	return t.db.Exec(ctx, "ALTER TABLE "+t.name.sql()+" "+strings.Join(actions, ", "), nil)
}

func onCluster(cluster string) string {
	if cluster == "" {
		return ""
	}
	return " ON CLUSTER " + Quote(cluster)
}
