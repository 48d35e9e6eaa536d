package kernel

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"

	"millrace/convert/internal/scan"
)

// A Reader gets the text that a cell stands for.
type Reader struct {
	Spellings *Spellings
	scratch   []byte
}

// Text returns a cell's text with its escapes undone, which is good until the
// next call. If the cell has no text, the note says why.
func (r *Reader) Text(in Input, c Cell) ([]byte, Note) {
	switch {
	case c.Size&Absent != 0:
		return nil, Note{Kind: IsAbsent}
	case c.Size&Null != 0:
		return nil, Note{Kind: IsNull}
	}
	text := c.Raw(in.Data)
	if c.Size&Quoted == 0 && (in.Dialect == CSV || in.Dialect == TSV) {
		if string(text) == `\N` || r.isChosenNull(text) {
			return nil, Note{Kind: IsNull}
		}
		if len(text) == 0 && in.Dialect == CSV {
			return nil, Note{Kind: IsEmpty}
		}
	}
	if c.Size&Escaped == 0 {
		return text, Note{}
	}
	var problem *Problem
	switch {
	case in.Dialect == CSV:
		r.scratch = appendUndoubled(r.scratch[:0], text)
	case in.Dialect == TSV && HasStrayBackslash(text):
		problem = strayBackslash
	case in.Dialect == TSV || in.Data[c.Start-1] == '\'':
		r.scratch = appendUnslashed(r.scratch[:0], text)
	default:
		r.scratch, problem = AppendJSONText(r.scratch[:0], text)
	}
	return r.scratch, refuse(problem)
}

// value is Text for a column that is not text: spaces around the value do not
// count, and there are more ways to spell null.
func (r *Reader) value(in Input, c Cell) ([]byte, Note) {
	text, note := r.Text(in, c)
	if note.Kind == IsEmpty {
		note.Kind = IsNull
	}
	if note.Kind != None {
		return nil, note
	}
	text = bytes.TrimSpace(text)
	if len(text) == 0 && (in.Dialect == CSV || in.Dialect == TSV) || r.spellsNull(text) {
		return nil, Note{Kind: IsNull}
	}
	return text, Note{}
}

func (r *Reader) spellsNull(text []byte) bool {
	if r.Spellings.Nulls != nil {
		return r.isChosenNull(text)
	}
	return len(text) <= 4 && (isWord(text, "null", "na", "n/a") || string(text) == `\N`)
}

func (r *Reader) isChosenNull(text []byte) bool {
	return slices.Contains(r.Spellings.Nulls, view(text))
}

// refuse returns the note for a problem, which may be nil.
func refuse(problem *Problem) Note {
	if problem == nil {
		return Note{}
	}
	return Note{Kind: IsBad, Problem: problem}
}

// view returns text as a string that aliases it.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// isWord reports whether text is one of words, in any letter case.
func isWord(text []byte, words ...string) bool {
	for _, word := range words {
		if len(word) == len(text) && strings.EqualFold(view(text), word) {
			return true
		}
	}
	return false
}

func appendUndoubled(dst, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		dst = append(dst, text[i])
		if text[i] == '"' {
			i++
		}
	}
	return dst
}

// controls maps the letter after a backslash to the character that it stands for.
var controls = [256]byte{'a': '\a', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v'}

var strayBackslash = &Problem{Ambiguous, "has a backslash that looks like text, not an escape", "double it, or read the file with --escapes none"}

// HasStrayBackslash reports whether text has a backslash that no writer of escapes
// would leave single: one that starts no escape.
func HasStrayBackslash(text []byte) bool {
	for at := 0; at < len(text); at += 2 {
		skipped := bytes.IndexByte(text[at:], '\\')
		if skipped < 0 {
			break
		}
		at += skipped
		if _, size := unslash(text[at:]); size == 0 && string(text[at:]) != `\.` {
			return true
		}
	}
	return false
}

// appendUnslashed undoes the escapes of ClickHouse and of PostgreSQL's COPY. A
// backslash that starts no escape in either is kept.
func appendUnslashed(dst, text []byte) []byte {
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 || at == len(text)-1 {
			return append(dst, text...)
		}
		dst = append(dst, text[:at]...)
		c, size := unslash(text[at:])
		dst, text = append(dst, c), text[at+max(size, 1):]
	}
}

// unslash returns the byte that the escape at the start of text stands for, and
// its size. If there is none, those are the backslash and 0.
func unslash(text []byte) (c byte, size int) {
	c = scan.At(text, 1)
	switch code, isHex := hexNumber(text[min(2, len(text)):], 2); {
	case controls[c] != 0:
		return controls[c], 2
	case c == 'x' && isHex:
		return byte(code), 4
	case c == '0': // never octal: ClickHouse writes NUL before digits so
		return 0, 2
	case c-'1' < 3 && scan.At(text, 2)-'0' < 8 && scan.At(text, 3)-'0' < 8:
		return (c-'0')<<6 | (text[2]-'0')<<3 | (text[3] - '0'), 4
	case strings.IndexByte("\\'\"\t\n\r,;|", c) >= 0:
		return c, 2
	}
	return '\\', 0
}

var (
	loneSurrogate = &Problem{Encoding, "has half of a surrogate pair", "write the whole character, or remove the escape"}
	badEscape     = &Problem{Encoding, "has an escape that JSON lacks", "double the backslash"}
)

// AppendJSONText appends the text that the inside of a JSON string stands for.
func AppendJSONText(dst, text []byte) ([]byte, *Problem) {
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return append(dst, text...), nil
		}
		dst, text = append(dst, text[:at]...), text[at:]
		size := 2
		switch c := scan.At(text, 1); c {
		case '"', '\\', '/':
			dst = append(dst, c)
		case 'b', 'f', 'n', 'r', 't':
			dst = append(dst, controls[c])
		default:
			r, ok := unicodeEscape(text)
			if size = 6; !ok {
				return dst, badEscape
			}
			if utf16.IsSurrogate(r) {
				low, _ := unicodeEscape(text[6:])
				if r, size = utf16.DecodeRune(r, low), 12; r == utf8.RuneError {
					return dst, loneSurrogate
				}
			}
			dst = utf8.AppendRune(dst, r)
		}
		text = text[size:]
	}
}

func unicodeEscape(text []byte) (rune, bool) {
	if scan.At(text, 0) != '\\' || scan.At(text, 1) != 'u' {
		return 0, false
	}
	return hexNumber(text[2:], 4)
}

func hexNumber(text []byte, digits int) (rune, bool) {
	var n rune
	for i := range digits {
		digit := scan.HexDigit(scan.At(text, i))
		if digit < 0 {
			return 0, false
		}
		n = n<<4 | rune(digit)
	}
	return n, true
}

// AppendJSONString appends text as a JSON string, byte for byte.
func AppendJSONString(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for {
		at := scan.StringStop(text, 0)
		if dst = append(dst, text[:at]...); at == len(text) {
			return append(dst, '"')
		}
		if c := text[at]; c < ' ' {
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		} else {
			dst = append(dst, '\\', c)
		}
		text = text[at+1:]
	}
}
