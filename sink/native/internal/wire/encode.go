package wire

import (
	"encoding/binary"
	"slices"

	"millrace/batch"
	"millrace/sink/native/internal/chtype"
)

// Data is one block to send. The zero value is the empty block that ends a series.
type Data struct {
	// Table names an external table.
	Table   string
	Rows    int
	Columns []Column
}

// A Column is the values of its parts, one part after another. There is at least one.
type Column struct {
	Heading
	Parts []*batch.Column
}

// blockInfo says: no overflow, no bucket.
var blockInfo = []byte{1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0}

func (c *Conn) writeData(data *Data) {
	c.writeBlock(data)
	c.endPacket()
}

func (c *Conn) writeBlock(data *Data) {
	c.out.uvarint(clientData)
	c.out.string(data.Table)
	w := c.blockOut
	w.share(blockInfo)
	w.uvarint(len(data.Columns))
	w.uvarint(data.Rows)
	c.encoder.w, c.encoder.sized = w, c.Revision >= RevisionSizedStrings
	for _, column := range data.Columns {
		w.string(column.Name)
		w.string(column.Type)
		if c.Revision >= revisionCustomLayout {
			w.byte(0)
		}
		if data.Rows > 0 {
			c.encoder.prefix(column.Parts)
			c.encoder.values(column.Parts)
		}
	}
	if w != c.out {
		w.flush() // a block ends where a frame does
	}
}

// An encoder joins columns. Their values go out from where they are: only offsets,
// dictionary indexes and the like are rewritten, a tile at a time.
type encoder struct {
	w     *writer
	stack []*batch.Column // the parts of the children being visited
	// sized says that strings go as end offsets and bytes, and not each after its length.
	sized bool
}

// tile is how many values are rewritten at a time.
const tile = 4096

// child calls visit with the parts of one child.
func (e *encoder) child(parts []*batch.Column, i int, visit func(*encoder, []*batch.Column)) {
	start := len(e.stack)
	for _, part := range parts {
		e.stack = append(e.stack, &part.Children[i])
	}
	visit(e, e.stack[start:])
	clear(e.stack[start:])
	e.stack = e.stack[:start]
}

// children visits each child that is sent. A Dynamic sends only the members in use.
func (e *encoder) children(parts []*batch.Column, visit func(*encoder, []*batch.Column)) {
	t := parts[0].Type
	for i := range t.Elems {
		if !chtype.IsDynamic(t) || childLen(parts, i) > 0 {
			e.child(parts, i, visit)
		}
	}
}

func childLen(parts []*batch.Column, i int) (n int) {
	for _, part := range parts {
		n += part.Children[i].Len
	}
	return n
}

// prefix writes the layout versions of a whole type, which come before any of its values.
func (e *encoder) prefix(parts []*batch.Column) {
	const sharedDictionaries, jsonAsText, plainMembers, flatDynamic = 1, 1, 0, 3
	switch t := parts[0].Type; {
	case t.Kind == batch.LowCardinality:
		e.w.uint64(sharedDictionaries)
	case t.Kind == batch.JSON:
		e.w.uint64(jsonAsText)
	case chtype.IsDynamic(t):
		e.w.uint64(flatDynamic)
		e.w.uvarint(int(dynamicMembers(parts)[batch.NullMember]))
		e.children(parts, func(e *encoder, member []*batch.Column) { e.w.string(member[0].Type.Name) })
	case t.Kind == batch.Variant:
		e.w.uint64(plainMembers)
	}
	e.children(parts, (*encoder).prefix)
}

func (e *encoder) values(parts []*batch.Column) {
	switch t := parts[0].Type; {
	case t.Kind == batch.LowCardinality:
		e.dictionary(parts)
		return
	case chtype.IsDynamic(t):
		e.renumberMembers(parts)
	case t.Kind.IsString():
		e.strings(parts)
	case t.Kind == batch.Array || t.Kind == batch.Map:
		e.offsets(parts)
	case t.Kind == batch.Tuple && len(t.Elems) == 0:
		for _, part := range parts {
			for range part.Len {
				e.w.byte('0')
			}
		}
	default:
		e.data(parts)
	}
	e.children(parts, (*encoder).values)
}

func (e *encoder) data(parts []*batch.Column) {
	for _, part := range parts {
		e.w.share(part.Data)
	}
}

func (e *encoder) offsets(parts []*batch.Column) {
	var base uint64
	for _, part := range parts {
		for ends := range slices.Chunk(part.Ends, tile) {
			out := e.w.extend(8 * len(ends))
			for i, end := range ends {
				binary.LittleEndian.PutUint64(out[8*i:], base+end)
			}
		}
		if n := len(part.Ends); n > 0 {
			base += part.Ends[n-1]
		}
	}
}

// dynamicMembers numbers the members in use. NULL takes the number after them.
func dynamicMembers(parts []*batch.Column) (numbers [256]byte) {
	var used byte
	for i := range parts[0].Children {
		if numbers[i] = used; childLen(parts, i) > 0 {
			used++
		}
	}
	numbers[batch.NullMember] = used
	return numbers
}

func (e *encoder) renumberMembers(parts []*batch.Column) {
	numbers := dynamicMembers(parts)
	for _, part := range parts {
		for members := range slices.Chunk(part.Data, tile) {
			out := e.w.extend(len(members))
			for i, member := range members {
				out[i] = numbers[member]
			}
		}
	}
}
