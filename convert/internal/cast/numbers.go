package cast

import (
	"math"
	"math/big"
	"math/bits"

	"millrace/batch"
)

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32
}

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// setNumbers chooses the loop between two kinds of number, and reports whether there is one.
func (f *fixed) setNumbers(from *Type, to *batch.Type) bool {
	lowest, highest := int64(math.MinInt64), int64(math.MaxInt64)
	spare := max(64-8*to.Width, 0)
	switch {
	case to.Kind == batch.Int:
		lowest, highest = lowest>>spare, highest>>spare
	case to.Kind == batch.UInt:
		lowest, highest = 0, highest>>max(spare-1, 0)
	case from.Kind == Bool:
		return false
	case to.Kind == batch.Bool && from.Kind != Decimal:
		lowest, highest = 0, 1
	case to.Kind == batch.Float:
		f.fast = numberToFloat(from, to)
		return f.fast != nil
	case to.Kind != batch.Decimal:
		return false
	case to.Precision < len(powersOfTen):
		lowest, highest = 1-powersOfTen[to.Precision], powersOfTen[to.Precision]-1
	}
	switch {
	case from.Kind == Float:
		f.fast = floatToNumber(from, to, lowest, highest)
	case from.Kind == Decimal && to.Kind == batch.Decimal && from.Width == to.Width && from.Width > 8 && from.Scale == to.Scale:
		f.fits = wideFits(to)
	default:
		f.setScaling(from, to, to.Scale-from.Scale, lowest, highest)
	}
	return f.fast != nil || f.fits != nil
}

// A scaling takes the numbers from lowest to lowest+span that divisor divides,
// and multiplies their quotients by factor.
type scaling struct {
	lowest, factor, divisor int64
	span                    uint64
	// Beyond 8 bytes, a number has more words, which only repeat its sign.
	srcWords, dstWords int
}

// setScaling chooses the loop that multiplies by 10^shift, for results within bounds.
func (f *fixed) setScaling(from *Type, to *batch.Type, shift int, lowest, highest int64) {
	if f.fast = nil; max(shift, -shift) >= len(powersOfTen) {
		return
	}
	s := scaling{
		factor: powersOfTen[max(shift, 0)], divisor: powersOfTen[max(-shift, 0)],
		srcWords: max(from.Width/8, 1), dstWords: max(to.Width/8, 1),
	}
	if from.Kind == UInt {
		lowest = max(lowest, 0) // which also passes up a uint64 that an int64 cannot hold
	}
	if lowest > 0 {
		lowest += s.factor - 1 // so that dividing rounds up
	}
	lowest, highest = max(lowest/s.factor, math.MinInt64/s.divisor), min(highest/s.factor, math.MaxInt64/s.divisor)
	if lowest > highest {
		return
	}
	s.lowest, s.span = lowest*s.divisor, uint64(highest*s.divisor-lowest*s.divisor)
	choose := scalingFrom[int64]
	switch unsigned := from.Kind == UInt; {
	case from.Width == 1 && unsigned:
		choose = scalingFrom[uint8]
	case from.Width == 1:
		choose = scalingFrom[int8]
	case from.Width == 2 && unsigned:
		choose = scalingFrom[uint16]
	case from.Width == 2:
		choose = scalingFrom[int16]
	case from.Width == 4 && unsigned:
		choose = scalingFrom[uint32]
	case from.Width == 4:
		choose = scalingFrom[int32]
	}
	choose(f, s, to.Width, shift == 0 && from.Width == to.Width && to.Width <= 8)
}

func scalingFrom[S integer](f *fixed, s scaling, width int, sameLayout bool) {
	if sameLayout {
		f.fits = func(src []byte) int { return countWithin(View[S](src), s.lowest, s.span) }
	}
	switch width {
	case 1:
		f.fast = scalingLoop[S, int8](s)
	case 2:
		f.fast = scalingLoop[S, int16](s)
	case 4:
		f.fast = scalingLoop[S, int32](s)
	default:
		f.fast = scalingLoop[S, int64](s)
	}
}

func scalingLoop[S, D integer](s scaling) loop {
	switch {
	case s.divisor == 1000 && s.srcWords+s.dstWords == 2:
		return func(src, dst []byte) int { return divideByThousand(View[S](src), View[D](dst), s) }
	case s.divisor > 1 || s.dstWords > 1 || s.srcWords > 2:
		return func(src, dst []byte) int { return scaleAny(View[S](src), View[D](dst), s) }
	case s.srcWords == 2:
		return func(src, dst []byte) int { return narrow128(View[[2]int64](src), View[D](dst), s) }
	}
	return func(src, dst []byte) int { return multiply(View[S](src), View[D](dst), s) }
}

func countWithin[S integer](src []S, lowest int64, span uint64) int {
	for i, n := range src {
		if uint64(int64(n)-lowest) > span {
			return i
		}
	}
	return len(src)
}

func multiply[S, D integer](src []S, dst []D, s scaling) int {
	dst, lowest, span, factor := dst[:len(src)], s.lowest, s.span, s.factor
	for i, n := range src {
		if uint64(int64(n)-lowest) > span {
			return i
		}
		dst[i] = D(int64(n) * factor)
	}
	return len(src)
}

// divideByThousand takes times to the next coarser unit. A constant divisor needs no division.
func divideByThousand[S, D integer](src []S, dst []D, s scaling) int {
	dst, lowest, span := dst[:len(src)], s.lowest, s.span
	for i, n := range src {
		quotient := int64(n) / 1000
		if uint64(int64(n)-lowest) > span || quotient*1000 != int64(n) {
			return i
		}
		dst[i] = D(quotient)
	}
	return len(src)
}

func narrow128[D integer](src [][2]int64, dst []D, s scaling) int {
	dst, lowest, span, factor := dst[:len(src)], s.lowest, s.span, s.factor
	for i := range src {
		n := src[i][0]
		if uint64(n-lowest) > span || src[i][1] != n>>63 {
			return i
		}
		dst[i] = D(n * factor)
	}
	return len(src)
}

func scaleAny[S, D integer](src []S, dst []D, s scaling) int {
	rows := len(src) / s.srcWords
	for i := range rows {
		n := int64(src[i*s.srcWords])
		for word := 1; word < s.srcWords; word++ {
			if int64(src[i*s.srcWords+word]) != n>>63 {
				return i
			}
		}
		if uint64(n-s.lowest) > s.span || n%s.divisor != 0 {
			return i
		}
		n = n / s.divisor * s.factor
		dst[i*s.dstWords] = D(n)
		for word := 1; word < s.dstWords; word++ {
			dst[i*s.dstWords+word] = D(n >> 63)
		}
	}
	return rows
}

// wideFits checks the digits of decimals of 16 or 32 bytes.
func wideFits(to *batch.Type) func(src []byte) int {
	var limit [4]uint64
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(to.Precision)), nil)
	for i, word := range View[uint64](power.FillBytes(make([]byte, 32))) {
		limit[3-i] = bits.ReverseBytes64(word)
	}
	return func(src []byte) int {
		rows := len(src) / to.Width
		for row := range rows {
			words, _ := magnitudeOf(src[row*to.Width:][:to.Width])
			var below uint64
			for i, word := range words {
				_, below = bits.Sub64(word, limit[i], below)
			}
			if below == 0 {
				return row
			}
		}
		return rows
	}
}

func floatToFloat(from *Type, to *batch.Type) loop {
	switch {
	case from.Width == 4 && to.Width == 8:
		return resizeFloats[float32, float64]
	case from.Width == 8 && to.Width == 4:
		return resizeFloats[float64, float32]
	}
	return nil
}

func resizeFloats[S, D float32 | float64](src, dst []byte) int {
	in, out := View[S](src), View[D](dst)
	for i, f := range in {
		if out[i] = D(f); out[i]*0 != 0 { // not finite, perhaps only now
			return i
		}
	}
	return len(in)
}

// floatToNumber takes the doubles that are nearest to a number that the column
// holds. With 15 digits or fewer, that number is also their shortest text.
func floatToNumber(from *Type, to *batch.Type, lowest, highest int64) loop {
	const exact = 1e15 - 1
	if from.Width != 8 || to.Width > 8 {
		return nil
	}
	factor, low, high := math.Pow10(to.Scale), float64(max(lowest, -exact)), float64(min(highest, exact))
	return func(src, dst []byte) int {
		in := View[float64](src)
		for i, f := range in {
			n := math.RoundToEven(f * factor)
			if n/factor != f || n < low || n > high {
				return i
			}
			for at, word := 0, int64(n); at < to.Width; at, word = at+1, word>>8 {
				dst[i*to.Width+at] = byte(word)
			}
		}
		return len(in)
	}
}

// numberToFloat takes the numbers that a double holds exactly, so that they are rounded once.
func numberToFloat(from *Type, to *batch.Type) loop {
	const exactPowers = 22
	if from.Scale < 0 || from.Scale > exactPowers || from.Width > 16 || to.Width != 8 && (to.Width != 4 || from.Scale > 0) {
		return nil
	}
	divisor, width, lowest := math.Pow10(from.Scale), from.Width, int64(-1<<53)
	if from.Kind == UInt {
		lowest = 0
	}
	return func(src, dst []byte) int {
		rows, doubles, singles := len(src)/width, View[float64](dst), View[float32](dst)
		for i := range rows {
			n := intAt(src[i*width:][:width])
			if from.Kind == UInt {
				n &= 1<<(8*width) - 1
			}
			switch {
			case n < lowest || n > 1<<53 || width == 16 && intAt(src[i*width+8:][:8]) != n>>63:
				return i
			case to.Width == 8:
				doubles[i] = float64(n) / divisor
			default:
				singles[i] = float32(n)
			}
		}
		return rows
	}
}
