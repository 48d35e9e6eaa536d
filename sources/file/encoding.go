package file

import (
	"bytes"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Encoding looks up a text encoding by any name that a web browser knows. It returns nil for UTF-8.
func Encoding(name string) (encoding.Encoding, error) {
	found, err := htmlindex.Get(name)
	if err != nil {
		return nil, fmt.Errorf("unknown encoding %q; try utf-8, utf-16le, windows-1252, latin1 or shift_jis", name)
	}
	if found == unicode.UTF8 {
		return nil, nil
	}
	return found, nil
}

// Text returns Stream as UTF-8. A byte order mark overrides from, which is nil for UTF-8.
// What is invalid in the input is invalid in the output, so that its row is rejected.
func (c *Content) Text(from encoding.Encoding) io.Reader {
	switch {
	case bytes.HasPrefix(c.Head, []byte("\xff\xfe")):
		from = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(c.Head, []byte("\xfe\xff")):
		from = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case from == nil, bytes.HasPrefix(c.Head, []byte("\xef\xbb\xbf")):
		return c.Stream
	}
	literal, _ := from.NewEncoder().Bytes(replacement) // most encodings cannot spell it
	return transform.NewReader(c.Stream, strict{from.NewDecoder(), literal})
}

var replacement = []byte(string(utf8.RuneError))

// strict spoils the replacement characters that a decoder silently puts in place of invalid input.
type strict struct {
	transform.Transformer
	literal []byte // the replacement character in the input's encoding
}

func (s strict) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = s.Transformer.Transform(dst, src, atEOF)
	found := bytes.Count(dst[:nDst], replacement)
	if found > 0 && (len(s.literal) == 0 || found > bytes.Count(src[:nSrc], s.literal)) {
		copy(dst, bytes.ReplaceAll(dst[:nDst], replacement, []byte("\xff\xff\xff")))
	}
	return nDst, nSrc, err
}
