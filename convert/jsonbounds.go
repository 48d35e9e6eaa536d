package convert

import (
	"bytes"
	"fmt"

	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

// skipBetween returns the place of the next record of a JSON file.
func skipBetween(data []byte, at int, inArray bool) int {
	for at < len(data) && (scan.IsSpace(data[at]) || inArray && (data[at] == ',' || data[at] == '[' || data[at] == ']')) {
		at++
	}
	return at
}

// brokenEnd returns where a record that is not valid JSON ends, so that one bad
// record costs no other. certain is false if more data could move that place.
func brokenEnd(data []byte, start int, inArray bool) (end int, certain bool) {
	lineEnd := lineEndFrom(data, start)
	if data[start] == '{' && lineEnd < len(data) && scan.SkipSpace(data[:lineEnd], start+1) == lineEnd {
		return prettyEnd(data, start, lineEnd)
	}
	if inArray {
		// The whole array may be on this line, so go by the brackets.
		for depth, quoted, at := 0, false, start; at < lineEnd; at++ {
			switch c := data[at]; {
			case c == '\\':
				at++
			case c == '"':
				quoted = !quoted
			case quoted:
			case c == '{' || c == '[':
				depth++
			case depth <= 0 && at > start && (c == ',' || c == ']'):
				return at, true
			case c == '}' || c == ']':
				depth--
			}
		}
	}
	return start + max(len(bytes.TrimSuffix(data[start:lineEnd], []byte("\r"))), 1), lineEnd < len(data)
}

func lineEndFrom(data []byte, at int) int {
	if skipped := bytes.IndexByte(data[at:], '\n'); skipped >= 0 {
		return at + skipped
	}
	return len(data)
}

// prettyEnd finds the end of an object that has each field on a line: the first
// brace that starts a line less indented than the first field.
func prettyEnd(data []byte, start, lineEnd int) (end int, certain bool) {
	fieldIndent := -1
	for lineEnd < len(data) {
		first := scan.SkipSpace(data, lineEnd)
		indent := first - bytes.LastIndexByte(data[:first], '\n') - 1
		if fieldIndent < 0 {
			fieldIndent = max(indent, 1)
		}
		if c := scan.At(data, first); c == '}' && indent < fieldIndent {
			return first + 1, true
		} else if c == '{' && (indent < fieldIndent || followsObject(data, first)) {
			return start + len(bytes.TrimRight(data[start:first], " \t\r\n")), true
		}
		lineEnd = lineEndFrom(data, first)
	}
	return start + len(bytes.TrimRight(data[start:], " \t\r\n")), false
}

// followsObject reports whether only white space lies between a closing brace and at.
func followsObject(data []byte, at int) bool {
	return bytes.HasSuffix(bytes.TrimRight(data[:at], " \t\r\n"), []byte("}"))
}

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
	var index scan.Index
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
			return at
		}
		cut = end
	}
	return len(data)
}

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
