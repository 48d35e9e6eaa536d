package cast

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"millrace/convert"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

// AppendText appends the exact text of a row: JSON if it is nested, and ISO 8601 for times.
func AppendText(dst []byte, v *Vector, row int) []byte {
	v, row, state := v.value(row)
	switch t := v.Type; {
	case state != Given || t.isNested():
		return jsonStyle{}.appendNested(dst, v, row, state)
	case t.isBytes():
		return append(dst, v.bytes(row)...)
	default:
		return appendScalar(dst, t, v.bytes(row))
	}
}

// AppendJSON appends a row as JSON. Binary is \x and hexadecimal digits, and a
// float that is no number is a string, as PostgreSQL writes them.
func AppendJSON(dst []byte, v *Vector, row int) []byte { return jsonStyle{}.append(dst, v, row) }

// A jsonStyle says how to write JSON.
type jsonStyle struct {
	// rawBinary writes binary as if it were text.
	rawBinary bool
}

func (s jsonStyle) append(dst []byte, v *Vector, row int) []byte {
	v, row, state := v.value(row)
	t := v.Type
	if state != Given || t.isNested() {
		return s.appendNested(dst, v, row, state)
	}
	switch value := v.bytes(row); {
	case t.Kind == Binary && !s.rawBinary:
		return append(hex.AppendEncode(append(dst, `"\\x`...), value), '"')
	case t.Kind == JSON && scan.ValidJSON(bytes.TrimSpace(value)):
		return append(dst, bytes.TrimSpace(value)...)
	case t.isBytes():
		return kernel.AppendJSONString(dst, value)
	case t.Kind > Decimal || t.Kind == Float && floatAt(value)*0 != 0:
		return append(appendScalar(append(dst, '"'), t, value), '"')
	default:
		return appendScalar(dst, t, value)
	}
}

// value is follow, which also goes into the member of a union.
func (v *Vector) value(row int) (*Vector, int, State) {
	v, row, state := v.follow(row)
	for state == Given && v.Type.Kind == Union {
		v, row, state = v.Children[v.Data[row]].follow(int(v.Indexes[row]))
	}
	return v, row, state
}

func (s jsonStyle) appendNested(dst []byte, v *Vector, row int, state State) []byte {
	if state != Given {
		return append(dst, "null"...)
	}
	brackets := "{}"
	if v.Type.Kind == List {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	if v.Type.Kind == Struct {
		dst = s.appendFields(dst, v, row)
	} else {
		dst = s.appendElements(dst, v, v.Spans[row])
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), brackets[1])
}

func (s jsonStyle) appendFields(dst []byte, v *Vector, row int) []byte {
	for i, name := range v.Type.Names {
		if _, _, state := v.Children[i].value(row); state != IsAbsent {
			dst = append(kernel.AppendJSONString(dst, []byte(name)), ':')
			dst = append(s.append(dst, &v.Children[i], row), ',')
		}
	}
	return dst
}

func (s jsonStyle) appendElements(dst []byte, v *Vector, span Span) []byte {
	// Lists that share their elements can spell far more than their own size.
	const enough = convert.MaxRecord + tileBytes
	for i := int(span.Start); i < int(span.Start)+int(span.Size) && len(dst) <= enough; i++ {
		if key := len(dst); v.Type.Kind == Map {
			if dst = s.append(dst, &v.Children[0], i); dst[key] != '"' {
				bare := len(dst)
				dst = slices.Delete(kernel.AppendJSONString(dst, dst[key:]), key, bare)
			}
			dst = append(dst, ':')
		}
		dst = append(s.append(dst, &v.Children[len(v.Children)-1], i), ',')
	}
	return dst
}

func appendScalar(dst []byte, t *Type, value []byte) []byte {
	switch t.Kind {
	case Bool:
		return strconv.AppendBool(dst, value[0] != 0)
	case Int:
		return strconv.AppendInt(dst, intAt(value), 10)
	case UInt:
		return strconv.AppendUint(dst, uint64(intAt(value))&(1<<(8*len(value))-1), 10)
	case Float:
		return appendFloat(dst, floatAt(value), 8*max(t.Width, 4))
	case Decimal:
		return appendDecimal(dst, value, t.Scale)
	case UUID:
		for _, size := range [...]int{4, 2, 2, 2} {
			dst, value = append(hex.AppendEncode(dst, value[:size]), '-'), value[size:]
		}
		return hex.AppendEncode(dst, value)
	case Date, Timestamp:
		return appendMoment(dst, t, value)
	case Time:
		return appendTime(dst, intAt(value), t.Scale)
	case Duration:
		return append(appendDecimal(append(dst, "PT"...), value, t.Scale), 'S')
	}
	dst = append(strconv.AppendInt(append(dst, 'P'), intAt(value[:4]), 10), 'M')
	dst = append(strconv.AppendInt(dst, intAt(value[4:8]), 10), "DT"...)
	return append(appendDecimal(dst, value[8:], 9), 'S')
}

// intAt returns a signed number of up to 8 bytes.
func intAt(value []byte) int64 {
	switch len(value) {
	case 1:
		return int64(int8(value[0]))
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(value)))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(value)))
	}
	return int64(binary.LittleEndian.Uint64(value))
}

func floatAt(value []byte) float64 {
	word := uint64(intAt(value))
	switch len(value) {
	case 8:
		return math.Float64frombits(word)
	case 4:
		return float64(math.Float32frombits(uint32(word)))
	}
	exponent, fraction := int(word>>10&31), float64(word&1023)
	magnitude := math.Ldexp(fraction+float64(1024*min(exponent, 1)), max(exponent, 1)-25)
	if exponent == 31 {
		if fraction != 0 {
			return math.NaN()
		}
		magnitude = math.Inf(1)
	}
	return math.Copysign(magnitude, float64(int64(word)))
}

func appendFloat(dst []byte, f float64, size int) []byte {
	switch magnitude := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case magnitude >= 1e21 || magnitude < 1e-6 && f != 0:
		return strconv.AppendFloat(dst, f, 'e', -1, size)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, size)
}

// appendWholeFloat gives every digit of a whole number, where the shortest text ends in zeros.
func appendWholeFloat(dst []byte, v *Vector, row int) []byte {
	if f := floatAt(v.bytes(row)); f == math.Trunc(f) {
		return strconv.AppendFloat(dst, f, 'f', 0, 64)
	}
	return AppendText(dst, v, row)
}

// appendDecimal appends a two's complement number of up to 32 bytes, divided by 10^scale.
func appendDecimal(dst, value []byte, scale int) []byte {
	words, negative := magnitudeOf(value)
	if negative {
		dst = append(dst, '-')
	}
	first := len(dst)
	for top := len(words) - 1; top >= 0; { // the digits come out last first
		var rest uint64
		for i := top; i >= 0; i-- {
			words[i], rest = bits.Div64(rest, words[i], 1e19)
		}
		for top >= 0 && words[top] == 0 {
			top--
		}
		for n := 0; n < 19 && (rest != 0 || top >= 0); n++ {
			dst, rest = append(dst, '0'+byte(rest%10)), rest/10
		}
	}
	for len(dst)-first <= max(scale, 0) {
		dst = append(dst, '0')
	}
	slices.Reverse(dst[first:])
	if scale > 0 {
		return slices.Insert(dst, len(dst)-scale, '.')
	}
	for ; scale < 0 && dst[first] != '0'; scale++ {
		dst = append(dst, '0')
	}
	return dst
}

func magnitudeOf(value []byte) (words [4]uint64, negative bool) {
	negative = value[len(value)-1] >= 0x80
	carry := uint64(1)
	for i := 0; 8*i < len(value); i++ {
		if words[i] = uint64(intAt(value[8*i : min(8*i+8, len(value))])); negative {
			words[i], carry = bits.Add64(^words[i], 0, carry)
		}
	}
	return words, negative
}

const secondsPerDay = 24 * 60 * 60

// split returns a count of 10^-scale seconds as seconds and nanoseconds, rounded down.
func split(ticks int64, scale int) (seconds, nanos int64) {
	perSecond := powersOfTen[scale]
	if seconds, ticks = ticks/perSecond, ticks%perSecond; ticks < 0 {
		seconds, ticks = seconds-1, ticks+perSecond
	}
	return seconds, ticks * powersOfTen[9-scale]
}

// momentAt returns the time since 1970 of a Date or Timestamp.
func momentAt(t *Type, value []byte) (seconds, nanos int64) {
	const julianDayOf1970 = 2440588
	switch t.Width {
	case 4:
		return intAt(value) * secondsPerDay, 0
	case 12:
		seconds, nanos = split(intAt(value[:8]), 9)
		return seconds + (intAt(value[8:])-julianDayOf1970)*secondsPerDay, nanos
	}
	return split(intAt(value), t.Scale)
}

func isInfinite(t *Type, value []byte) bool {
	return t.Special && (intAt(value) == math.MaxInt64 || intAt(value) == math.MinInt64)
}

func appendMoment(dst []byte, t *Type, value []byte) []byte {
	if isInfinite(t, value) {
		return appendFloat(dst, math.Inf(int(intAt(value))), 64)
	}
	seconds, nanos := momentAt(t, value)
	layout := "2006-01-02T15:04:05.999999999"
	if t.Zone != nil {
		layout = time.RFC3339Nano
	} else if t.Kind == Date && seconds%secondsPerDay == 0 && nanos == 0 {
		layout = time.DateOnly
	}
	return time.Unix(seconds, nanos).UTC().AppendFormat(dst, layout)
}

func appendTime(dst []byte, ticks int64, scale int) []byte {
	if ticks < 0 {
		dst, ticks = append(dst, '-'), -ticks
	}
	seconds, nanos := split(ticks, scale)
	if seconds < 10*3600 {
		dst = append(dst, '0')
	}
	dst = strconv.AppendInt(dst, seconds/3600, 10)
	return time.Unix(seconds%3600, nanos).UTC().AppendFormat(dst, ":04:05.999999999")
}

func offsetAt(seconds int64, zone *time.Location) int64 {
	_, offset := time.Unix(seconds, 0).In(zone).Zone()
	return int64(offset)
}
