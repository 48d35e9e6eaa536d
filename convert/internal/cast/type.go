package cast

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/batch"
	"millrace/convert/internal/kernel"
)

// A Kind is a family of source types.
type Kind uint8

// The kinds. Those up to UUID keep Type.Width little-endian bytes a value in Vector.Data.
const (
	Bool      Kind = iota + 1 // one byte, 0 or 1
	Int                       // 1, 2, 4 or 8 bytes
	UInt                      // likewise
	Float                     // IEEE 754 in 2, 4 or 8 bytes
	Decimal                   // 4, 8, 16 or 32 bytes: the value times 10^Scale
	Date                      // days since 1970 in 4 bytes, or 10^-Scale seconds in 8
	Time                      // 10^-Scale seconds since midnight, in 4 or 8 bytes
	Timestamp                 // 10^-Scale seconds since 1970 in 8 bytes; or int64 nanoseconds and an int32 Julian day
	Duration                  // 10^-Scale seconds in 8 bytes
	Interval                  // int32 months, int32 days, int64 nanoseconds
	UUID                      // the 16 canonical bytes
	Binary                    // Spans into Data, unless Type.Width fixes the size
	Text                      // Spans into Data
	JSON                      // as Text
	List                      // Spans into the one child
	Map                       // Spans into a child of keys and a child of values
	Struct                    // one child a field, each as long as the struct
	Union                     // Data has each row's member, and Indexes its row in that child
	Null                      // no values: States marks every row
)

var kindNames = [...]string{
	"", "bool", "int", "uint", "float", "decimal", "date", "time", "timestamp", "duration", "interval",
	"uuid", "binary", "text", "json", "list", "map", "struct", "union", "null",
}

// The limits that a format keeps its types and vectors within.
const (
	// MaxDepth is how deep types may nest.
	MaxDepth = 64
	// MaxScale is how far a decimal's point may be from its last digit, either way.
	MaxScale = 1000
	// MaxValue is the most bytes of a string, and the most elements of a list.
	MaxValue = kernel.MaxSize
)

// A Type describes the values of a source. It never changes once built.
type Type struct {
	Kind Kind
	// Width is the size in bytes of a fixed-width value, and else 0.
	Width int
	// Precision bounds a Decimal's digits. Scale counts those after the point, there and in times.
	Precision, Scale int
	// Zone is nil for a Timestamp that was read off a wall clock. Any other counts from 1970 in UTC.
	Zone *time.Location
	// Elems has the types of a vector's children, and Names names a Struct's.
	Elems []*Type
	Names []string
	// Nullable and Repetitive only guide the choice of a new column's type. Any
	// vector may have nulls or a dictionary.
	Nullable, Repetitive bool
	// Spells is set for Text or JSON that is always the standard spelling of a
	// value, such as a UUID or a number of any size. It is the column for one.
	Spells *batch.Type
	// Special makes the lowest and highest number of a Timestamp -infinity and infinity.
	Special bool
}

func (t *Type) isBytes() bool  { return t.Kind >= Binary && t.Kind <= JSON }
func (t *Type) isNested() bool { return t.Kind >= List && t.Kind <= Struct }

func (t *Type) contains(kind Kind) bool {
	return t.Kind == kind || slices.ContainsFunc(t.Elems, func(elem *Type) bool { return elem.contains(kind) })
}

// String names the type for a message.
func (t *Type) String() string {
	name := kindNames[t.Kind]
	switch {
	case t.Kind == Int || t.Kind == UInt || t.Kind == Float:
		return fmt.Sprint(name, 8*t.Width)
	case t.Kind == Decimal:
		return fmt.Sprintf("decimal(%d, %d)", t.Precision, t.Scale)
	case t.Kind == Binary && t.Width > 0:
		return fmt.Sprintf("binary(%d)", t.Width)
	case t.Elems == nil:
		return name
	}
	parts := make([]string, len(t.Elems))
	for i, elem := range t.Elems {
		if parts[i] = elem.String(); t.Kind == Struct {
			parts[i] = t.Names[i] + ": " + parts[i]
		}
	}
	return name + "<" + strings.Join(parts, ", ") + ">"
}

// AppendIdentity appends bytes that are equal for two types if their values mean the same.
func (t *Type) AppendIdentity(dst []byte) []byte {
	for _, n := range [...]int{int(t.Kind), t.Width, t.Scale, len(t.Elems)} {
		dst = binary.AppendVarint(dst, int64(n))
	}
	if t.Zone != nil {
		dst = strconv.AppendQuote(dst, t.Zone.String())
	}
	for _, name := range t.Names {
		dst = strconv.AppendQuote(dst, name)
	}
	for _, elem := range t.Elems {
		dst = elem.AppendIdentity(dst)
	}
	return dst
}

// Column returns the type, as yet without a name, of a new column for these values.
func (t *Type) Column() *batch.Type {
	column := t.bareColumn()
	if t.Repetitive && t.Kind == Text {
		return &batch.Type{Kind: batch.LowCardinality, NullIndex: t.Nullable, Elems: []*batch.Type{column}}
	}
	if t.Nullable || t.Kind == Null || t.Kind == Union {
		return &batch.Type{Kind: batch.Nullable, Elems: []*batch.Type{column}}
	}
	return column
}

var columnKinds = [...]batch.Kind{
	Bool: batch.Bool, Int: batch.Int, UInt: batch.UInt, Float: batch.Float, Decimal: batch.Decimal,
	Date: batch.Date, Time: batch.Time, Timestamp: batch.Timestamp, Duration: batch.Interval, Interval: batch.Interval,
	UUID: batch.UUID, Binary: batch.Bytes, Text: batch.String, JSON: batch.JSON,
	List: batch.Array, Map: batch.Map, Struct: batch.Tuple, Union: batch.JSON, Null: batch.String,
}

func (t *Type) bareColumn() *batch.Type {
	c := &batch.Type{Kind: columnKinds[t.Kind], Width: t.Width, Scale: t.Scale, Zone: t.Zone, Names: t.Names}
	switch {
	case t.Spells != nil:
		return t.Spells
	case t.Zone != nil:
		if _, err := time.LoadLocation(t.Zone.String()); err != nil {
			c.Zone = time.UTC // a bare offset is no name for a database's zone
		}
	case t.Kind == Float:
		c.Width = max(t.Width, 4)
	case t.Kind == Decimal:
		c.Scale = max(t.Scale, 0)
		c.Precision = max(t.Precision-t.Scale, 0) + c.Scale
	case t.Kind == Binary && t.Width > 0:
		c.Kind = batch.FixedString
	case t.Kind == Struct && !canNameMembers(t.Names), t.Kind == Map && t.Elems[0].Kind > Text:
		return &batch.Type{Kind: batch.JSON}
	case t.isNested():
		for _, elem := range t.Elems {
			c.Elems = append(c.Elems, elem.Column())
		}
		if t.Kind == Map {
			c.Elems[0] = t.Elems[0].bareColumn() // a key is never null
		}
	}
	return c
}

func canNameMembers(names []string) bool {
	seen := map[string]bool{"": true}
	for _, name := range names {
		seen[kernel.FoldName(name)] = true
	}
	return len(names) > 0 && len(seen) > len(names)
}
