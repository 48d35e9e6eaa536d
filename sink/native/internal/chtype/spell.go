package chtype

import (
	"fmt"
	"strings"
	"time"

	"millrace/batch"
)

// Spell returns t's name or, if it has none, that of the nearest type that holds all its values.
func Spell(t *batch.Type) string {
	switch {
	case t.Name != "":
		return t.Name
	case t.Kind.IsFixed() || t.Kind.IsString():
		return spellScalar(t)
	}
	elems := make([]string, len(t.Elems))
	for i, elem := range t.Elems {
		elems[i] = Spell(elem)
		if t.Names != nil {
			elems[i] = QuoteName(t.Names[i]) + " " + elems[i]
		}
	}
	inner := strings.Join(elems, ", ")
	switch t.Kind {
	case batch.Nullable:
		return nullable(t.Elems[0], inner)
	case batch.LowCardinality:
		if t.NullIndex {
			inner = nullable(t.Elems[0], inner)
		}
		if t.Elems[0].Kind != batch.String { // the server refuses most others as wasteful
			return inner
		}
		return "LowCardinality(" + inner + ")"
	case batch.Array:
		return "Array(" + inner + ")"
	case batch.Map:
		return "Map(" + inner + ")"
	case batch.Variant:
		return "Variant(" + inner + ")"
	}
	return "Tuple(" + inner + ")"
}

// nullable returns the spelling of a type that holds the values of t and NULL.
func nullable(t *batch.Type, spelled string) string {
	switch {
	case t.Kind == batch.LowCardinality:
		withNull := *t
		withNull.Name, withNull.NullIndex = "", true
		return Spell(&withNull)
	case t.Kind.IsFixed() || t.Kind.IsString():
		return "Nullable(" + spelled + ")"
	case t.HoldsNull():
		return spelled
	}
	return "Variant(" + spelled + ")" // Nullable cannot hold an array or a map
}

func spellScalar(t *batch.Type) string {
	switch t.Kind {
	case batch.Bool:
		return "Bool"
	case batch.Int:
		return fmt.Sprintf("Int%d", 8*t.Width)
	case batch.UInt:
		return fmt.Sprintf("UInt%d", 8*t.Width)
	case batch.Float:
		return fmt.Sprintf("Float%d", 8*max(t.Width, 4))
	case batch.Decimal, batch.Numeric:
		if t.Precision > 0 && t.Precision <= 76 {
			return fmt.Sprintf("Decimal(%d, %d)", t.Precision, t.Scale)
		}
	case batch.Date:
		return "Date32"
	case batch.Timestamp:
		zone := t.Zone
		if zone == nil || zone == time.Local {
			zone = time.UTC // skips no wall-clock time
		}
		return fmt.Sprintf("DateTime64(%d, %s)", t.Scale, Quote(zone.String()))
	case batch.Time:
		return fmt.Sprintf("Time64(%d)", t.Scale)
	case batch.UUID:
		return "UUID"
	case batch.IPv4:
		return "IPv4"
	case batch.IPv6:
		return "IPv6"
	case batch.FixedString:
		if t.Width <= 256 { // the server refuses longer ones as wasteful
			return fmt.Sprintf("FixedString(%d)", t.Width)
		}
	}
	// Also for JSON: that type drops nulls and reorders keys, and text does not.
	return "String"
}
