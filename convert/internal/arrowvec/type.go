// Package arrowvec describes Arrow's types and arrays as those of package cast.
//
// Vectors point into the arrays that they came from, and into the Loader. What
// is malformed causes a panic, so every call runs under cast.Guard.
package arrowvec

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"millrace/convert/internal/cast"
)

// TypeOf returns the struct type of a schema's records.
func TypeOf(schema *arrow.Schema) *cast.Type {
	return structOf(schema.Fields(), 0)
}

func structOf(fields []arrow.Field, depth int) *cast.Type {
	t := &cast.Type{Kind: cast.Struct}
	for _, field := range fields {
		t.Names, t.Elems = append(t.Names, field.Name), append(t.Elems, fieldType(field, depth+1))
	}
	return t
}

func fieldType(field arrow.Field, depth int) *cast.Type {
	if depth > cast.MaxDepth {
		cast.Refuse("the field %q is nested more than %d deep; flatten it", field.Name, cast.MaxDepth)
	}
	t := dataType(field.Type, depth)
	extension, _ := field.Metadata.GetValue("ARROW:extension:name")
	extend(t, extension)
	// Whether a nested field needs room for nulls is for cast.Type.NoteNulls to say.
	t.Nullable = t.Nullable || field.Nullable && t.Kind < cast.List
	return t
}

// extend applies the extension types that change what a value means. Any other is its storage.
func extend(t *cast.Type, name string) {
	switch {
	case name == "arrow.uuid" && t.Kind == cast.Binary && t.Width == 16:
		t.Kind = cast.UUID
	case name == "arrow.json" && t.Kind == cast.Text:
		t.Kind = cast.JSON
	case name == "arrow.bool8" && t.Kind == cast.Int && t.Width == 1:
		t.Kind = cast.Bool
	}
}

var kinds = map[arrow.Type]cast.Kind{
	arrow.NULL: cast.Null, arrow.BOOL: cast.Bool,
	arrow.INT8: cast.Int, arrow.INT16: cast.Int, arrow.INT32: cast.Int, arrow.INT64: cast.Int,
	arrow.UINT8: cast.UInt, arrow.UINT16: cast.UInt, arrow.UINT32: cast.UInt, arrow.UINT64: cast.UInt,
	arrow.FLOAT16: cast.Float, arrow.FLOAT32: cast.Float, arrow.FLOAT64: cast.Float,
	arrow.DECIMAL32: cast.Decimal, arrow.DECIMAL64: cast.Decimal, arrow.DECIMAL128: cast.Decimal, arrow.DECIMAL256: cast.Decimal,
	arrow.DATE32: cast.Date, arrow.DATE64: cast.Date, arrow.TIME32: cast.Time, arrow.TIME64: cast.Time,
	arrow.TIMESTAMP: cast.Timestamp, arrow.DURATION: cast.Duration,
	arrow.INTERVAL_MONTHS: cast.Interval, arrow.INTERVAL_DAY_TIME: cast.Interval, arrow.INTERVAL_MONTH_DAY_NANO: cast.Interval,
	arrow.BINARY: cast.Binary, arrow.LARGE_BINARY: cast.Binary, arrow.BINARY_VIEW: cast.Binary, arrow.FIXED_SIZE_BINARY: cast.Binary,
	arrow.STRING: cast.Text, arrow.LARGE_STRING: cast.Text, arrow.STRING_VIEW: cast.Text,
}

func dataType(dt arrow.DataType, depth int) *cast.Type {
	switch dt := dt.(type) {
	case arrow.ExtensionType:
		t := dataType(dt.StorageType(), depth)
		extend(t, dt.ExtensionName())
		return t
	case *arrow.DictionaryType:
		t := dataType(dt.ValueType, depth)
		t.Repetitive = true
		return t
	case *arrow.RunEndEncodedType:
		return fieldType(dt.Fields()[1], depth+1)
	case *arrow.MapType:
		return &cast.Type{Kind: cast.Map, Elems: structOf([]arrow.Field{dt.KeyField(), dt.ItemField()}, depth).Elems}
	case arrow.ListLikeType:
		return &cast.Type{Kind: cast.List, Elems: []*cast.Type{fieldType(dt.ElemField(), depth+1)}}
	case *arrow.StructType:
		return structOf(dt.Fields(), depth)
	case arrow.UnionType:
		return &cast.Type{Kind: cast.Union, Elems: structOf(dt.Fields(), depth).Elems}
	}
	return scalarType(dt)
}

func scalarType(dt arrow.DataType) *cast.Type {
	t := &cast.Type{Kind: kinds[dt.ID()]}
	if fixed, ok := dt.(arrow.FixedWidthDataType); ok {
		t.Width = (fixed.BitWidth() + 7) / 8
	}
	if timed, ok := dt.(arrow.TemporalWithUnit); ok {
		t.Scale = 3 * int(timed.TimeUnit())
	}
	switch dt := dt.(type) {
	case arrow.DecimalType:
		t.Precision, t.Scale = int(dt.GetPrecision()), int(dt.GetScale())
	case *arrow.Date64Type:
		t.Scale = 3
	case *arrow.TimestampType:
		t.Zone = zoneOf(dt)
	}
	if t.Kind == cast.Interval {
		t.Width = intervalWidth
	}
	if t.Kind == 0 || t.Width < 0 || t.Width > cast.MaxValue || max(t.Scale, -t.Scale) > cast.MaxScale || t.Scale > 9 && t.Kind != cast.Decimal {
		cast.Refuse("the Arrow type %s is not supported", dt)
	}
	return t
}

func zoneOf(dt *arrow.TimestampType) *time.Location {
	if dt.TimeZone == "" {
		return nil
	}
	if zone, err := dt.GetZone(); err == nil {
		return zone
	}
	return time.UTC // the values count from UTC, whatever the zone is called
}
