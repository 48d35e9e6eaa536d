package pgcopy

import (
	"context"

	"millrace/sink"
)

// CheckCreate implements sink.Database.
func (db *Database) CheckCreate(ctx context.Context, table string) error {
	quoted, err := quoteTable(table)
	if err != nil {
		return err
	}
	rows, err := db.Query(ctx, `SELECT quote_ident(schema)
		FROM parse_ident($1) AS parts, coalesce(parts[cardinality(parts) - 1], current_schema()) AS schema
		WHERE to_regclass($1) IS NULL AND NOT has_schema_privilege(schema, 'CREATE')`, quoted)
	if len(rows) > 0 {
		return failure(sink.Denied, "table %s is missing, and this user may not create it: GRANT CREATE ON SCHEMA %s", table, rows[0][0])
	}
	return err
}
