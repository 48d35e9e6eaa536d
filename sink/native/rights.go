package native

import (
	"context"

	"millrace/sink"
)

// CheckCreate implements sink.Database. A server too old to say passes.
func (db *DB) CheckCreate(ctx context.Context, table string) error {
	name, err := parseName(table, db.database)
	if err != nil {
		return err
	}
	rows, err := db.query(ctx, "SELECT 1 FROM system.tables"+name.where("name"))
	if err != nil || len(rows) > 0 {
		return err
	}
	if rows, err := db.query(ctx, "CHECK GRANT CREATE TABLE ON "+name.sql()); err == nil && len(rows) == 1 && rows[0][0] == "0" {
		return errorf(sink.Denied, "table %s is missing, and this user may not create it: GRANT CREATE TABLE, INSERT, SELECT ON %[1]s", name)
	}
	return nil
}
