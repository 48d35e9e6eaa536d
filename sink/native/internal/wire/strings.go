package wire

import (
	"millrace/batch"
)

// strings writes a column of a string kind in the layout that the server reads here.
// That is the column's own, unless the table was described by a server of another age.
func (e *encoder) strings(parts []*batch.Column) {
	t := parts[0].Type
	prefixed := !e.sized || t.Kind == batch.JSON
	switch {
	case prefixed == t.Prefixed:
		e.offsets(parts)
		e.data(parts)
	case prefixed:
		eachString(parts, func(value []byte) { e.w.uvarint(len(value)); e.w.share(value) })
	default:
		var end uint64
		eachString(parts, func(value []byte) { end += uint64(len(value)); e.w.uint64(end) })
		eachString(parts, e.w.share)
	}
}

func eachString(parts []*batch.Column, visit func([]byte)) {
	for _, part := range parts {
		values := part.Strings()
		for range part.Len {
			visit(values.Next())
		}
	}
}

// readSizedStrings reads n end offsets, then the bytes that they divide.
func readSizedStrings(r *reader, n int) []string {
	var ends []int
	for len(ends) < n && r.err == nil {
		ends = append(ends, r.bounded(r.uint(8), longestValue))
	}
	var values []string
	start := 0
	for _, end := range ends {
		values, start = append(values, string(r.bytes(r.bounded(uint64(end-start), longestValue)))), end
	}
	if r.err != nil {
		return nil
	}
	return values
}
