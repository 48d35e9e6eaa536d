package sniff

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/convert"
	"millrace/convert/internal/kernel"
)

// topRows is how many rows show a file's shape, so titles must be fewer.
const topRows = 48

// A row is a record near the top of a file that is not blank.
type row struct {
	fields []string // nil if it is malformed
	// start and end are places in detector.rest.
	start, end int
	// spaced says that a blank row lies just above.
	spaced bool
}

// A shape is the top of a file as one separator divides it.
type shape struct {
	delimiter byte
	rows      []row
	// width is the commonest number of fields, and regular counts the rows that have it.
	width, regular int
	// header is the row with the most of the table's names, of which it has matches.
	header, matches int
}

func (d *detector) findDialect() error {
	d.Options.BareCR = d.Options.BareCR || endsLinesInCR(d.rest())
	for range d.given.SkipLines {
		size := bytes.IndexByte(d.rest(), lineEnd(d.Options)) + 1
		if size == 0 && d.canGrow() {
			return ErrShortHead
		} else if size == 0 {
			return fmt.Errorf("the file has no line after the %d that --skip-lines passes over", d.given.SkipLines)
		}
		d.pass(size)
	}
	head := d.rest()
	if line, _, _ := bytes.Cut(head, []byte{lineEnd(d.Options)}); len(bytes.TrimRight(line, "\r")) == 5 && bytes.EqualFold(line[:4], []byte("sep=")) {
		d.Options.Delimiter = cmp.Or(d.Options.Delimiter, line[4]) // as Excel reads it
		d.pass(min(len(line)+1, len(head)))
	}
	top, err := d.findDelimiter()
	if err != nil {
		return err
	}
	d.Options.Delimiter = top.delimiter
	if err := d.findEscapes(top.width); err != nil {
		return err
	}
	if d.Options.Format != convert.CSV || d.Options.Verbatim {
		top = d.divide(d.Options)
	}
	if top.width > convert.MaxFields {
		return convert.ErrTooManyFields
	}
	if len(top.rows) < 2 && d.canGrow() {
		return ErrShortHead
	}
	return d.findHeader(top)
}

func (d *detector) canGrow() bool { return !d.file.Whole && len(d.file.Head) < convert.MaxRecord }

// endsLinesInCR goes by the first line end that is outside quotes.
func endsLinesInCR(text []byte) bool {
	quoted := false
	for at, c := range text {
		if quoted = quoted != (c == '"'); !quoted && (c == '\r' || c == '\n') {
			return !bytes.HasPrefix(bytes.TrimLeft(text[at:], "\r"), []byte("\n"))
		}
	}
	return false
}

// findDelimiter returns the shape under the separator that suits the file best.
func (d *detector) findDelimiter() (shape, error) {
	candidates := []byte(",\t;|")
	if d.Options.Delimiter != 0 {
		candidates = []byte{d.Options.Delimiter}
	} else if d.Options.Format == convert.TSV {
		candidates = []byte("\t,;|")
		if d.given.Options.Format == convert.TSV {
			candidates = candidates[:1]
		}
	}
	var best shape
	for i, delimiter := range candidates {
		options := convert.Options{Format: convert.CSV, Delimiter: delimiter, BareCR: d.Options.BareCR}
		if _, _, err := convert.Fields(nil, options); err != nil {
			return best, err
		}
		// A separator that is absent serves only to keep the commas of a lone column.
		if i > 0 && best.width > 1 && len(d.types) > 1 && bytes.IndexByte(d.rest(), delimiter) < 0 {
			continue
		}
		s := d.divide(options)
		if delimiter == '\t' && s.regular < len(s.rows) {
			options.Verbatim = true // its quotes may be text
			if plain := d.divide(options); plain.regular > s.regular {
				s = plain
			}
		}
		if i == 0 || d.prefers(s, best) {
			best = s
		}
		if best.isPlain() {
			break
		}
	}
	return best, nil
}

// isPlain reports whether the first row is wholly the table's names, and the rest agree.
func (s shape) isPlain() bool {
	return s.header == 0 && s.matches == s.width && s.regular == len(s.rows)
}

// prefers reports whether a's separator suits the file better than b's.
func (d *detector) prefers(a, b shape) bool {
	if a.matches != b.matches {
		return a.matches > b.matches
	}
	columns := len(d.table.inOrder())
	switch {
	case a.matches == 1 && len(a.rows[a.header].fields) == 1:
		return a.width == 1 && b.width > 1 // a lone column, whose values hold b's separator
	case columns == 1:
		return false
	case a.width == 1:
		return columns == 0 && b.width > 1 && len(b.rows[0].fields) == 1 && b.isDecimalColumn()
	case b.width == 1:
		return 2*a.regular > len(a.rows) && len(a.rows[0].fields) > 1 || columns > 1 || a.isSurelyHeader(a.afterTitles())
	case (a.width == columns) != (b.width == columns):
		return a.width == columns
	case a.regular != b.regular:
		return a.regular > b.regular
	}
	// Commas are common inside values, so rows that also agree on another separator mean that one.
	return b.delimiter == ',' && a.delimiter != '|' && a.countValues() >= b.countValues() || a.countValues() > b.countValues()
}

// isDecimalColumn reports whether the commas below the first row all lie in numbers.
func (s shape) isDecimalColumn() bool {
	return !slices.ContainsFunc(s.rows[1:], func(r row) bool { return !isValue(strings.Join(r.fields, string(s.delimiter))) })
}

// countValues returns the share, in hundredths, of the last row's fields that are not words.
func (s shape) countValues() int {
	values := 0
	for _, field := range s.rows[len(s.rows)-1].fields {
		if isValue(field) {
			values++
		}
	}
	return 100 * values / s.width
}

// divide reads the top of the file one way.
func (d *detector) divide(options convert.Options) shape {
	s := shape{delimiter: options.Delimiter, width: 1}
	options.Values = convert.Values{}
	text := d.rest()
	widths := map[int]int{}
	for at := 0; at < len(text) && len(s.rows) < topRows; {
		fields, size, _ := convert.Fields(text[at:], options)
		r := row{fields, at, at + size, len(s.rows) > 0 && s.rows[len(s.rows)-1].end < at}
		if at += size; at == len(text) && !d.file.Whole {
			break
		}
		if fields != nil && len(bytes.Trim(text[r.start:r.end], " \r\n\""+string(s.delimiter))) == 0 {
			continue
		}
		if s.matches < max(len(fields), 1) && (s.matches < 2 || s.matches < len(s.rows[s.header].fields)) {
			if matches := d.countNames(fields); matches > s.matches {
				s.header, s.matches = len(s.rows), matches
			}
		}
		s.rows = append(s.rows, r)
		if widths[len(fields)]++; fields != nil && widths[len(fields)] >= s.regular {
			s.width, s.regular = len(fields), widths[len(fields)]
		}
		const enough = 4
		if len(s.rows) == enough && s.isPlain() && s.width > 1 {
			break
		}
	}
	return s
}

// countNames counts the fields that are names that the table knows.
func (d *detector) countNames(fields []string) (count int) {
	if len(d.types) == 0 {
		return 0
	}
	for i, field := range fields {
		// Values repeat from field to field, and names do not.
		if _, known := d.types[kernel.FoldName(field)]; known && (i == 0 || field != fields[i-1]) {
			count++
		}
	}
	return count
}
