package pgcopy

import (
	"encoding/binary"
	"math"
	"slices"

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
	opBytes
	opTime
	opDecimal16
	opNumeric
	opInterval
	opUUID
	opInet
	opEnum
	opJSONB
	opArray
)

const (
	nullLength    = math.MaxUint32
	maxDimensions = 6
)

var (
	be = binary.BigEndian
	le = binary.LittleEndian
)

// A source is one column of one block, ready to be encoded.
type source struct {
	op    op
	nulls []byte // nil if the column cannot hold NULL
	data  []byte
	ends  []uint64
	codec *codec
	// column is the part under any Nullable.
	column *batch.Column
}

func newSource(c *codec, column *batch.Column) source {
	var nulls []byte
	if column.Type.Kind == batch.Nullable {
		nulls, column = column.Data, &column.Children[0]
	}
	return source{op: c.op, nulls: nulls, data: column.Data, ends: column.Ends, codec: c, column: column}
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
	start, end := bounds(s.ends, row)
	return s.data[start:end]
}

// appendValues appends one row's value of each source.
func appendValues(dst []byte, sources []source, row int) []byte {
	for i := range sources {
		s := &sources[i]
		if s.isNull(row) {
			dst = be.AppendUint32(dst, nullLength)
			continue
		}
		switch s.op {
		case opByte:
			dst = append(dst, 0, 0, 0, 1, s.data[row])
		case opSwap2:
			dst = append(dst, 0, 0, 0, 2, s.data[2*row+1], s.data[2*row])
		case opSwap4:
			dst = append4(dst, le.Uint32(s.data[4*row:]))
		case opSwap8:
			dst = append8(dst, le.Uint64(s.data[8*row:]))
		case opDecimal4:
			n := int64(int32(le.Uint32(s.data[4*row:])))
			if n == math.MinInt32 {
				n = math.MinInt64
			}
			dst = s.codec.appendDecimal(dst, n)
		case opDecimal8:
			dst = s.codec.appendDecimal(dst, int64(le.Uint64(s.data[8*row:])))
		case opDate:
			dst = append4(dst, uint32(dateFrom2000(int32(le.Uint32(s.data[4*row:])))))
		case opTimestamp:
			dst = append8(dst, uint64(microsFrom2000(int64(le.Uint64(s.data[8*row:])), s.codec.factor)))
		case opBytes:
			value := s.bytes(row)
			dst = append(be.AppendUint32(dst, uint32(len(value))), value...)
		default:
			dst = s.appendCompound(dst, row)
		}
	}
	return dst
}

func append4(dst []byte, value uint32) []byte { return be.AppendUint64(dst, 4<<32|uint64(value)) }
func append8(dst []byte, value uint64) []byte { return be.AppendUint64(be.AppendUint32(dst, 8), value) }

// The server, like a batch, keeps the infinities as the lowest and highest number.
func dateFrom2000(days int32) int32 {
	if days == math.MinInt32 || days == math.MaxInt32 {
		return days
	}
	return days - epochDays
}

func microsFrom2000(ticks, factor int64) int64 {
	if ticks == math.MinInt64 || ticks == math.MaxInt64 {
		return ticks
	}
	return ticks*factor - epochMicros
}

// appendCompound appends the types that are kept out of the loop of appendValues.
func (s *source) appendCompound(dst []byte, row int) []byte {
	start := len(dst)
	dst = be.AppendUint32(dst, 0)
	width := s.codec.typ.Width
	value := s.data[row*width : (row+1)*width]
	switch s.op {
	case opTime:
		dst = be.AppendUint64(dst, le.Uint64(value)*uint64(s.codec.factor))
	case opDecimal16:
		dst = s.codec.appendWideDecimal(dst, le.Uint64(value[8:]), le.Uint64(value))
	case opNumeric:
		dst = appendNumeric(dst, s.bytes(row))
	case opInterval:
		dst = be.AppendUint64(dst, le.Uint64(value))
		dst = be.AppendUint32(be.AppendUint32(dst, le.Uint32(value[8:])), le.Uint32(value[12:]))
	case opUUID:
		dst = be.AppendUint64(be.AppendUint64(dst, le.Uint64(value)), le.Uint64(value[8:]))
	case opInet:
		// The family is 2 or 3 on every system. The server ignores the cidr flag.
		size, bits := value[0], value[1]
		dst = append(append(dst, 2+size/16, bits, 0, size), value[2:2+size]...)
	case opEnum:
		dst = append(dst, s.codec.typ.Labels[le.Uint32(value)].Name...)
	case opJSONB:
		const version = 1
		dst = append(append(dst, version), s.bytes(row)...)
	default:
		dst = s.appendArray(dst, row)
	}
	be.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// appendArray appends the dimension count, a flag that the server works out
// anew, the element type, each dimension's size and lower bound, and the elements.
func (s *source) appendArray(dst []byte, row int) []byte {
	dst = be.AppendUint32(dst, uint32(s.codec.dimensions))
	dst = be.AppendUint32(be.AppendUint32(dst, 0), s.codec.elementOID)
	column, from, to := s.column, row, row+1
	for range s.codec.dimensions {
		size := 0
		if from < to {
			start, end := bounds(column.Ends, from)
			size, from, to = end-start, start, int(column.Ends[to-1])
		}
		dst = be.AppendUint32(be.AppendUint32(dst, uint32(size)), 1)
		column = &column.Children[0]
	}
	elements := [1]source{newSource(s.codec.element, column)}
	for i := from; i < to; i++ {
		dst = appendValues(dst, elements[:], i)
	}
	return dst
}

// ragged reports whether a row's array has parts of different lengths, which
// the server cannot store.
func (s *source) ragged(row int) bool {
	column := s.column
	from, to := bounds(column.Ends, row)
	for level := 1; level < s.codec.dimensions && from < to; level++ {
		column = &column.Children[0]
		first, end := bounds(column.Ends, from)
		for i := from + 1; i < to; i++ {
			if int(column.Ends[i]-column.Ends[i-1]) != end-first {
				return true
			}
		}
		from, to = first, int(column.Ends[to-1])
	}
	return false
}

// A rowEncoder appends chosen columns of a table's rows.
type rowEncoder struct {
	table   *Table
	columns []int
	block   *batch.Block
	sources []source
}

// sourcesOf returns the chosen columns of a block.
func (e *rowEncoder) sourcesOf(block *batch.Block) []source {
	if block != e.block {
		e.block, e.sources = block, slices.Grow(e.sources[:0], len(e.columns))
		for _, i := range e.columns {
			e.sources = append(e.sources, newSource(e.table.columns[i].codec, &block.Columns[i]))
		}
	}
	return e.sources
}
