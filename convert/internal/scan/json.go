package scan

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// The Skip functions check one piece of JSON that starts at data[i], and return
// the place after it. If it is not valid they return the place of the fault,
// which is len(data) if the text ends too soon. They do not check the encoding.

// An Index speeds up the Skip functions for one text, or any start of it. It
// marks the stops: the bytes that end a run of plain ASCII in a string. The
// zero Index serves any text, more slowly.
type Index struct {
	stops []byte
	// sizes has, at its place, the size of each array or object that was skipped inside another.
	sizes []uint16
	// NonASCII is set whenever a string that is skipped may have such a byte.
	NonASCII bool
}

// Reset makes the index one of data.
func (x *Index) Reset(data []byte) {
	whole := len(data) / BlockSize * BlockSize
	x.stops = grow(x.stops[:0], whole/8+BlockSize/8+8)
	markStops(x.stops, data)
	// Zeros are stops, so every search ends with the text.
	var last [BlockSize]byte
	copy(last[:], data[whole:])
	markStops(x.stops[whole/8:], last[:])
}

// Stop returns the place of the first stop from i, which may lie past the part
// of the text in use. The index must have been reset.
func (x *Index) Stop(i int) int {
	for ; ; i += 56 {
		if word := binary.LittleEndian.Uint64(x.stops[i>>3:]) >> (i & 7); word != 0 {
			return i + bits.TrailingZeros64(word)
		}
	}
}

// MaxDepth is how deeply arrays and objects may nest, as in encoding/json.
const MaxDepth = 10000

// IsSpace reports whether c is white space in JSON.
func IsSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t') }

// SkipSpace returns the first place from i that is not white space.
func SkipSpace(data []byte, i int) int {
	for i < len(data) && IsSpace(data[i]) {
		i++
	}
	return i
}

// At returns data[i], or 0 past the end.
func At(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

// ValidJSON reports whether data is one JSON value.
func ValidJSON(data []byte) bool {
	var x Index
	end, ok := x.SkipValue(data, SkipSpace(data, 0), 0)
	return ok && SkipSpace(data, end) == len(data)
}

// SkipValue skips any value that lies inside depth arrays and objects.
func (x *Index) SkipValue(data []byte, i, depth int) (int, bool) {
	switch At(data, i) {
	case '"':
		end, _, ok := x.SkipString(data, i)
		return end, ok
	case '{', '[':
		return x.skipComposite(data, i, depth+1)
	case 't':
		return skipWord(data, i, "true")
	case 'f':
		return skipWord(data, i, "false")
	case 'n':
		return skipWord(data, i, "null")
	}
	return SkipNumber(data, i)
}

func skipWord(data []byte, i int, word string) (int, bool) {
	for k := range len(word) {
		if At(data, i+k) != word[k] {
			return i + k, false
		}
	}
	return i + len(word), true
}

func (x *Index) skipComposite(data []byte, i, depth int) (int, bool) {
	if depth > MaxDepth {
		return i, false
	}
	closer := data[i] + 2 // so it is in ASCII, for both kinds of bracket
	if i = SkipSpace(data, i+1); At(data, i) == closer {
		return i + 1, true
	}
	for ; ; i = SkipSpace(data, i+1) {
		var ok bool
		if closer == '}' {
			if _, i, ok = x.SkipKey(data, i); !ok {
				return i, false
			}
		} else if StartsNumber(At(data, i)) {
			for ends := NumberEnds(data, i); ends != 0; ends = NumberEnds(data, i) {
				if i += bits.Len64(ends); data[i-1] == ']' {
					return i, true
				}
			}
			i = SkipSpace(data, i)
		}
		if end := x.plainString(data, i); end > 0 {
			i = end
		} else if c := At(data, i); c|0x20 == '{' {
			if i, ok = x.skipInner(data, i, depth+1); !ok {
				return i, false
			}
		} else if end := plainInteger(data, i); end > 0 {
			i = end
		} else if i, ok = x.SkipValue(data, i, depth); !ok {
			return i, false
		}
		if i = SkipSpace(data, i); At(data, i) == closer {
			return i + 1, true
		}
		if At(data, i) != ',' {
			return i, false
		}
	}
}

func (x *Index) skipInner(data []byte, start, depth int) (end int, ok bool) {
	if end, ok = x.skipComposite(data, start, depth); x.stops != nil {
		x.SetInnerEnd(start, end)
	}
	return end, ok
}

// SetInnerEnd records a part of an object that the caller walks itself. The index must have been reset.
func (x *Index) SetInnerEnd(start, end int) {
	if start >= len(x.sizes) {
		x.sizes = grow(x.sizes, min(2*start+1, 8*len(x.stops))-len(x.sizes))
	}
	x.sizes[start] = uint16(min(end-start, math.MaxUint16))
}

// InnerEnd returns the end of the array or object at i, or 0 if it is too long to be
// remembered. It must have been skipped as part of another, or given to SetInnerEnd:
// other places keep the sizes of earlier texts.
func (x *Index) InnerEnd(i int) int {
	if i >= len(x.sizes) || x.sizes[i] == math.MaxUint16 {
		return 0
	}
	return i + int(x.sizes[i])
}

// plainInteger returns the end of a positive integer of up to seven digits at
// data[i] that a comma or a closing bracket follows, or 0.
func plainInteger(data []byte, i int) int {
	if i+8 > len(data) {
		return 0
	}
	word := binary.LittleEndian.Uint64(data[i:])
	shift := bits.TrailingZeros64(NonDigits(word)) &^ 7
	if after := byte(word >> shift); shift == 0 || byte(word) == '0' || after != ',' && after|0x20 != '}' {
		return 0
	}
	return i + shift/8
}

// NonDigits is 0 if the word has only digits. Otherwise its lowest bit set is in the first other byte.
func NonDigits(word uint64) uint64 {
	word ^= '0' * ones
	return (word + 0x76*ones | word) & tops
}

// plainString returns the end of a string of plain ASCII at data[i], or 0 if
// there is none or no index to tell.
func (x *Index) plainString(data []byte, i int) int {
	if At(data, i) == '"' && x.stops != nil {
		if i = x.Stop(i + 1); At(data, i) == '"' {
			return i + 1
		}
	}
	return 0
}

// SkipKey skips an object's key, its colon and the space before the value.
// It also returns the place after the key's closing quote.
func (x *Index) SkipKey(data []byte, i int) (keyEnd, end int, ok bool) {
	if At(data, i) != '"' {
		return i, i, false
	}
	if keyEnd = x.plainString(data, i); keyEnd == 0 {
		if keyEnd, _, ok = x.SkipString(data, i); !ok {
			return keyEnd, keyEnd, false
		}
	}
	if i = SkipSpace(data, keyEnd); At(data, i) != ':' {
		return keyEnd, i, false
	}
	return keyEnd, SkipSpace(data, i+1), true
}

// SkipString skips a string, and reports whether it has escapes.
func (x *Index) SkipString(data []byte, i int) (end int, escaped, ok bool) {
	if end = x.plainString(data, i); end > 0 {
		return end, false, true
	}
	x.NonASCII = true
	for i, escaped = skipTextVector(data, i+1); ; escaped = true {
		if At(data, i) != '\\' {
			i = StringStop(data, i)
		}
		if c := At(data, i); c == '"' {
			return i + 1, escaped, true
		} else if c != '\\' {
			return i, escaped, false
		}
		switch i++; {
		case JSONEscapes[At(data, i)] != 0:
			i++
		case At(data, i) == 'u' && i+5 <= len(data) && FourHexDigits(data[i+1:]) >= 0:
			i += 5
		case At(data, i) == 'u':
			for i++; HexDigit(At(data, i)) >= 0; { // up to the fault
				i++
			}
			return i, true, false
		default:
			return i, true, false
		}
	}
}

var hexDigits = func() (values [256]int8) {
	for c := range values {
		values[c] = -1
	}
	for value := range int8(16) {
		values["0123456789abcdef"[value]], values["0123456789ABCDEF"[value]] = value, value
	}
	return values
}()

// HexDigit returns the value of a hexadecimal digit, or -1.
func HexDigit(c byte) int { return int(hexDigits[c]) }

// FourHexDigits returns the value of the first four bytes, which is negative unless all are hexadecimal digits.
func FourHexDigits(text []byte) rune {
	return rune(HexDigit(text[3]) | HexDigit(text[2])<<4 | HexDigit(text[1])<<8 | HexDigit(text[0])<<12)
}

// StartsNumber is true of a digit and a minus sign, and of the two characters between them.
func StartsNumber(c byte) bool { return c-'-' <= '9'-'-' }

var minusSigns = [256]uint8{'-': 1}

// SkipNumber skips a number.
func SkipNumber(data []byte, i int) (int, bool) {
	i += int(minusSigns[At(data, i)]) // no branch could guess it
	end := SkipDigits(data, i)
	if end == i || data[i] == '0' && end > i+1 {
		return i, false
	}
	if At(data, end) == '.' {
		i = end + 1
		if end = SkipDigits(data, i); end == i {
			return i, false
		}
	}
	if At(data, end)|0x20 == 'e' {
		if i = end + 1; At(data, i) == '+' || At(data, i) == '-' {
			i++
		}
		end = SkipDigits(data, i)
	}
	return end, end > i
}

// SkipBare returns the first place from i that has a comma or white space, or len(data).
// In valid JSON, inside the last bracket, that is the end of a number or word.
func SkipBare(data []byte, i int) int {
	for ; i+8 <= cap(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i : i+8])
		// Of the characters in a number or word, only '+' comes before '-'.
		if ends := ^(word | tops - '-'*ones) & tops &^ equalBytes(word, '+'); ends != 0 || i >= len(data) {
			return min(i+bits.TrailingZeros64(ends)/8, len(data))
		}
	}
	for i < len(data) && data[i] > ' ' && data[i] != ',' {
		i++
	}
	return min(i, len(data))
}

// SkipDigits returns the first place from i that is not a decimal digit.
func SkipDigits(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		if others := NonDigits(binary.LittleEndian.Uint64(data[i:])); others != 0 {
			return i + bits.TrailingZeros64(others)/8
		}
	}
	for At(data, i)-'0' < 10 {
		i++
	}
	return i
}
