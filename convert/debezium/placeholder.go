package debezium

import (
	"crypto/md5"
	"encoding/base64"
	"strconv"

	"millrace/convert/internal/cast"
	"millrace/convert/internal/shred"
)

// PostgreSQL does not log a large value that an update leaves alone, and Debezium sends this instead.
const defaultPlaceholder = "__debezium_unavailable_value"

// A placeholder knows the forms that Debezium gives it in columns of different types.
type placeholder struct {
	// texts has them as cast.AppendText spells them.
	texts         map[string]bool
	size, longest int
}

func newPlaceholder(text string) *placeholder {
	p := &placeholder{texts: map[string]bool{}, size: len(text)}
	bytes := []byte(text)
	str := func(kind cast.Kind, data []byte) cast.Vector {
		return cast.Vector{Type: &cast.Type{Kind: kind}, Len: 1, Data: data, Spans: []cast.Span{{Size: uint32(len(data))}}}
	}
	nested := func(kind cast.Kind, parts ...cast.Vector) cast.Vector {
		return cast.Vector{Type: &cast.Type{Kind: kind}, Len: 1, Children: parts, Spans: []cast.Span{{Size: uint32(parts[0].Len)}}}
	}
	eachByte := func(kind cast.Kind) cast.Vector {
		v := cast.Vector{Type: &cast.Type{Kind: kind, Width: 4}}
		for _, b := range bytes {
			shred.Add32(&v, uint32(int8(b)))
		}
		return v
	}
	// With no schema, numbers are read as text.
	digits := cast.Vector{Type: &cast.Type{Kind: cast.Text}}
	for _, b := range bytes {
		shred.AddSpelled(&digits, strconv.AppendInt(digits.Data, int64(int8(b)), 10))
	}
	// An array of UUIDs gets the one that Java's UUID.nameUUIDFromBytes makes.
	id := md5.Sum(bytes)
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	uuid := cast.Vector{Type: &cast.Type{Kind: cast.UUID, Width: 16}, Len: 1, Data: id[:]}

	plain, encoded := str(cast.Text, bytes), str(cast.Text, base64.StdEncoding.AppendEncode(nil, bytes))
	for _, form := range []cast.Vector{
		plain, encoded, nested(cast.Map, plain, plain),
		nested(cast.List, plain), nested(cast.List, encoded), nested(cast.List, str(cast.Binary, bytes)),
		nested(cast.List, uuid), nested(cast.List, digits), nested(cast.List, eachByte(cast.Int)), nested(cast.List, eachByte(cast.Date)),
	} {
		spelled := cast.AppendText(nil, &form, 0)
		p.texts[string(spelled)], p.longest = true, max(p.longest, len(spelled))
	}
	return p
}

// mightBe rules out most values by their size.
func (p *placeholder) mightBe(v *cast.Vector, row int) bool {
	if !shred.IsGiven(v, row) {
		return false
	}
	switch v.Type.Kind {
	case cast.Text, cast.JSON, cast.Binary:
		return v.Type.Width == 0 && int(v.Spans[row].Size) >= p.size && int(v.Spans[row].Size) <= p.longest
	case cast.List, cast.Map:
		return v.Spans[row].Size == 1 || int(v.Spans[row].Size) == p.size
	case cast.Union:
		return p.mightBe(&v.Children[v.Data[row]], int(v.Indexes[row]))
	}
	return false
}
