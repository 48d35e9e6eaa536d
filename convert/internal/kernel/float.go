package kernel

import (
	"math"
	"math/bits"
	"strconv"

	"millrace/batch"
)

type float struct {
	typ     *batch.Type
	numbers numberReader
	text    []byte
	run     pointedRun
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

func (k *float) sprint(in Input, cells []Cell, dst memory) int {
	width, point, done := k.typ.Width, k.numbers.point(in.Dialect), 0
	exact := k.numbers.spellings.Exact
	for width >= 4 && done < len(cells) {
		got := k.run.read(in.Data, cells[done:], point)
		long := false // and stays so for the run, since no branch could guess which values are
		for _, p := range k.run[:got] {
			// Up to 2^53 and 10^22 both operands are exact, so the quotient is rounded once.
			word := math.Float64bits(float64(int64(p.digits)) / floatPowersOfTen[p.places&31])
			if exact && p.digits >= 1e15 {
				return done
			}
			if long = long || p.digits > 1<<53 || p.places > 22; long && p.digits != 0 {
				word = longQuotient(p.digits, powersOfFive[p.places&31]) - uint64(p.places)<<52
			}
			word |= uint64(p.sign) << 63
			if width == 4 {
				const lost, halfway = 1<<29 - 1, 1 << 28
				if word&lost == halfway {
					return done // only here can rounding twice go wrong
				}
				word = uint64(math.Float32bits(float32(math.Float64frombits(word))))
			}
			dst.putWord(done*width, word)
			done++
		}
		if got < len(k.run) {
			break
		}
	}
	return done
}

var powersOfFive = func() (powers [32]uint64) {
	powers[0] = 1
	for i := 1; i <= 27; i++ {
		powers[i] = 5 * powers[i-1]
	}
	return powers
}()

var floatPowersOfTen = func() (powers [32]float64) {
	for i := range powers {
		powers[i] = math.Pow10(i)
	}
	return powers
}()

// longQuotient returns the bits of the float nearest to a/b. Neither may be 0.
func longQuotient(a, b uint64) uint64 {
	shiftA, shiftB := bits.LeadingZeros64(a), bits.LeadingZeros64(b)
	a, b = a<<shiftA, b<<shiftB
	// The quotient has 62 or 63 bits. Its lowest stands for the remainder too,
	// so that the conversion sees a tie only where there is one.
	quotient, remainder := bits.Div64(a>>2, a<<62, b)
	rounded := math.Float64bits(float64(int64(quotient | uint64(oneIf(remainder != 0)))))
	return rounded + uint64(shiftB-shiftA-62)<<52
}
