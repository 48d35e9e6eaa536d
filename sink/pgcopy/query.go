package pgcopy

import (
	"context"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// Statements run one at a time, alone (on a Database) or in a transaction (on a Tx).
// Arguments and results are text, and NULL reads as the empty string. Exec returns
// the number of rows that the statement affected.

// Exec runs a statement in a transaction of its own.
func (db *Database) Exec(ctx context.Context, sql string, args ...string) (int64, error) {
	result, err := db.run(ctx, sql, args)
	return result.affected, err
}

// Query runs a query in a transaction of its own.
func (db *Database) Query(ctx context.Context, sql string, args ...string) ([][]string, error) {
	result, err := db.run(ctx, sql, args)
	return result.rows, err
}

// Exec runs a statement. An error aborts the transaction.
func (tx *Tx) Exec(ctx context.Context, sql string, args ...string) (int64, error) {
	result, err := tx.run(ctx, sql, args)
	return result.affected, err
}

// Query runs a query. An error aborts the transaction.
func (tx *Tx) Query(ctx context.Context, sql string, args ...string) ([][]string, error) {
	result, err := tx.run(ctx, sql, args)
	return result.rows, err
}

type queryResult struct {
	rows     [][]string
	affected int64
}

func (db *Database) run(ctx context.Context, sql string, args []string) (queryResult, error) {
	conn, err := db.acquire(ctx)
	if err != nil {
		return queryResult{}, err
	}
	defer db.release(ctx, conn)
	return runOn(ctx, conn, sql, args)
}

func (tx *Tx) run(ctx context.Context, sql string, args []string) (queryResult, error) {
	if err := tx.use(ctx); err != nil {
		return queryResult{}, err
	}
	return runOn(ctx, tx.conn, sql, args)
}

func runOn(ctx context.Context, conn *pgconn.PgConn, sql string, args []string) (queryResult, error) {
	params := make([][]byte, len(args))
	for i, arg := range args {
		params[i] = []byte(arg)
	}
	var rows [][]string
	reader := conn.ExecParams(ctx, sql, params, nil, nil, nil)
	for reader.NextRow() {
		row := make([]string, len(reader.Values()))
		for i, value := range reader.Values() {
			row[i] = string(value)
		}
		rows = append(rows, row)
	}
	tag, err := reader.Close()
	if err != nil {
		return queryResult{}, classify(ctx, err)
	}
	return queryResult{rows, tag.RowsAffected()}, nil
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// arrayText spells values as an argument of any array type.
func arrayText(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = `"` + arrayEscapes.Replace(value) + `"`
	}
	return "{" + strings.Join(quoted, ",") + "}"
}

// quote spells a name as an identifier.
func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// number reads an integer that the server printed, and NULL as 0.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
