package arrowvec

import (
	"encoding/binary"

	flatbuffers "github.com/google/flatbuffers/go"

	"millrace/convert/internal/cast"
)

// The library allocates whatever a count in IPC metadata says, and follows fields
// to any depth. Running out of memory or stack cannot be recovered from, so the
// metadata is checked here first. The numbers are those of the fields in Arrow's
// Message.fbs, Schema.fbs and File.fbs.

// A table is a flatbuffer table, or the zero value for one that is missing.
type table struct{ flatbuffers.Table }

func rootOf(data []byte) table {
	return table{flatbuffers.Table{Bytes: data[:len(data):len(data)], Pos: flatbuffers.GetUOffsetT(data)}}
}

// offset returns where a field is in the table, or 0.
func (t table) offset(field int) flatbuffers.UOffsetT {
	if t.Bytes == nil {
		return 0
	}
	return flatbuffers.UOffsetT(t.Offset(flatbuffers.VOffsetT(4 + 2*field)))
}

func (t table) at(position flatbuffers.UOffsetT) table {
	return table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(position)}}
}

func (t table) table(field int) table {
	if offset := t.offset(field); offset != 0 {
		return t.at(t.Pos + offset)
	}
	return table{}
}

// vector returns where a vector of elements of a size starts, and its bytes.
func (t table) vector(field, size int) (flatbuffers.UOffsetT, []byte) {
	offset := t.offset(field)
	if offset == 0 {
		return 0, nil
	}
	return t.Vector(offset), t.Bytes[t.Vector(offset):][:size*t.VectorLen(offset)]
}

// A budget counts down what metadata would come to if none of its parts were shared.
type budget int

func budgetFor(data []byte) *budget {
	b := budget(16 * len(data))
	return &b
}

func (b *budget) spend(bytes int) {
	if *b -= budget(bytes); *b < 0 {
		panic("the metadata refers to itself")
	}
}

func (b *budget) tables(t table, field int, visit func(table)) {
	start, offsets := t.vector(field, 4)
	for at := 0; at < len(offsets); at += 4 {
		b.spend(4)
		visit(t.at(start + flatbuffers.UOffsetT(at)))
	}
}

func (b *budget) text(t table, field int) {
	_, text := t.vector(field, 1)
	b.spend(len(text))
}

func (b *budget) pairs(t table, field int) {
	b.tables(t, field, func(pair table) {
		b.text(pair, 0)
		b.text(pair, 1)
	})
}

func (b *budget) schema(t table) {
	b.tables(t, 1, func(field table) { b.field(field, 0) })
	b.pairs(t, 2)
}

func (b *budget) field(t table, depth int) {
	if depth > 2*cast.MaxDepth { // a map takes two levels
		cast.Refuse("a field is nested more than %d deep; flatten it", cast.MaxDepth)
	}
	b.text(t, 0)
	b.tables(t, 5, func(child table) { b.field(child, depth+1) })
	b.pairs(t, 6)
}

// CheckMessage panics unless the metadata of an IPC message is safe to hand to the library.
func CheckMessage(meta []byte) {
	const schema, dictionary = 1, 2
	b, message := budgetFor(meta), rootOf(meta)
	b.pairs(message, 4)
	header := message.table(2)
	switch message.GetByteSlot(6, 0) { // field 1
	case schema:
		b.schema(header)
		return
	case dictionary:
		header = header.table(1)
	}
	_, buffers := header.vector(2, 16)
	_, counts := header.vector(4, 8)
	for _, count := range cast.View[uint64](counts) {
		if count > uint64(len(buffers)) {
			panic("a batch counts more buffers than it has")
		}
	}
}

// A Block is where the metadata of a message is in a file.
type Block struct{ Start, Size int64 }

// CheckFooter is CheckMessage for the footer of a file. It returns the messages that the footer lists.
func CheckFooter(data []byte) (dictionaries, batches []Block) {
	b, footer := budgetFor(data), rootOf(data)
	b.schema(footer.table(1))
	blocks := func(field int) (list []Block) {
		const size = 24
		for _, rest := footer.vector(field, size); len(rest) > 0; rest = rest[size:] {
			list = append(list, Block{int64(binary.LittleEndian.Uint64(rest)), int64(binary.LittleEndian.Uint32(rest[8:]))})
		}
		return list
	}
	return blocks(2), blocks(3)
}
