package kernel

import (
	"bytes"
	"math/bits"

	"millrace/convert/internal/scan"
)

// A literal reads the elements of an array, map or tuple, as JSON, ClickHouse
// or PostgreSQL writes it: ["a",1], {"a":1}, ['a',1], ('a',1) or {a,"b c"}.
type literal struct {
	data    []byte // ends at the closing bracket
	at      int
	closer  byte
	started bool
	broken  bool
	// braced is a PostgreSQL array, in which only " and braces are special.
	braced bool
}

func closerOf(opener byte) byte {
	switch opener {
	case '[', '{':
		return opener + 2
	case '(':
		return ')'
	}
	return 0
}

func openLiteral(data []byte, text Cell, isArray bool) (l literal, ok bool) {
	start, end := int(text.Start), int(text.Start+text.Size)
	if end-start < 2 {
		return l, false
	}
	l = literal{data: data[:end-1], at: start + 1, closer: closerOf(data[start])}
	l.braced = isArray && l.closer == '}'
	// With isArray, a JSON object must not pass for a PostgreSQL array: its
	// quoted key is followed by a colon, which more refuses.
	return l, l.closer != 0 && data[end-1] == l.closer
}

// ok reports whether the literal was well formed, once more is false.
func (l *literal) ok() bool { return !l.broken }

// more reports whether another element follows.
func (l *literal) more() bool {
	if l.at = scan.SkipSpace(l.data, l.at); l.broken || l.at >= len(l.data) {
		return false
	}
	if l.started {
		l.expect(',')
	}
	l.started = true
	return !l.broken
}

func (l *literal) expect(c byte) {
	l.at = scan.SkipSpace(l.data, l.at)
	l.broken = l.broken || scan.At(l.data, l.at) != c
	l.at = min(l.at+1, len(l.data))
}

func (l *literal) key() Cell {
	key := l.next(':')
	l.expect(':')
	return key
}

func (l *literal) element() Cell { return l.next(',') }

func (l *literal) next(stop byte) Cell {
	start := scan.SkipSpace(l.data, l.at)
	first := scan.At(l.data, start)
	if l.isQuote(first) {
		flags := l.skipString(start)
		return Cell{uint32(start + 1), uint32(max(l.at-start-2, 0)) | flags}
	}
	if l.at = start; l.opens(first) {
		l.skipNested()
		return Cell{uint32(start), uint32(l.at - start)}
	}
	for l.at < len(l.data) && l.data[l.at] != stop {
		// Brackets and quotes mean nothing here, so they are a sign of damage.
		c := l.data[l.at]
		l.broken = l.broken || c == '"' || c == '\\' || l.closes(c) || l.opens(c)
		l.at++
	}
	text := bytes.TrimRight(l.data[start:l.at], " \t\r\n")
	l.broken = l.broken || len(text) == 0
	if isWord(text, "null") {
		return Cell{uint32(start), uint32(len(text)) | Null}
	}
	return Cell{uint32(start), uint32(len(text))}
}

func (l *literal) isQuote(c byte) bool { return c == '"' || c == '\'' && !l.braced }
func (l *literal) opens(c byte) bool   { return c == '{' || (c == '[' || c == '(') && !l.braced }
func (l *literal) closes(c byte) bool  { return c == '}' || (c == ']' || c == ')') && !l.braced }

// skipString moves past the string that starts at start, and returns its cell's flags.
func (l *literal) skipString(start int) uint32 {
	quote, flags := l.data[start], uint32(Quoted)
	for at := start + 1; at < len(l.data); at++ {
		if quote == '"' {
			at = scan.StringStop(l.data, at)
		}
		if c := scan.At(l.data, at); c == quote {
			l.at = at + 1
			return flags
		} else if c == '\\' {
			flags |= Escaped
			at++
			// PostgreSQL writes no other escape, and would read \n as n.
			next := scan.At(l.data, at)
			l.broken = l.broken || l.braced && next != '\\' && next != '"'
		}
	}
	l.at, l.broken = len(l.data), true
	return Null
}

// skipNested moves past brackets. The kernel of the element checks what is inside.
func (l *literal) skipNested() {
	for depth := 0; l.at < len(l.data); {
		c := l.data[l.at]
		if l.isQuote(c) {
			l.skipString(l.at)
			continue
		}
		l.at++
		if l.opens(c) {
			depth++
		} else if l.closes(c) {
			if depth--; depth == 0 {
				return
			}
		}
	}
	l.broken = true
}

// appendJSONParts is the fast way through an array, or an object's keys and
// values in turn, that was checked while in.Index was made. If it cannot tell
// the parts it appends none.
func appendJSONParts(dst []Cell, in Input, text Cell, opener byte) (_ []Cell, ok bool) {
	if in.Index == nil || in.Data[text.Start] != opener {
		return dst, false
	}
	known, data := len(dst), in.Data[:text.Start+text.Size]
	for at := scan.SkipSpace(data, int(text.Start)+1); at < len(data)-1; {
		if opener == '[' && scan.StartsNumber(data[at]) {
			if dst, at = appendNumbers(dst, data, at); at >= len(data)-1 {
				break
			}
		}
		var end int
		var flags uint32
		switch first := data[at]; {
		case first == '"':
			if end = in.Index.Stop(at+1) + 1; scan.At(data, end-1) != '"' {
				end, _, _ = in.Index.SkipString(data, at)
				flags = Escaped
			}
		case first|0x20 == '{':
			end = in.Index.InnerEnd(at)
		default:
			end = scan.SkipBare(data[:len(data)-1], at)
			flags = oneIf(first == 'n') * Null
		}
		if end <= at || end >= len(data) {
			return dst[:known], false
		}
		cell := Unquote(uint32(at), uint32(end), data[at] == '"')
		cell.Size |= flags
		dst, at = append(dst, cell), scan.SkipSpace(data, scan.SkipSpace(data, end)+1)
	}
	return dst, true
}

// appendNumbers takes the elements of an array for as long as the vector code
// does, and returns the place of the next.
func appendNumbers(dst []Cell, data []byte, at int) (_ []Cell, next int) {
	for ends := scan.NumberEnds(data, at); ends != 0; ends = scan.NumberEnds(data, at) {
		for base := at; ends != 0; ends &= ends - 1 {
			start, end := uint32(at)+oneIf(data[at] == ' '), base+bits.TrailingZeros64(ends)
			dst, at = append(dst, Cell{start, uint32(end) - start}), end+1
		}
	}
	return dst, scan.SkipSpace(data, at)
}
