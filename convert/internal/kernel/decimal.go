package kernel

import (
	"fmt"
	"math"
	"slices"

	"millrace/batch"
)

type decimal struct {
	typ        *batch.Type
	numbers    numberReader
	limit      wide
	outOfRange *Problem
	scaler     scaler
}

func newDecimal(t *batch.Type, spellings *Spellings) *decimal {
	k := &decimal{typ: t, numbers: numberReader{spellings: spellings}}
	k.outOfRange = tooManyDigits(t)
	for range t.Precision {
		k.limit.mulAdd(10, 9)
	}
	largest := min(k.limit.lowWord(), math.MaxInt64)
	k.scaler = newScaler(t, largest, largest)
	return k
}

func tooManyDigits(t *batch.Type) *Problem {
	return outOfRange(t, fmt.Sprint(t.Precision-t.Scale, " digits before the point"))
}

func (k *decimal) parse(text []byte, dialect Dialect, dst []byte) Note {
	n, ok := k.numbers.read(text, dialect)
	if !ok {
		if k.typ.Special && isWord(text, "nan") {
			dst[len(dst)-1] = 0x80
			return Note{}
		}
		return notANumber(text, "a decimal number")
	}
	magnitude, exact, fits := n.scaled(k.typ.Scale)
	if !fits || magnitude.exceeds(&k.limit) {
		return refuse(k.outOfRange)
	}
	magnitude.put(dst, n.negative)
	return roundedUnless(exact)
}

func roundedUnless(exact bool) Note {
	if exact {
		return Note{}
	}
	return Note{Kind: Rounded}
}

func (k *decimal) sprint(in Input, cells []Cell, dst memory) int {
	return k.scaler.sprint(in.Data, cells, dst, k.numbers.point(in.Dialect))
}

// PostgreSQL's bounds on a numeric with no stated precision.
const (
	maxNumericWhole  = 131072
	maxNumericPlaces = 16383
)

// appendNumeric appends the canonical text of a number for a Numeric column.
func (r *numberReader) appendNumeric(dst, text []byte, dialect Dialect, t *batch.Type) ([]byte, Note) {
	n, ok := r.read(text, dialect)
	if !ok {
		return appendSpecialNumeric(dst, text, t)
	}
	scale, maxDigits := t.Scale, t.Precision
	if t.Precision == 0 {
		scale = min(max(-n.exponent, 0), maxNumericPlaces)
		maxDigits = maxNumericWhole + scale
	}
	whole, zeros, roundUp, exact := n.split(scale)
	if roundUp {
		whole = increment(whole)
	}
	if len(whole)+zeros > maxDigits {
		return dst, refuse(tooManyDigits(&batch.Type{Name: t.Name, Precision: maxDigits, Scale: scale}))
	}
	if n.negative && len(whole) > 0 {
		dst = append(dst, '-')
	}
	// The digits are padded to reach the point, and one place before it.
	dst = appendZeros(dst, max(scale, 0)+1-len(whole)-zeros)
	dst = appendZeros(append(dst, whole...), zeros)
	if scale > 0 {
		dst = slices.Insert(dst, len(dst)-scale, '.')
	} else if len(whole) > 0 {
		dst = appendZeros(dst, -scale)
	}
	return dst, roundedUnless(exact)
}

func appendSpecialNumeric(dst, text []byte, t *batch.Type) ([]byte, Note) {
	negative, word := cutSign(text)
	switch {
	case isWord(text, "nan"):
		return append(dst, "NaN"...), Note{}
	case !isWord(word, "inf", "infinity"):
		return dst, notANumber(text, "a decimal number")
	case t.Precision != 0:
		return dst, refuse(tooManyDigits(t))
	case negative:
		dst = append(dst, '-')
	}
	return append(dst, "Infinity"...), Note{}
}

// increment adds one to digits, in place if no digit is added.
func increment(digits []byte) []byte {
	for i := len(digits) - 1; i >= 0; i-- {
		if digits[i]++; digits[i] <= '9' {
			return digits
		}
		digits[i] = '0'
	}
	return slices.Insert(digits, 0, '1')
}

func appendZeros(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, '0')
	}
	return dst
}
