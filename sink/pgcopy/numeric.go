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
)

func numericHeader(digits, weight int, sign uint64, places int) uint64 {
	return uint64(digits)<<48 | uint64(uint16(weight))<<32 | sign<<16 | uint64(places)
}

// weight returns the weight of a Decimal whose last digit ends its places.
func (c *codec) weight(digits int) int { return digits - 1 - (c.typ.Scale+3)>>2 }

// appendDecimal appends a Decimal with its length. The lowest int64 is NaN.
func (c *codec) appendDecimal(dst []byte, n int64) []byte {
	const small = 1 << 40 // times any factor, this is under 10000^4
	if n <= -small || n >= small {
		start := len(dst)
		high, low := uint64(n>>63), uint64(n)
		if n == math.MinInt64 {
			high, low = 1<<63, 0
		}
		dst = c.appendWideDecimal(be.AppendUint32(dst, 0), high, low)
		be.PutUint32(dst[start:], uint32(len(dst)-start-4))
		return dst
	}
	scaled := uint64(max(n, -n) * c.factor)
	high, low := scaled/(numericBase*numericBase), scaled%(numericBase*numericBase)
	digits := uint64(twoDigits(uint32(high)))<<32 | uint64(twoDigits(uint32(low)))
	// A zero digit costs the server more to read than it costs us to leave out.
	leading := bits.LeadingZeros64(digits) >> 4
	count := max(0, 4-leading-bits.TrailingZeros64(digits)>>4)
	header := numericHeader(count, c.weight(4-leading), uint64(n>>63)&signNegative, c.typ.Scale)
	dst = be.AppendUint64(be.AppendUint64(be.AppendUint32(dst, uint32(8+2*count)), header), digits<<(16*leading&63))
	return dst[:len(dst)-2*(4-count)]
}

func twoDigits(n uint32) uint32 { return n/numericBase<<16 | n%numericBase }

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
