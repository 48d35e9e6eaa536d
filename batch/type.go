// Package batch holds converted rows as typed columns in ClickHouse's wire
// layout, and groups them into inserts. It knows no format and no protocol.
//
// A Block has one owner at a time: the decoder that fills it, then the sink,
// which leaves it untouched because a retry must send the same bytes. The last
// owner calls Release.
package batch

import (
	"encoding/binary"
	"slices"
	"time"
)

// A Kind is a family of types that share a layout and conversion rules.
// Numbers are little-endian throughout.
type Kind uint8

// Fixed-width kinds keep Type.Width bytes a value in Column.Data.
const (
	Bool        Kind = iota + 1
	Int              // 1 to 32 bytes, two's complement
	UInt             // 1 to 32 bytes
	Float            // 4 or 8 bytes; 2 bytes is bfloat16
	Decimal          // 4 to 32 bytes: the value times 10^Scale
	Date             // days since 1970: unsigned in 2 bytes, signed in 4
	Timestamp        // 10^-Scale seconds since 1970: unsigned in 4 bytes, signed in 8
	Time             // signed 10^-Scale seconds, in 4 or 8 bytes
	Interval         // int64 microseconds, int32 days, int32 months
	UUID             // the 16 canonical bytes with each 8-byte half reversed
	IPv4             // a uint32
	IPv6             // 16 bytes in network order
	Inet             // 18 bytes: address length (4 or 16), prefix bits, address in network order
	Enum             // the label's number, signed, in 1 to 4 bytes
	FixedString      // padded with zeros
)

// String kinds are written with Column.AppendString and read with Column.Strings.
const (
	String  Kind = iota + FixedString + 1
	Bytes        // as String, but text input spells it as \x and hex digits
	Numeric      // a decimal of any size as [-]digits[.digits], NaN, Infinity or -Infinity
	JSON         // valid JSON text
)

// Composite kinds keep their parts in Column.Children, in the order of Type.Elems.
const (
	Nullable       Kind = iota + JSON + 1 // Data has 1 for NULL; the child has a placeholder there
	LowCardinality                        // Data has indexes into the child; see Column.IndexWidth
	Array                                 // Ends divides the child's values among the rows
	Map                                   // as Array, with a child of keys and a child of values
	Tuple                                 // one child a member
	Variant                               // Data names each row's member, or NullMember; children are dense
)

// NullMember marks a NULL in a Variant column.
const NullMember = 255

// A Type describes the values that a column accepts and how it lays them out.
// Sinks build types from the destination table. A Type never changes once built.
type Type struct {
	Kind Kind
	// Name is the database's own spelling.
	Name string
	// Width is the size in bytes of a fixed-width value.
	Width int
	// Precision bounds the digits of a Decimal, and of a Numeric unless it is 0.
	// Scale counts the digits after the point there, and in Timestamp, Time and Interval.
	Precision, Scale int
	// Min and Max bound the stored number of a Date, Timestamp or Time.
	Min, Max int64
	// Zone is where a Timestamp without an offset is read: the column's zone, else
	// the server's. It is nil for a column that stores wall-clock time.
	Zone *time.Location
	// Labels lists an Enum's values. The first is its placeholder.
	Labels []Label
	// Elems has the parts of a composite. For LowCardinality it is the dictionary's
	// type, which is never Nullable: see NullIndex.
	Elems []*Type
	// Names names a Tuple's members, or is nil.
	Names []string
	// MaxChars limits the characters of a String, unless it is 0.
	MaxChars int

	// Prefixed lays a string kind out as a varint length before each value.
	// Otherwise the values touch and Column.Ends divides them.
	Prefixed bool
	// StrictText marks a String or JSON that holds only UTF-8 without NUL.
	StrictText bool
	// Parsed marks a String that carries text for the server to parse as a type
	// that has no Kind. It has the null spellings of a column that is not text.
	Parsed bool
	// ObjectsOnly marks a JSON that holds only objects.
	ObjectsOnly bool
	// Numbered marks an Enum whose numbers may be given in place of its labels.
	Numbered bool
	// NullIndex marks a LowCardinality whose index 0 means NULL.
	NullIndex bool
	// AnyDimensions marks an Array whose rows each have a Shape, over elements in row-major order.
	AnyDimensions bool
	// Network marks an Inet whose host bits must be zero.
	Network bool
	// Special lets a Date or Timestamp hold -infinity and infinity as its width's
	// lowest and highest number, and a Decimal hold NaN as the lowest.
	Special bool
}

// A Label is one value of an Enum.
type Label struct {
	Name   string
	Number int32
}

// IsFixed reports whether the kind's values have one width.
func (k Kind) IsFixed() bool { return k <= FixedString }

// IsString reports whether the kind's values are byte strings of any length.
func (k Kind) IsString() bool { return k >= String && k <= JSON }

// HoldsNull reports whether NULL is a value of the type.
func (t *Type) HoldsNull() bool {
	return t.Kind == Nullable || t.Kind == Variant || t.NullIndex
}

// Base returns the type inside any Nullable and LowCardinality.
func (t *Type) Base() *Type {
	for t.Kind == Nullable || t.Kind == LowCardinality {
		t = t.Elems[0]
	}
	return t
}

// PutZero stores the default value of a fixed-width type in each value of dst.
func (t *Type) PutZero(dst []byte) {
	clear(dst)
	if t.Kind == Enum {
		var number [4]byte
		binary.LittleEndian.PutUint32(number[:], uint32(t.Labels[0].Number))
		for value := range slices.Chunk(dst, t.Width) {
			copy(value, number[:])
		}
	}
}
