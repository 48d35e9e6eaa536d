package pgcopy

import (
	"bytes"
	"math"
	"math/bits"
)

// A numeric is four 16-bit numbers and then its digits, in base 10000:
//
//	digit count | weight of the first digit | sign | decimal places | digits...
//
// The server drops zero digits at either end.
const (
	numericBase = 10000

	signNegative         = 0x4000
	signNaN              = 0xc000
	signInfinity         = 0xd000
	signNegativeInfinity = 0xf000

	// maxWholeDigits and maxPlaces are what the weight and the places can express.
	maxWholeDigits, maxPlaces = 131072, 16383

	// smallDecimal, times any codec's factor, has four digits at most.
	smallDecimal = 1 << 40
	// maxDecimalBytes holds the length, the header and the six digits of the largest int64.
	maxDecimalBytes = 4 + 8 + 2*6
)

func numericHeader(digits, weight int, sign uint64, places int) uint64 {
	return uint64(digits)<<48 | uint64(uint16(weight))<<32 | sign<<16 | uint64(places)
}

// weight returns the weight of a Decimal whose last digit ends its places.
func (c *codec) weight(digits int) int { return digits - 1 - (c.typ.Scale+3)>>2 }

// A digitPattern is how to send a Decimal of four digits, given which of them are
// zero. A zero at either end costs the server more to read than it costs us to leave out.
type digitPattern struct {
	header uint64
	length uint32
	shift  uint32 // takes off the leading zeros
}

// digitPatterns is indexed by a bit for each digit that is not zero.
func (c *codec) digitPatterns() *[16]digitPattern {
	var patterns [16]digitPattern
	for i := range patterns {
		used := bits.Len(uint(i))
		count := max(0, used-bits.TrailingZeros(uint(i)))
		patterns[i] = digitPattern{numericHeader(count, c.weight(used), 0, c.typ.Scale), uint32(8 + 2*count), uint32(64 - 16*used)}
	}
	return &patterns
}

// putDecimals writes Decimals of 4 or 8 bytes, as source.put describes.
func (c *codec) putDecimals(dst []byte, places []int, data []byte) {
	narrow, factor, patterns := c.op == opDecimal4, uint64(c.factor), c.patterns
	for i, at := range places {
		var n int64
		if narrow {
			n = int64(int32(le.Uint32(data[4*i : 4*i+4])))
		} else {
			n = int64(le.Uint64(data[8*i : 8*i+8]))
		}
		negative := uint64(n >> 63)
		size := (uint64(n) ^ negative) - negative
		if size >= smallDecimal || n == math.MinInt32 {
			places[i] = at + c.putLargeDecimal(dst[at:], n)
			continue
		}
		// Each quotient, times the gap between the bases, moves the digits above it into their own 16 bits.
		const gap = 1<<16 - numericBase
		scaled := size * factor
		digits := scaled + gap*(scaled/1e4+scaled/1e8<<16+scaled/1e12<<32)
		// A digit that is not zero carries into its top bit, and the product gathers those four.
		const ones, gather = 0x0001_0001_0001_0001, 1<<45 | 1<<30 | 1<<15 | 1
		pattern := &patterns[(digits+0x7fff*ones)&(0x8000*ones)*gather>>60]
		field := (*[20]byte)(dst[at : at+20])
		be.PutUint32(field[:], pattern.length)
		be.PutUint64(field[4:], pattern.header|negative&(signNegative<<16))
		be.PutUint64(field[12:], digits<<(pattern.shift&63))
		places[i] = at + 4 + int(pattern.length)
	}
}

// putLargeDecimal returns how many bytes it wrote. The lowest number of the width is NaN.
func (c *codec) putLargeDecimal(dst []byte, n int64) int {
	high, low := uint64(n>>63), uint64(n)
	if n == -1<<(8*c.typ.Width-1) {
		high, low = 1<<63, 0
	}
	value := c.appendWideDecimal(dst[4:4:maxDecimalBytes], high, low)
	be.PutUint32(dst, uint32(len(value)))
	return 4 + len(value)
}

// appendWideDecimal appends a Decimal of 128 bits. The lowest is NaN.
func (c *codec) appendWideDecimal(dst []byte, high, low uint64) []byte {
	if high == 1<<63 && low == 0 {
		return be.AppendUint64(dst, numericHeader(0, 0, signNaN, 0))
	}
	var sign uint64
	if int64(high) < 0 {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		sign, high = signNegative, -high-borrow
	}
	var digits [2 * 11]byte
	at := len(digits)
	// The last digit takes only the places that are left, and is padded.
	for factor := uint64(c.factor); high|low != 0; factor = 1 {
		divisor := numericBase / factor
		var digit uint64
		low, digit = bits.Div64(high%divisor, low, divisor)
		high /= divisor
		at -= 2
		be.PutUint16(digits[at:], uint16(digit*factor))
	}
	count := (len(digits) - at) / 2
	return append(be.AppendUint64(dst, numericHeader(count, c.weight(count), sign, c.typ.Scale)), digits[at:]...)
}

// splitNumeric returns the digits before and after the point of a Numeric.
func splitNumeric(text []byte) (whole, fraction []byte) {
	whole, fraction, _ = bytes.Cut(bytes.TrimLeft(text, "-0"), []byte("."))
	return whole, fraction
}

// appendNumeric appends a Numeric that is within maxWholeDigits and maxPlaces.
func appendNumeric(dst, text []byte) []byte {
	var sign uint64
	switch string(text) {
	case "NaN":
		sign, text = signNaN, nil
	case "Infinity":
		sign, text = signInfinity, nil
	case "-Infinity":
		sign, text = signNegativeInfinity, nil
	default:
		if text[0] == '-' {
			sign = signNegative
		}
	}
	whole, fraction := splitNumeric(text)
	wholeDigits := (len(whole) + 3) / 4
	dst = be.AppendUint64(dst, numericHeader(wholeDigits+(len(fraction)+3)/4, wholeDigits-1, sign, len(fraction)))
	dst = appendDigits(dst, whole, len(whole)-4*wholeDigits)
	return appendDigits(dst, fraction, 0)
}

// appendDigits appends decimal digits in fours from an index that may be
// negative, reading zeros beyond either end.
func appendDigits(dst, text []byte, from int) []byte {
	for ; from < len(text); from += 4 {
		var digit uint16
		for i := from; i < from+4; i++ {
			digit *= 10
			if i >= 0 && i < len(text) {
				digit += uint16(text[i] - '0')
			}
		}
		dst = be.AppendUint16(dst, digit)
	}
	return dst
}
