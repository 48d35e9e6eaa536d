package kernel

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"

	"millrace/convert/internal/scan"
)

// A number is a decimal of any size: its digits times 10^exponent.
type number struct {
	negative bool
	digits   []byte // with no leading zero, so none at all for 0
	exponent int
}

// maxExponent is beyond every column's range, and keeps the arithmetic small.
const maxExponent = 1 << 29

// A numberReader is the one careful reader of numbers.
type numberReader struct {
	spellings *Spellings
	scratch   []byte
}

// point returns the decimal mark for a fast loop, which must miss it if it is in doubt.
func (r *numberReader) point(dialect Dialect) byte {
	if r.spellings.UnsureMark {
		return 0xff // which no valid text holds
	}
	return r.mark(dialect)
}

// mark returns the decimal mark. JSON and literals always have a point.
func (r *numberReader) mark(dialect Dialect) byte {
	if r.spellings.DecimalComma && dialect < JSON {
		return ','
	}
	return '.'
}

// read returns the number that text spells. Its digits are good until the next call.
func (r *numberReader) read(text []byte, dialect Dialect) (n number, ok bool) {
	if r.spellings.Exact && isPadded(text) {
		return n, false
	}
	n.negative, text = cutSign(text)
	point := r.mark(dialect)
	at := scan.SkipDigits(text, 0)
	r.scratch = append(r.scratch[:0], text[:at]...)
	digits := r.scratch
	if at >= 1 && at <= 3 && text[0] != '0' {
		if r.spellings.UnsureMark && dialect < JSON && len(text) == at+4 && text[at] == '.' && scan.SkipDigits(text, at+1) == len(text) {
			return n, false
		}
		if c := scan.At(text, at); dialect != Literal && c != point && c != 0 && (r.spellings.Grouped || c != ',' && c != '.') {
			digits, at = appendGroups(digits, text, at, point)
		}
	}
	if scan.At(text, at) == point {
		end := scan.SkipDigits(text, at+1)
		digits = append(digits, text[at+1:end]...)
		n.exponent, at = at+1-end, end
	}
	r.scratch = digits
	n.digits = bytes.TrimLeft(digits, "0")
	if at < len(text) {
		exponent, ok := readExponent(text[at:])
		n.exponent += exponent
		return n, ok && len(digits) > 0
	}
	return n, len(digits) > 0
}

// A Numeral describes a number as it was written.
type Numeral struct {
	Negative bool
	// Whole and Places count the digits before and after the decimal mark.
	Whole, Places int
	// Integer says that the value has no fraction, and Float that a 64-bit float keeps all its digits.
	Integer, Float bool
}

// ReadNumeral describes the number that a field of a file spells.
func ReadNumeral(text []byte, spellings *Spellings) (Numeral, bool) {
	r := numberReader{spellings: spellings}
	n, ok := r.read(text, CSV)
	if !ok {
		return Numeral{}, false
	}
	_, _, _, integer := n.split(0)
	return Numeral{n.negative, max(len(n.digits)+n.exponent, 0), max(-n.exponent, 0), integer, n.fitsFloat()}, true
}

// fitsFloat reports whether the nearest 64-bit float prints as the number,
// either in its shortest form or to as many digits.
func (n number) fitsFloat() bool {
	digits := bytes.TrimRight(n.digits, "0")
	exponent := len(n.digits) + n.exponent - 1
	if len(digits) == 0 || len(digits) <= 15 && exponent > -300 && exponent < 300 {
		return true
	}
	var given, printed [48]byte
	text := append(append(append(append(given[:0], digits[0], '.'), digits[1:]...), '0'), 'e')
	value, _ := strconv.ParseFloat(string(strconv.AppendInt(text, int64(exponent), 10)), 64)
	for _, places := range [2]int{-1, len(digits) - 1} {
		text, _, _ = bytes.Cut(strconv.AppendFloat(printed[:0], value, 'e', places, 64), []byte("e"))
		if text[0] == digits[0] && bytes.Equal(text[min(2, len(text)):], digits[1:]) {
			return true
		}
	}
	return false
}

var padded = &Problem{Invalid, "has leading zeros, which a number would lose", "make the column text, or do without --create or create_table to drop them"}

func isPadded(text []byte) bool { return len(text) > 1 && text[0] == '0' && text[1]-'0' < 10 }

// unpadded is a fast loop that leaves numbers with leading zeros to the careful routine.
type unpadded struct{ sprinter }

func (k unpadded) sprint(in Input, cells []Cell, dst memory) int {
	if isPadded(cells[0].Raw(in.Data)) {
		return 0
	}
	done := k.sprinter.sprint(in, cells, dst)
	for i, c := range cells[:done] {
		if isPadded(c.Raw(in.Data)) {
			return i
		}
	}
	return done
}

// notANumber explains text that read refused.
func notANumber(text []byte, what string) Note {
	if isPadded(text) && len(bytes.Trim(text, "0123456789.")) == 0 && bytes.Count(text, []byte(".")) <= 1 {
		return refuse(padded)
	}
	problem := invalid(what)
	if len(bytes.Trim(bytes.TrimLeft(text, "+-"), "0123456789.,' ")) == 0 && bytes.ContainsAny(text, ".,' ") {
		problem.Fix = "if its digits are grouped or it has a decimal comma, name the mark with --decimal-mark; else " + problem.Fix
	}
	return refuse(problem)
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if rest, ok := bytes.CutPrefix(text, []byte("−")); ok {
		return true, rest
	}
	if c := scan.At(text, 0); c == '-' || c == '+' {
		return c == '-', text[1:]
	}
	return false, text
}

var groupSeparators = []string{",", ".", " ", "'", "’", "\u00a0", "\u202f"}

// appendGroups reads on through groups of three digits that one separator divides.
func appendGroups(digits, text []byte, at int, point byte) ([]byte, int) {
	for _, separator := range groupSeparators {
		start := at
		for separator[0] != point && bytes.HasPrefix(text[at:], []byte(separator)) {
			group := at + len(separator)
			if scan.SkipDigits(text, group) != group+3 {
				break
			}
			at = group + 3
			digits = append(digits, text[group:at]...)
		}
		if at > start {
			break
		}
	}
	return digits, at
}

func readExponent(text []byte) (int, bool) {
	if text[0]|0x20 != 'e' {
		return 0, false
	}
	negative, text := cutSign(text[1:])
	exponent := 0
	for _, c := range text {
		exponent = min(10*exponent+int(c-'0'), maxExponent)
	}
	if negative {
		exponent = -exponent
	}
	return exponent, len(text) > 0 && scan.SkipDigits(text, 0) == len(text)
}

// split divides the digits of the number times 10^scale at the point. whole is
// followed by zeros more zeros; halfOrMore and exact describe the fraction.
func (n number) split(scale int) (whole []byte, zeros int, halfOrMore, exact bool) {
	shift := n.exponent + scale
	if len(n.digits) == 0 {
		return nil, 0, false, true
	}
	if shift >= 0 {
		return n.digits, shift, false, true
	}
	at := len(n.digits) + shift
	if at < 0 {
		return nil, 0, false, false
	}
	fraction := n.digits[at:]
	return n.digits[:at], 0, fraction[0] >= '5', len(bytes.TrimRight(fraction, "0")) == 0
}

// scaled returns the magnitude times 10^scale, rounded half away from zero.
func (n number) scaled(scale int) (magnitude wide, exact, fits bool) {
	whole, zeros, roundUp, exact := n.split(scale)
	const maxDigits = 78
	if len(whole)+zeros > maxDigits {
		return magnitude, exact, false
	}
	fits = true
	for len(whole) > 0 {
		var group uint64
		size := min(len(whole), 19)
		for _, c := range whole[:size] {
			group = 10*group + uint64(c-'0')
		}
		fits = magnitude.mulAdd(powersOfTen[size], group) && fits
		whole = whole[size:]
	}
	for ; zeros > 0; zeros -= 19 {
		fits = magnitude.mulAdd(powersOfTen[min(zeros, 19)], 0) && fits
	}
	if roundUp {
		fits = magnitude.mulAdd(1, 1) && fits
	}
	return magnitude, exact, fits
}

// wide is an unsigned 256-bit integer, lowest word first.
type wide [4]uint64

// mulAdd sets w to w*factor + addend, and reports whether that fits.
func (w *wide) mulAdd(factor, addend uint64) bool {
	for i, word := range w {
		high, low := bits.Mul64(word, factor)
		var carry uint64
		w[i], carry = bits.Add64(low, addend, 0)
		addend = high + carry
	}
	return addend == 0
}

func (w *wide) exceeds(limit *wide) bool {
	for i := len(w) - 1; i >= 0; i-- {
		if w[i] != limit[i] {
			return w[i] > limit[i]
		}
	}
	return false
}

// put stores the magnitude with its sign, in two's complement.
func (w *wide) put(dst []byte, negative bool) {
	var all [32]byte
	var borrow uint64
	for i, word := range w {
		if negative {
			word, borrow = bits.Sub64(0, word, borrow)
		}
		binary.LittleEndian.PutUint64(all[8*i:], word)
	}
	copy(dst, all[:])
}

// lowWord returns w, or the largest word if w is larger.
func (w *wide) lowWord() uint64 {
	if w[1]|w[2]|w[3] != 0 {
		return ^uint64(0)
	}
	return w[0]
}
