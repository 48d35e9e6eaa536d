package avro

import (
	"slices"
	"time"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/shred"
)

// A node reads one value into its vector.
type node struct {
	op op
	// optional says that the value is one branch of a union whose other branch is null.
	optional bool
	null     byte // that branch's number, as it is encoded
	// member is the number of its vector, if that is the child of a union.
	member byte
	vector *cast.Vector
	parts  []node

	of     *Type
	labels []cast.Span
	// weight is what each element of an array or map counts for.
	weight int
}

type op uint8

const (
	opLong op = iota
	opInt
	opString
	opDouble
	opFloat
	opBoolean
	opDecimal
	opEnum
	opRecord
	opList
	opNull
	opUnion
	opFixed
	opLongFixed
	opDuration
	opTimestamp // of Debezium, which may be infinite
	opNumeral
	opBigDecimal
	opScaledDecimal
	opBits
	opAsJSON
)

// A planner builds the nodes and vectors of one tree.
type planner struct {
	*shred.Tree
	mapping *convert.Mapping
	// open has the records that are being planned.
	open []*Type
	// shallow reads every record inside the first as JSON.
	shallow bool
}

// plan makes v a vector for the type. The field, if not nil, is what the values are for.
func (p *planner) plan(t *Type, v *cast.Vector, field *convert.Field) node {
	p.Vectors++
	n := node{vector: v, of: t}
	switch {
	case t.Kind == "union":
		return p.union(t, v, field)
	case p.planLogical(&n, field):
	case t.Kind == "record":
		p.record(&n, field)
	case t.Kind == "array" || t.Kind == "map":
		p.list(&n, field)
	case t.Kind == "enum":
		n.op, n.labels = opEnum, t.symbols.Spans
		p.SetLabels(v, t.symbols)
	default:
		p.scalar(&n, plainTypes[t.Kind])
	}
	return n
}

var plainTypes = map[string]cast.Type{
	"null": {Kind: cast.Null}, "boolean": {Kind: cast.Bool, Width: 1},
	"int": {Kind: cast.Int, Width: 4}, "long": {Kind: cast.Int, Width: 8},
	"float": {Kind: cast.Float, Width: 4}, "double": {Kind: cast.Float, Width: 8},
	"bytes": {Kind: cast.Binary}, "string": {Kind: cast.Text}, "fixed": {Kind: cast.Binary},
}

var plainOps = map[string]op{
	"null": opNull, "boolean": opBoolean, "int": opInt, "long": opLong, "float": opFloat, "double": opDouble,
	"bytes": opString, "string": opString, "fixed": opLongFixed,
}

// scalar reads the values as they are encoded, and gives them a type.
func (p *planner) scalar(n *node, as cast.Type) {
	const widestCopied = 256
	n.op, n.vector.Type = plainOps[n.of.Kind], &as
	if size := n.of.Size; n.op == opLongFixed && size > 0 && size <= widestCopied {
		n.op, as.Width = opFixed, size
	}
	if n.op == opString || n.op == opLongFixed {
		p.Borrow(n.vector)
	}
}

func timestamp(scale int, zone *time.Location) cast.Type {
	return cast.Type{Kind: cast.Timestamp, Width: 8, Scale: scale, Zone: zone}
}

func spelling(column batch.Type) cast.Type { return cast.Type{Kind: cast.Text, Spells: &column} }

// RawJSON is the logical type of a string that holds any JSON value, for a Type that is built and not parsed.
const RawJSON = "raw JSON"

// logicalTypes has, by kind and name, the logical types that are encoded as their kind is.
// As the specification says, any that is unknown or on the wrong kind is ignored.
var logicalTypes = map[[2]string]cast.Type{
	{"int", "date"}:                    {Kind: cast.Date, Width: 4},
	{"int", "time-millis"}:             {Kind: cast.Time, Width: 4, Scale: 3},
	{"long", "time-micros"}:            {Kind: cast.Time, Width: 8, Scale: 6},
	{"long", "timestamp-millis"}:       timestamp(3, time.UTC),
	{"long", "timestamp-micros"}:       timestamp(6, time.UTC),
	{"long", "timestamp-nanos"}:        timestamp(9, time.UTC),
	{"long", "local-timestamp-millis"}: timestamp(3, nil),
	{"long", "local-timestamp-micros"}: timestamp(6, nil),
	{"long", "local-timestamp-nanos"}:  timestamp(9, nil),
	{"string", RawJSON}:                {Kind: cast.JSON},
	{"string", "uuid"}:                 spelling(batch.Type{Kind: batch.UUID, Width: 16}),

	{"int", "org.apache.kafka.connect.data.Date"}:       {Kind: cast.Date, Width: 4},
	{"int", "org.apache.kafka.connect.data.Time"}:       {Kind: cast.Time, Width: 4, Scale: 3},
	{"long", "org.apache.kafka.connect.data.Timestamp"}: timestamp(3, time.UTC),

	{"int", "io.debezium.time.Date"}:              {Kind: cast.Date, Width: 4},
	{"int", "io.debezium.time.Time"}:              {Kind: cast.Time, Width: 4, Scale: 3},
	{"long", "io.debezium.time.MicroTime"}:        {Kind: cast.Time, Width: 8, Scale: 6},
	{"long", "io.debezium.time.NanoTime"}:         {Kind: cast.Time, Width: 8, Scale: 9},
	{"long", "io.debezium.time.MicroDuration"}:    {Kind: cast.Duration, Width: 8, Scale: 6},
	{"long", "io.debezium.time.NanoDuration"}:     {Kind: cast.Duration, Width: 8, Scale: 9},
	{"string", "io.debezium.time.ZonedTimestamp"}: spelling(batch.Type{Kind: batch.Timestamp, Width: 8, Scale: 6, Zone: time.UTC}),
	{"string", "io.debezium.data.Uuid"}:           spelling(batch.Type{Kind: batch.UUID, Width: 16}),
	{"string", "io.debezium.data.Json"}:           {Kind: cast.JSON},
}

var debeziumTimestamps = map[string]int{
	"io.debezium.time.Timestamp": 3, "io.debezium.time.MicroTimestamp": 6, "io.debezium.time.NanoTimestamp": 9,
}

// planLogical reports whether the node has a logical type that is known.
func (p *planner) planLogical(n *node, field *convert.Field) bool {
	t, v := n.of, n.vector
	as, plain := logicalTypes[[2]string{t.Kind, t.Logical}]
	switch scale := debeziumTimestamps[t.Logical]; {
	case plain:
		p.scalar(n, as)
	case t.Logical == "uuid" && t.Kind == "fixed" && t.Size == 16:
		p.scalar(n, cast.Type{Kind: cast.UUID})
	case t.Logical == "duration" && t.Kind == "fixed" && t.Size == 12:
		n.op, v.Type = opDuration, &cast.Type{Kind: cast.Interval, Width: 16, Scale: 3}
	case t.Logical == "decimal" && (t.Kind == "bytes" || t.Kind == "fixed"):
		p.decimal(n)
	case t.Logical == "big-decimal" && t.Kind == "bytes":
		n.op = opBigDecimal
		p.SetNumerals(v)
	case scale > 0 && t.Kind == "long":
		n.op, v.Type = opTimestamp, &cast.Type{Kind: cast.Timestamp, Width: 8, Scale: scale, Special: true}
	case t.Logical == "io.debezium.data.VariableScaleDecimal" && t.Kind == "record" &&
		len(t.Elems) == 2 && t.Elems[0].Kind == "int" && t.Elems[1].Kind == "bytes":
		n.op = opScaledDecimal
		p.SetNumerals(v)
	case t.Logical == "io.debezium.data.Bits" && t.Kind == "bytes":
		if n.op, v.Type = opBits, (&cast.Type{Kind: cast.UInt, Width: 8}); t.Size > 64 || !shred.WantsIntegers(p.mapping, field) {
			v.Type = &cast.Type{Kind: cast.Text}
			p.Own(v)
		}
	default:
		return false
	}
	return true
}

func (p *planner) decimal(n *node) {
	t := &cast.Type{Kind: cast.Decimal, Precision: n.of.Precision, Scale: n.of.Scale}
	switch n.op, n.vector.Type = opDecimal, t; {
	case t.Precision <= 0 || t.Precision > 76 || t.Scale < 0 || t.Scale > t.Precision:
		n.op = opNumeral
		p.SetNumerals(n.vector)
	case t.Precision <= 18:
		t.Width = 8
	case t.Precision <= 38:
		t.Width = 16
	default:
		t.Width = 32
	}
}

func (p *planner) record(n *node, field *convert.Field) {
	t, v := n.of, n.vector
	if len(p.open) > 0 && (p.shallow || slices.Contains(p.open, t) || len(p.open) > shred.MaxVectorDepth || p.Vectors > shred.MaxVectors) {
		n.op, v.Type = opAsJSON, &cast.Type{Kind: cast.JSON}
		p.Own(v)
		return
	}
	p.open = append(p.open, t)
	n.op, v.Children = opRecord, make([]cast.Vector, len(t.Elems))
	for i, elem := range t.Elems {
		n.parts = append(n.parts, p.plan(elem, &v.Children[i], shred.Inside(field, t.Names[i])))
	}
	p.open = p.open[:len(p.open)-1]
	shred.Nest(v, cast.Struct, t.Names)
}

func (p *planner) list(n *node, field *convert.Field) {
	v, kind, elems := n.vector, cast.List, n.of.Elems
	if n.of.Kind == "map" {
		kind, elems = cast.Map, []*Type{{Kind: "string"}, elems[0]}
	}
	n.op, v.Children = opList, make([]cast.Vector, len(elems))
	for i, elem := range elems {
		n.parts = append(n.parts, p.plan(elem, &v.Children[i], field))
		n.weight += shred.Weight(v.Children[i].Type)
	}
	shred.Nest(v, kind, nil)
}

// union reads a union of one type and null as that type.
func (p *planner) union(t *Type, v *cast.Vector, field *convert.Field) node {
	null := slices.IndexFunc(t.Elems, func(branch *Type) bool { return branch.Kind == "null" })
	if len(t.Elems) == 2 && null >= 0 {
		n := p.plan(t.Elems[1-null], v, field)
		n.optional, n.null, v.Type.Nullable = true, byte(2*null), true
		return n
	}
	// The null branch has a node and no vector, so the others' numbers may differ from their members'.
	n := node{op: opUnion, vector: v, of: t}
	v.Children = make([]cast.Vector, 0, len(t.Elems))
	for _, branch := range t.Elems {
		if branch.Kind == "null" && len(t.Elems) > 1 {
			n.parts = append(n.parts, node{})
			continue
		}
		v.Children = append(v.Children, cast.Vector{})
		part := p.plan(branch, &v.Children[len(v.Children)-1], field)
		part.member = byte(len(v.Children) - 1)
		n.parts = append(n.parts, part)
	}
	shred.Nest(v, cast.Union, nil)
	return n
}
