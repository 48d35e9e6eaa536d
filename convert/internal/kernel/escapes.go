package kernel

import (
	"bytes"
	"regexp"
	"unicode/utf16"
	"unicode/utf8"

	"millrace/convert/internal/scan"
)

var (
	doubledQuote = scan.Escapes{'"': '"'}
	slashEscapes = scan.Escapes{
		'a': '\a', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v',
		'\\': '\\', '\'': '\'', '"': '"', '\t': '\t', '\n': '\n', '\r': '\r', ',': ',', ';': ';', '|': '|',
	}
)

var strayBackslash = &Problem{Ambiguous, "has a backslash that looks like text, not an escape", "double it, or read the file with --escapes none"}

// HasStrayBackslash reports whether text has a backslash that no writer of escapes
// would leave single: one that starts no escape.
func HasStrayBackslash(text []byte) bool {
	_, stray := appendUnslashed(nil, text)
	return stray
}

var drivePath = regexp.MustCompile(`(^[A-Za-z]|\b[C-Hc]):\\[^\\]`)

// HasDrivePath reports whether text seems to hold a Windows path whose backslashes are single.
func HasDrivePath(text []byte) bool {
	return bytes.Contains(text, []byte(`:\`)) && drivePath.Match(text)
}

// appendUnslashed undoes the escapes of ClickHouse and of PostgreSQL's COPY. A
// backslash that starts no escape in either is kept, and is stray unless it is that of a final "\.".
func appendUnslashed(dst, text []byte) (_ []byte, stray bool) {
	for {
		if dst, text = slashEscapes.AppendUnescaped(dst, text, '\\'); len(text) == 0 {
			return dst, stray
		}
		c, size := scan.At(text, 1), 4
		switch code := scan.HexDigit(scan.At(text, 2))<<4 | scan.HexDigit(scan.At(text, 3)); {
		case c == 'x' && code >= 0:
			c = byte(code)
		case c == '0': // never octal: ClickHouse writes NUL before digits so
			c, size = 0, 2
		case c-'1' < 3 && scan.At(text, 2)-'0' < 8 && scan.At(text, 3)-'0' < 8:
			c = (c-'0')<<6 | (text[2]-'0')<<3 | (text[3] - '0')
		default:
			c, size, stray = '\\', 1, stray || string(text) != `\.`
		}
		dst, text = append(dst, c), text[size:]
	}
}

var (
	loneSurrogate = &Problem{Encoding, "has half of a surrogate pair", "write the whole character, or remove the escape"}
	badEscape     = &Problem{Encoding, "has an escape that JSON lacks", "double the backslash"}
)

// AppendJSONText appends the text that the inside of a JSON string stands for.
func AppendJSONText(dst, text []byte) ([]byte, *Problem) {
	dst, text = scan.JSONEscapes.AppendUnescaped(dst, text, '\\')
	// Text that has one \u has many, with too little between them for a vector.
	for len(text) > 0 {
		if text[0] != '\\' {
			dst, text = append(dst, text[0]), text[1:]
			continue
		}
		r, ok := unicodeEscape(text)
		if !ok {
			if scan.JSONEscapes[scan.At(text, 1)] == 0 {
				return dst, badEscape
			}
			dst, text = scan.JSONEscapes.AppendUnescaped(dst, text, '\\')
			continue
		}
		if text = text[6:]; utf16.IsSurrogate(r) {
			low, _ := unicodeEscape(text)
			if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
				return dst, loneSurrogate
			}
			text = text[6:]
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst, nil
}

func unicodeEscape(text []byte) (rune, bool) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	r := scan.FourHexDigits(text[2:])
	return r, r >= 0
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
