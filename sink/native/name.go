package native

import (
	"regexp"
	"strings"

	"millrace/sink"
	"millrace/sink/native/internal/chtype"
)

// A tableName is a table and its database, unquoted.
type tableName struct{ database, table string }

// parseName reads "table" or "database.table", either part quoted or not.
func parseName(text, database string) (tableName, error) {
	table, rest := chtype.CutName(text, ".")
	if strings.HasPrefix(rest, ".") {
		database = table
		table, rest = chtype.CutName(rest[1:], ".")
	}
	if database == "" || table == "" || rest != "" {
		return tableName{}, errorf(sink.Invalid, "%q is not a table name: write table or database.table, with backticks around a part that holds a dot", text)
	}
	return tableName{database, table}, nil
}

func (n tableName) sql() string { return quoteName(n.database) + "." + quoteName(n.table) }

var bareName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// String quotes only where it must.
func (n tableName) String() string {
	if bareName.MatchString(n.database) && bareName.MatchString(n.table) {
		return n.database + "." + n.table
	}
	return n.sql()
}

// where is the condition for the table in a system table that calls its name column.
func (n tableName) where(column string) string {
	return " WHERE database = " + quote(n.database) + " AND " + column + " = " + quote(n.table)
}

// quote returns s as an SQL string literal.
func quote(s string) string { return chtype.Quote(s) }

// quoteName returns s as an SQL identifier.
func quoteName(s string) string { return chtype.QuoteName(s) }
