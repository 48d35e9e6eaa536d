package pgcopy

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"millrace/sink"
)

// ledgerLock is the first key of the advisory lock on a table's entries. Recording
// shares it and reading does not, so a reader waits for a commit that a killed process left in flight.
const ledgerLock = "1835625580"

// A ledger keeps a table's entries in the table's own schema.
type ledger struct {
	table *Table
	name  string
	// isEmpty is SQL that is true if the table is known to have no rows. Read sets it.
	isEmpty string
}

// Ledger implements sink.Bookkeeper. The result is a sink.TxLedger.
func (t *Table) Ledger() sink.Ledger {
	return &ledger{table: t, name: quote(t.namespace) + "." + sink.LedgerTable}
}

func entryColumnType(i int) string {
	if i < sink.EntryTexts {
		return "text"
	}
	return "bigint"
}

func (l *ledger) create(ctx context.Context) error {
	var columns strings.Builder
	for i, name := range sink.EntryColumns {
		fmt.Fprintf(&columns, "%s %s NOT NULL, ", name, entryColumnType(i))
	}
	// A regclass follows its table through a rename, and through a dump and restore,
	// but not to another table of the same name. The key keeps a part of a file from being stored twice.
	return l.table.db.createTable(ctx, l.name, "CREATE TABLE "+l.name+" (target regclass NOT NULL, "+columns.String()+`
		is_empty boolean GENERATED ALWAYS AS (range_start = range_end) STORED,
		diverted boolean NOT NULL,
		recorded_at timestamptz NOT NULL DEFAULT now(),
		PRIMARY KEY (target, path, generation, range_start, is_empty))`)
}

func (l *ledger) Read(ctx context.Context, files []string) (entries []sink.Entry, err error) {
	if err := l.create(ctx); err != nil {
		return nil, err
	}
	var rows [][]string
	err = l.table.db.Transact(ctx, func(tx *Tx) error {
		if err := l.voidIfEmptied(ctx, tx); err != nil {
			return err
		}
		rows, err = tx.Query(ctx, "SELECT "+strings.Join(sink.EntryColumns, ", ")+" FROM "+l.name+
			" WHERE target = $1::oid AND (path = ANY ($2::text[]) OR name = ANY ($2::text[]))", l.table.oid, arrayText(files))
		return err
	})
	entries = make([]sink.Entry, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		entries[i], err = sink.ParseEntry(rows[i])
	}
	return entries, err
}

// voidIfEmptied cannot harm another worker, whose entries and rows appear together.
func (l *ledger) voidIfEmptied(ctx context.Context, tx *Tx) error {
	// Each statement must see what committed while the lock was awaited.
	if err := tx.script(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
		return err
	}
	rights, err := tx.Query(ctx, `SELECT has_table_privilege($2, 'INSERT'), has_table_privilege($2, 'DELETE'),
		has_any_column_privilege($1::oid, 'SELECT') AND NOT row_security_active($1::oid),
		pg_advisory_xact_lock(`+ledgerLock+`, $1::oid::int)`, l.table.oid, l.name)
	if err != nil {
		return err
	}
	if rights[0][0] != "t" || rights[0][1] != "t" {
		return failure(sink.Denied, "this role needs SELECT, INSERT and DELETE on %s", l.name)
	}
	if seesAllRows := rights[0][2] == "t"; seesAllRows && l.table.layout.Kind != "v" {
		l.isEmpty = "NOT EXISTS (SELECT FROM " + l.table.Name() + ")"
	} else { // only TRUNCATE shows
		l.isEmpty = "(SELECT relkind = 'r' AND NOT relhassubclass AND pg_relation_size(oid) = 0 FROM pg_class WHERE oid = $1::oid)"
	}
	_, err = tx.Exec(ctx, "DELETE FROM "+l.name+" WHERE target = $1::oid AND "+l.isEmpty+
		" AND NOT EXISTS (SELECT FROM "+l.name+" WHERE target = $1::oid AND diverted)", l.table.oid)
	return err
}

func (l *ledger) Record(ctx context.Context, transaction sink.Tx, entries []sink.Entry) (committed bool, err error) {
	tx := transaction.(*Tx)
	// If this process is cut off before it commits, the server must not keep the next run waiting.
	_, err = tx.Exec(ctx, "SELECT pg_advisory_xact_lock_shared("+ledgerLock+", $1::oid::int), "+
		"set_config('idle_in_transaction_session_timeout', '60s', true)", l.table.oid)
	if err != nil {
		return false, err
	}
	added, err := l.insert(ctx, tx, entries)
	if err != nil || added == int64(len(entries)) {
		return false, err
	}
	if added == 0 {
		own, err := tx.Query(ctx, "SELECT 1 FROM "+l.name+" WHERE target = $1::oid AND path = $2 AND token = $3 LIMIT 1",
			l.table.oid, entries[0].Path, entries[0].Token)
		if err != nil || len(own) > 0 {
			return err == nil, err
		}
	}
	return false, sink.ErrContested
}

// insert adds the entries whose place is free. It waits for any transaction that is taking one.
func (l *ledger) insert(ctx context.Context, tx *Tx, entries []sink.Entry) (added int64, err error) {
	columns := make([][]string, len(sink.EntryColumns))
	for _, entry := range entries {
		values, numbers := entry.Values()
		for _, number := range numbers {
			values = append(values, strconv.FormatInt(number, 10))
		}
		for i, value := range values {
			columns[i] = append(columns[i], value)
		}
	}
	args, arrays := []string{l.table.oid}, make([]string, len(columns))
	for i, column := range columns {
		args, arrays[i] = append(args, arrayText(column)), fmt.Sprintf("$%d::%s[]", i+2, entryColumnType(i))
	}
	// Where a trigger or rule sends the rows elsewhere, an empty table is no sign that they are gone.
	diverted, names := "false", strings.Join(sink.EntryColumns, ", ")
	if l.table.layout.Triggers || l.table.layout.Intercepted {
		diverted = "row_count > 0 AND " + l.isEmpty
	}
	return tx.Exec(ctx, "INSERT INTO "+l.name+" (target, diverted, "+names+") SELECT $1::oid, "+diverted+
		", * FROM unnest("+strings.Join(arrays, ", ")+") AS entry ("+names+") ON CONFLICT DO NOTHING", args...)
}
