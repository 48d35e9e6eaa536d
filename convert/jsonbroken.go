package convert

import (
	"bytes"

	"millrace/convert/internal/scan"
)

// A brokenRecord is text that is not valid JSON, read a line at a time. No string
// spans lines, so its brackets and indentation still tell what lies inside it.
type brokenRecord struct {
	data    []byte
	start   int
	inArray bool
	// margin is the indentation past which a line is inside the record.
	margin int
	// open has the brackets that are not closed, and arrays counts the square ones.
	// Those past the limit of nesting are only counted, in tooDeep.
	open            []byte
	arrays, tooDeep int
	// doubtEnd, unless 0, is where the record ends if the object that opened at
	// doubtDepth turns out to be the next record, after a line that was cut short.
	doubtEnd, doubtDepth int
}

// brokenEnd returns where a record that is not valid JSON ends, so that it costs no other
// record, and no object inside it passes for one. certain is false if more data could move that place.
func brokenEnd(data []byte, start int, inArray bool) (end int, certain bool) {
	r := brokenRecord{data: data, start: start, inArray: inArray, margin: indentAt(data, start)}
	next := scan.SkipSpace(data, start+1)
	pretty := data[start] == '{' && bytes.IndexByte(data[start:next], '\n') >= 0 && indentAt(data, next) > r.margin
	if pretty {
		r.margin = indentAt(data, next) - 1 // the brace may follow other text on its line
	}
	for at := start; ; at = next {
		if pretty && data[at] == '}' && indentAt(data, at) <= r.margin {
			return at + 1, true
		}
		lineEnd, quoted, ended := r.readLine(at)
		if ended {
			return lineEnd, true
		}
		end = start + max(len(bytes.TrimRight(data[start:lineEnd], " \t\r")), 1)
		next = scan.SkipSpace(data, lineEnd)
		if r.doubtEnd > 0 && len(r.open) <= r.doubtDepth {
			if c := scan.At(data, next); len(r.open) == r.doubtDepth && data[end-1] == '}' && c != ',' && c != ']' && c != '}' && c != '"' {
				return r.doubtEnd, next < len(data)
			}
			r.doubtEnd = 0
		}
		if next == len(data) || !r.goesOn(end, next, quoted) {
			return end, next < len(data)
		}
	}
}

// readLine follows the brackets up to the end of the line, or of an element of the file's array.
func (r *brokenRecord) readLine(at int) (end int, quoted, ended bool) {
	inner := at > r.start && indentAt(r.data, at) > r.margin
	for escaped := false; at < len(r.data) && r.data[at] != '\n'; at++ {
		switch c := r.data[at]; {
		case escaped || c == '\\':
			escaped = !escaped
		case c == '"':
			quoted = !quoted
		case quoted:
		case c|0x20 == '{' && len(r.open) >= scan.MaxDepth:
			r.tooDeep++
		case c|0x20 == '}' && r.tooDeep > 0:
			r.tooDeep--
		case c == '{':
			r.open = append(r.open, c)
		case c == '[':
			r.open, r.arrays = append(r.open, c), r.arrays+1
		case r.inArray && len(r.open) == 0 && at > r.start && (c == ',' || c == ']'):
			return at, false, true
		case c == ']' && r.arrays > 0:
			r.closeTo('[')
		case c == '}' && (!inner || !r.inList()): // or else it is an element that lost its opening brace
			r.closeTo('{')
		}
	}
	return at, quoted, false
}

// closeTo closes a bracket, and any that were left open inside it.
func (r *brokenRecord) closeTo(bracket byte) {
	keep := max(bytes.LastIndexByte(r.open, bracket), 0)
	r.arrays -= bytes.Count(r.open[keep:], []byte("["))
	r.open = r.open[:keep]
}

func (r *brokenRecord) inList() bool { return bytes.HasSuffix(r.open, []byte("[")) }

// goesOn reports whether the line at next belongs to the record, which so far ends at end.
func (r *brokenRecord) goesOn(end, next int, quoted bool) bool {
	inner, isOpen := indentAt(r.data, next) > r.margin, len(r.open) > 0
	if c := r.data[next]; c != '{' {
		return inner || isOpen && (c != ']' || !r.inArray || r.arrays > 0)
	}
	if inner || !isOpen {
		return isOpen
	}
	last := r.data[end-1]
	wantsValue := !quoted && (last == ':' || last == '[' || last == ',' && r.inList())
	if wantsValue && !r.inArray {
		r.doubtEnd, r.doubtDepth = end, len(r.open)
	}
	return wantsValue
}

func indentAt(data []byte, at int) int { return at - beforeIndent(data, at) }
