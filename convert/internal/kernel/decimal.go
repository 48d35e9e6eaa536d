package kernel

import (
	"fmt"
	"slices"

	"millrace/batch"
)

// A pointed is a number in the usual spelling: digits / 10^places.
type pointed struct {
	digits uint64
	places uint32
	sign   uint32 // 1 if negative
}

// A pointedRun is a stretch of such numbers, short enough to stay in the nearest cache.
type pointedRun [128]pointed

// read takes cells that have a sign, up to 19 digits and a point, the first and
// last being optional. It stops at any other, and returns how many it took.
func (run *pointedRun) read(data []byte, cells []Cell, point byte) int {
	src, last := memoryOf(data), lastStart(data)
	cells = cells[:min(len(cells), len(run))]
	for i, c := range cells {
		if int(c.Start) > last {
			return i
		}
		sign := oneIf(src.byteAt(c.Start) == '-')
		at, size := c.Start+sign, c.plainSize()-sign
		if size-1 >= 20 {
			return i
		}
		head := (size-1)%8 + 1
		word, dot, ok := dropPoint(src.digitsAt(at, head), point)
		digits, places, dots := eightDigits(word), placesAfter(dot), oneIf(dot != 0)
		for ; head < size && ok; head += 8 {
			word, dot, ok = dropPoint(src.digitsAt(at+head, 8), point)
			places += 8*dots + placesAfter(dot)
			dots += oneIf(dot != 0)
			digits = digits*powersOfTen[8-oneIf(dot != 0)&1] + eightDigits(word)
		}
		if !ok || dots > 1 || size-dots-1 >= 19 {
			return i
		}
		run[i] = pointed{digits, places, sign}
	}
	return len(cells)
}

// dropPoint closes up a word of digits over its point, if it has one. dot has
// the lowest bit of the byte where the point stood.
func dropPoint(word uint64, point byte) (digits, dot uint64, ok bool) {
	dot = nonDigits(word) >> 7
	word ^= dot * uint64(point^'0')
	before := dot - uint64(oneIf(dot != 0))
	return word + word&before*255, dot, (word&(dot*255))|(dot&before) == 0
}

// placesAfter counts the bytes above dot's, or is 0 if dot is.
func placesAfter(dot uint64) uint32 { return uint32(dot * 0x0706050403020100 >> 56) }

type decimal struct {
	typ        *batch.Type
	numbers    numberReader
	limit      wide
	outOfRange *Problem
	// For digits with p places, factors[p] scales them and limits[p] bounds them.
	factors, limits [32]uint64
	run             pointedRun
}

func newDecimal(t *batch.Type, spellings *Spellings) *decimal {
	k := &decimal{typ: t, numbers: numberReader{spellings: spellings}}
	k.outOfRange = tooManyDigits(t)
	for range t.Precision {
		k.limit.mulAdd(10, 9)
	}
	for places := max(t.Scale-18, 0); places <= min(t.Scale, 19); places++ {
		k.factors[places] = powersOfTen[t.Scale-places]
		k.limits[places] = min(k.limit.lowWord(), 1<<63-1)/k.factors[places] + 1
	}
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
	width, point, done := k.typ.Width, k.numbers.point(in.Dialect), 0
	// Runs start short, so little is read in vain where most cells are too fine.
	for size := 4; done < len(cells); size = len(k.run) {
		want := min(size, len(cells)-done)
		got := k.run.read(in.Data, cells[done:done+want], point)
		for _, p := range k.run[:got] {
			if p.digits >= k.limits[p.places&31] {
				return done
			}
			n := (p.digits*k.factors[p.places&31] ^ -uint64(p.sign)) + uint64(p.sign)
			dst.putWord(done*width, n)
			for at := 8; at < width; at += 8 {
				dst.putWord(done*width+at, uint64(int64(n)>>63))
			}
			done++
		}
		if got < want {
			break
		}
	}
	return done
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
