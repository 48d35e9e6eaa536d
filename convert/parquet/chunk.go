package parquet

import (
	"bytes"
	"errors"
	"io"

	"millrace/convert/internal/cast"
)

// maxHeader bounds a page's header, which can hold two values as statistics.
const maxHeader = 16 << 20

// A chunk walks the pages of one leaf in one row group. It reads only their
// headers, unless the leaf is repeated: then only the levels tell where rows start.
type chunk struct {
	chunkInfo
	leaf *leaf
	file *File

	// next is where the next header is, and window has the bytes from there on that have been read.
	next   int64
	window []byte
	// found counts the entries of the pages that have been found.
	found      int64
	dictionary *page
	// pages has those not yet wholly taken. The first is taken up to entry.
	pages []*page
	entry int
}

// A segment is some entries of a page.
type segment struct {
	*page
	start, end int
}

// A slice is the entries of one leaf in a run.
type slice struct {
	dictionary *page
	segments   []segment
}

func readAt(file io.ReaderAt, dst []byte, start int64) []byte {
	if n, err := file.ReadAt(dst, start); n < len(dst) {
		if errors.Is(err, io.EOF) {
			cutShort()
		}
		cast.Refuse("%w", err)
	}
	return dst
}

func cutShort() { cast.Refuse("the Parquet file is cut short; fetch or write it again") }

// header reads the next header, whose size nothing gives.
func (c *chunk) header() (h pageHeader, size int) {
	left := c.file.size - c.next
	for want := min(c.file.readAhead, max(c.start+c.size-c.next, 1<<10)); ; want *= 4 {
		parse := func() {
			r := newThriftReader(c.window)
			h, size = r.pageHeader(), r.position()
		}
		if int64(len(c.window)) >= min(left, maxHeader) {
			parse()
			return h, size
		}
		if len(c.window) > 0 && cast.Guard(formatName, parse) == nil {
			return h, size
		}
		if want > int64(len(c.window)) {
			c.window = readAt(c.file.at, make([]byte, min(want, left)), c.next)
		}
	}
}

// findPage adds a data page to pages, and reports whether there was one.
func (c *chunk) findPage() bool {
	for c.found < c.entries {
		h, size := c.header()
		p := (&page{pageHeader: h, leaf: c.leaf, codec: c.codec, file: c.file, start: c.next + int64(size)}).retain()
		if h.size < 0 || h.plainSize < 0 || h.entries < 0 {
			panic("a page has a negative size")
		}
		if max(h.size, h.plainSize, h.entries) > maxPage {
			c.leaf.refuseLargePage()
		}
		body := c.window[size:]
		if c.next, c.window = p.start+int64(h.size), body[min(h.size, len(body)):]; len(body) >= h.size {
			p.stored = c.file.memory.get(h.size)
			copy(p.stored.bytes, body)
		}
		switch {
		case c.next > c.file.size:
			cutShort()
		case h.kind == dictionaryPage && (c.dictionary != nil || c.found > 0):
			panic("a dictionary is out of place")
		case h.kind == dictionaryPage:
			c.dictionary, p.encoding = p, encodingPlain // which old files call by the name of its indexes
		case (h.kind == dataPageV1 || h.kind == dataPageV2) && h.entries > 0:
			c.pages, c.found = append(c.pages, p), c.found+int64(h.entries)
			return true
		}
	}
	return false
}

// weight estimates the bytes of one entry of a page.
func (c *chunk) weight(p *page) int {
	if p.usesDictionary() && c.dictionary != nil {
		p = c.dictionary
	}
	return max(p.plainSize/max(p.entries, 1), c.leaf.typ.Width) + 1
}

// measure returns how many of the next rows, at least one, fit in a number of
// bytes, and how many entries they have.
func (c *chunk) measure(rows, bytes int) (fit, entries int) {
	for i, start := 0, c.entry; i < len(c.pages) || c.findPage(); i, start = i+1, 0 {
		p := c.pages[i]
		room := bytes / c.weight(p)
		end := min(start+min(rows-fit, max(room, 1-fit)), p.entries)
		if c.leaf.repetition == 0 {
			fit += end - start
		} else {
			p.do((*page).load, true)
			end, fit = findRows(p.repetitionLevels, start, start+room, fit, rows)
		}
		entries, bytes = entries+end-start, bytes-(end-start)*c.weight(p)
		if end < p.entries || c.leaf.repetition == 0 && fit == rows {
			return fit, entries
		}
		if -bytes > cast.MaxValue {
			cast.Refuse("a row of the field %q is larger than %d MiB; split it", c.leaf.path, (cast.MaxValue+1)>>20)
		}
	}
	return fit, entries
}

// findRows counts the rows that start in levels[start:], until it has enough or one
// would start after full. It returns where that next row starts, or the end.
func findRows(levels []byte, start, full, rows, enough int) (end, total int) {
	if rows == 0 && levels[start] != 0 {
		panic("a list goes on before it starts")
	}
	for end = start; ; end, rows = end+1, rows+1 {
		gap := bytes.IndexByte(levels[end:], 0)
		if gap < 0 {
			return len(levels), rows
		}
		if end += gap; rows == enough || rows > 0 && end >= full {
			return end, rows
		}
	}
}

// take passes over entries that measure has counted.
func (c *chunk) take(entries int) (s slice) {
	if c.dictionary != nil {
		s.dictionary = c.dictionary.retain()
	}
	for entries > 0 {
		p := c.pages[0]
		end := min(c.entry+entries, p.entries)
		s.segments, entries = append(s.segments, segment{p.retain(), c.entry, end}), entries-(end-c.entry)
		if c.entry = end; end == p.entries {
			c.pages[0], c.pages, c.entry = nil, c.pages[1:], 0
			p.release()
		}
	}
	return s
}

func (c *chunk) close() {
	if c.dictionary != nil {
		c.dictionary.release()
	}
	for _, p := range c.pages {
		p.release()
	}
}
