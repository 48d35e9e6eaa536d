// Package chtype translates between ClickHouse's type names and batch types, and
// reads and writes the quoting that type names share with SQL. It keeps no state.
package chtype

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/batch"
)

const maxDepth = 100

var errUnknown = errors.New("cannot be written")

// A Parser reads type names as the server spells them.
type Parser struct {
	// Zone is the server's time zone, for timestamps that name none.
	Zone *time.Location
	// Prefixed is how the server lays strings out. See batch.Type.
	Prefixed bool

	depth, dynamics int
}

// aliases gives the layout of the types that are a name for another.
var aliases = map[string]string{
	"Point":           "Tuple(Float64, Float64)",
	"Ring":            "Array(Point)",
	"LineString":      "Array(Point)",
	"MultiPoint":      "Array(Point)",
	"Polygon":         "Array(Ring)",
	"MultiLineString": "Array(LineString)",
	"MultiPolygon":    "Array(Polygon)",
	"Geometry":        "Variant(LineString, MultiLineString, MultiPolygon, Point, Polygon, Ring)",
}

// A Dynamic takes any type. We write these, and arrays of it for those that are mixed or nested.
var dynamicMembers = []string{
	"Bool", "Int64", "UInt64", "Int256", "Float64", "String", "JSON", "Date32", "DateTime64(9)", "UUID",
	"Array(Nullable(Int64))", "Array(Nullable(Float64))", "Array(Nullable(Bool))", "Array(Nullable(String))",
}

const mostNestedDynamics = 4

// IsDynamic reports whether t is the Variant that stands for a Dynamic.
func IsDynamic(t *batch.Type) bool {
	return t.Kind == batch.Variant && strings.HasPrefix(t.Name, "Dynamic")
}

// StandIn returns the type in which to send a column of the named type: the same,
// unless that has no layout of ours and the server can cast another to it.
func StandIn(name string) string {
	if head, args, _, _ := CutCall(name); head == "QBit" && len(args) > 1 {
		return "Array(" + args[0] + ")"
	}
	return name
}

// Parse returns the type with that name, or says why it cannot be written.
func (p Parser) Parse(name string) (*batch.Type, error) {
	if p.depth++; p.depth > maxDepth {
		return nil, fmt.Errorf("types nested more than %d deep cannot be written", maxDepth)
	}
	head, args, rest, err := CutCall(name)
	if err != nil || rest != "" {
		return nil, fmt.Errorf("type %.100q is malformed", name)
	}
	if head == "SimpleAggregateFunction" && len(args) == 2 {
		return p.Parse(args[1])
	}
	t, err := p.parseCall(head, args)
	if errors.Is(err, errUnknown) {
		return nil, fmt.Errorf("type %.100s cannot be written", name)
	} else if err != nil {
		return nil, err
	}
	t.Name = name
	return t, nil
}

func (p Parser) parseCall(head string, args []string) (*batch.Type, error) {
	if layout, ok := aliases[head]; ok {
		return p.Parse(layout)
	}
	switch n := len(args); {
	case head == "Nullable" && n == 1:
		return p.composite(batch.Nullable, args)
	case head == "Array" && n == 1:
		return p.composite(batch.Array, args)
	case head == "Map" && n == 2:
		return p.composite(batch.Map, args)
	case head == "Variant" && n > 0 && n <= batch.NullMember:
		return p.composite(batch.Variant, args)
	case head == "LowCardinality" && n == 1:
		return p.lowCardinality(args)
	case head == "Dynamic":
		if p.dynamics++; p.dynamics == mostNestedDynamics {
			return p.composite(batch.Variant, dynamicMembers)
		}
		return p.composite(batch.Variant, append(slices.Clip(dynamicMembers), "Array(Dynamic)"))
	case head == "Tuple":
		return p.tuple(args)
	case head == "Nested":
		return p.composite(batch.Array, []string{"Tuple(" + strings.Join(args, ", ") + ")"})
	}
	return p.scalar(head, args)
}

func (p Parser) composite(kind batch.Kind, elems []string) (*batch.Type, error) {
	t := &batch.Type{Kind: kind}
	for _, name := range elems {
		elem, err := p.Parse(name)
		if err != nil {
			return nil, err
		}
		t.Elems = append(t.Elems, elem)
	}
	return t, nil
}

func (p Parser) lowCardinality(args []string) (*batch.Type, error) {
	p.Prefixed = true // at every revision
	t, err := p.composite(batch.LowCardinality, args)
	if err == nil && t.Elems[0].Kind == batch.Nullable {
		t.NullIndex, t.Elems = true, t.Elems[0].Elems
	}
	return t, err
}

func (p Parser) tuple(args []string) (*batch.Type, error) {
	var names []string
	elems := slices.Clone(args)
	for i, arg := range args {
		if name, rest := CutName(arg, " ("); strings.HasPrefix(rest, " ") {
			names, elems[i] = append(names, name), rest[1:]
		}
	}
	if names != nil && len(names) != len(elems) {
		return nil, errUnknown
	}
	t, err := p.composite(batch.Tuple, elems)
	if err == nil {
		t.Names = names
	}
	return t, err
}
