package sniff

import (
	"bytes"
	"cmp"
	"path"
	"regexp"
	"strings"
	"sync"

	"millrace/convert"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

// Tabs separate three kinds of file: database dumps with backslash escapes,
// spreadsheet exports with CSV's quotes, and plain text with neither.
type escapeEvidence struct {
	delimiter, lineEnd byte
	width              int
	// Backslashes: one that no dump would hold, one that only a dump would,
	// \N, and escapes that a path could hold: C:\temp, \new and, rarer in dumps, \file.
	stray, doubled, null, drive, common, rare sighting
	// Quotes: one that no CSV writer would leave, a field that needs its quotes,
	// and one that does not, apart from spreadsheets' habit of quoting commas.
	bare, needed, habitual, needless sighting
	// quotedColumn says that some column has no value without quotes.
	quotedColumn bool
}

// findEscapes sets the format of a delimited file.
func (d *detector) findEscapes(width int) error {
	escapes := d.given.Escapes
	if escapes == 0 {
		escapes = Quotes
		if given := d.given.Options.Format; given == convert.TSV || given == 0 && d.Options.Delimiter == '\t' {
			var err error
			if escapes, err = d.weighEscapes(width); err != nil {
				return err
			}
		}
	}
	d.Options.Format, d.Options.Verbatim = convert.CSV, escapes == NoEscapes
	if escapes == Backslashes {
		d.Options.Format = convert.TSV
	}
	return nil
}

const (
	backslashDoubt = "has a backslash that may be text or an escape"
	backslashFlags = "--escapes none or --escapes backslash"
)

func (d *detector) weighEscapes(width int) (Escapes, error) {
	e := escapeEvidence{delimiter: d.Options.Delimiter, lineEnd: lineEnd(d.Options), width: width}
	err := d.file.sample(d.Layout, func(s stretch) (used int, enough bool) {
		if used = len(s.text); !s.last {
			used = bytes.LastIndexByte(s.text, e.lineEnd) + 1
		}
		s.text = s.text[:used]
		e.addBackslashes(s)
		e.addQuotes(s)
		return used, e.doubled.seen() || e.needed.seen() || s.offset > closeReading
	})
	if err != nil {
		return 0, err
	}
	if e.drive.seen() && !e.stray.seen() && !e.doubled.seen() {
		if e.null.seen() {
			return 0, ask(e.drive, backslashDoubt, backslashFlags)
		}
		e.stray = e.drive
	}
	quoted := !e.bare.seen() && (e.needed.seen() || e.quotedColumn || e.habitual.seen() && !e.null.seen())
	switch {
	case quoted && !e.needed.seen() && (e.null.seen() || e.doubled.seen() && !e.stray.seen()):
		return 0, ask(cmp.Or(e.habitual, e.needless), "has quotes that may or may not be part of it", "--escapes quotes or --escapes backslash")
	case quoted:
		if !e.needed.seen() {
			d.note(cmp.Or(e.habitual, e.needless), "is read without its quotes; --escapes none keeps them")
		}
		return Quotes, nil
	case e.stray.seen() && (e.bare.seen() || e.needless.seen() || e.habitual.seen()):
		return NoEscapes, nil
	case e.stray.seen():
		return Quotes, nil
	case e.doubled.seen() || e.null.seen():
		return Backslashes, nil
	case e.rare.seen():
		return 0, ask(e.rare, backslashDoubt, backslashFlags)
	case e.common.seen():
		d.note(e.common, "is read with backslash escapes; --escapes none keeps them as text")
	case !e.bare.seen() && !e.needless.seen() && strings.EqualFold(path.Ext(d.file.Name), ".csv"):
		return Quotes, nil
	}
	d.Options.Values.UnsureEscapes = true
	return Backslashes, nil
}

var (
	networkPath = regexp.MustCompile(`^\\\\[-.\w]+\\[^\\]`)
	rareEscape  = regexp.MustCompile(`\\[abfvx0-3.]`)
)

func (e *escapeEvidence) addBackslashes(s stretch) {
	ragged := sync.OnceValue(func() bool { return e.isRagged(s.text) })
	for at := 0; ; {
		skipped := bytes.IndexByte(s.text[at:], '\\')
		if skipped < 0 {
			return
		}
		start, end := e.fieldAround(s.text, at+skipped)
		field := bytes.TrimSuffix(s.text[start:end], []byte("\r"))
		kind := &e.common
		switch at = end; {
		case string(field) == `\N`:
			kind = &e.null
		case string(field) == `\.`:
			continue
		case networkPath.Match(field) && !kernel.HasStrayBackslash(field),
			// MySQL escapes a separator with a backslash alone.
			bytes.HasSuffix(field, []byte(`\`)) && !kernel.HasStrayBackslash(field[:len(field)-1]) && ragged():
			kind = &e.rare
		case kernel.HasStrayBackslash(field):
			kind = &e.stray
		case kernel.HasDrivePath(field):
			kind = &e.drive
		case bytes.Contains(field[1:], []byte(`\\`)) || bytes.Contains(field, []byte(`\'`)),
			string(field) == `\\` || bytes.HasPrefix(field, []byte(`\\x`)):
			kind = &e.doubled
		case rareEscape.Match(field):
			kind = &e.rare
		}
		kind.see(s, start, field)
	}
}

// fieldAround returns the bounds of the field that holds a place, if nothing is escaped.
func (e *escapeEvidence) fieldAround(text []byte, at int) (start, end int) {
	for start = at; start > 0 && !e.separates(text[start-1]); {
		start--
	}
	for end = at; end < len(text) && !e.separates(text[end]); {
		end++
	}
	return start, end
}

func (e *escapeEvidence) separates(c byte) bool { return c == e.delimiter || c == e.lineEnd }

func (e *escapeEvidence) addQuotes(s stretch) {
	text := s.text
	if bytes.IndexByte(text, '"') < 0 {
		return
	}
	ragged := e.isRagged(text)
	var quoted, unquoted []int // by place, below the first line
	for at, place, first := 0, 0, true; at < len(text); at++ {
		start := at
		_, at = e.fieldAround(text, at)
		if place == len(quoted) {
			quoted, unquoted = append(quoted, 0), append(unquoted, 0)
		}
		switch field := bytes.TrimSuffix(text[start:at], []byte("\r")); {
		case text[start] == '"':
			at = max(at, e.addQuotedField(s, start, ragged))
			quoted[place]++
		case bytes.IndexByte(field, '"') >= 0:
			e.bare.see(s, start, field)
		case !first && len(field) > 0 && string(field) != `\N` && string(field) != "NA":
			unquoted[place]++
		}
		if place++; scan.At(text, at) == e.lineEnd {
			place, first = 0, false
		}
	}
	for place := range quoted {
		e.quotedColumn = e.quotedColumn || s.offset == 0 && quoted[place] > 0 && unquoted[place] == 0
	}
}

// addQuotedField weighs the field that opens with a quote, and returns its end if it is well formed.
func (e *escapeEvidence) addQuotedField(s stretch, start int, ragged bool) (end int) {
	text := s.text
	for end = start + 1; end < len(text) && (text[end] != '"' || scan.At(text, end+1) == '"'); end++ {
		if text[end] == '"' {
			end++
		}
	}
	if end >= len(text) && !s.last {
		return len(text)
	}
	inside := text[start+1 : min(end, len(text))]
	if end++; scan.At(text, end) == '\r' && e.lineEnd != '\r' {
		end++
	}
	spans := bytes.IndexByte(inside, e.delimiter) >= 0 || bytes.IndexByte(inside, e.lineEnd) >= 0
	kind := &e.needless
	switch {
	case end > len(text) || end < len(text) && !e.separates(text[end]) || spans && !ragged:
		e.bare.see(s, start, text[start:min(end, len(text))])
		return start
	case spans || len(inside) == 0 || bytes.IndexByte(inside, '"') >= 0:
		kind = &e.needed
	case bytes.ContainsAny(inside, ",;"):
		kind = &e.habitual
	}
	kind.see(s, start, text[start:start+len(inside)+2])
	return end
}

// isRagged reports whether the lines would be no table if nothing were quoted or escaped.
func (e *escapeEvidence) isRagged(text []byte) bool {
	for line := range bytes.SplitSeq(text, []byte{e.lineEnd}) {
		if e.width == 1 || len(bytes.TrimSpace(line)) > 0 && bytes.Count(line, []byte{e.delimiter}) != e.width-1 {
			return true
		}
	}
	return false
}
