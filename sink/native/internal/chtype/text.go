package chtype

import (
	"errors"
	"strconv"
	"strings"
)

var (
	stringEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\x00", `\0`)
	nameEscaper   = strings.NewReplacer(`\`, `\\`, "`", "\\`", "\x00", `\0`)

	errUnbalanced = errors.New("unbalanced quotes or brackets")
)

// Quote returns s as an SQL string literal.
func Quote(s string) string { return "'" + stringEscaper.Replace(s) + "'" }

// QuoteName returns s as an SQL identifier.
func QuoteName(s string) string { return "`" + nameEscaper.Replace(s) + "`" }

func isQuote(c byte) bool { return c == '\'' || c == '`' || c == '"' }

// CutQuoted reads the quoted string or name that s starts with.
func CutQuoted(s string) (text, rest string, ok bool) {
	if s == "" || !isQuote(s[0]) {
		return "", s, false
	}
	var out []byte
	for i := 1; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && i+1 < len(s):
			value, size := unescape(s[i+1:])
			out = append(out, value)
			i += size
		case c != s[0]:
			out = append(out, c)
		case i+1 < len(s) && s[i+1] == c:
			out = append(out, c)
			i++
		default:
			return string(out), s[i+1:], true
		}
	}
	return "", s, false
}

// unescape reads what follows a backslash.
func unescape(s string) (value byte, size int) {
	if i := strings.IndexByte("0abfnrtv", s[0]); i >= 0 {
		return "\x00\a\b\f\n\r\t\v"[i], 1
	}
	if s[0] == 'x' && len(s) >= 3 {
		if n, err := strconv.ParseUint(s[1:3], 16, 8); err == nil {
			return byte(n), 3
		}
	}
	return s[0], 1
}

// CutName reads the name that s starts with: quoted, or else up to the first of stops.
func CutName(s, stops string) (name, rest string) {
	if name, rest, ok := CutQuoted(s); ok {
		return name, rest
	}
	if end := strings.IndexAny(s, stops); end >= 0 {
		return s[:end], s[end:]
	}
	return s, ""
}

// CutCall divides "head(a, b) rest" at its first bracket and the commas directly
// inside it. Text with no bracket is all head.
func CutCall(s string) (head string, args []string, rest string, err error) {
	depth, start := 0, 0
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case isQuote(c):
			_, after, ok := CutQuoted(s[i:])
			if !ok {
				return "", nil, "", errUnbalanced
			}
			i = len(s) - len(after) - 1
		case c == '(' || c == '[':
			if depth++; depth == 1 {
				head, start = s[:i], i+1
			}
		case c == ',' && depth == 1:
			args, start = append(args, strings.TrimSpace(s[start:i])), i+1
		case c == ')' || c == ']':
			if depth--; depth < 0 {
				return "", nil, "", errUnbalanced
			} else if depth > 0 {
				continue
			}
			if last := strings.TrimSpace(s[start:i]); last != "" || args != nil {
				args = append(args, last)
			}
			return head, args, s[i+1:], nil
		}
	}
	if depth > 0 {
		return "", nil, "", errUnbalanced
	}
	return s, nil, "", nil
}
