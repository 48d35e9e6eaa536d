// Package everytype has ClickHouse make seeded random values of its own types. A test
// exports them in some format, loads that into an empty twin table, and compares the
// two on the server, so that no code of ours says what is right.
package everytype

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// A Column is a type and a way to make values of it.
type Column struct {
	Type string
	// value returns an expression for a value, given one for a random UInt64.
	value func(random string) string
	// plain says that the type can be inside Nullable; key, that it can be a Map's key.
	plain, key bool
}

// scalar makes a column from an expression in which # stands for a random UInt64.
func scalar(name, expression string) Column {
	return Column{Type: name, plain: true, value: func(random string) string {
		return "CAST(" + strings.ReplaceAll(expression, "#", random) + ", " + quote(name) + ")"
	}}
}

func quote(s string) string { return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(s) + "'" }

// pick chooses one of the values, of one type. Ranges use it to favour their ends.
func pick(values ...string) string {
	return fmt.Sprintf("[%s][1 + intDiv(#, 7) %% %d]", strings.Join(values, ", "), len(values))
}

func between(first, last string) string {
	random := fmt.Sprintf("toInt64(toInt128(%s) + # %% (toInt128(%s) - toInt128(%[1]s) + 1))", first, last)
	return pick("toInt64("+first+")", "toInt64("+last+")", random, random, random, random)
}

const (
	bits = "concat(sipHash128(#), sipHash128(#, 1))"
	text = `arrayStringConcat(arrayMap(i -> ['a', 'Z', ' ', ',', '"', '\'', '\\', '\n', '\t', 'é', '운', '🌍', '[', '}', ':', '0', 'NULL']` +
		`[1 + cityHash64(#, i) % 17], range(# % 9)))`
	// object has no nulls and no empty objects, which the JSON type drops.
	object = `concat('{"id":', toString(# % 200), ',"at":{"x":', toString(# % 1000 / 8 + 0.0625), '},"tags":["a","', toString(# % 9), 'b"]}')`
)

// Scalars returns a column of each type that has no parts.
func Scalars() (columns []Column) {
	for _, size := range []int{8, 16, 32, 64, 128, 256} {
		for _, name := range []string{fmt.Sprint("Int", size), fmt.Sprint("UInt", size)} {
			zeros, ones := fmt.Sprintf(`repeat('\0', %d)`, size/8-1), fmt.Sprintf(`repeat('\xff', %d)`, size/8-1)
			c := scalar(name, "reinterpretAs"+name+"("+pick(bits, bits, bits, "'*'", zeros+`||'\x80'`, ones+`||'\x7f'`, ones+`||'\xff'`)+")")
			c.key = true
			columns = append(columns, c)
		}
	}
	for _, d := range [][2]int{{1, 0}, {9, 2}, {18, 18}, {19, 4}, {38, 10}, {39, 0}, {76, 30}} {
		digits := pick("repeat('9', 76)", "leftPad(toString(# % 1000), 76, '0')", "rightPad(toString(reinterpretAsUInt256("+bits+")), 80, '1')")
		columns = append(columns, scalar(fmt.Sprintf("Decimal(%d, %d)", d[0], d[1]), fmt.Sprintf(
			"concat(if(# %% 2, '-', ''), '0', left(right(%s, %d), %d), '.', right(%[1]s, %[4]d), '0')", digits, d[0], d[0]-d[1], d[1])))
	}
	keys := []Column{
		scalar("String", text),
		scalar("FixedString(3)", "left(hex(#), 3)"),
		scalar("UUID", "reinterpretAsUUID(sipHash128(#))"),
		scalar("Date", "toUInt16("+between("0", "65535")+")"),
		scalar(`Enum8('b\'c,)' = -128, 'a' = 1, 'two words' = 127)`, pick("-128", "1", "127")),
		scalar("Enum16('low' = -32768, '7' = 5, 'high' = 32767)", pick("-32768", "5", "32767")),
	}
	for _, c := range keys {
		c.key = true
		columns = append(columns, c)
	}
	return append(columns,
		scalar("Bool", "# % 2"),
		scalar("BFloat16", "reinterpretAsFloat32(toUInt32(bitAnd(#, 0xbfff0000)))"),
		scalar("Float32", "ifNotFinite(reinterpretAsFloat32(toUInt32(#)), toFloat32(-0.))"),
		scalar("Float64", pick("reinterpretAsFloat64(bitAnd(#, 0xffefffffffffffff))", "# % 100000 / 100", "inf", "-inf", "5e-324")),
		scalar("Date32", "toDate32('1970-01-01') + "+between("-25567", "120529")),
		scalar("DateTime", "toUInt32("+between("0", "4294967295")+")"),
		scalar("DateTime('Asia/Kolkata')", "toUInt32("+between("0", "4294967295")+")"),
		scalar("DateTime64(0, 'UTC')", "fromUnixTimestamp64Second("+between("-2208988800", "10413791999")+")"),
		scalar("DateTime64(3, 'Asia/Tokyo')", "fromUnixTimestamp64Milli("+between("0", "10413700000000")+")"),
		scalar("DateTime64(9)", "fromUnixTimestamp64Nano("+between("-2208988800000000000", "9223372036854775807")+")"),
		scalar("Time", "toInt32("+between("-3599999", "3599999")+")"),
		scalar("Time64(6)", "toDecimal128("+between("-3599999999999", "3599999999999")+", 6) / 1000000"),
		scalar("IPv4", "toUInt32(#)"),
		scalar("IPv6", pick("CAST(sipHash128(#), 'IPv6')", "toIPv6('::')", "toIPv6(toIPv4(toUInt32(#)))")),
	)
}

// Special returns a column of each of the other types, but for plain Array, Map, Tuple and Nullable.
func Special() []Column {
	number, word := scalar("Int64", "toInt64(#)"), scalar("String", "concat('w', "+text+")")
	point := named("Point", Tuple(nil, scalar("Float64", "# % 3600 / 8"), scalar("Float64", "# % 900 / -8")))
	flag, fraction := scalar("Bool", "# % 2"), scalar("Float64", "# % 1000 + 0.25")
	return []Column{
		named("LowCardinality(String)", scalar("String", text)),
		named("LowCardinality(Nullable(String))", Nullable(scalar("String", text))),
		named("LowCardinality(FixedString(2))", scalar("String", "left(hex(#), 2)")),
		named("LowCardinality(Nullable(Int32))", Nullable(scalar("Int32", "# % 500"))),
		point,
		named("Ring", Array(point)),
		named("LineString", Array(point)),
		named("Polygon", Array(Array(point))),
		named("MultiLineString", Array(Array(point))),
		named("MultiPolygon", Array(Array(Array(point)))),
		named("SimpleAggregateFunction(sum, Int64)", number),
		named("SimpleAggregateFunction(anyLast, LowCardinality(Nullable(String)))", Nullable(word)),
		named("Nested(a Int64, b String)", Array(Tuple([]string{"a", "b"}, number, word))),
		named("JSON", scalar("String", object)),
		named("JSON(id UInt8, SKIP other)", scalar("String", object)),
		Nullable(named("JSON", scalar("String", object))),
		// No member here is written in CSV as another is.
		oneOf("Variant(Bool, Int64, String)", flag, number, word),
		oneOf("Variant(Array(Int64), Float64, JSON)", Array(number), fraction, named("JSON", scalar("String", object))),
		oneOf("Dynamic", flag, number, word, fraction),
		oneOf("Dynamic(max_types=1)", number, word, fraction),
	}
}

// named casts a column to another type.
func named(name string, c Column) Column {
	return Column{Type: name, value: func(random string) string { return "CAST(" + c.value(random) + ", " + quote(name) + ")" }}
}

func oneOf(name string, members ...Column) Column {
	return Column{Type: name, value: func(random string) string {
		values := []string{"CAST(NULL, " + quote(name) + ")"}
		for _, member := range members {
			values = append(values, named(name, member).value(random))
		}
		return strings.ReplaceAll(pick(values...), "intDiv(#,", "intDiv("+random+",")
	}}
}

// Nullable makes a quarter of a column's values NULL.
func Nullable(c Column) Column {
	name := "Nullable(" + c.Type + ")"
	return named(name, Column{value: func(random string) string {
		return fmt.Sprintf("if(intHash64(%s) %% 4 = 0, NULL, %s)", random, c.value(random))
	}})
}

// repeat returns an expression for up to three values.
func repeat(c Column, random string) string {
	element := fmt.Sprint("e", len(c.Type)) // differs from that of any array inside
	return fmt.Sprintf("arrayMap(%s -> %s, arrayMap(i -> cityHash64(%s, i), range(%[3]s %% 4)))", element, c.value(element), random)
}

// Array returns a column of arrays.
func Array(c Column) Column {
	return named("Array("+c.Type+")", Column{value: func(random string) string { return repeat(c, random) }})
}

// Map returns a column of maps. Their keys may repeat.
func Map(key, value Column) Column {
	return named("Map("+key.Type+", "+value.Type+")", Array(Tuple(nil, key, value)))
}

// Tuple returns a column of tuples, with names unless those are nil.
func Tuple(names []string, members ...Column) Column {
	var types []string
	for i, member := range members {
		if types = append(types, member.Type); names != nil {
			types[i] = names[i] + " " + member.Type
		}
	}
	return named("Tuple("+strings.Join(types, ", ")+")", Column{value: func(random string) string {
		var values []string
		for i, member := range members {
			values = append(values, member.value(fmt.Sprintf("cityHash64(%s, %d)", random, i)))
		}
		return "tuple(" + strings.Join(values, ", ") + ")"
	}})
}

// Nest returns a random type up to depth levels above one of the leaves, which must include some of Scalars.
func Nest(r *rand.Rand, leaves []Column, depth int) Column {
	leaf := leaves[r.IntN(len(leaves))]
	if depth == 0 {
		if leaf.plain && r.IntN(3) == 0 {
			return Nullable(leaf)
		}
		return leaf
	}
	inner := Nest(r, leaves, depth-1)
	switch r.IntN(4) {
	case 0:
		return Array(inner)
	case 1:
		for !leaf.key {
			leaf = leaves[r.IntN(len(leaves))]
		}
		return Map(leaf, inner)
	case 2:
		return Tuple([]string{"`first one`", "second"}, inner, Nest(r, leaves, r.IntN(depth)))
	}
	return Tuple(nil, Nest(r, leaves, r.IntN(depth)), inner)
}
