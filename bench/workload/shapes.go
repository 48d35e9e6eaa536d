package workload

import (
	"cmp"
	"fmt"
	"strings"
)

// A shape is a workload that stresses one thing that the three main ones do not.
type shape struct {
	rows    int
	columns []column
	// partitioning is ClickHouse's PARTITION BY, if any.
	partitioning string
	// line, if set, is the expression of each JSON line, over the array `pairs` of its "key":value texts.
	line string
}

// A column has its type in each database, and the expression of its values.
// r(k) is the row's k-th random number.
type column struct {
	name, clickhouse, postgres, value string
	// spelling, if set, is the expression of what text files hold instead.
	spelling string
}

var id = column{"id", "UInt64", "bigint", "number", ""}

// cycle returns the id and n more columns, made from the patterns in turn. # stands for the column's number.
func cycle(n int, patterns ...column) []column {
	columns := []column{id}
	for i := range n {
		c, numbered := patterns[i%len(patterns)], strings.NewReplacer("#", fmt.Sprint(i))
		columns = append(columns, column{fmt.Sprint(c.name, i), c.clickhouse, c.postgres, numbered.Replace(c.value), numbered.Replace(c.spelling)})
	}
	return columns
}

// words returns the expression of a text of least to most words.
func words(least, most int, list string) string {
	return fmt.Sprintf("arrayStringConcat(arrayMap(i -> [%s][1 + cityHash64(number, i, #) %% 8], range(%d + r(#) %% %d)), ' ')", list, least, most-least+1)
}

var (
	count    = column{"count", "UInt32", "integer", "r(#) % 100000", ""}
	price    = column{"price", "Float64", "float8", "(r(#) % 100000) / 100", ""}
	label    = column{"label", "String", "text", "lower(hex(r(#) % 16777216))", ""}
	fraction = "r(#) / 18446744073709551615 * pow(10, toInt8(r(# + 50) % 8) - 3)"
	instant  = "fromUnixTimestamp64Micro(toInt64(1700000000000000 + r(#) % 80000000000000), 'UTC')"
	// Berlin's clocks change between 02:00 and 03:00, so these times each happened once.
	daytime = "toDateTime(1700006400 + r(#) % 900 * 86400 + 14400 + r(# + 50) % 60000, 'Europe/Berlin')"
)

var shapes = map[string]shape{
	"narrow": {rows: 20_000_000, columns: cycle(1, count)},
	"wide":   {rows: 100_000, columns: cycle(400, count, price, label, count)},
	"long": {rows: 60_000, columns: cycle(2,
		column{"body", "String", "text", words(100, 800, "'the', 'quick', 'shipment', 'of', 'pallets', 'arrives', 'before', 'audit'"), ""})},
	"escaped": {rows: 700_000, columns: cycle(3,
		column{"note", "String", "text", words(5, 40, `'"a"', 'C:\\tmp', 'x,y', 'line\n', 'tab\t', '{"k":1}', 'plain', 'it''s'`), ""})},
	"unicode": {rows: 700_000, columns: cycle(3,
		column{"note", "String", "text", words(5, 30, "'운동화', '東京都', 'Привет', 'café', '🌍', 'naïve', '数据库', 'مرحبا'"), ""})},
	"floats":    {rows: 2_000_000, columns: cycle(8, column{"x", "Float64", "float8", fraction, ""})},
	"exponents": {rows: 2_000_000, columns: cycle(8, column{"x", "Float64", "float8", fraction, "printf('%.18e', " + fraction + ")"})},
	"vectors": {rows: 100_000, columns: cycle(1,
		column{"embedding", "Array(Float64)", "", "arrayMap(i -> cityHash64(number, i) / 9223372036854775807 - 1, range(192))", ""})},
	"zoned": {rows: 3_000_000, columns: cycle(4,
		column{"at", "DateTime64(6, 'UTC')", "timestamptz", instant, "concat(replaceOne(toString(" + instant + " + INTERVAL 330 MINUTE), ' ', 'T'), '+05:30')"},
		column{"local", "DateTime('Europe/Berlin')", "timestamp", daytime, ""})},
	"distinct": {rows: 4_000_000, columns: cycle(3,
		column{"user", "LowCardinality(String)", "text", "concat('user-', toString(r(#) % 200000))", ""})},
	"defaults": {rows: 4_000_000, columns: cycle(6, label,
		column{"n", "UInt32 DEFAULT id % 7", "", "if(r(#) % 3 = 0, number % 7, r(#) % 100000)", "if(r(#) % 3 = 0, NULL, r(#) % 100000)"})},
	"partitions": {rows: 4_000_000, partitioning: "id % 200", columns: cycle(9, count, price, label)},
	"nested": {rows: 1_000_000, columns: cycle(2,
		column{"grid", "Array(Array(Array(UInt16)))", "", "arrayMap(i -> arrayMap(j -> arrayMap(k -> toUInt16(cityHash64(number, i, j, k) % 999), range(3)), range(1 + r(1) % 3)), range(r(2) % 4))", ""},
		column{"tree", "Map(String, Array(Tuple(name String, score UInt32)))", "", "map('a', arrayMap(i -> CAST((hex(r(3) % 9999), r(4) % 999) AS Tuple(name String, score UInt32)), range(r(5) % 4)))", ""})},
	"shuffled": {rows: 1_000_000, columns: cycle(18, count, price, label),
		line: "arraySort(pair -> cityHash64(pair), pairs)"},
	"sparse": {rows: 1_000_000, columns: cycle(100,
		column{"field", "Nullable(UInt32)", "", "if(r(#) % 10 = 0, r(# + 500) % 100000, NULL)", ""}),
		line: "arrayFilter(pair -> NOT endsWith(pair, 'null'), pairs)"},
}

// Shape returns the named shape at its full size.
func Shape(name string) Workload { return Workload{name, shapes[name].rows} }

func (s shape) list(spell func(column) string) string {
	parts := make([]string, len(s.columns))
	for i, c := range s.columns {
		parts[i] = spell(c)
	}
	return strings.Join(parts, ", ")
}

// sql returns what a main workload has in the file of that name. "text" is the
// query of the rows as text files spell them.
func (s shape) sql(table, name string) string {
	const rows = "WITH k -> cityHash64(number, k, {seed:UInt32}) AS r SELECT %s FROM numbers({rows:UInt64})"
	switch name {
	case "clickhouse":
		return fmt.Sprintf("CREATE TABLE %s (%s) ENGINE = MergeTree PARTITION BY %s ORDER BY id",
			table, s.list(func(c column) string { return c.name + " " + c.clickhouse }), cmp.Or(s.partitioning, "tuple()"))
	case "postgres":
		return fmt.Sprintf("CREATE TABLE %s (%s)", table, s.list(func(c column) string { return c.name + " " + c.postgres }))
	case "rows":
		return fmt.Sprintf(rows, s.list(func(c column) string { return c.value + " AS " + c.name }))
	}
	if s.line == "" {
		return fmt.Sprintf(rows, s.list(func(c column) string { return cmp.Or(c.spelling, c.value) + " AS " + c.name }))
	}
	pairs := s.list(func(c column) string { return fmt.Sprintf(`'"%s":' || toJSONString(%s)`, c.name, c.value) })
	return "SELECT '{' || arrayStringConcat(" + s.line + ", ',') || '}' FROM (" + fmt.Sprintf(rows, "["+pairs+"] AS pairs") + ")"
}
