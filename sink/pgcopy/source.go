package pgcopy

import (
	"bytes"
	"encoding/binary"
	"math"

	"millrace/batch"
)

// COPY rows, Bind messages and arrays all hold a value the same way: its length
// as an int32, which is -1 for NULL, then its bytes. Numbers are big-endian.

// An op is a way to turn a value of a batch into PostgreSQL's binary form.
type op uint8

const (
	opByte op = iota
	opSwap2
	opSwap4
	opSwap8
	opDecimal4
	opDecimal8
	opDate
	opTimestamp
	opUUID
	opBytes
	opJSONB
	// The rest are compound: they are spelled out one by one, then sent as opBytes.
	opTime
	opDecimal16
	opNumeric
	opInterval
	opInet
	opEnum
	opArray
)

func (o op) compound() bool { return o >= opTime }

// fixedBytes returns the most that a value takes, apart from bytes of varying size.
func (o op) fixedBytes() int {
	switch o {
	case opDecimal4, opDecimal8:
		return maxDecimalBytes
	case opUUID:
		return 4 + 16
	}
	return 4 + 8
}

const nullLength = math.MaxUint32

var (
	be = binary.BigEndian
	le = binary.LittleEndian
)

// A source is one column of one block, ready to be encoded.
type source struct {
	codec *codec
	nulls []byte // nil if the column has no NULL
	// column is the part under any Nullable.
	column *batch.Column

	// A compound column's values in the present tile, and where each ends.
	spelled     []byte
	spelledEnds []uint64
	elements    *elementTile // of an array
}

func newSource(c *codec, column *batch.Column) *source {
	s := &source{codec: c}
	s.point(column)
	return s
}

// point moves the source to a column of its type, and keeps its buffers.
func (s *source) point(column *batch.Column) {
	s.nulls, s.column = nil, column
	if column.Type.Kind != batch.Nullable {
		return
	}
	if s.column = &column.Children[0]; bytes.Count(column.Data, []byte{0}) < column.Len {
		s.nulls = column.Data
	}
}

func (s *source) isNull(row int) bool { return row < len(s.nulls) && s.nulls[row] != 0 }

// bounds returns the part of a string's data or an array's child that a row has.
func bounds(ends []uint64, row int) (start, end int) {
	if row > 0 {
		start = int(ends[row-1])
	}
	return start, int(ends[row])
}

func (s *source) bytes(row int) []byte {
	start, end := bounds(s.column.Ends, row)
	return s.column.Data[start:end]
}

// prepare comes before put. If the rows' values vary in size, it returns where
// the first starts and where each ends.
func (s *source) prepare(from, to int) (start uint64, ends []uint64) {
	switch op := s.codec.op; {
	case op.compound():
		s.spell(from, to)
		return 0, s.spelledEnds
	case op == opBytes || op == opJSONB:
		first, _ := bounds(s.column.Ends, from)
		return uint64(first), s.column.Ends[from:to]
	}
	return 0, nil
}

// put writes the values that start at a row, one at each place in dst, and moves
// the places past them. So do the loops that it calls.
func (s *source) put(dst []byte, places []int, from int) {
	c, data := s.codec, s.column.Data[from*s.codec.typ.Width:]
	switch c.op {
	case opByte:
		putBools(dst, places, data)
	case opSwap2:
		putSwapped2(dst, places, data)
	case opSwap4:
		putSwapped4(dst, places, data)
	case opSwap8:
		putSwapped8(dst, places, data)
	case opDecimal4, opDecimal8:
		c.putDecimals(dst, places, data)
	case opDate:
		putDates(dst, places, data)
	case opTimestamp:
		putTimestamps(dst, places, data, c.factor)
	case opUUID:
		putUUIDs(dst, places, data)
	case opBytes:
		start, _ := bounds(s.column.Ends, from)
		putStrings(dst, places, data, start, s.column.Ends[from:])
	case opJSONB:
		s.putJSONB(dst, places, from)
	default:
		putStrings(dst, places, s.spelled, 0, s.spelledEnds)
	}
}

func putBools(dst []byte, places []int, data []byte) {
	for i, at := range places {
		be.PutUint64(dst[at:at+8], 1<<32|uint64(data[i])<<24)
		places[i] = at + 5
	}
}

func putSwapped2(dst []byte, places []int, data []byte) {
	for i, at := range places {
		be.PutUint64(dst[at:at+8], 2<<32|uint64(le.Uint16(data[2*i:2*i+2]))<<16)
		places[i] = at + 6
	}
}

func put4(dst []byte, at int, value uint32) int {
	be.PutUint64(dst[at:at+8], 4<<32|uint64(value))
	return at + 8
}

func put8(dst []byte, at int, value uint64) int {
	field := dst[at : at+12]
	be.PutUint32(field, 8)
	be.PutUint64(field[4:], value)
	return at + 12
}

func putSwapped4(dst []byte, places []int, data []byte) {
	for i, at := range places {
		places[i] = put4(dst, at, le.Uint32(data[4*i:4*i+4]))
	}
}

func putSwapped8(dst []byte, places []int, data []byte) {
	for i, at := range places {
		places[i] = put8(dst, at, le.Uint64(data[8*i:8*i+8]))
	}
}

// The server, like a batch, keeps the infinities as the lowest and highest number.
func putDates(dst []byte, places []int, data []byte) {
	for i, at := range places {
		days := int32(le.Uint32(data[4*i : 4*i+4]))
		if days != math.MinInt32 && days != math.MaxInt32 {
			days -= epochDays
		}
		places[i] = put4(dst, at, uint32(days))
	}
}

func putTimestamps(dst []byte, places []int, data []byte, factor int64) {
	for i, at := range places {
		ticks := int64(le.Uint64(data[8*i : 8*i+8]))
		if ticks != math.MinInt64 && ticks != math.MaxInt64 {
			ticks = ticks*factor - epochMicros
		}
		places[i] = put8(dst, at, uint64(ticks))
	}
}

func putUUIDs(dst []byte, places []int, data []byte) {
	for i, at := range places {
		field, value := dst[at:at+20], data[16*i:16*i+16]
		be.PutUint32(field, 16)
		be.PutUint64(field[4:], le.Uint64(value))
		be.PutUint64(field[12:], le.Uint64(value[8:]))
		places[i] = at + 20
	}
}

func putStrings(dst []byte, places []int, data []byte, start int, ends []uint64) {
	ends = ends[:len(places)]
	for i, at := range places {
		end := int(ends[i])
		size, field := end-start, dst[at:at+4+overrun]
		be.PutUint32(field, uint32(size))
		if size <= overrun && start+overrun <= len(data) {
			// Two moves of a fixed size cost less than a call.
			value := data[start : start+overrun]
			*(*[16]byte)(field[4:]) = [16]byte(value)
			*(*[16]byte)(field[20:]) = [16]byte(value[16:])
		} else {
			copy(dst[at+4:], data[start:end])
		}
		places[i], start = at+4+size, end
	}
}

func (s *source) putJSONB(dst []byte, places []int, from int) {
	const version = 1
	for i, at := range places {
		text := s.bytes(from + i)
		be.PutUint32(dst[at:], uint32(1+len(text)))
		dst[at+4] = version
		places[i] = at + 5 + copy(dst[at+5:], text)
	}
}

// spell fills s.spelled with the values of a compound column.
func (s *source) spell(from, to int) {
	s.spelled, s.spelledEnds = s.spelled[:0], s.spelledEnds[:0]
	for row := from; row < to; row++ {
		if !s.isNull(row) {
			s.spelled = s.appendCompound(s.spelled, row)
		}
		s.spelledEnds = append(s.spelledEnds, uint64(len(s.spelled)))
	}
}

func (s *source) appendCompound(dst []byte, row int) []byte {
	width := s.codec.typ.Width
	value := s.column.Data[row*width : (row+1)*width]
	switch s.codec.op {
	case opTime:
		return be.AppendUint64(dst, le.Uint64(value)*uint64(s.codec.factor))
	case opDecimal16:
		return s.codec.appendWideDecimal(dst, le.Uint64(value[8:]), le.Uint64(value))
	case opNumeric:
		return appendNumeric(dst, s.bytes(row))
	case opInterval:
		dst = be.AppendUint64(dst, le.Uint64(value))
		return be.AppendUint32(be.AppendUint32(dst, le.Uint32(value[8:])), le.Uint32(value[12:]))
	case opInet:
		// The family is 2 or 3 on every system. The server ignores the cidr flag.
		size, bits := value[0], value[1]
		return append(append(dst, 2+size/16, bits, 0, size), value[2:2+size]...)
	case opEnum:
		return append(dst, s.codec.typ.Labels[le.Uint32(value)].Name...)
	}
	return s.appendArray(dst, row)
}
