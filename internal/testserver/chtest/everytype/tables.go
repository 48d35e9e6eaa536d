package everytype

import (
	"fmt"
	"strings"
	"testing"

	"millrace/internal/testserver/chtest"
)

const settings = " SETTINGS flatten_nested = 0, allow_suspicious_low_cardinality_types = 1, enable_time_time64_type = 1, " +
	"max_query_size = 10000000, max_ast_elements = 1000000"

// Tables is a table "want" of random rows and its twin "got". Their columns are id, c0, c1 and so on.
type Tables struct {
	*chtest.Database
	columns []Column
}

// NewTables fills "want" and leaves "got" empty.
func NewTables(t testing.TB, db *chtest.Database, columns []Column, rows int, seed uint64) *Tables {
	t.Helper()
	definitions, values := []string{"id UInt32"}, []string{"number"}
	for i, c := range columns {
		definitions = append(definitions, fmt.Sprintf("c%d %s", i, c.Type))
		values = append(values, c.value(fmt.Sprintf("cityHash64(number, %d, %d)", i, seed)))
	}
	for _, table := range []string{"want", "got"} {
		db.Query(t, "CREATE TABLE "+table+" ("+strings.Join(definitions, ", ")+") ENGINE = MergeTree ORDER BY id"+settings)
	}
	db.Query(t, fmt.Sprintf("INSERT INTO want SELECT %s FROM numbers(%d)%s", strings.Join(values, ", "), rows, settings))
	return &Tables{db, columns}
}

// Export returns the rows of "want" in one of ClickHouse's formats. Settings are spelled name = value.
func (tables *Tables) Export(t testing.TB, format string, settings ...string) []byte {
	t.Helper()
	settings = append(settings, "output_format_json_quote_denormals = 1")
	return tables.Database.Export(t, "SELECT * FROM want ORDER BY id SETTINGS "+strings.Join(settings, ", "), format)
}

// Check fails the test unless "got" holds just what "want" does, then empties it.
func (tables *Tables) Check(t testing.TB) {
	t.Helper()
	read := func(table, list, format string) string {
		return string(tables.Database.Export(t, "SELECT "+list+" FROM "+table+" ORDER BY id SETTINGS output_format_binary_write_json_as_string = 1", format))
	}
	defer func() { tables.Query(t, "TRUNCATE TABLE got") }()
	// RowBinary shows every bit, and which member a Variant or Dynamic holds.
	if read("got", "*", "RowBinary") == read("want", "*", "RowBinary") {
		return
	}
	t.Errorf("the tables differ; got %s rows", tables.Query(t, "SELECT count() FROM got"))
	for i, c := range tables.columns {
		name := fmt.Sprint("c", i)
		if read("got", name, "RowBinary") == read("want", name, "RowBinary") {
			continue
		}
		got, want := strings.Split(read("got", name, "TSV"), "\n"), strings.Split(read("want", name, "TSV"), "\n")
		row := 0
		for row < min(len(got), len(want))-1 && got[row] == want[row] {
			row++
		}
		t.Errorf("%s %s, row %d:\ngot  %s\nwant %s", name, c.Type, row, got[row], want[row])
	}
}
