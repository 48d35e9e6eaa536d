package convert

import (
	"bytes"
	"fmt"
	"sync"

	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

// skipBetween returns the place of the next record of a JSON file.
func skipBetween(data []byte, at int, inArray bool) int {
	for at < len(data) && isBetween(data[at], inArray) {
		at++
	}
	return at
}

func isBetween(c byte, inArray bool) bool {
	return scan.IsSpace(c) || inArray && (c == ',' || c == '[' || c == ']')
}

// followsObject reports whether only white space lies between a closing brace and at.
func followsObject(data []byte, at int) bool {
	return bytes.HasSuffix(bytes.TrimRight(data[:at], " \t\r\n"), []byte("}"))
}

var cutIndexes = sync.Pool{New: func() any { return new(scan.Index) }}

// cutJSON implements Plan.Cut.
func cutJSON(data []byte, inArray bool) int {
	// No string spans lines, and inside a value a comma would part two objects.
	// So a line that opens an object just after one has closed starts a record.
	const tries = 256
	for end, try := len(data), 0; !inArray && try < tries; try++ {
		if end = bytes.LastIndexByte(data[:end], '\n'); end < 0 {
			break
		}
		if scan.At(data, end+1) == '{' && followsObject(data, end) {
			return end + 1
		}
	}
	index := cutIndexes.Get().(*scan.Index)
	defer cutIndexes.Put(index)
	index.Reset(data)
	cut := 0
	for at := skipBetween(data, 0, inArray); at < len(data); at = skipBetween(data, cut, inArray) {
		end, whole := at, false
		if data[at] == '{' {
			end, whole = index.SkipValue(data, at, 0)
		}
		if !whole && end < len(data) {
			end, whole = brokenEnd(data, at, inArray)
		}
		if !whole {
			return beforeIndent(data, at)
		}
		cut = end
	}
	return beforeIndent(data, len(data))
}

// beforeIndent moves a cut back so that the next record keeps its indentation, which brokenEnd goes by.
func beforeIndent(data []byte, at int) int { return len(bytes.TrimRight(data[:at], " \t")) }

// syntaxError describes a fault at a place in a record, which may lie past its end.
func syntaxError(record []byte, at int) *Reject {
	r := &Reject{Reason: kernel.Syntax, Fix: "correct the JSON"}
	const shown = 24
	switch {
	case at == 0:
		r.Problem, r.Fix = fmt.Sprintf("the record %.*q is not a JSON object", shown, record), "write each record as an object, or name the right format"
	case at >= len(record):
		r.Problem = "the JSON object is not closed"
	case bytes.Count(record[:at], []byte("["))+bytes.Count(record[:at], []byte("{")) >= scan.MaxDepth && (record[at] == '[' || record[at] == '{'):
		r.Reason, r.Problem, r.Fix = kernel.Limit, fmt.Sprintf("the JSON nests more than %d deep", scan.MaxDepth), "flatten it"
	default:
		r.Problem = fmt.Sprintf("the JSON is not valid at byte %d of the record, where %.*q follows %q", at+1, shown, record[at:], record[max(at-shown, 0):at])
	}
	return r
}
