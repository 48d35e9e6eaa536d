package sniff

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

// glance is how many rows are read when nothing in them raises a question.
const glance = 4

// A vote gathers the values that bear on a choice between two readings.
type vote struct {
	// only has the first value that has just that reading, and counts how many do.
	only   [2]sighting
	counts [2]int
	// either is the first value that has both, with different results.
	either sighting
}

func (v *vote) add(other vote) {
	for i := range v.only {
		v.only[i], v.counts[i] = cmp.Or(v.only[i], other.only[i]), v.counts[i]+other.counts[i]
	}
	v.either = cmp.Or(v.either, other.either)
}

func (v *vote) cast(first, second bool, s stretch, at int, value []byte) {
	switch {
	case first && second:
		v.either.see(s, at, value)
	case first:
		v.only[0].see(s, at, value)
		v.counts[0]++
	case second:
		v.only[1].see(s, at, value)
		v.counts[1]++
	}
}

func (v vote) isDecided() bool { return v.counts != [2]int{} }

// A witness is a column whose values may show how the file spells numbers or dates.
type witness struct {
	numeric, integer, dated bool
	// untyped says that there is no table, so that one odd value makes the column text.
	untyped bool
	// marks votes for a decimal point or comma, and orders for the day or month first.
	marks, orders vote
	// pointed is a value such as 1.234 in a file where the point is the usual
	// decimal mark, and grouped one such as 1.234,5.
	pointed, grouped sighting
	// seen says that it has had a value, and ordered that a date had numbers for both day and month.
	seen, ordered bool
}

func (d *detector) newWitness(name string) *witness {
	if d.table.schema == nil {
		return &witness{numeric: d.Options.Format != convert.JSON, dated: true, untyped: true}
	}
	w := &witness{}
	if t := d.types[kernel.FoldName(name)]; t != nil {
		w.integer = t.Kind == batch.Int || t.Kind == batch.UInt
		w.numeric = d.Options.Format != convert.JSON && (w.integer || t.Kind == batch.Float || t.Kind == batch.Decimal || t.Kind == batch.Numeric)
		w.dated = t.Kind == batch.Date || t.Kind == batch.Timestamp
	}
	return w
}

// A survey reads a file's values until its spellings are settled.
type survey struct {
	*detector
	witnesses []*witness
	// wantsMark and wantsOrder say that the user has left these open.
	wantsMark, wantsOrder bool
	// semicolons says that the separator is the one used where the comma is the decimal mark.
	semicolons bool
	// slashes says that the head has a slash, without which a date is seldom in doubt.
	slashes bool
}

func (d *detector) findSpellings() error {
	given := d.Options.Values
	v := &survey{
		detector: d, semicolons: d.Options.Delimiter == ';', slashes: bytes.IndexByte(d.rest(), '/') >= 0,
		wantsMark: !given.DecimalComma && !given.Grouped, wantsOrder: given.DateOrder == 0,
	}
	visit := v.visitRows
	if d.Options.Format == convert.JSON {
		visit = v.objectVisitor()
	}
	for _, name := range d.names {
		v.witnesses = append(v.witnesses, d.newWitness(name))
	}
	if err := d.file.sample(d.Layout, visit); err != nil {
		return err
	}
	marks, orders := v.tally()
	if err := v.settleMark(marks); err != nil {
		return err
	}
	return v.settleOrder(orders)
}

func (v *survey) visitRows(s stretch) (used int, enough bool) {
	rows, commas := 0, v.wantsMark && hasCommaInNumber(s.text, v.Options.Delimiter)
	used = eachRow(s, v.Options, len(v.names), func(at int, fields []string) bool {
		for place, w := range v.witnesses {
			if w.numeric || w.dated {
				v.hear(w, s, at, strings.TrimSpace(fields[place]))
			}
		}
		rows++
		return rows%glance != 0 || commas || v.isOpen(s.offset)
	})
	return used, !v.isOpen(s.offset)
}

func (v *survey) objectVisitor() visitor {
	byName := map[string]*witness{}
	dated := v.table.schema == nil
	for _, t := range v.types {
		dated = dated || t != nil && (t.Kind == batch.Date || t.Kind == batch.Timestamp)
	}
	return func(s stretch) (used int, enough bool) {
		if !dated || !v.wantsOrder {
			return 0, true
		}
		rows := 0
		used = eachObject(s, func(at int, object []byte) bool {
			eachMember(object, func(name, value []byte) {
				w := byName[string(name)]
				if w == nil && len(byName) < convert.MaxFields {
					w = v.newWitness(string(name))
					byName[string(name)], v.witnesses = w, append(v.witnesses, w)
				}
				if w != nil && w.dated && value[0] != 'n' {
					v.hear(w, s, at, string(bytes.Trim(bytes.ReplaceAll(value, []byte(`\/`), []byte("/")), `" `)))
				}
			})
			rows++
			return rows%glance != 0 || v.isOpen(s.offset)
		})
		return used, rows > 0 && !v.isOpen(s.offset)
	}
}

// hasCommaInNumber reports whether some field might be a number with a comma in it.
// It runs on the whole head of every file, so it must cost far less than decoding does.
func hasCommaInNumber(text []byte, delimiter byte) bool {
	wanted := byte(',')
	if delimiter == ',' {
		wanted = '"'
	}
	for at := 0; ; at++ {
		skipped := bytes.IndexByte(text[at:], wanted)
		if skipped < 0 {
			return false
		}
		if at += skipped; wanted == '"' {
			for at++; at < len(text) && startsNumber[text[at]]; {
				at++
			}
			if at == len(text) {
				return false
			}
			if text[at] != ',' {
				continue
			}
		}
		if scan.At(text, at-1)-'0' < 10 && scan.At(text, at+1)-'0' < 10 {
			return true
		}
	}
}

// startsNumber marks the bytes that can come before a number's first comma.
var startsNumber = func() (set [256]bool) {
	for _, b := range []byte("0123456789-+. ") {
		set[b] = true
	}
	return set
}()

// isOpen reports whether reading on could change the outcome. A doubt that would
// end in an error is pursued through the whole file.
func (v *survey) isOpen(offset int64) bool {
	marks, orders := v.tally()
	if marks.either.seen() && !marks.isDecided() || orders.either.seen() && !orders.isDecided() {
		return true
	}
	return slices.ContainsFunc(v.witnesses, func(w *witness) bool {
		// The head may yet show a first date, or one in the other order.
		if w.dated && v.wantsOrder && (w.ordered && !orders.isDecided() || offset == 0 && (!w.seen && v.slashes || w.orders.isDecided())) {
			return true
		}
		return w.numeric && !w.integer && v.wantsMark && (v.semicolons || w.pointed.seen()) && offset < closeReading && !marks.isDecided()
	})
}

func (v *survey) tally() (marks, orders vote) {
	for _, w := range v.witnesses {
		if w.numeric {
			marks.add(w.marks)
		}
		if w.dated {
			orders.add(w.orders)
		}
	}
	return marks, orders
}

func (v *survey) hear(w *witness, s stretch, at int, field string) {
	if isNull(field, v.Options.Values.Nulls) {
		return
	}
	w.seen = true
	if w.numeric {
		isNumber := !v.wantsMark || v.hearNumber(w, s, at, field)
		w.numeric = isNumber || !w.untyped
	}
	if w.dated {
		isMoment := !v.wantsOrder || hearDate(w, s, at, []byte(field))
		w.dated = isMoment || !w.untyped
	}
}

func (v *survey) hearNumber(w *witness, s stretch, at int, field string) bool {
	if isDigits(strings.TrimPrefix(field, "-")) {
		return true
	}
	text := []byte(field)
	// The usual number needs no close reading: only a group of three digits could follow a point that is no decimal mark.
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(field, "-"), ".")
	if !w.integer && whole != "" && fraction != "" && len(fraction) != 3 && isDigits(whole) && isDigits(fraction) {
		w.marks.cast(true, false, s, at, text)
		return true
	}
	a, point := kernel.ReadNumeral(text, &withPoint)
	b, comma := kernel.ReadNumeral(text, &withComma)
	switch {
	case point && comma && !strings.ContainsAny(field, ".,"):
		return true
	case w.integer && point && comma && !v.semicolons && strings.Contains(field, ","):
		comma = false // an integer column says that 1,234 has no fraction
	case w.integer && (!point || !comma):
		// A fraction there is a bad value, and proves nothing.
		point, comma = point && a.Integer, comma && b.Integer
	}
	switch hasPoint := strings.Contains(field, "."); {
	case point && comma && hasPoint && !v.semicolons:
		w.pointed.see(s, at, text)
		return true
	case comma && !point && hasPoint:
		w.grouped.see(s, at, text)
	}
	w.marks.cast(point, comma, s, at, text)
	return point || comma
}

func hearDate(w *witness, s stretch, at int, text []byte) bool {
	a, problemA := kernel.ReadMoment(text, &dayFirst)
	if problemA == nil && scan.SkipDigits(text, 0) >= 4 {
		return true
	}
	b, problemB := kernel.ReadMoment(text, &monthFirst)
	w.ordered = w.ordered || text[0]-'0' < 10 && !bytes.ContainsFunc(text[:min(len(text), 6)], unicode.IsLetter) && problemA == nil
	if problemA != nil || problemB != nil {
		w.orders.cast(problemA == nil, problemB == nil, s, at, text)
	} else if _, problem := kernel.ReadMoment(text, &convert.Values{}); a != b {
		w.orders.cast(true, problem != nil, s, at, text)
	}
	return problemA == nil || problemB == nil
}

func (v *survey) settleMark(marks vote) error {
	values := &v.Options.Values
	switch {
	case !v.wantsMark:
	case marks.isDecided():
		values.DecimalComma = marks.counts[1] > marks.counts[0]
		// If the file is at odds with itself, a value with the other mark is
		// rejected, and never read as having groups.
		values.Grouped = marks.counts[0] == 0 || marks.counts[1] == 0
		if pointed, grouped := v.pointsAmongCommas(); values.DecimalComma && pointed.seen() && !grouped.seen() {
			return ask(pointed, fmt.Sprintf("could have a decimal point or, as the file also has %.32q, grouped digits", marks.only[1].value), markFlags)
		}
		if !values.Grouped && marks.either.seen() {
			doubt := fmt.Sprintf("can be read two ways, as the file has both %.32q and %.32q", marks.only[0].value, marks.only[1].value)
			return ask(marks.either, doubt, markFlags)
		}
	case marks.either.seen():
		return ask(marks.either, "could have a decimal mark or grouped digits", markFlags)
	default:
		values.UnsureMark = v.semicolons
	}
	return nil
}

func (v *survey) pointsAmongCommas() (pointed, grouped sighting) {
	for _, w := range v.witnesses {
		if w.numeric {
			pointed, grouped = cmp.Or(pointed, w.pointed), cmp.Or(grouped, w.grouped)
		}
	}
	return pointed, grouped
}

const (
	markFlags  = "--decimal-mark point or --decimal-mark comma"
	orderFlags = "--date-order dmy or --date-order mdy"
)

func (v *survey) settleOrder(orders vote) error {
	switch dmy, mdy := orders.only[0], orders.only[1]; {
	case dmy.seen() && mdy.seen():
		return ask(dmy, fmt.Sprintf("has its day first, but %s has its month first", mdy), orderFlags)
	case dmy.seen():
		v.Options.Values.DateOrder = convert.DayFirst
	case mdy.seen():
		v.Options.Values.DateOrder = convert.MonthFirst
	case orders.either.seen():
		return ask(orders.either, "could have its day or its month first", orderFlags)
	}
	return nil
}
