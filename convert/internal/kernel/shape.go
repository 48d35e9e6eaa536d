package kernel

import (
	"millrace/batch"
	"millrace/convert/internal/scan"
)

var irregular = &Problem{Invalid, "is not an array of up to 6 dimensions whose parts have equal lengths, such as {{1,2},{3,4}}",
	"correct the value, or make the column jsonb"}

// dimensions counts those of an array for a type with AnyDimensions, up to one too many.
func (k *list) dimensions(data []byte, text Cell) int {
	if !k.typ.AnyDimensions || text.Size < 4 {
		return 1
	}
	data = data[text.Start : text.Start+text.Size]
	// In JSON, a text or JSON element can itself be an array.
	kind := k.typ.Elems[0].Base().Kind
	if data[0] != '{' && (data[0] != '[' || kind == batch.String || kind == batch.JSON) {
		return 1
	}
	count := 0
	for at := 0; scan.At(data, at) == data[0] && count <= batch.MaxDimensions; at = scan.SkipSpace(data, at+1) {
		count++
	}
	return count
}

// flatten adds the elements of an array of len(sizes) dimensions, and reports
// whether each of its parts has the size in sizes. The first part sets that.
func (k *list) flatten(data []byte, text Cell, sizes []uint32) bool {
	count := 0
	if len(sizes) == 1 {
		known := len(k.cells[0])
		if !k.split(data, text) {
			return false
		}
		count = len(k.cells[0]) - known
	} else {
		l, ok := openLiteral(data, text, true)
		for ; ok && l.more(); count++ {
			part := l.element()
			ok = part.Size <= MaxSize && scan.At(data, int(part.Start)) == data[text.Start] && k.flatten(data, part, sizes[1:])
		}
		if !ok || !l.ok() {
			return false
		}
	}
	if sizes[0] == 0 {
		sizes[0] = uint32(count)
	}
	return count > 0 && sizes[0] == uint32(count)
}
