package protobuf

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"millrace/convert"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/shred"
)

// A reader takes the messages of one type apart into vectors.
//
// Fields come in any order and any number of times. As in Protobuf's libraries,
// the last value of a field or a oneof stands, and two messages are merged.
type reader struct {
	shred.Tree
	root   *message
	weight int
	// inner has, by type and depth, the readers of the messages that are read as JSON.
	inner map[nesting]*reader
	enums map[protoreflect.FullName]enum

	// What the message being read has shown so far.
	values, depth int
	fault         *convert.Reject
}

type nesting struct {
	of    protoreflect.FullName
	depth int
}

func newReader(d protoreflect.MessageDescriptor, m *convert.Mapping) *reader {
	return planReader(d, planner{mapping: m, enums: map[protoreflect.FullName]enum{}})
}

func planReader(d protoreflect.MessageDescriptor, p planner) *reader {
	r := &reader{enums: p.enums}
	p.Tree = &r.Tree
	r.root = p.message(d, &r.Root, shred.Root(p.mapping))
	r.weight = shred.Weight(r.Root.Type)
	return r
}

func malformed(format string, args ...any) *convert.Reject {
	return &convert.Reject{Reason: kernel.Syntax, Problem: fmt.Sprintf(format, args...), Fix: "check that it was written with this Protobuf schema"}
}

var (
	cutShort   = malformed("the message ends too soon, or has a tag, a number or a length that is not valid")
	allStrange = malformed("the message has fields, and none that its schema knows")
)

func (r *reader) Read(input []byte, start int) (shred.Row, *convert.Reject) {
	row := r.Root.Len
	r.Root.Len++
	r.values, r.depth, r.fault = r.weight, 0, cutShort
	known, ok := r.readMessage(r.root, row, input, start)
	if ok && (known || start == len(input)) {
		return shred.Row{Values: r.values}, nil
	}
	if shred.Truncate(&r.Root, row); ok {
		return shred.Row{}, allStrange
	}
	return shred.Row{}, r.fault
}

// failed is what the functions that read return in place of the end of a value.
// Unless they have called fail, the input is cut short.
const failed = -1

func (r *reader) fail(why *convert.Reject) int {
	r.fault = why
	return failed
}

func (r *reader) spend(values int) bool {
	if r.values += values; r.values > shred.MaxValues {
		r.fault = shred.TooMany
		return false
	}
	return true
}

func varint(data []byte, at int) (n uint64, end int) {
	for shift := uint(0); uint(at) < uint(len(data)) && shift < 64; shift += 7 {
		b := data[at]
		at++
		if n |= uint64(b&0x7f) << (shift & 63); b < 0x80 {
			if shift == 63 && b > 1 {
				break
			}
			return n, at
		}
	}
	return 0, failed
}

// sized reads a length, and returns the bounds of that many bytes after it.
func sized(data []byte, at int) (start, end int) {
	size, start := varint(data, at)
	if start < 0 || size > uint64(len(data)-start) {
		return 0, failed
	}
	return start, start + int(size)
}

func tag(data []byte, at int) (number protowire.Number, wire protowire.Type, end int) {
	n, end := varint(data, at)
	if n>>3-1 >= uint64(protowire.MaxValidNumber) {
		return 0, 0, failed
	}
	return protowire.Number(n >> 3), protowire.Type(n & 7), end
}

func skip(number protowire.Number, wire protowire.Type, data []byte, at int) int {
	if size := protowire.ConsumeFieldValue(number, wire, data[at:]); size >= 0 {
		return at + size
	}
	return failed
}

// readMessage reads data[at:] into a row of the message's vectors, and reports whether it knew any field.
func (r *reader) readMessage(m *message, row int, data []byte, at int) (known, ok bool) {
	unset := len(m.fields) // at most
	for uint(at) < uint(len(data)) {
		var f *field
		code, next := uint64(data[at]), at+1
		if code >= 0x80 {
			code, next = varint(data, at)
		}
		if code < uint64(len(m.byTag)) {
			f = m.byTag[code]
		}
		switch {
		case f == nil || f.list == nil && f.vector.Len > row:
			var found bool
			at, found = r.readAny(m, row, data, at)
			known = known || found
			continue
		case f.list != nil:
			at = r.addElements(f, false, row, data, next)
		case f.op == opString && next < len(data) && data[next] < 0x80:
			at, unset = next+1+int(data[next]), unset-1
			shred.AddSpan(f.values, next+1, int(data[next]))
		default:
			at, unset = r.addValue(f, data, next), unset-1
		}
		known = true
	}
	if at != len(data) {
		return false, false
	}
	for i := 0; i < len(m.fields) && unset > 0; i++ {
		if f := m.fields[i]; f.vector.Len == row && !r.addUnset(f) {
			return false, false
		}
	}
	return known, true
}

// readAny reads a tag and a value, whatever they are, and reports whether the message has the field.
func (r *reader) readAny(m *message, row int, data []byte, at int) (end int, known bool) {
	number, wire, at := tag(data, at)
	if at < 0 {
		return failed, false
	}
	if f := m.byNumber[number]; f != nil {
		return r.readField(f, wire, row, data, at), true
	}
	return skip(number, wire, data, at), false
}

func (r *reader) addUnset(f *field) bool {
	switch {
	case f.required:
		r.fail(malformed("the message lacks the required field %s", f.of.FullName()))
		return false
	case f.fallback != nil:
		return r.addValue(f, f.fallback, 0) >= 0
	}
	shred.AddZero(f.vector, f.unset)
	return true
}

// readField reads a field, which may be packed, in a oneof, met again, or not wanted.
func (r *reader) readField(f *field, wire protowire.Type, row int, data []byte, at int) int {
	for _, rival := range f.rivals {
		if rival != f && rival.vector.Len > row {
			shred.Truncate(rival.vector, row)
		}
	}
	v := f.vector
	switch {
	case f.op == opSkip:
		return skip(f.of.Number(), wire, data, at)
	case wire != f.wire && (f.list == nil || wire != protowire.BytesType || f.wire == protowire.StartGroupType):
		// The libraries would pass over it, and its value would be lost.
		return r.fail(malformed("the field %s is not encoded as its type is", f.of.FullName()))
	case f.list != nil:
		return r.addElements(f, wire != f.wire, row, data, at)
	case v.Len > row && f.of.Message() != nil && shred.IsGiven(v, row):
		return r.merge(f, row, data, at)
	case v.Len > row:
		shred.Truncate(v, row)
	}
	return r.addValue(f, data, at)
}

func (r *reader) addElements(f *field, packed bool, row int, data []byte, at int) int {
	if f.list.Len == row {
		shred.AddSpan(f.list, f.list.Children[0].Len, 0)
	}
	span := &f.list.Spans[row]
	if !packed {
		if span.Size++; !r.spend(f.weight) {
			return failed
		}
		return r.addValue(f, data, at)
	}
	at, end := sized(data, at)
	for ; at < end; span.Size++ {
		if at = r.addValue(f, data[:end], at); at < 0 || !r.spend(f.weight) {
			return failed
		}
	}
	return end
}

// addValue adds one value. The libraries would cut a number down to its type's size, and this refuses it.
func (r *reader) addValue(f *field, data []byte, at int) int {
	v := f.values
	switch f.op {
	case opString:
		start, end := sized(data, at)
		shred.AddSpan(v, start, end-start)
		return end
	case opFixed32:
		if at+4 > len(data) {
			return failed
		}
		shred.Add32(v, binary.LittleEndian.Uint32(data[at:]))
		return at + 4
	case opFixed64:
		if at+8 > len(data) {
			return failed
		}
		shred.Add64(v, binary.LittleEndian.Uint64(data[at:]))
		return at + 8
	case opMessage, opEntry, opWrapper, opWhole:
		return r.addMessage(f, data, at)
	}
	n, end := varint(data, at)
	fits := n <= math.MaxUint32
	switch f.op {
	case opVarint64:
		shred.Add64(v, n)
		return end
	case opZigZag64:
		shred.Add64(v, uint64(protowire.DecodeZigZag(n)))
		return end
	case opBool:
		shred.Add8(v, byte(min(n, 1)))
		return end
	case opZigZag32:
		shred.Add32(v, uint32(protowire.DecodeZigZag(n)))
	case opVarint32:
		shred.Add32(v, uint32(n))
		fits = fits || v.Type.Kind == cast.Int && int64(n) == int64(int32(n))
	default:
		f.addLabel(int32(n))
		fits = fits || int64(n) == int64(int32(n))
	}
	if !fits {
		return r.fail(malformed("the field %s has a number of more than 32 bits", f.of.FullName()))
	}
	return end
}

// addLabel spells a number that has no name in digits, as Protobuf's JSON does.
func (f *field) addLabel(number int32) {
	if span, named := f.labels[number]; named {
		shred.AddSpan(f.values, int(span.Start), int(span.Size))
	} else {
		shred.AddSpelled(f.values, strconv.AppendInt(f.values.Data, int64(number), 10))
	}
}

// bounds returns where the fields of a message or a group start and stop, and where it ends.
func (f *field) bounds(data []byte, at int) (start, stop, end int) {
	if f.wire == protowire.BytesType {
		start, end = sized(data, at)
		return start, end, end
	}
	body, size := protowire.ConsumeGroup(f.of.Number(), data[at:])
	if size < 0 {
		return 0, 0, failed
	}
	return at, at + len(body), at + size
}

func (r *reader) addMessage(f *field, data []byte, at int) int {
	start, stop, end := f.bounds(data, at)
	if end < 0 {
		return failed
	}
	var ok bool
	switch f.op {
	case opEntry:
		_, ok = r.readMessage(f.inner, f.list.Children[0].Len, data[:stop], start)
	case opMessage:
		f.values.Len++
		_, ok = r.readMessage(f.inner, f.values.Len-1, data[:stop], start)
	case opWrapper:
		_, ok = r.readMessage(f.inner, f.values.Len, data[:stop], start)
	default:
		f.last = data[start:stop:stop]
		ok = f.whole(r, f, data[:stop], start)
	}
	if !ok {
		return failed
	}
	return end
}

// merge reads a message into a row that has one already.
func (r *reader) merge(f *field, row int, data []byte, at int) int {
	start, stop, end := f.bounds(data, at)
	if end < 0 || !r.spend(f.weight) {
		return failed
	}
	var ok bool
	if f.op == opWhole {
		// Two messages merged are the one after the other.
		shred.Truncate(f.values, row)
		f.last = append(f.last, data[start:stop]...)
		ok = r.spend(len(f.last)) && f.whole(r, f, f.last, 0)
	} else {
		_, ok = r.readMessage(f.inner, row, data[:stop], start)
	}
	if !ok {
		return failed
	}
	return end
}

func (r *reader) addCopy(f *field, input []byte, start int) bool {
	return r.spend(shred.AddSpelled(f.values, append(f.values.Data, input[start:]...)))
}

func (r *reader) addAsJSON(f *field, input []byte, start int) bool {
	if r.depth == shred.MaxDepth {
		r.fail(shred.TooDeep)
		return false
	}
	if r.inner == nil {
		r.inner = map[nesting]*reader{}
	}
	key := nesting{f.of.Message().FullName(), r.depth}
	inner := r.inner[key]
	if inner == nil {
		inner = planReader(f.of.Message(), planner{shallow: true, enums: r.enums})
		r.inner[key] = inner
	}
	inner.Root.Len++
	r.depth++
	_, ok := r.readMessage(inner.root, 0, input, start)
	if r.depth--; !ok {
		inner.Clear()
		return false
	}
	return r.spend(inner.weight + inner.MoveAsJSON(f.values, input))
}
