package pgcopy

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"millrace/sink"
)

// stage copies the rows of a shape to a temporary table, and applies them in one
// statement. If that statement fails for no clear reason, nothing has changed and
// the rows are left for the pipeline: a key may repeat in other bytes, or a type's
// parser may have refused a value without saying that it was one.
func (tx *Tx) stage(ctx context.Context, t *Table, sh *shape) (sent bool, err error) {
	columns := make([]string, len(sh.given))
	for place, i := range sh.given {
		if columns[place] = t.columns[i].quoted; t.columns[i].codec.text {
			columns[place] = "NULL::text"
		}
		columns[place] += fmt.Sprintf(" AS c%d", place)
	}
	query := "SELECT " + strings.Join(columns, ", ") + " FROM " + t.Name()
	// A long transaction reuses the table, as each new one holds locks to the end.
	name := fmt.Sprintf("pg_temp.millrace_%.16x", sha256.Sum256([]byte(query)))
	if err := tx.script(ctx, "CREATE TEMP TABLE IF NOT EXISTS "+name+" ON COMMIT DROP AS "+query+" WITH NO DATA"); err != nil {
		return false, err
	}
	if err := tx.copy(ctx, t, sh, name, func() {}); err != nil { // a temporary table makes no WAL
		return false, err
	}
	err = tx.script(ctx, "SAVEPOINT millrace_stage; "+t.statementSQL(sh, name))
	finish := "RELEASE millrace_stage; TRUNCATE " + name
	switch cause := sink.CauseOf(err); {
	case err == nil:
		return true, tx.script(ctx, finish)
	case cause == sink.Invalid || cause == sink.Denied: // casts need the right to name their type
		return false, tx.script(ctx, "ROLLBACK TO millrace_stage; "+finish)
	}
	return false, err
}
