package sniff

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"millrace/convert"
	"millrace/convert/internal/kernel"
)

const headerFlags = "--header yes or --header no"

// findHeader passes over any titles and header, and names the fields.
func (d *detector) findHeader(top shape) error {
	d.names = d.table.inOrder()
	if len(top.rows) == 0 {
		return nil
	}
	if first := d.sight(top.rows[0]); 3*strings.Count(first.value, "\x00") > len(first.value) && d.given.Header != NoHeader {
		return fmt.Errorf("%s is full of NUL bytes; name the file's encoding with --encoding, or its format with --format", first)
	}
	at, err := d.headerRow(top)
	if err != nil {
		return err
	}
	below := top.rows[at+1:]
	if at < 0 || d.given.Options.Header != nil {
		d.findTrailing(top.width, below)
	} else if err := d.takeNames(top.rows[at], below); err != nil {
		return err
	}
	if at > 0 {
		d.note(d.sight(top.rows[0]), fmt.Sprintf("is passed over as a title, because the header is on line %d", d.sight(top.rows[at]).line))
	}
	if at >= 0 {
		d.pass(top.rows[at].end)
	}
	return nil
}

func (d *detector) sight(r row) (s sighting) {
	in := stretch{text: d.rest(), line: d.Lines + 1, lineEnd: lineEnd(d.Options)}
	s.see(in, r.start, bytes.TrimRight(in.text[r.start:r.end], "\r\n"))
	return s
}

// headerRow returns the header's place among the rows, or -1.
func (d *detector) headerRow(top shape) (int, error) {
	switch {
	case d.given.Header == NoHeader:
		return -1, nil
	case d.given.Options.Header != nil && d.given.Header != HasHeader:
		if slices.EqualFunc(top.rows[0].fields, d.given.Options.Header, strings.EqualFold) {
			return 0, nil
		}
		return -1, nil
	case top.matches > 0 && d.isNamedHeader(top):
		return top.header, nil
	case top.matches > 1 && top.matches == filled(top.rows[top.header].fields):
		if d.given.Header == HasHeader {
			return top.header, nil
		}
		doubt := fmt.Sprintf("could be a record, or a title above a header on line %d", d.sight(top.rows[top.header]).line)
		return 0, ask(d.sight(top.rows[0]), doubt, headerFlags)
	}
	at := top.afterTitles()
	switch {
	case d.given.Header == HasHeader && len(top.rows[0].fields) == top.width && filled(top.rows[0].fields) > 1:
		return 0, nil
	case d.given.Header == HasHeader:
		return at, nil
	case d.table.schema == nil:
		return d.guessHeader(top, at)
	}
	return -1, d.checkFirstRow(top)
}

// isNamedHeader reports whether the row with the most of the table's names is a
// header, and not a record that happens to hold some.
func (d *detector) isNamedHeader(top shape) bool {
	header := top.rows[top.header].fields
	if 2*top.matches <= filled(header) && slices.ContainsFunc(header, isValue) {
		return false
	}
	// Nothing that could be a record is ever passed over as a title.
	return !slices.ContainsFunc(top.rows[:top.header], func(r row) bool {
		if len(r.fields) != len(header) {
			return false
		}
		return top.matches == 1 || isValue(r.fields[0]) || 2*filled(r.fields) > len(header) && !top.rows[top.header].spaced
	})
}

// afterTitles returns the place of the first row that may be a header below
// titles, which are narrower than the table or mostly empty. It is 0 if there is none.
func (s shape) afterTitles() int {
	most := s.filledWidth()
	at := slices.IndexFunc(s.rows, func(r row) bool { return len(r.fields) >= s.width-1 && len(r.fields) > 1 && 2*filled(r.fields) > most })
	if at <= 0 || at == len(s.rows)-1 || slices.ContainsFunc(s.rows[at].fields, func(field string) bool { return isValue(field) && !isPeriod(field) }) {
		return 0
	}
	if slices.ContainsFunc(s.rows[:at], func(r row) bool { return len(r.fields) == s.width && isValue(r.fields[0]) }) {
		return 0
	}
	return at
}

// isSurelyHeader reports whether a row is set apart from the rows above, or differs from those below.
func (s shape) isSurelyHeader(at int) bool {
	return len(s.rows[at].fields) > 1 && (s.rows[at].spaced || s.hasWordOverValues(at))
}

// filledWidth returns the most fields that any row fills.
func (s shape) filledWidth() (most int) {
	for _, r := range s.rows {
		most = max(most, min(filled(r.fields), s.width))
	}
	return most
}

func filled(fields []string) (count int) {
	for _, field := range fields {
		if strings.TrimSpace(field) != "" {
			count++
		}
	}
	return count
}

// checkFirstRow fails unless a first row that has none of the table's names is surely a record.
func (d *detector) checkFirstRow(top shape) error {
	first := top.rows[0]
	if first.fields == nil {
		// Were it a header, passing it over as a bad row could put every value in the wrong column.
		if slices.ContainsFunc(strings.Split(d.sight(first).value, string(top.delimiter)), isValue) {
			return nil
		}
		return fmt.Errorf("%w; or say --header no if it is a record", d.malformed(first))
	}
	if values, periods := top.countPeriods(0); periods > 0 && periods == values && len(top.rows) > 2 {
		return ask(d.sight(first), "could be a record, or a header of years or dates", headerFlags)
	}
	typed, misfit := false, false
	for place, field := range first.fields[:min(len(first.fields), len(d.names))] {
		switch t := d.types[kernel.FoldName(d.names[place])]; {
		case isValue(field):
			return nil
		case isText(t) || field == "":
		case accepts(t, field, d.Options.Values):
			typed = true
		default:
			misfit = true
		}
	}
	lone := len(first.fields) == 1
	switch {
	case typed && !misfit:
		return nil
	case misfit || top.hasWordOverValues(0) || d.resemblesName(first.fields):
		return fmt.Errorf("%s looks like a header, but has none of the table's names (%.200s); "+
			"match them up with --rename, or with --fields and --header yes; or say --header no if it is a record, or --skip-lines if it is a title",
			d.sight(first), strings.Join(d.names, ", "))
	case top.recursBelow() || bytes.Contains(d.rest()[first.start:first.end], []byte(`\N`)) || filled(first.fields) < len(first.fields)-1:
		return nil
	case lone:
		d.note(d.sight(first), "is loaded as a row, because it is not the column's name")
		return nil
	}
	return ask(d.sight(first), "could be a record, or a header with none of the table's names", headerFlags)
}

func (d *detector) resemblesName(fields []string) bool {
	return slices.ContainsFunc(fields, func(field string) bool {
		return d.countNames(strings.Split(kernel.FoldName(field), "_")) > 0 || d.countNames([]string{strings.TrimSuffix(field, "s")}) > 0
	})
}

// recursBelow reports whether a field of the first row is found again in its column.
func (s shape) recursBelow() bool {
	for place, field := range s.rows[0].fields {
		if field != "" && slices.Contains(s.column(1, place), field) {
			return true
		}
	}
	return false
}

// column returns the values at one place in the rows from one on, less the nulls.
func (s shape) column(from, place int) (values []string) {
	for _, r := range s.rows[from:] {
		if place < len(r.fields) && !isNull(strings.TrimSpace(r.fields[place]), nil) {
			values = append(values, r.fields[place])
		}
	}
	return values
}

// hasWordOverValues reports whether a row has a word in a column that below it has none.
func (s shape) hasWordOverValues(at int) bool {
	for place, field := range s.rows[at].fields {
		if below := s.column(at+1, place); len(below) > 0 && !isNull(field, nil) && !isValue(field) && all(below, isValue) {
			return true
		}
	}
	return false
}

// countPeriods counts the fields of a row that are values, and those of them
// that are years or dates in a column that has no others.
func (s shape) countPeriods(at int) (values, periods int) {
	for place, field := range s.rows[at].fields {
		if isValue(field) {
			values++
		}
		if below := s.column(at+1, place); isPeriod(field) && len(below) > 0 && !slices.ContainsFunc(below, isPeriod) {
			periods++
		}
	}
	return values, periods
}

// guessHeader decides on a row with no table to compare it with.
func (d *detector) guessHeader(top shape, at int) (int, error) {
	if at > 0 && len(top.rows[0].fields) == top.width && !top.isSurelyHeader(at) {
		return 0, ask(d.sight(top.rows[0]), "could be a title or a record", headerFlags)
	}
	values, periods := top.countPeriods(at)
	switch words := top.hasWordOverValues(at); {
	case values == 0 && !words:
		d.note(d.sight(top.rows[at]), "is taken as the header; --header no loads it as a row")
		return at, nil
	case values == 0 || periods == values && (words || values > 1):
		return at, nil
	case words || periods == values:
		return 0, ask(d.sight(top.rows[at]), "could be a header or a record", headerFlags)
	}
	return -1, nil
}

func (d *detector) malformed(header row) error {
	_, _, err := convert.Fields(d.rest()[header.start:], d.Options)
	return fmt.Errorf("line %d: in what seems to be the header, %w", d.sight(header).line, err)
}

// takeNames sets the header. A field with no name is left so only if it is empty in every row.
func (d *detector) takeNames(header row, below []row) error {
	if header.fields == nil {
		return d.malformed(header)
	}
	names := header.fields
	width := usualWidth(below, len(names))
	for len(names) > width && strings.TrimSpace(names[len(names)-1]) == "" {
		names = names[:len(names)-1]
	}
	if width == len(names)+1 && isEmptyAt(below, width-1) {
		names = append(names, "")
	}
	for place := range names {
		if strings.TrimSpace(names[place]) == "" {
			if names[place] = ""; !isEmptyAt(below, place) {
				names[place] = placeName(place)
			}
		}
	}
	d.Options.Header, d.names = names, names
	if len(names) > 1 && all(names[1:], func(name string) bool { return strings.HasPrefix(name, " ") }) {
		d.note(d.sight(header), "has a space after each separator; in text columns such spaces are kept")
	}
	return nil
}

// findTrailing allows for a separator at the end of each record that has no header.
func (d *detector) findTrailing(width int, rows []row) {
	ends := width > 1 && isEmptyAt(rows, width-1)
	if d.names != nil {
		d.Options.Trailing = ends && width == len(d.names)+1
		return
	}
	// With no table, an empty last field is a column like any other.
	for place := range width {
		d.names = append(d.names, placeName(place))
	}
	d.Options.Header = d.names
}

func placeName(place int) string { return "column_" + strconv.Itoa(place+1) }

// usualWidth returns the number of fields that most rows have, or else fallback.
func usualWidth(rows []row, fallback int) int {
	counts := map[int]int{}
	for _, r := range rows {
		if counts[len(r.fields)]++; 2*counts[len(r.fields)] > len(rows) {
			return len(r.fields)
		}
	}
	return fallback
}

func isEmptyAt(rows []row, place int) bool {
	return all(rows, func(r row) bool { return place >= len(r.fields) || strings.TrimSpace(r.fields[place]) == "" })
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
