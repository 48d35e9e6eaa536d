package parquet

import (
	"bytes"
	"context"

	"github.com/apache/thrift/lib/go/thrift"
	"github.com/zeebo/xxh3"

	"millrace/convert/internal/cast"
)

// The structures here keep what we use of those in parquet.thrift, whose field numbers the switches name.

type footer struct {
	schema      []element
	rows        int64
	groups      []rowGroup
	arrowSchema string
}

// An element is a node of the schema, which lists them depth first.
type element struct {
	name                            string
	physical, length, repetition    int
	children, converted             int
	logical, scale, precision, bits int
	// flag is isAdjustedToUTC or isSigned.
	flag bool
}

type rowGroup struct {
	chunks []chunkInfo
	rows   int64
	// digest covers all that the footer says of the group, statistics too.
	digest uint64
}

type chunkInfo struct {
	start, size, plainSize, entries int64
	codec                           int
	// obstacle names what keeps the chunk from being read, if anything does.
	obstacle string
}

type pageHeader struct {
	kind, size, plainSize int
	entries, encoding     int
	checksum              uint32
	hasChecksum           bool
	// The first version of a data page gives the encodings of its levels, and the second their sizes.
	definitions, repetitions int
	uncompressed             bool
}

// The kinds of page.
const (
	dataPageV1     = 0
	dictionaryPage = 2
	dataPageV2     = 3
)

// A thriftReader reads the compact protocol, and panics at an error.
type thriftReader struct {
	data     []byte
	rest     *thrift.TMemoryBuffer
	protocol *thrift.TCompactProtocol
	// next is the type of the value to be read, or STOP once it has been.
	next thrift.TType
}

func newThriftReader(data []byte) *thriftReader {
	rest := &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(data)}
	limits := &thrift.TConfiguration{MaxMessageSize: int32(len(data))}
	return &thriftReader{data, rest, thrift.NewTCompactProtocolConf(rest, limits), thrift.STRUCT}
}

var background = context.Background()

func (r *thriftReader) position() int { return len(r.data) - r.rest.Len() }

func (r *thriftReader) take(want ...thrift.TType) {
	for _, kind := range want {
		if r.next == kind {
			r.next = thrift.STOP
			return
		}
	}
	panic("a field of the metadata has the wrong type")
}

// fields calls visit at each field of a struct, and passes over those that it does not read.
func (r *thriftReader) fields(visit func(id int)) {
	r.take(thrift.STRUCT)
	cast.Must(r.protocol.ReadStructBegin(background))
	for {
		_, kind, id, err := r.protocol.ReadFieldBegin(background)
		if r.next = cast.Must(kind, err); kind == thrift.STOP {
			cast.Must(0, r.protocol.ReadStructEnd(background))
			return
		}
		if visit(int(id)); r.next != thrift.STOP {
			cast.Must(0, r.protocol.Skip(background, kind))
		}
	}
}

func (r *thriftReader) list(visit func()) {
	r.take(thrift.LIST)
	kind, size, err := r.protocol.ReadListBegin(background)
	for range cast.Must(size, err) {
		r.next = kind
		visit()
	}
}

func (r *thriftReader) int64() int64 {
	if r.next == thrift.BYTE {
		r.take(thrift.BYTE)
		return int64(cast.Must(r.protocol.ReadByte(background)))
	}
	r.take(thrift.I16, thrift.I32, thrift.I64) // which are all written alike
	return cast.Must(r.protocol.ReadI64(background))
}

func (r *thriftReader) int() int { return int(int32(r.int64())) }

func (r *thriftReader) bool() bool {
	r.take(thrift.BOOL)
	return cast.Must(r.protocol.ReadBool(background))
}

func (r *thriftReader) string() string {
	r.take(thrift.STRING)
	return cast.Must(r.protocol.ReadString(background))
}

// ints reads a struct of small numbers into the places that its field numbers name.
func (r *thriftReader) ints(places ...*int) {
	r.fields(func(id int) {
		if id >= 1 && id <= len(places) && places[id-1] != nil {
			*places[id-1] = r.int()
		}
	})
}

func (r *thriftReader) footer() (f footer) {
	r.fields(func(id int) {
		switch id {
		case 2:
			r.list(func() { f.schema = append(f.schema, r.element()) })
		case 3:
			f.rows = r.int64()
		case 4:
			r.list(func() { f.groups = append(f.groups, r.rowGroup()) })
		case 5:
			r.list(func() {
				var pair [3]string
				r.fields(func(id int) {
					if id < len(pair) {
						pair[id] = r.string()
					}
				})
				if pair[1] == "ARROW:schema" {
					f.arrowSchema = pair[2]
				}
			})
		}
	})
	return f
}

func (r *thriftReader) element() element {
	e := element{physical: -1, converted: -1}
	numbers := map[int]*int{1: &e.physical, 2: &e.length, 3: &e.repetition, 5: &e.children, 6: &e.converted, 7: &e.scale, 8: &e.precision}
	r.fields(func(id int) {
		switch {
		case numbers[id] != nil:
			*numbers[id] = r.int()
		case id == 4:
			e.name = r.string()
		case id == 10:
			r.fields(func(id int) { r.logicalType(&e, id) })
		}
	})
	return e
}

func (r *thriftReader) logicalType(e *element, id int) {
	switch e.logical = id; id {
	case logicalDecimal:
		r.ints(&e.scale, &e.precision)
	case logicalTime, logicalTimestamp, logicalInteger:
		r.fields(func(int) { // whose types tell them apart
			switch r.next {
			case thrift.BOOL:
				e.flag = r.bool()
			case thrift.BYTE:
				e.bits = r.int()
			case thrift.STRUCT:
				r.fields(func(unit int) { e.scale = 3 * unit })
			}
		})
	}
}

func (r *thriftReader) rowGroup() (g rowGroup) {
	start := r.position()
	r.fields(func(id int) {
		switch id {
		case 1:
			r.list(func() { g.chunks = append(g.chunks, r.chunk()) })
		case 3:
			g.rows = r.int64()
		}
	})
	g.digest = xxh3.Hash(r.data[start:r.position()])
	return g
}

func (r *thriftReader) chunk() (c chunkInfo) {
	var dictionary int64
	numbers := [...]*int64{5: &c.entries, 6: &c.plainSize, 7: &c.size, 9: &c.start, 11: &dictionary}
	r.fields(func(id int) {
		switch id {
		case 1:
			if r.string() != "" {
				c.obstacle = "kept in another file"
			}
		case 3:
			r.fields(func(id int) {
				if id == 4 {
					c.codec = r.int()
				} else if id < len(numbers) && numbers[id] != nil {
					*numbers[id] = r.int64()
				}
			})
		case 8:
			c.obstacle = "encrypted"
		}
	})
	if dictionary > 0 && dictionary < c.start { // some writers give 0 for none
		c.start = dictionary
	}
	return c
}

func (r *thriftReader) pageHeader() (h pageHeader) {
	r.fields(func(id int) {
		switch id {
		case 1:
			h.kind = r.int()
		case 2:
			h.plainSize = r.int()
		case 3:
			h.size = r.int()
		case 4:
			h.checksum, h.hasChecksum = uint32(r.int()), true
		case 5:
			r.ints(&h.entries, &h.encoding, &h.definitions, &h.repetitions)
		case 7:
			r.ints(&h.entries, &h.encoding)
		case 8:
			numbers := [...]*int{1: &h.entries, 4: &h.encoding, 5: &h.definitions, 6: &h.repetitions}
			r.fields(func(id int) {
				if id == 7 {
					h.uncompressed = !r.bool()
				} else if id < len(numbers) && numbers[id] != nil {
					*numbers[id] = r.int()
				}
			})
		}
	})
	return h
}
