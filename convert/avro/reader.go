package avro

import (
	"encoding/binary"
	"math"

	"millrace/convert"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/shred"
)

// A Reader takes the records of one type apart into vectors. It implements shred.Reader.
type Reader struct {
	shred.Tree
	root   []node
	weight int
	// inner has, by type and depth, the readers of the records that are read as JSON.
	inner map[nesting]*Reader

	// What the record being read has shown so far.
	values, depth int
	fault         *convert.Reject
}

type nesting struct {
	of    *Type
	depth int
}

// NewReader returns a reader of a type. One that is not a record is read as a
// record's one field, with the name given. The mapping may be nil.
func NewReader(t *Type, name string, m *convert.Mapping) *Reader {
	if t.Kind != "record" || t.Logical == "io.debezium.data.VariableScaleDecimal" {
		t = &Type{Kind: "record", Names: []string{name}, Elems: []*Type{t}}
	}
	return newReader(t, planner{mapping: m})
}

func newReader(t *Type, p planner) *Reader {
	r := &Reader{}
	p.Tree = &r.Tree
	r.root = []node{p.plan(t, &r.Root, shred.Root(p.mapping))}
	r.weight = shred.Weight(r.Root.Type)
	return r
}

func malformed(problem string) *convert.Reject {
	return &convert.Reject{Reason: kernel.Syntax, Problem: problem, Fix: "check that it was written with this Avro schema"}
}

var (
	cutShort   = malformed("the record ends too soon, or has a number or a length that is not valid")
	badBranch  = malformed("the record picks a branch that its union lacks")
	badSymbol  = malformed("the record picks a symbol that its enum lacks")
	badBoolean = malformed("the record has a boolean that is neither 0 nor 1")
	badInt     = malformed("the record has an int of more than 32 bits")
	leftOver   = malformed("the message goes on after the record")
)

// Read implements shred.Reader.
func (r *Reader) Read(input []byte, start int) (shred.Row, *convert.Reject) {
	end, row, fault := r.ReadNext(input, start)
	if fault == nil && end < len(input) {
		shred.Truncate(&r.Root, r.Root.Len-1)
		fault = leftOver
	}
	return row, fault
}

// ReadNext is Read for a record that other bytes may follow. It returns its end.
func (r *Reader) ReadNext(input []byte, start int) (end int, row shred.Row, fault *convert.Reject) {
	rows := r.Root.Len
	r.values, r.depth, r.fault = r.weight, 0, nil
	// No span can be longer than the record, so this bounds them all.
	limit := min(len(input), start+convert.MaxRecord)
	if end = r.read(r.root, input[:limit], start); end >= 0 {
		return end, shred.Row{Values: r.values}, nil
	}
	shred.Truncate(&r.Root, rows)
	switch {
	case r.fault != nil:
		return 0, row, r.fault
	case limit < len(input):
		return 0, row, shred.TooLong
	}
	return 0, row, cutShort
}

// failed is what the functions that read return in place of the end of a value.
// Unless they have called fail, the input is cut short.
const failed = -1

func (r *Reader) fail(why *convert.Reject) int {
	r.fault = why
	return failed
}

// long reads a zig-zag varint.
func long(data []byte, at int) (n int64, end int) {
	var u uint64
	for shift := uint(0); uint(at) < uint(len(data)) && shift < 64; shift += 7 {
		b := data[at]
		at++
		if u |= uint64(b&0x7f) << (shift & 63); b < 0x80 {
			if shift == 63 && b > 1 {
				break
			}
			return int64(u>>1) ^ -int64(u&1), at
		}
	}
	return 0, failed
}

// sized reads a length, and returns the bounds of that many bytes after it.
func sized(data []byte, at int) (start, end int) {
	size, start := long(data, at)
	if start < 0 || uint64(size) > uint64(len(data)-start) {
		return 0, failed
	}
	return start, start + int(size)
}

// read reads a value for each node. The commonest kinds are read in place.
func (r *Reader) read(nodes []node, data []byte, at int) int {
	for i := range nodes {
		n := &nodes[i]
		v := n.vector
		if n.optional {
			if at >= len(data) {
				return failed
			}
			branch := data[at]
			if at++; branch == n.null {
				shred.AddZero(v, cast.IsNull)
				continue
			}
			if branch != 2-n.null {
				return r.fail(badBranch)
			}
		}
		var number int64
		switch n.op {
		case opLong:
			number, at = long(data, at)
			shred.Add64(v, uint64(number))
		case opInt:
			if number, at = long(data, at); number != int64(int32(number)) {
				return r.fail(badInt)
			}
			shred.Add32(v, uint32(number))
		case opString:
			start := at + 1
			if at < len(data) && data[at]&0x81 == 0 { // one byte, and not negative
				at = start + int(data[at]>>1)
			} else {
				start, at = sized(data, at)
			}
			shred.AddSpan(v, start, at-start)
		case opDouble:
			if at += 8; at <= len(data) {
				shred.Add64(v, binary.LittleEndian.Uint64(data[at-8:]))
			}
		case opFloat:
			if at += 4; at <= len(data) {
				shred.Add32(v, binary.LittleEndian.Uint32(data[at-4:]))
			}
		case opBoolean:
			if at++; at <= len(data) {
				if shred.Add8(v, data[at-1]); data[at-1] > 1 {
					return r.fail(badBoolean)
				}
			}
		case opDecimal:
			var digits []byte
			if digits, at = n.bytes(data, at); at >= 0 && !shred.AddDecimal(v, digits) {
				return r.fail(shred.BadDecimal)
			}
		case opEnum:
			if number, at = long(data, at); uint64(number) >= uint64(len(n.labels)) {
				return r.fail(badSymbol)
			}
			v.Spans = append(v.Spans, n.labels[number])
			v.Len++
		case opRecord:
			v.Len++
			at = r.read(n.parts, data, at)
		case opList:
			at = r.readList(n, data, at)
		default:
			at = r.readRare(n, data, at)
		}
		if uint(at) > uint(len(data)) {
			return failed
		}
	}
	return at
}

// bytes reads the contents of a fixed or of bytes.
func (n *node) bytes(data []byte, at int) (value []byte, end int) {
	start, end := at, at+min(n.of.Size, len(data)+1)
	if n.of.Kind != "fixed" {
		start, end = sized(data, at)
	}
	if uint(end) > uint(len(data)) {
		return nil, failed
	}
	return data[start:end], end
}

// readList reads the blocks of an array or a map.
func (r *Reader) readList(n *node, data []byte, at int) int {
	v := n.vector
	shred.AddSpan(v, v.Children[0].Len, 0)
	for {
		var count int64
		if count, at = long(data, at); count == 0 {
			return at
		}
		end := failed
		if count < 0 { // then the block gives its size too
			if at, end = sized(data, at); end < 0 {
				return failed
			}
			count = -count
		}
		if uint64(count) > shred.MaxValues || !r.spend(int(count)*n.weight) {
			return r.fail(shred.TooMany)
		}
		v.Spans[v.Len-1].Size += uint32(count)
		for range count {
			if at = r.read(n.parts, data, at); at < 0 {
				return failed
			}
		}
		if end >= 0 && at != end {
			return failed
		}
	}
}

func (r *Reader) spend(values int) bool {
	r.values += values
	return r.values <= shred.MaxValues
}

// Infinity is the least magnitude with which Debezium sends an infinite timestamp, whatever the unit.
const Infinity = 9223372036825200000

func (r *Reader) readRare(n *node, data []byte, at int) int {
	v := n.vector
	switch n.op {
	case opNull:
		shred.AddZero(v, cast.IsNull)
		return at
	case opUnion:
		return r.readUnion(n, data, at)
	case opAsJSON:
		return r.readAsJSON(n, data, at)
	case opTimestamp:
		ticks, end := long(data, at)
		if ticks >= Infinity {
			ticks = math.MaxInt64
		} else if ticks <= -Infinity {
			ticks = math.MinInt64
		}
		shred.Add64(v, uint64(ticks))
		return end
	case opScaledDecimal:
		scale, at := long(data, at)
		if start, end := sized(data, at); end >= 0 {
			return r.check(end, shred.AddNumeral(v, data[start:end], scale), shred.BadDecimal)
		}
		return failed
	}
	value, end := n.bytes(data, at)
	if end < 0 {
		return failed
	}
	return r.addBytes(n, value, end)
}

func (r *Reader) check(end int, ok bool, otherwise *convert.Reject) int {
	if !ok {
		return r.fail(otherwise)
	}
	return end
}

var (
	longDuration = &convert.Reject{Reason: kernel.Range, Problem: "a duration has 2^31 months or days, or more", Fix: "correct the value"}
	varyingBits  = &convert.Reject{
		Reason: kernel.Ambiguous, Problem: "Debezium does not say how many bits a long or varying bit string has", Fix: "leave the column out with column.exclude.list",
	}
)

// addBytes adds a value that was encoded as a fixed or as bytes.
func (r *Reader) addBytes(n *node, value []byte, end int) int {
	switch v := n.vector; n.op {
	case opFixed:
		v.Data = append(v.Data, value...)
		v.Len++
	case opLongFixed:
		shred.AddSpan(v, end-len(value), len(value))
	case opDuration:
		monthsAndDays, millis := binary.LittleEndian.Uint64(value), binary.LittleEndian.Uint32(value[8:])
		v.Data = append(v.Data, value[:8]...)
		shred.Add64(v, uint64(millis)*1e6)
		return r.check(end, monthsAndDays&(1<<63|1<<31) == 0, longDuration)
	case opNumeral:
		return r.check(end, shred.AddNumeral(v, value, int64(n.of.Scale)), shred.BadDecimal)
	case opBigDecimal:
		start, at := sized(value, 0)
		scale, last := long(value, at)
		return r.check(end, last == len(value) && shred.AddNumeral(v, value[start:at], scale), shred.BadDecimal)
	case opBits:
		return r.check(end, r.addBits(v, value, n.of.Size), varyingBits)
	}
	return end
}

// addBits adds a little-endian string of bits, whose zeros at the top are left out.
func (r *Reader) addBits(v *cast.Vector, value []byte, length int) bool {
	const longest = 1 << 12
	if length <= 0 || length > longest || len(value) > (length+7)/8 {
		return false
	}
	if v.Type.Kind == cast.UInt {
		shred.AddZero(v, cast.Given)
		copy(v.Data[len(v.Data)-8:], value)
		return true
	}
	text := v.Data
	for bit := length - 1; bit >= 0; bit-- {
		if text = append(text, '0'); bit/8 < len(value) {
			text[len(text)-1] += value[bit/8] >> (bit % 8) & 1
		}
	}
	return r.spend(shred.AddSpelled(v, text))
}

func (r *Reader) readUnion(n *node, data []byte, at int) int {
	branch, at := long(data, at)
	if at < 0 || uint64(branch) >= uint64(len(n.parts)) {
		return r.fail(badBranch)
	}
	v, part := n.vector, &n.parts[branch]
	if part.vector == nil {
		shred.AddZero(v, cast.IsNull)
		return at
	}
	v.Indexes = append(v.Indexes, uint32(part.vector.Len))
	shred.Add8(v, part.member)
	return r.read(n.parts[branch:branch+1], data, at)
}

func (r *Reader) readAsJSON(n *node, data []byte, at int) int {
	if r.depth == shred.MaxDepth {
		return r.fail(shred.TooDeep)
	}
	if r.inner == nil {
		r.inner = map[nesting]*Reader{}
	}
	key := nesting{n.of, r.depth}
	inner := r.inner[key]
	if inner == nil {
		inner = newReader(n.of, planner{shallow: true})
		r.inner[key] = inner
	}
	if !r.spend(inner.weight) {
		return r.fail(shred.TooMany)
	}
	r.depth++
	at = r.read(inner.root, data, at)
	if r.depth--; at < 0 {
		inner.Clear()
		return failed
	}
	return r.check(at, r.spend(inner.MoveAsJSON(n.vector, data)), shred.TooMany)
}
