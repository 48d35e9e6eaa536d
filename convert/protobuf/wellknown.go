package protobuf

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"millrace/convert"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/shred"
)

func isWrapper(d protoreflect.MessageDescriptor) bool {
	return d.ParentFile().Package() == "google.protobuf" && strings.HasSuffix(string(d.Name()), "Value") &&
		d.Fields().Len() == 1 && d.Fields().Get(0).Name() == "value" && d.Fields().Get(0).Message() == nil && !d.Fields().Get(0).IsList()
}

// wellKnown plans a field whose type of message stands for one value, and reports whether it has such a type.
func (p *planner) wellKnown(f *field, target *convert.Field) bool {
	d, v := f.of.Message(), f.values
	switch d.FullName() {
	case "google.protobuf.Timestamp":
		// Nanoseconds alone would not reach its years 1 to 9999.
		f.whole, v.Type = (*reader).addTimestamp, &cast.Type{Kind: cast.Timestamp, Width: 12, Scale: 9, Zone: time.UTC}
	case "google.protobuf.Duration":
		f.whole, v.Type = (*reader).addDuration, &cast.Type{Kind: cast.Duration, Width: 8, Scale: 9}
	case "google.type.Date":
		f.whole, v.Type = (*reader).addDate, &cast.Type{Kind: cast.Date, Width: 4}
	case "google.type.TimeOfDay":
		f.whole, v.Type = (*reader).addTimeOfDay, &cast.Type{Kind: cast.Time, Width: 8, Scale: 9}
	case "confluent.type.Decimal":
		f.whole = (*reader).addDecimal
		p.SetNumerals(v)
	case "google.protobuf.Struct", "google.protobuf.ListValue", "google.protobuf.Value":
		f.whole, v.Type = (*reader).addDynamic, &cast.Type{Kind: cast.JSON}
		p.Own(v)
	default:
		if !isWrapper(d) {
			return false
		}
		f.op, f.inner = opWrapper, newMessage(p.field(d.Fields().Get(0), v, target))
		return true
	}
	f.op = opWhole
	return true
}

// parts is a message of a few integers and, as its first field, perhaps bytes.
type parts struct {
	numbers [4]int64
	bytes   []byte
}

func readParts(data []byte, at int, hasBytes bool) (p parts, ok bool) {
	for at < len(data) {
		number, wire, next := tag(data, at)
		switch isBytes := hasBytes && number == 1; {
		case next < 0:
			return p, false
		case int(number) > len(p.numbers):
			at = skip(number, wire, data, next)
		case wire == protowire.VarintType && !isBytes:
			var n uint64
			n, at = varint(data, next)
			p.numbers[number-1] = int64(n)
		case wire == protowire.BytesType && isBytes:
			if next, at = sized(data, next); at >= 0 {
				p.bytes = data[next:at]
			}
		default:
			return p, false
		}
		if at < 0 {
			return p, false
		}
	}
	return p, true
}

// require fails unless a value is within what its type allows.
func (r *reader) require(valid bool, f *field, what string) bool {
	if !valid {
		r.fail(&convert.Reject{Reason: kernel.Range, Problem: fmt.Sprintf("the field %s is not %s", f.of.FullName(), what), Fix: "correct the value"})
	}
	return valid
}

const secondsPerDay = 24 * 60 * 60

func within(n, lowest, highest int64) bool { return n >= lowest && n <= highest }

func (r *reader) addTimestamp(f *field, input []byte, start int) bool {
	const first, last, julianDayOfFirst = -62135596800, 253402300799, 1721426
	p, ok := readParts(input, start, false)
	seconds, nanos := p.numbers[0]-first, p.numbers[1]
	f.values.Data = binary.LittleEndian.AppendUint64(f.values.Data, uint64(seconds%secondsPerDay*1e9+nanos))
	shred.Add32(f.values, uint32(seconds/secondsPerDay+julianDayOfFirst))
	return ok && r.require(within(p.numbers[0], first, last) && within(nanos, 0, 1e9-1), f, "a time in the years 1 to 9999")
}

func (r *reader) addDuration(f *field, input []byte, start int) bool {
	const longest = math.MaxInt64/1_000_000_000 - 1
	p, ok := readParts(input, start, false)
	seconds, nanos := p.numbers[0], p.numbers[1]
	shred.Add64(f.values, uint64(seconds*1e9+nanos))
	return ok && r.require(within(seconds, -longest, longest) && within(nanos, 1-1e9, 1e9-1) && seconds*nanos >= 0, f, "a duration of up to 292 years")
}

func (r *reader) addDate(f *field, input []byte, start int) bool {
	p, ok := readParts(input, start, false)
	year, month, day := p.numbers[0], p.numbers[1], p.numbers[2]
	date := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	shred.Add32(f.values, uint32(date.Unix()/secondsPerDay))
	return ok && r.require(within(year, 1, 9999) && int64(date.Month()) == month && int64(date.Day()) == day, f, "a whole date")
}

func (r *reader) addTimeOfDay(f *field, input []byte, start int) bool {
	p, ok := readParts(input, start, false)
	hours, minutes, seconds, nanos := p.numbers[0], p.numbers[1], p.numbers[2], p.numbers[3]
	shred.Add64(f.values, uint64(((hours*60+minutes)*60+seconds)*1e9+nanos))
	return ok && r.require(within(hours, 0, 24) && within(minutes, 0, 59) && within(seconds, 0, 59) && within(nanos, 0, 1e9-1), f, "a time of day")
}

func (r *reader) addDecimal(f *field, input []byte, start int) bool {
	p, ok := readParts(input, start, true)
	if len(p.bytes) == 0 {
		p.bytes = zero
	}
	return ok && r.require(shred.AddNumeral(f.values, p.bytes, p.numbers[2]), f, "a decimal that any database can hold")
}

var zero = []byte{0}

// addDynamic adds a Struct, a ListValue or a Value as the JSON that it stands for.
func (r *reader) addDynamic(f *field, input []byte, start int) bool {
	spell := (*reader).appendValue
	switch f.of.Message().Name() {
	case "Struct":
		spell = (*reader).appendStruct
	case "ListValue":
		spell = (*reader).appendList
	}
	text, ok := spell(r, f.values.Data, input[start:])
	return ok && r.spend(shred.AddSpelled(f.values, text))
}

// eachPart calls visit with the number and the bytes of each field that has a length.
func eachPart(data []byte, visit func(number protowire.Number, part []byte) bool) bool {
	for at := 0; at < len(data); {
		number, wire, next := tag(data, at)
		if next < 0 {
			return false
		}
		if wire != protowire.BytesType {
			at = skip(number, wire, data, next)
		} else if next, at = sized(data, next); at >= 0 && !visit(number, data[next:at]) {
			return false
		}
		if at < 0 {
			return false
		}
	}
	return true
}

// appendItems spells each value of the field numbered 1 between brackets.
func (r *reader) appendItems(dst, data []byte, brackets string, spell func(r *reader, dst, item []byte) ([]byte, bool)) ([]byte, bool) {
	if r.depth == shred.MaxDepth {
		r.fail(shred.TooDeep)
		return dst, false
	}
	r.depth++
	dst = append(dst, brackets[0])
	first := len(dst)
	ok := eachPart(data, func(number protowire.Number, item []byte) (ok bool) {
		if number != 1 {
			return true
		}
		if len(dst) > first {
			dst = append(dst, ',')
		}
		dst, ok = spell(r, dst, item)
		return ok
	})
	r.depth--
	return append(dst, brackets[1]), ok
}

func (r *reader) appendList(dst, data []byte) ([]byte, bool) {
	return r.appendItems(dst, data, "[]", (*reader).appendValue)
}

func (r *reader) appendStruct(dst, data []byte) ([]byte, bool) {
	return r.appendItems(dst, data, "{}", (*reader).appendMember)
}

func (r *reader) appendMember(dst, entry []byte) ([]byte, bool) {
	var nameAndValue [3][]byte
	if !eachPart(entry, func(number protowire.Number, part []byte) bool {
		if int(number) < len(nameAndValue) {
			nameAndValue[number] = part
		}
		return true
	}) {
		return dst, false
	}
	return r.appendValue(append(kernel.AppendJSONString(dst, nameAndValue[1]), ':'), nameAndValue[2])
}

func (r *reader) appendValue(dst, data []byte) (_ []byte, ok bool) {
	const null, number, text, truth, object, list = 1, 2, 3, 4, 5, 6
	wires := [...]protowire.Type{number: protowire.Fixed64Type, text: protowire.BytesType, object: protowire.BytesType, list: protowire.BytesType}
	kind, value := protowire.Number(null), data
	for at := 0; at < len(data); {
		field, wire, next := tag(data, at)
		if next < 0 || field <= list && wire != wires[field] {
			return dst, false
		}
		if at = skip(field, wire, data, next); at < 0 {
			return dst, false
		}
		if field <= list {
			kind, value = field, data[next:at]
		}
	}
	n, start := varint(value, 0)
	switch kind {
	case number:
		return cast.AppendJSON(dst, &cast.Vector{Type: double, Len: 1, Data: value}, 0), true
	case text:
		return kernel.AppendJSONString(dst, value[start:]), true
	case truth:
		return strconv.AppendBool(dst, n != 0), true
	case object:
		return r.appendStruct(dst, value[start:])
	case list:
		return r.appendList(dst, value[start:])
	}
	return append(dst, "null"...), true
}

var double = &cast.Type{Kind: cast.Float, Width: 8}
