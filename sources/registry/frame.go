package registry

import "encoding/binary"

// The headers in which newer serializers may put the ID, in place of a prefix.
const (
	ValueHeader = "__value_schema_id"
	KeyHeader   = "__key_schema_id"
)

// CutID reads Confluent's framing from the start of a value, a key or one of
// those headers: a 0 and a big-endian number, or a 1 and a GUID.
func CutID(data []byte) (id ID, rest []byte, ok bool) {
	switch {
	case len(data) >= 5 && data[0] == 0:
		id.Number = int32(binary.BigEndian.Uint32(data[1:]))
		return id, data[5:], id.Number > 0
	case len(data) >= 17 && data[0] == 1:
		return ID{GUID: [16]byte(data[1:])}, data[17:], true
	}
	return id, data, false
}
