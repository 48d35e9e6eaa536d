package debezium

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"millrace/batch"
	"millrace/convert/avro"
	"millrace/convert/internal/shred"
)

// A connectSchema is a schema as Kafka Connect's JSON converter writes it.
type connectSchema struct {
	Type, Name, Field   string
	Parameters          map[string]string
	Fields              []connectSchema
	Items, Keys, Values *connectSchema
}

var connectKinds = map[string]string{
	"boolean": "boolean", "int8": "int", "int16": "int", "int32": "int", "int64": "long", "float": "float", "double": "double",
	"string": "string", "bytes": "bytes", "struct": "record", "array": "array", "map": "map",
}

// parseEnvelope returns the type of the rows in an envelope.
func parseEnvelope(text []byte) (*avro.Type, error) {
	var envelope connectSchema
	if err := json.Unmarshal(text, &envelope); err != nil {
		return nil, err
	}
	for _, field := range envelope.Fields {
		if field.Field == "after" && field.Type == "struct" {
			return field.toAvro(0)
		}
	}
	return nil, notAChange
}

// toAvro makes every part optional, since the row of a delete may lack what others must have.
func (s *connectSchema) toAvro(depth int) (*avro.Type, error) {
	if s == nil || connectKinds[s.Type] == "" || depth == shred.MaxVectorDepth || s.Type == "map" && (s.Keys == nil || s.Keys.Type != "string") {
		return nil, errors.New("leave out the field whose type is unknown, nested too deeply, or a map whose keys are not strings")
	}
	t := plain(connectKinds[s.Type])
	if t.SetConnectName(s.Name, func(key string) string { return s.Parameters[key] }); t.Logical == scaledDecimal.Logical {
		return scaledDecimal, nil
	}
	var parts []*connectSchema
	switch t.Kind {
	case "array":
		parts = append(parts, s.Items)
	case "map":
		parts = append(parts, s.Values)
	case "record":
		for i := range s.Fields {
			t.Names, parts = append(t.Names, s.Fields[i].Field), append(parts, &s.Fields[i])
		}
	}
	for _, part := range parts {
		elem, err := part.toAvro(depth + 1)
		if err != nil {
			return nil, err
		}
		t.Elems = append(t.Elems, optional(elem))
	}
	return t, nil
}

var scaledDecimal = &avro.Type{
	Kind: "record", Logical: "io.debezium.data.VariableScaleDecimal", Names: []string{"scale", "value"}, Elems: []*avro.Type{plain("int"), plain("bytes")},
}

// timeKinds has Debezium's types of time that are numbers.
var timeKinds = map[string]string{
	"Date": "int", "Time": "int", "MicroTime": "long", "NanoTime": "long", "MicroDuration": "long", "NanoDuration": "long",
	"Timestamp": "long", "MicroTimestamp": "long", "NanoTimestamp": "long",
}

func timeType(name string) *avro.Type {
	return &avro.Type{Kind: timeKinds[name], Logical: "io.debezium.time." + name}
}

// ParseType reads a field's type as users name it: string, bytes, Decimal(SCALE),
// or one of Debezium's types of time, such as MicroTimestamp.
func ParseType(name string) (*avro.Type, error) {
	digits, isDecimal := strings.CutPrefix(name, "Decimal(")
	switch scale, err := strconv.ParseInt(strings.TrimSuffix(digits, ")"), 10, 16); {
	case isDecimal && err == nil && strings.HasSuffix(digits, ")"):
		return &avro.Type{Kind: "bytes", Logical: "decimal", Scale: int(scale)}, nil
	case name == "bytes":
		return plain(name), nil
	case name == "string":
		return text(anyValue), nil
	case timeKinds[name] != "":
		return timeType(name), nil
	}
	return nil, fmt.Errorf("%q is not one of string, bytes, Decimal(SCALE), %s", name, strings.Join(slices.Sorted(maps.Keys(timeKinds)), ", "))
}

// A value of no known type is read as text. These logical types say which values may be.
const (
	anyValue   = "any"
	noBase64   = "no base64" // digits may be the base64 of a decimal
	onlyString = "only strings"
	noValue    = "none"
)

func text(allowed string) *avro.Type { return &avro.Type{Kind: "string", Logical: allowed} }

// guess returns the type of a field in a change with no schema, going by its columns.
func (f *jsonFinder) guess(name string) *avro.Type {
	field := f.mapping.Root.Find(name)
	if field == nil || len(field.Columns) == 0 {
		if declared := f.declared[name]; declared != nil {
			return optional(declared)
		}
		return optional(&avro.Type{Kind: "string", Logical: avro.RawJSON})
	}
	var guessed *avro.Type
	for _, column := range field.Columns {
		if guessed == nil || guessed.Elems[1].Logical == anyValue {
			guessed = guessFor(f.mapping.Schema.Fields[column].Type, f.declared[name])
		}
	}
	return guessed
}

func guessFor(column *batch.Type, declared *avro.Type) *avro.Type {
	switch column = column.Base(); {
	case column.Kind == batch.Array:
		return optional(&avro.Type{Kind: "array", Elems: []*avro.Type{guessFor(column.Elems[0], declared)}})
	case declared != nil:
		return optional(declared)
	}
	switch column.Kind {
	case batch.Int, batch.UInt, batch.Float, batch.Decimal, batch.Numeric:
		return optional(text(noBase64), scaledDecimal)
	case batch.Date:
		return optional(text(onlyString), timeType("Date"))
	case batch.Timestamp:
		// Debezium takes the unit from the source column's precision.
		return optional(text(onlyString), timeType([]string{"", "Micro", "Nano"}[max(column.Scale-1, 0)/3]+"Timestamp"))
	case batch.Time, batch.Interval:
		return optional(text(onlyString))
	case batch.Bytes:
		return optional(text(noValue))
	}
	return optional(text(anyValue))
}
