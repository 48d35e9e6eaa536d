// Package avro decodes Avro messages and container files into columns.
//
// Records are read by the schema that they were written with. The table plays
// the part of the reader's schema, so defaults and aliases are not used. A
// decoder copies what it keeps.
package avro

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/avro"

	"millrace/convert"
	"millrace/convert/internal/shred"
	"millrace/sources/registry"
)

// A Type is a schema with its references resolved, so it may hold itself.
// It never changes once built.
type Type struct {
	// Kind is the specification's word, such as long, record or union.
	Kind string
	// Logical is the logical type or, failing that, Kafka Connect's name for the type.
	Logical          string
	Precision, Scale int
	// Size is that of a fixed, or the number of bits in Debezium's Bits.
	Size int
	// Names has a record's fields.
	Names []string
	// Elems has the types of the fields, branches, items or values.
	Elems []*Type

	symbols shred.Labels // of an enum
}

// Parse reads a schema, after those that it refers to.
func Parse(text string, references ...registry.Reference) (*Type, error) {
	var cache avro.SchemaCache
	var schema *avro.Schema
	seen := map[string]bool{}
	for _, part := range append(references[:len(references):len(references)], registry.Reference{Text: text}) {
		if seen[part.Text] && part.Name != "" {
			continue
		}
		seen[part.Text] = true
		bare, err := withoutDefaults(part.Text)
		if err == nil {
			schema, err = cache.Parse(bare, avro.WithLaxNames(nil))
		}
		if err != nil {
			return nil, fmt.Errorf("not a valid Avro schema: %w", err)
		}
	}
	r := resolver{definitions: map[string]*avro.SchemaNode{}, types: map[*avro.SchemaNode]*Type{}}
	root := schema.Root()
	r.define(root)
	t := r.resolve(root, "")
	return t, r.err
}

// withoutDefaults drops what a reader has no use for. Many schemas have a default
// that their field's type does not allow, since writers and registries accept that.
func withoutDefaults(text string) (string, error) {
	var tree any
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		return "", err
	}
	var drop func(any)
	drop = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			delete(value, "default")
			for _, inner := range value {
				drop(inner)
			}
		case []any:
			for _, inner := range value {
				drop(inner)
			}
		}
	}
	drop(tree)
	bare, err := json.Marshal(tree)
	return string(bare), err
}

type resolver struct {
	definitions map[string]*avro.SchemaNode // by full name
	types       map[*avro.SchemaNode]*Type
	err         error
}

func partsOf(n *avro.SchemaNode) (parts []*avro.SchemaNode) {
	switch n.Type {
	case "record", "error":
		for i := range n.Fields {
			parts = append(parts, &n.Fields[i].Type)
		}
	case "union":
		for i := range n.Branches {
			parts = append(parts, &n.Branches[i])
		}
	case "array":
		parts = append(parts, n.Items)
	case "map":
		parts = append(parts, n.Values)
	}
	return parts
}

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func (r *resolver) define(n *avro.SchemaNode) {
	switch n.Type {
	case "record", "error", "enum", "fixed":
		r.definitions[fullName(n.Namespace, n.Name)] = n
	}
	for _, part := range partsOf(n) {
		r.define(part)
	}
}

func (r *resolver) resolve(n *avro.SchemaNode, namespace string) *Type {
	if known := r.types[n]; known != nil {
		return known
	}
	t := &Type{Kind: n.Type, Precision: n.Precision, Scale: n.Scale, Size: n.Size}
	switch n.Type {
	case "record", "error":
		name := fullName(n.Namespace, n.Name)
		t.Kind, namespace = "record", name[:max(strings.LastIndexByte(name, '.'), 0)]
		for _, field := range n.Fields {
			t.Names = append(t.Names, field.Name)
		}
	case "enum":
		t.symbols = shred.NewLabels(n.Symbols)
	case "null", "boolean", "int", "long", "float", "double", "bytes", "string", "fixed", "array", "map", "union":
	default:
		if definition := cmp.Or(r.definitions[fullName(namespace, n.Type)], r.definitions[n.Type]); definition != nil {
			return r.resolve(definition, "")
		}
		r.err = fmt.Errorf("the Avro schema does not define the type %q", n.Type)
	}
	if t.Logical = n.LogicalType; t.Logical == "" {
		name, _ := n.Props["connect.name"].(string)
		parameters, _ := n.Props["connect.parameters"].(map[string]any)
		t.SetConnectName(name, func(key string) string { return fmt.Sprint(parameters[key]) })
	}
	r.types[n] = t
	for _, part := range partsOf(n) {
		t.Elems = append(t.Elems, r.resolve(part, namespace))
	}
	const maxBranches = 256
	if t.Kind == "union" && (len(t.Elems) == 0 || len(t.Elems) > maxBranches) {
		r.err = fmt.Errorf("a union in the Avro schema has %d branches; use from 1 to %d", len(t.Elems), maxBranches)
	}
	return t
}

// SetConnectName gives a new type the meaning that Kafka Connect's name for it has.
func (t *Type) SetConnectName(name string, parameter func(key string) string) {
	number := func(key string) int {
		n, _ := strconv.Atoi(parameter(key)) // 0 stands for none
		return n
	}
	switch t.Logical = name; name {
	case "org.apache.kafka.connect.data.Decimal":
		t.Logical, t.Precision, t.Scale = "decimal", number("connect.decimal.precision"), number("scale")
	case "io.debezium.data.Bits":
		t.Size = number("length")
	}
}

// Choose implements shred.Schema. Each branch of a union is a type of record.
func (t *Type) Choose(data []byte) (choice, size int, fault *convert.Reject) {
	if t.Kind != "union" {
		return 0, 0, nil
	}
	branch, size := binary.Varint(data)
	if size <= 0 || uint64(branch) >= uint64(len(t.Elems)) {
		return 0, 0, badBranch
	}
	return int(branch), size, nil
}

// NewReader implements shred.Schema.
func (t *Type) NewReader(choice int, name string, m *convert.Mapping) (shred.Reader, error) {
	return NewReader(t.Chosen(choice), name, m), nil
}

// Chosen returns the type that Choose chose.
func (t *Type) Chosen(choice int) *Type {
	if t.Kind == "union" {
		return t.Elems[choice]
	}
	return t
}

// Local returns the format of messages that are each one bare record of a schema.
func Local(schema *Type) convert.TypedFormat { return shred.Local(schema) }

// Registered returns the format of messages that name their schema in a registry.
func Registered(client *registry.Client) convert.TypedFormat {
	return &shred.Registered{Client: client, Type: "AVRO", Parse: func(s *registry.Schema) (shred.Schema, error) {
		return Parse(s.Text, s.References...)
	}}
}
