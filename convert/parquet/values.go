package parquet

import (
	"encoding/binary"
	"math"

	"millrace/convert/internal/buffer"
	"millrace/convert/internal/cast"
)

func (p *page) decodeValues(data cursor, count int) cast.Vector {
	v := cast.Vector{Type: p.leaf.typ, Len: count}
	switch {
	case count == 0:
		return v
	case p.leaf.physical == physicalBool:
		v.Data = p.decodeBools(data, count)
	case p.leaf.physical == physicalBytes:
		v.Spans = cast.View[cast.Span](p.alloc(8 * count))
		v.Data = p.decodeStrings(v.Spans, data)
	default:
		v.Data = p.decodeFixed(data, count)
	}
	p.interpret(&v)
	return v
}

func (p *page) refuseEncoding() []byte {
	name := map[int]string{10: " (ALP)"}[p.encoding]
	cast.Refuse("the field %q has Parquet's encoding %d%s, which is not supported for it; write the file with the default encodings", p.leaf.path, p.encoding, name)
	return nil
}

func (p *page) decodeBools(data cursor, count int) []byte {
	values := p.alloc(count)
	switch p.encoding {
	case encodingPlain:
		cast.ExpandBits(values, data.take((count+7)/8), 0, false)
	case encodingHybrid:
		if decodeHybrid(values, data.sized(), 1, 0) > 1 {
			panic("a boolean is neither true nor false")
		}
	default:
		p.refuseEncoding()
	}
	return values
}

func (p *page) decodeFixed(data cursor, count int) []byte {
	width := p.leaf.width
	if p.encoding == encodingPlain {
		return data.take(count * width)
	}
	values := p.alloc(count * width)
	switch physical := p.leaf.physical; {
	case p.encoding == encodingStreamSplit && len(data) == len(values):
		joinStreams(values, data, width)
	case p.encoding == encodingStreamSplit:
		panic("a page has the wrong number of values")
	case p.encoding == encodingDelta && physical == physicalInt32:
		decodeDeltas(cast.View[int32](values), &data)
	case p.encoding == encodingDelta && physical == physicalInt64:
		decodeDeltas(cast.View[int64](values), &data)
	case p.encoding == encodingDeltaBytes && physical == physicalFixed:
		spans := cast.View[cast.Span](p.alloc(8 * count))
		text := p.decodeStrings(spans, data)
		for i, span := range spans {
			if copy(values[i*width:], span.Raw(text)); int(span.Size) != width {
				panic("a value has the wrong size")
			}
		}
	default:
		p.refuseEncoding()
	}
	return values
}

// decodeStrings sets spans, and returns the text that they point into with its spare bytes.
func (p *page) decodeStrings(spans []cast.Span, data cursor) []byte {
	switch p.encoding {
	case encodingPlain:
		at := 0
		for i := range spans {
			size := int(binary.LittleEndian.Uint32(data[at:]))
			spans[i], at = cast.Span{Start: uint32(at + 4), Size: uint32(size)}, at+4+size
		}
		return data.take(at)[:at+buffer.Spare]
	case encodingDeltaLength:
		return p.decodeLengths(spans, data)
	case encodingDeltaBytes:
		shared := cast.View[int32](p.alloc(4 * len(spans)))
		decodeDeltas(shared, &data)
		return p.joinPrefixes(spans, shared, p.decodeLengths(spans, data))
	}
	return p.refuseEncoding()
}

func (p *page) decodeLengths(spans []cast.Span, data cursor) []byte {
	sizes, at := cast.View[int32](p.alloc(4*len(spans))), 0
	decodeDeltas(sizes, &data)
	for i, size := range sizes {
		spans[i], at = cast.Span{Start: uint32(at), Size: uint32(size)}, at+int(uint32(size))
	}
	return data.take(at)[:at+buffer.Spare]
}

// joinPrefixes puts before each suffix the bytes that it shares with the last string.
func (p *page) joinPrefixes(spans []cast.Span, shared []int32, suffixes []byte) []byte {
	total := 0
	for i, span := range spans {
		total += int(uint32(shared[i])) + int(span.Size)
	}
	text, last := p.alloc(total)[:0], []byte(nil)
	for i, span := range spans {
		start := len(text)
		text = append(append(text, last[:shared[i]]...), span.Raw(suffixes)...)
		last = text[start:len(text):len(text)]
		spans[i] = cast.Span{Start: uint32(start), Size: uint32(len(last))}
	}
	return text[:total+buffer.Spare]
}

// interpret gives stored values the layout of their logical type.
func (p *page) interpret(v *cast.Vector) {
	switch t, stored := v.Type, v.Data; {
	case t.Kind == cast.Decimal && p.leaf.physical >= physicalBytes:
		v.Data = p.alloc(v.Len * t.Width)
		reverseDecimals(v.Data, stored, v.Spans, t.Width, p.leaf.width)
		v.Spans = nil
	case t.Kind == cast.Interval:
		v.Data = p.alloc(v.Len * t.Width)[:0]
		for parts := cast.View[uint32](stored); len(parts) > 0; parts = parts[3:] {
			if max(parts[0], parts[1]) > math.MaxInt32 {
				cast.Refuse("the field %q has an interval of more than 2^31 months or days", p.leaf.path)
			}
			v.Data = binary.LittleEndian.AppendUint64(v.Data, uint64(parts[0])|uint64(parts[1])<<32)
			v.Data = binary.LittleEndian.AppendUint64(v.Data, uint64(parts[2])*1e6)
		}
	case t.Width == 1 && p.leaf.width == 4 && t.Kind == cast.Int:
		v.Data = narrow[int8](p.alloc(v.Len), stored)
	case t.Width == 1 && p.leaf.width == 4:
		v.Data = narrow[uint8](p.alloc(v.Len), stored)
	case t.Width == 2 && p.leaf.width == 4 && t.Kind == cast.Int:
		v.Data = narrow[int16](p.alloc(2*v.Len), stored)
	case t.Width == 2 && p.leaf.width == 4:
		v.Data = narrow[uint16](p.alloc(2*v.Len), stored)
	}
}

func narrow[T int8 | uint8 | int16 | uint16](dst, src []byte) []byte {
	values := cast.View[T](dst)
	for i, n := range cast.View[int32](src)[:len(values)] {
		if values[i] = T(n); int32(values[i]) != n {
			panic("an integer does not fit its own type")
		}
	}
	return dst
}

// reverseDecimals turns big-endian numbers, of one size or else at spans, into little-endian ones of a width.
func reverseDecimals(dst, src []byte, spans []cast.Span, width, size int) {
	if size > 0 && width == 8 {
		words, padded, unused := cast.View[int64](dst), src[:len(src)+8], uint(64-8*size)&63
		for i := range words {
			words[i] = int64(binary.BigEndian.Uint64(padded[i*size:])) >> unused
		}
		return
	}
	for i := range len(dst) / width {
		span := cast.Span{Start: uint32(i * size), Size: uint32(size)}
		if spans != nil {
			span = spans[i]
		}
		reverseDecimal(dst[i*width:][:width], span.Raw(src))
	}
}

func reverseDecimal(dst, number []byte) {
	sign := byte(int8(number[0]) >> 7)
	for ; len(number) > len(dst); number = number[1:] {
		if number[0] != sign || byte(int8(number[1])>>7) != sign {
			cast.Refuse("a decimal has more digits than its precision allows, or than the 76 that can be read")
		}
	}
	for i, b := range number {
		dst[len(number)-1-i] = b
	}
	for i := len(number); i < len(dst); i++ {
		dst[i] = sign
	}
}
