package pgcopy

import (
	"fmt"
	"math"
	"time"

	"millrace/batch"
)

const (
	oidTimestampTZ = 1184
	oidInterval    = 1186
	oidCString     = 2275

	// PostgreSQL counts time from 2000, and batches from 1970.
	epochDays   = 10957
	dayMicros   = 24 * 60 * 60 * 1_000_000
	epochMicros = epochDays * dayMicros
	// The first day is 4714-11-24 BC. Dates end with the year 5874897.
	firstDay, lastDay = -2451545 + epochDays, 2145031948 + epochDays
	// The modifiers of varchar, char and numeric count a header of four bytes.
	modifierHeader = 4
	// everyIntervalField is the upper half of the modifier of a plain interval(p).
	everyIntervalField = 0x7fff
)

// A codec is the type that a column takes in a batch, and how it is sent.
type codec struct {
	typ *batch.Type
	op  op
	// factor takes a Timestamp or Time to microseconds, and a Decimal to a whole
	// number of base-10000 places.
	factor   int64
	patterns *[16]digitPattern // of a Decimal
	// text says that the value is sent for the server to parse.
	text bool
	// castTo is then the type with no domain or length: a cast would cut a value
	// to fit those, where storing it refuses.
	castTo string
	// parser is set for a type such as INTERVAL MINUTE TO SECOND, whose text a cast
	// would read without regard to its fields. It is SQL, with %s for the text.
	parser string
	// exact says that two values are equal only if their bytes are.
	exact bool
	// An array has these.
	element    *codec
	elementOID uint32
	dimensions int
}

// A typeMapper chooses codecs for the types of one table.
type typeMapper struct {
	types   map[uint32]pgType
	zone    *time.Location
	version int
}

// A resolvedType is a type with its domains taken off.
type resolvedType struct {
	base                 pgType
	modifier, dimensions int
	notNull, hasDefault  bool
}

func (m *typeMapper) resolve(oid uint32, modifier, dimensions int) resolvedType {
	r := resolvedType{base: m.types[oid], modifier: modifier, dimensions: dimensions, hasDefault: m.types[oid].HasDefault}
	for r.base.Base != 0 {
		r.modifier, r.dimensions = max(r.modifier, r.base.Modifier), max(r.dimensions, r.base.Dimensions)
		r.notNull = r.notNull || r.base.NotNull
		r.base = m.types[r.base.Base]
	}
	return r
}

func (m *typeMapper) codec(r resolvedType, name string) *codec {
	var c *codec
	switch {
	case r.base.Element != 0:
		c = m.arrayCodec(r)
	case len(r.base.Labels) > 0:
		c = enumCodec(r.base.Labels)
	case r.base.Builtin:
		c = m.builtinCodec(r.base.Name, r.modifier)
	case r.base.Name == "citext":
		c = textCodec(-1, false)
	}
	if c == nil {
		c = textCodec(-1, false)
		c.text, c.castTo, c.typ.Parsed = true, r.base.Spelling, r.base.Category != "S"
		if r.base.OID == oidInterval {
			c.parser = fmt.Sprintf("pg_catalog.interval_in(%%s::cstring, 0, %d)", r.modifier)
		} else if r.base.Element == oidInterval {
			c.parser = fmt.Sprintf("pg_catalog.array_in(%%s::cstring, %d, %d)::text::interval[]", oidInterval, r.modifier)
		}
	}
	c.typ.Name = name
	return c
}

// builtinCodec returns nil for a type that the server has to parse.
func (m *typeMapper) builtinCodec(name string, modifier int) *codec {
	fixed := func(kind batch.Kind, width int, op op) *codec {
		return &codec{typ: &batch.Type{Kind: kind, Width: width}, op: op, exact: kind != batch.Float}
	}
	switch name {
	case "bool":
		return fixed(batch.Bool, 1, opByte)
	case "int2":
		return fixed(batch.Int, 2, opSwap2)
	case "int4":
		return fixed(batch.Int, 4, opSwap4)
	case "int8":
		return fixed(batch.Int, 8, opSwap8)
	case "float4":
		return fixed(batch.Float, 4, opSwap4)
	case "float8":
		return fixed(batch.Float, 8, opSwap8)
	case "uuid":
		return fixed(batch.UUID, 16, opUUID)
	case "inet", "cidr":
		return &codec{typ: &batch.Type{Kind: batch.Inet, Width: 18, Network: name == "cidr"}, op: opInet, exact: true}
	case "numeric":
		return numericCodec(modifier)
	case "text", "varchar", "bpchar", "name":
		return textCodec(modifier, name != "bpchar")
	case "bytea":
		return &codec{typ: &batch.Type{Kind: batch.Bytes}, op: opBytes, exact: true}
	case "json":
		return &codec{typ: &batch.Type{Kind: batch.JSON, StrictText: true}, op: opBytes}
	case "jsonb":
		return &codec{typ: &batch.Type{Kind: batch.JSON, StrictText: true}, op: opJSONB}
	}
	return m.timeCodec(name, modifier)
}

func (m *typeMapper) timeCodec(name string, modifier int) *codec {
	scale := min(modifier&0xffff, 6) // no modifier is all ones
	c := &codec{factor: int64(math.Pow10(6 - scale)), exact: true}
	switch {
	case name == "date":
		c.op, c.typ = opDate, &batch.Type{Kind: batch.Date, Width: 4, Min: firstDay, Max: lastDay, Special: true}
	case name == "time":
		c.op, c.typ = opTime, &batch.Type{Kind: batch.Time, Width: 8, Scale: scale, Max: dayMicros / c.factor}
	case name == "timestamp" || name == "timestamptz":
		// Microseconds since 1970 run out in 294247, a few years before the server's do.
		c.op, c.typ = opTimestamp, &batch.Type{
			Kind: batch.Timestamp, Width: 8, Scale: scale, Special: true,
			Min: firstDay * dayMicros / c.factor, Max: (math.MaxInt64 - 1) / c.factor,
		}
		if name == "timestamptz" {
			c.typ.Zone = m.zone
		}
	case name == "interval" && modifier>>16&everyIntervalField == everyIntervalField:
		c.op, c.exact = opInterval, false // one day equals 24 hours
		c.typ = &batch.Type{Kind: batch.Interval, Width: 16, Scale: scale, Special: m.version >= 17}
	default:
		return nil
	}
	return c
}

func textCodec(modifier int, exact bool) *codec {
	typ := &batch.Type{Kind: batch.String, StrictText: true, MaxChars: max(0, modifier-modifierHeader)}
	return &codec{typ: typ, op: opBytes, exact: exact}
}

func numericCodec(modifier int) *codec {
	if modifier -= modifierHeader; modifier < 0 {
		return &codec{typ: &batch.Type{Kind: batch.Numeric}, op: opNumeric}
	}
	precision, scale := modifier>>16, int(int16(modifier<<5)>>5) // the scale is eleven bits, signed
	if precision > 38 || scale < 0 || scale > precision {
		return &codec{typ: &batch.Type{Kind: batch.Numeric, Precision: precision, Scale: scale}, op: opNumeric}
	}
	typ := &batch.Type{Kind: batch.Decimal, Precision: precision, Scale: scale, Special: true}
	c := &codec{typ: typ, factor: int64(math.Pow10(-scale & 3)), exact: true}
	c.patterns = c.digitPatterns()
	switch {
	case precision <= 9:
		c.op, typ.Width = opDecimal4, 4
	case precision <= 18:
		c.op, typ.Width = opDecimal8, 8
	default:
		c.op, typ.Width = opDecimal16, 16
	}
	return c
}

func enumCodec(labels []string) *codec {
	typ := &batch.Type{Kind: batch.Enum, Width: 4}
	for i, label := range labels {
		typ.Labels = append(typ.Labels, batch.Label{Name: label, Number: int32(i)})
	}
	return &codec{typ: typ, op: opEnum, exact: true}
}

// arrayCodec takes the dimensions that the column was declared with. One, which is
// all that pg_dump keeps, stands for any number. It returns nil if the server has to parse the elements.
func (m *typeMapper) arrayCodec(r resolvedType) *codec {
	element := m.codec(m.resolve(r.base.Element, r.modifier, 0), m.types[r.base.Element].Spelling)
	if element.text || element.op == opArray {
		return nil
	}
	c := &codec{op: opArray, element: element, elementOID: r.base.Element, dimensions: min(max(1, r.dimensions), batch.MaxDimensions)}
	c.typ = nullable(element.typ)
	for range c.dimensions {
		c.typ = &batch.Type{Kind: batch.Array, Name: c.typ.Name + "[]", Elems: []*batch.Type{c.typ}}
	}
	c.typ.AnyDimensions = c.dimensions == 1
	return c
}

func nullable(t *batch.Type) *batch.Type {
	return &batch.Type{Kind: batch.Nullable, Name: t.Name, Elems: []*batch.Type{t}}
}
