package kernel

import (
	"math"
	"strconv"

	"millrace/batch"
)

type float struct {
	typ     *batch.Type
	numbers numberReader
	text    []byte

	run pointedRun
	// scientific says that the last run had exponents. Those of the current one are
	// in exponents, and what precedes them in mantissas.
	scientific bool
	mantissas  [len(pointedRun{})]Cell
	exponents  [len(pointedRun{})]int32
}

func (k *float) parse(text []byte, dialect Dialect, dst []byte) Note {
	negative, word := cutSign(text)
	var value float64
	switch n, ok := k.numbers.read(text, dialect); {
	case ok && k.numbers.spellings.Exact && !n.fitsFloat():
		return refuse(Inexact)
	case ok:
		k.text = append(append(append(k.text[:0], '0'), n.digits...), 'e')
		k.text = strconv.AppendInt(k.text, int64(n.exponent), 10)
		size := 64
		if k.typ.Width == 4 {
			size = 32
		}
		// The only error left is overflow, which gives an infinity.
		if value, _ = strconv.ParseFloat(view(k.text), size); math.IsInf(value, 0) {
			return refuse(floatTooLarge(k.typ))
		}
	case isWord(word, "inf", "infinity"):
		value = math.Inf(1)
	case isWord(word, "nan"):
		value, negative = math.Float64frombits(0x7ff8<<48), false
	default:
		return notANumber(text, "a number")
	}
	if negative {
		value = -value
	}
	return PutFloat(dst, value, k.typ)
}

func floatTooLarge(t *batch.Type) *Problem { return outOfRange(t, "it would become infinite") }

// PutFloat stores the float of the column's width that is nearest to value.
func PutFloat(dst []byte, value float64, t *batch.Type) Note {
	if t.Width == 8 {
		putInt(dst, int64(math.Float64bits(value)))
		return Note{}
	}
	narrow := float32(value)
	if t.Width == 2 && !math.IsNaN(value) && !math.IsInf(value, 0) {
		// Straight to bfloat16's 8 bits: by way of a float32 it could round twice.
		_, exponent := math.Frexp(value)
		unit := max(exponent, -125) - 8
		narrow = float32(math.Ldexp(math.RoundToEven(math.Ldexp(value, -unit)), unit))
	}
	if math.IsInf(float64(narrow), 0) && !math.IsInf(value, 0) {
		return refuse(floatTooLarge(t))
	}
	putInt(dst, int64(math.Float32bits(narrow)>>(32-8*t.Width)))
	return Note{}
}
