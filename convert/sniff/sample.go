package sniff

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"millrace/convert"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

const (
	// closeReading bytes of a file are read in full. Past them, windows are
	// sampled at gaps that grow, so that a larger file costs little more.
	closeReading = 16 << 20
	window       = 256 << 10
	gapShare     = 16
)

// A stretch is text that starts at a record. Unless it is the last, it may stop inside one.
type stretch struct {
	text []byte
	last bool
	// offset counts from the first record. line is 0 once a gap has been left.
	offset  int64
	line    int
	lineEnd byte
}

func (s stretch) lineAt(at int) int {
	if s.line == 0 {
		return 0
	}
	return s.line + bytes.Count(s.text[:at], []byte{s.lineEnd})
}

// A visitor returns how much of a stretch was whole records, and whether it has seen enough.
type visitor func(s stretch) (used int, enough bool)

// sample shows a visitor the records of the head, then those of the rest of the file.
func (f File) sample(layout Layout, visit visitor) error {
	s := stretch{text: f.Head[layout.Start:], last: f.Whole, line: layout.Lines + 1, lineEnd: lineEnd(layout.Options)}
	used, enough := visit(s)
	if enough || f.Whole || f.Reopen == nil {
		return nil
	}
	r, err := f.Reopen()
	if err != nil {
		return err
	}
	defer r.Close()
	s = stretch{offset: int64(used), line: s.lineAt(used), lineEnd: s.lineEnd}
	if _, err = skip(r, int64(layout.Start+used), 0); err != nil {
		return err
	}
	for !enough && !s.last && len(s.text) <= convert.MaxRecord {
		// After a gap, the objects of an array cannot be told from those nested in them.
		leaps := s.offset > closeReading && used > 0 && !layout.Options.Array
		if leaps {
			gap, err := skip(r, s.offset/gapShare, window)
			if err != nil {
				return err
			}
			if leaps = gap > 0; leaps {
				s.offset, s.line, s.text = s.offset+gap, 0, s.text[:0]
			}
		}
		if s.text, s.last, err = readMore(r, s.text); err != nil {
			return err
		}
		if leaps {
			s.text = fromNextRecord(s.text, layout.Options)
		}
		used, enough = visit(s)
		s.offset, s.line = s.offset+int64(used), s.lineAt(used)
		s.text = append(s.text[:0], s.text[used:]...)
	}
	return nil
}

// skip passes over up to size bytes. If r can seek, it leaves at least the last few.
func skip(r io.Reader, size, leave int64) (int64, error) {
	seeker, ok := r.(io.Seeker)
	if !ok {
		skipped, err := io.CopyN(io.Discard, r, size)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return skipped, err
	}
	at, err1 := seeker.Seek(0, io.SeekCurrent)
	end, err2 := seeker.Seek(0, io.SeekEnd)
	size = max(min(size, end-at-leave+1), 0)
	_, err3 := seeker.Seek(at+size, io.SeekStart)
	return size, errors.Join(err1, err2, err3)
}

// readMore adds a window to text, or doubles it if it is one long record.
func readMore(r io.Reader, text []byte) (_ []byte, last bool, err error) {
	size := max(window, len(text))
	buffer := bytes.NewBuffer(slices.Grow(text, size+bytes.MinRead))
	n, err := buffer.ReadFrom(io.LimitReader(r, int64(size)))
	return buffer.Bytes(), n < int64(size), err
}

// fromNextRecord drops what comes before the first line that looks like the start of a record.
func fromNextRecord(text []byte, options convert.Options) []byte {
	if options.Format == convert.JSON {
		if at := bytes.Index(text, []byte("\n{")); at >= 0 {
			return text[at:]
		}
		return nil
	}
	const tries = 64
	for range tries {
		_, text, _ = bytes.Cut(text, []byte{lineEnd(options)})
		// A line inside quotes seldom starts two records of one width.
		first, size, err := convert.Fields(text, options)
		if second, _, _ := convert.Fields(text[size:], options); err == nil && len(first) == len(second) && len(first) >= len(options.Header) {
			return text
		}
	}
	return nil
}

// eachRow calls see with the place and fields of each CSV or TSV record that has
// the given width, until it returns false. It returns the size of the whole records.
func eachRow(s stretch, options convert.Options, width int, see func(at int, fields []string) bool) (used int) {
	for used < len(s.text) {
		fields, size, _ := convert.Fields(s.text[used:], options)
		if used+size == len(s.text) && !s.last {
			break
		}
		if (len(fields) == width || options.Trailing && len(fields) == width+1) && !see(used, fields[:width]) {
			break
		}
		used += size
	}
	return used
}

// eachObject calls see with the place and text of each valid JSON object, until
// it returns false. It returns the size of the whole records.
func eachObject(s stretch, see func(at int, object []byte) bool) (used int) {
	for {
		at := len(s.text) - len(bytes.TrimLeft(s.text[used:], " \t\r\n,[]"))
		if at == len(s.text) {
			return at
		}
		end, ok := new(scan.Index).SkipValue(s.text, at, 0)
		switch {
		case !ok:
			skipped := bytes.Index(s.text[at:], []byte("\n{"))
			if skipped < 0 {
				return used
			}
			end = at + skipped
		case s.text[at] == '{' && !see(at, s.text[at:end]):
			return used
		}
		used = end
	}
}

// eachMember calls see with the name and JSON text of each member of a valid object.
func eachMember(object []byte, see func(name, value []byte)) {
	for at := scan.SkipSpace(object, 1); object[at] == '"'; {
		nameEnd, start, _ := new(scan.Index).SkipKey(object, at)
		end, _ := new(scan.Index).SkipValue(object, start, 0)
		see(unquote(object[at:nameEnd]), object[start:end])
		if at = scan.SkipSpace(object, end); object[at] == ',' {
			at = scan.SkipSpace(object, at+1)
		}
	}
}

// unquote returns the text of a valid JSON string.
func unquote(quoted []byte) []byte {
	text := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(text, '\\') >= 0 {
		text, _ = kernel.AppendJSONText(nil, text)
	}
	return text
}
