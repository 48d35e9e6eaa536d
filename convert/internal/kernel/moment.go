package kernel

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"millrace/batch"
	"millrace/convert/internal/scan"
)

// A Moment is a date, with or without a time of day, as it was written.
type Moment struct {
	// Seconds counts from 1970 on the writer's wall clock, which is Offset
	// seconds ahead of UTC if HasOffset.
	Seconds, Nanos, Offset int64
	HasTime, HasOffset     bool
	// Finer says that there were digits below a nanosecond.
	Finer bool
}

const maxOffsetHours = 15

var (
	notADate      = &Problem{Invalid, "is not a date or time", "write it as 2024-06-15 or 2024-06-15 10:30:00"}
	impossible    = &Problem{Invalid, "is not in the calendar", "correct the value"}
	ambiguousDate = &Problem{Ambiguous, "could have its day or its month first", "say which with --date-order, or date_order in a config"}
	shortYear     = &Problem{Ambiguous, "does not give its year in four digits", "write the whole year, or give --first-year, and --date-order if the month is a number"}
	namedZone     = &Problem{Ambiguous, "ends in something other than an offset, UTC or GMT", "write an offset such as +02:00, or leave the zone out and name it in the options"}
)

// ReadMoment is the one careful reader of dates and times.
func ReadMoment(text []byte, spellings *Spellings) (m Moment, problem *Problem) {
	c := cursor{text: text}
	if c.weekday() {
		c.yearFirst()
	}
	year, month, day, problem := c.date(spellings)
	if problem != nil {
		return m, problem
	}
	c.skipAny(" ,T_t:") // web servers' logs have the colon
	if c.atDigit() {
		if m.HasTime = true; !c.clock(&m, 2) || m.Seconds > secondsPerDay || m.Seconds == secondsPerDay && m.Nanos > 0 {
			return m, notADate
		}
		if !c.offset(&m) {
			return m, notADate
		}
	}
	if year == 0 {
		return m, impossible // a placeholder, which would be stored as 1 BC
	}
	if c.skipAny(" "); c.word("bc") {
		year = 1 - year
	}
	if !c.atEnd() {
		if m.HasTime {
			return m, namedZone
		}
		return m, notADate
	}
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if int(date.Month()) != month || date.Day() != day {
		return m, impossible
	}
	m.Seconds += date.Unix()
	return m, nil
}

// A cursor reads text from the left.
type cursor struct {
	text []byte
	at   int
}

func (c *cursor) peek() byte    { return scan.At(c.text, c.at) }
func (c *cursor) atEnd() bool   { return c.at == len(c.text) }
func (c *cursor) atDigit() bool { return c.peek()-'0' < 10 }

func (c *cursor) skip(b byte) bool {
	found := !c.atEnd() && c.peek() == b
	c.at += int(oneIf(found))
	return found
}

func (c *cursor) skipAny(set string) {
	for !c.atEnd() && strings.IndexByte(set, c.peek()) >= 0 {
		c.at++
	}
}

// number reads up to most digits, and returns their value and count.
func (c *cursor) number(most int) (n, digits int) {
	for ; digits < most && c.atDigit(); digits++ {
		n = 10*n + int(c.peek()-'0')
		c.at++
	}
	return n, digits
}

func (c *cursor) letters() []byte {
	end := c.at
	for (scan.At(c.text, end)|0x20)-'a' < 26 {
		end++
	}
	return c.text[c.at:end]
}

// word passes over the next word if it is one of words.
func (c *cursor) word(words ...string) bool {
	letters := c.letters()
	found := isWord(letters, words...)
	if found {
		c.at += len(letters)
	}
	return found
}

// name passes over an English name or its first three or more letters.
func (c *cursor) name(name string) bool {
	size := len(c.letters())
	return size >= 3 && size <= len(name) && c.word(name[:size])
}

func (c *cursor) weekday() bool {
	for day := time.Sunday; day <= time.Saturday && !c.atDigit(); day++ {
		if c.name(day.String()) {
			c.skipAny(",. ")
			return true
		}
	}
	return false
}

// yearFirst moves the year of "Jun 15 10:30:00 UTC 2024", as C and Java print it, before the month.
func (c *cursor) yearFirst() {
	year := len(c.text) - len("2024")
	if !c.atDigit() && year > c.at && c.text[year-1] == ' ' && scan.SkipDigits(c.text, year) == len(c.text) && bytes.IndexByte(c.text, ':') >= 0 {
		c.text, c.at = slices.Concat(c.text[year:], []byte(" "), c.text[c.at:year-1]), 0
	}
}

// A datePart is a number of so many digits, or a month's name if it has none.
type datePart struct{ value, digits int }

func (c *cursor) datePart() (part datePart, ok bool) {
	if c.atDigit() {
		part.value, part.digits = c.number(7)
		c.word("st", "nd", "rd", "th")
		return part, true
	}
	for month := time.January; month <= time.December; month++ {
		if c.name(month.String()) {
			return datePart{value: int(month)}, true
		}
	}
	return part, false
}

func (c *cursor) date(spellings *Spellings) (year, month, day int, problem *Problem) {
	if digits := scan.SkipDigits(c.text, c.at) - c.at; digits == 8 || digits == 14 {
		year, _ = c.number(4)
		month, _ = c.number(2)
		day, _ = c.number(2)
		return year, month, day, nil
	}
	var parts [3]datePart
	var dotted bool
	for i := range parts {
		if i > 0 {
			dotted = c.peek() == '.'
			c.skipAny("-/., ")
		}
		var ok bool
		if parts[i], ok = c.datePart(); !ok {
			return 0, 0, 0, notADate
		}
	}
	if c.atDigit() {
		return 0, 0, 0, notADate
	}
	// 24/01/15 could also start with its year, so nothing short of the user settles it.
	if year := &parts[2]; year.digits == 2 && parts[0].digits < 4 && spellings.FirstYear != 0 &&
		(spellings.DateOrder != 0 || parts[0].digits == 0 || parts[1].digits == 0) {
		*year = datePart{spellings.FirstYear + (year.value+100-spellings.FirstYear%100)%100, 4}
	}
	return arrange(parts, spellings.DateOrder, dotted)
}

// arrange tells which part of a date is which.
func arrange(parts [3]datePart, order DateOrder, dotted bool) (year, month, day int, problem *Problem) {
	a, b, last := parts[0], parts[1], parts[2]
	switch {
	case last.digits == 0 || a.digits+b.digits == 0:
		return 0, 0, 0, notADate
	case a.digits >= 4 && (b.digits > 2 || last.digits > 2), a.digits == 3 || b.digits > 2:
		return 0, 0, 0, notADate
	case a.digits >= 4:
		return a.value, b.value, last.value, nil
	case last.digits < 4:
		return 0, 0, 0, shortYear
	case a.digits == 0:
		order = MonthFirst
	case b.digits == 0:
		order = DayFirst
	case order != 0:
	case dotted || a.value > 12 || a.value == b.value: // nobody writes the month first with dots
		order = DayFirst
	case b.value <= 12:
		return 0, 0, 0, ambiguousDate
	}
	if order == DayFirst {
		a, b = b, a
	}
	return last.value, a.value, b.value, nil
}

// clock reads a time such as 9:30, 09:30:15.25, 093015 or 9:30 PM.
func (c *cursor) clock(m *Moment, hourDigits int) bool {
	digits := scan.SkipDigits(c.text, c.at) - c.at
	compact := hourDigits == 2 && (digits == 4 || digits == 6)
	hour, _ := c.number(hourDigits)
	var units [2]int // minutes and seconds
	count := 0
	for ; count < len(units) && (compact && c.atDigit() || !compact && c.skip(':')); count++ {
		if units[count], digits = c.number(2); digits != 2 || units[count] > 59 {
			return false
		}
	}
	if count == 2 && (c.skip('.') || c.skip(',')) && !c.fraction(m) {
		return false
	}
	if rest, ok := bytes.CutPrefix(c.text[c.at:], []byte("\u202f")); ok {
		c.at = len(c.text) - len(rest)
	}
	c.skipAny(" ")
	if afternoon := c.word("pm"); afternoon || c.word("am") {
		if hour < 1 || hour > 12 {
			return false
		}
		hour = hour%12 + 12*int(oneIf(afternoon))
	} else if count == 0 {
		return false
	}
	m.Seconds = int64(hour*3600 + units[0]*60 + units[1])
	return true
}

func (c *cursor) fraction(m *Moment) bool {
	nanos, digits := c.number(9)
	m.Nanos = int64(nanos) * int64(powersOfTen[9-digits])
	for ; c.atDigit(); c.at++ {
		m.Finer = m.Finer || c.peek() != '0'
	}
	return digits > 0
}

// offset reads Z, UTC, +02, +0200, +02:00, -04:56:02 or GMT+2, if one is there.
func (c *cursor) offset(m *Moment) bool {
	c.skipAny(" ")
	m.HasOffset = c.word("z", "utc", "gmt")
	negative := c.skip('-')
	if !negative && !c.skip('+') {
		return true
	}
	hours, digits := c.number(2)
	if digits == 0 || hours > maxOffsetHours {
		return false
	}
	m.HasOffset, m.Offset = true, int64(hours)*3600
	for unit := int64(60); unit > 0 && (c.skip(':') || c.atDigit()); unit /= 60 {
		n, digits := c.number(2)
		if digits != 2 || n > 59 {
			return false
		}
		m.Offset += int64(n) * unit
	}
	if negative {
		m.Offset = -m.Offset
	}
	c.skipAny(" ")
	c.word("utc", "gmt") // as Go prints a time
	return true
}

// timeOfDay parses Time columns, which in ClickHouse also hold durations.
type timeOfDay struct{ typ *batch.Type }

func (k timeOfDay) parse(text []byte, _ Dialect, dst []byte) Note {
	negative, text := cutSign(text)
	c := cursor{text: text}
	var m Moment
	if !c.atDigit() || !c.clock(&m, 3) || !c.atEnd() {
		return refuse(&Problem{Invalid, "is not a time", "write it as 10:30:00"})
	}
	return cutIf(m.Finer, PutTime(dst, negative, m.Seconds, m.Nanos, k.typ))
}

// PutTime stores a length of time in a Time column.
func PutTime(dst []byte, negative bool, seconds, nanos int64, t *batch.Type) Note {
	perSecond, perTick := int64(powersOfTen[t.Scale]), int64(powersOfTen[9-t.Scale])
	ticks := seconds*perSecond + nanos/perTick
	if negative {
		ticks = -ticks
	}
	if seconds > t.Max/perSecond || ticks < t.Min || ticks > t.Max {
		asDuration := func(ticks int64) string { return (time.Duration(ticks/perSecond) * time.Second).String() }
		return refuse(outOfRange(t, asDuration(t.Min)+" to "+asDuration(t.Max)))
	}
	putInt(dst, ticks)
	return cutIf(nanos%perTick != 0, Note{})
}
