package pgcopy

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/batch"
	"millrace/sink"
)

// maxNameBytes is where the server cuts an identifier short.
const maxNameBytes = 63

const namePart = `"(?:[^"\x00]|"")+"|[^".\x00]+`

var tableName = regexp.MustCompile(`^(?:(` + namePart + `)\.)?(` + namePart + `)$`)

// quoteTable reads a name as SQL does, and spells it so that it can be nothing
// but a name.
func quoteTable(name string) (string, error) {
	match := tableName.FindStringSubmatch(name)
	if match == nil {
		return "", failure(sink.Invalid, `%q is not a table's name; write name, schema.name or "Schema"."Name"`, name)
	}
	parts := slices.DeleteFunc(match[1:], func(part string) bool { return part == "" })
	for i, part := range parts {
		if part[0] != '"' {
			parts[i] = quote(strings.Map(lowerASCII, part))
		}
	}
	return strings.Join(parts, "."), nil
}

func lowerASCII(r rune) rune {
	if r >= 'A' && r <= 'Z' {
		return r - 'A' + 'a'
	}
	return r
}

// CreateSQL returns the statement that Create runs.
func (db *Database) CreateSQL(spec sink.TableSpec) (string, error) {
	name, err := quoteTable(spec.Name)
	if err != nil {
		return "", err
	}
	lines := make([]string, len(spec.Columns))
	for i, c := range spec.Columns {
		if lines[i], err = columnSQL(c); err != nil {
			return "", err
		}
		if !c.Type.HoldsNull() && c.Type.Name == "" {
			lines[i] += " NOT NULL"
		}
	}
	if len(spec.Key) > 0 {
		key := make([]string, len(spec.Key))
		for i, column := range spec.Key {
			key[i] = quote(column)
		}
		lines = append(lines, "PRIMARY KEY ("+strings.Join(key, ", ")+")")
	}
	return "CREATE TABLE IF NOT EXISTS " + name + " (\n    " + strings.Join(lines, ",\n    ") + "\n)", nil
}

// Create makes a table unless it exists.
func (db *Database) Create(ctx context.Context, spec sink.TableSpec) error {
	sql, err := db.CreateSQL(spec)
	if err != nil {
		return err
	}
	return db.createTable(ctx, spec.Name, sql)
}

// createTable runs sql unless the named table exists. IF NOT EXISTS is not
// enough: it needs the right to create, and fails when two sessions race.
func (db *Database) createTable(ctx context.Context, name, sql string) error {
	quoted, err := quoteTable(name)
	if err != nil {
		return err
	}
	exists := func() (bool, error) {
		rows, err := db.Query(ctx, "SELECT 1 WHERE to_regclass($1) IS NOT NULL", quoted)
		return len(rows) > 0, err
	}
	if found, err := exists(); found || err != nil {
		return err
	}
	if _, err := db.Exec(ctx, sql); err != nil {
		if found, _ := exists(); !found {
			return err
		}
	}
	return nil
}

// AddColumns adds the columns that the table lacks. They can all hold NULL, which
// is what the rows already there get.
func (t *Table) AddColumns(ctx context.Context, columns []sink.ColumnSpec) error {
	if len(columns) == 0 {
		return nil
	}
	actions := make([]string, len(columns))
	for i, c := range columns {
		sql, err := columnSQL(c)
		if err != nil {
			return err
		}
		actions[i] = "ADD COLUMN IF NOT EXISTS " + sql
	}
	_, err := t.db.Exec(ctx, "ALTER TABLE "+t.Name()+" "+strings.Join(actions, ", "))
	return err
}

func columnSQL(c sink.ColumnSpec) (string, error) {
	if c.Name == "" || len(c.Name) > maxNameBytes || strings.ContainsRune(c.Name, 0) {
		return "", failure(sink.Invalid, "column %q: a name in PostgreSQL has 1 to %d bytes and no NUL; rename the column",
			c.Name, maxNameBytes)
	}
	return quote(c.Name) + " " + typeSQL(c.Type), nil
}

var typeOfKind = map[batch.Kind]string{
	batch.Bool: "boolean", batch.Date: "date", batch.Time: "time", batch.Interval: "interval", batch.UUID: "uuid",
	batch.IPv4: "inet", batch.IPv6: "inet", batch.Inet: "inet", batch.Enum: "text", batch.String: "text",
	batch.FixedString: "bytea", batch.Bytes: "bytea", batch.Numeric: "numeric",
	batch.JSON: "jsonb", batch.Map: "jsonb", batch.Tuple: "jsonb", batch.Variant: "jsonb",
}

// typeSQL returns the type's name, or else the nearest type that holds its values.
func typeSQL(t *batch.Type) string {
	switch {
	case t.Name != "":
		return t.Name
	case t.Kind == batch.Nullable || t.Kind == batch.LowCardinality:
		return typeSQL(t.Elems[0])
	case t.Kind == batch.Int:
		return integerSQL(t.Width)
	case t.Kind == batch.UInt:
		return integerSQL(t.Width + 1)
	case t.Kind == batch.Float && t.Width <= 4:
		return "real"
	case t.Kind == batch.Float:
		return "double precision"
	case t.Kind == batch.Decimal:
		return fmt.Sprintf("numeric(%d, %d)", t.Precision, t.Scale)
	case t.Kind == batch.Timestamp && t.Zone != nil:
		return "timestamptz"
	case t.Kind == batch.Timestamp:
		return "timestamp"
	case t.Kind == batch.Array:
		// Nested lists may differ in length, which an array's parts may not.
		if element := typeSQL(t.Elems[0]); element != "jsonb" && !strings.HasSuffix(element, "]") {
			return element + "[]"
		}
		return "jsonb"
	}
	return typeOfKind[t.Kind]
}

func integerSQL(width int) string {
	switch {
	case width <= 2:
		return "smallint"
	case width <= 4:
		return "integer"
	case width <= 8:
		return "bigint"
	}
	return "numeric"
}
