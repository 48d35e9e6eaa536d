package wire

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"millrace/batch"
	"millrace/sink/native/internal/chtype"
)

// Null is the text of a NULL in a result.
const Null = `\N`

// mostValues bounds a block of a result. Results are for bookkeeping, not for data.
const mostValues = 1 << 22

// A Heading names a column and its type as the server spells it.
type Heading struct{ Name, Type string }

type textBlock struct {
	headings []Heading
	rows     [][]string
}

// readBlock reads the body of a Data packet or one like it, with the block from r.
func (c *Conn) readBlock(r *reader) *textBlock {
	c.in.string() // table name
	skipBlockInfo(r)
	columns := r.bounded(r.uvarint(), mostValues)
	rows := r.bounded(r.uvarint(), mostValues/max(columns, 1))
	block := &textBlock{}
	for i := 0; i < columns && r.err == nil; i++ {
		heading := Heading{Name: r.string(), Type: r.string()}
		block.headings = append(block.headings, heading)
		for row, value := range c.readColumn(r, heading, rows) {
			if i == 0 {
				block.rows = append(block.rows, make([]string, columns))
			}
			block.rows[row][i] = value
		}
	}
	return block
}

func skipBlockInfo(r *reader) {
	for {
		switch tag := r.uvarint(); tag {
		case 0:
			return
		case 1: // overflow
			r.uint(1)
		case 2: // bucket
			r.uint(4)
		case 3: // buckets out of order
			r.bytes(4 * r.count())
		default:
			r.fail(protocolErrorf("the server sent block field %d, which is not known here", tag))
		}
	}
}

func (c *Conn) readColumn(r *reader, heading Heading, rows int) []string {
	const plain, sparse, replicated = 0, 1, 4
	layout := uint64(plain)
	if c.Revision >= revisionCustomLayout && r.uint(1) != 0 {
		layout = r.uint(1)
	}
	if rows == 0 || r.err != nil {
		return nil
	}
	t, err := chtype.Parser{Zone: time.UTC, Prefixed: c.Revision < RevisionSizedStrings}.Parse(heading.Type)
	if err != nil || !readable(t) {
		r.fail(protocolErrorf("result column %.100q of type %.100s cannot be read: select it with toString", heading.Name, heading.Type))
		return nil
	}
	switch layout {
	case plain:
		return readValues(r, t, rows)
	case sparse:
		return readSparse(r, t, rows)
	case replicated:
		return readReplicated(r, t, rows)
	}
	r.fail(protocolErrorf("the server sent a column in layout %d, which is not known here", layout))
	return nil
}

func readable(t *batch.Type) bool {
	switch t.Kind {
	case batch.Nullable:
		return readable(t.Elems[0])
	case batch.Bool, batch.Int, batch.UInt, batch.Date, batch.Timestamp, batch.Enum:
		return t.Width <= 8
	case batch.Float:
		return t.Width == 8
	}
	return t.Kind == batch.String || t.Kind == batch.FixedString || t.Kind == batch.UUID
}

// readValues returns n values as text. Booleans, dates and times give their stored number.
func readValues(r *reader, t *batch.Type, n int) []string {
	if t.Kind == batch.Nullable {
		nulls := string(r.bytes(n))
		values := readValues(r, t.Elems[0], n)
		for i := range values {
			if nulls[i] != 0 {
				values[i] = Null
			}
		}
		return values
	}
	if t.Kind == batch.String && !t.Prefixed {
		return readSizedStrings(r, n)
	}
	var values []string
	for len(values) < n {
		var value string
		if t.Kind == batch.String {
			value = r.string()
		} else if data := r.bytes(t.Width); r.err == nil {
			value = fixedText(t, data)
		}
		if r.err != nil {
			return nil
		}
		values = append(values, value)
	}
	return values
}

func fixedText(t *batch.Type, data []byte) string {
	var padded [8]byte
	copy(padded[:], data)
	unsigned, spare := binary.LittleEndian.Uint64(padded[:]), 64-8*min(len(data), 8)
	signed := int64(unsigned) << spare >> spare
	switch {
	case t.Kind == batch.FixedString:
		return string(data)
	case t.Kind == batch.UUID:
		low := binary.LittleEndian.Uint64(data[8:])
		return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", unsigned>>32, uint16(unsigned>>16), uint16(unsigned), low>>48, low<<16>>16)
	case t.Kind == batch.Float:
		return strconv.FormatFloat(math.Float64frombits(unsigned), 'g', -1, 64)
	case t.Kind == batch.Enum:
		for _, label := range t.Labels {
			if int64(label.Number) == signed {
				return label.Name
			}
		}
	case t.Kind != batch.Int && t.Min == 0:
		return strconv.FormatUint(unsigned, 10)
	}
	return strconv.FormatInt(signed, 10)
}

// readSparse reads the gaps between the rows that are not the default, then those rows.
func readSparse(r *reader, t *batch.Type, rows int) []string {
	const lastGap = 1 << 62
	var given []int
	for row := 0; r.err == nil; row++ {
		gap := r.uvarint()
		if gap&lastGap != 0 {
			break
		}
		row = r.bounded(uint64(row)+min(gap, mostValues), rows-1)
		given = append(given, row)
	}
	zero := Null
	if t.Kind == batch.Nullable {
		t = t.Elems[0]
	} else if zero = ""; t.Kind != batch.String {
		zero = fixedText(t, make([]byte, t.Width))
	}
	values := slices.Repeat([]string{zero}, rows)
	for i, value := range readValues(r, t, len(given)) {
		values[given[i]] = value
	}
	return values
}

// readReplicated reads an index for each row, then the values that they point to.
func readReplicated(r *reader, t *batch.Type, rows int) []string {
	r.uvarint() // the rows again
	width := r.bounded(r.uint(1), 8)
	var indexes []uint64
	for len(indexes) < rows && r.err == nil {
		indexes = append(indexes, r.uint(width))
	}
	distinct := readValues(r, t, r.bounded(r.uvarint(), mostValues))
	var values []string
	for _, index := range indexes {
		if index >= uint64(len(distinct)) {
			r.fail(ProtocolError("the server sent an index with no value"))
			return nil
		}
		values = append(values, distinct[index])
	}
	return values
}
