package kernel

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strings"

	"millrace/batch"
)

// interval reads the spellings that PostgreSQL writes, and takes them as it does:
//
//	1 year 2 mons -3 days +04:05:06.7
//	@ 1 year 2 mons 3 days 4 hours ago
//	+1-2 -3 +4:05:06
//	P1Y2M-3DT4H5M6.7S
//
// A number alone counts seconds.
type interval struct{ typ *batch.Type }

var (
	notAnInterval   = invalid("an interval such as 1 day 02:30:00 or P1DT2H30M")
	partOfMonth     = &Problem{Invalid, "is a number of years that is not whole months", "give the months or days"}
	uncertainMinus  = &Problem{Invalid, "does not say whether its minus sign covers the time", "give the time its own sign"}
	intervalTooLong = &Problem{Range, "is too long for an interval", "correct the value"}
)

func (k interval) parse(text []byte, _ Dialect, dst []byte) Note {
	r := intervalReader{rest: view(text)}
	switch {
	case k.typ.Special && isWord(text, "infinity", "+infinity"):
		putInterval(dst, math.MaxInt64, math.MaxInt32, math.MaxInt32)
		return Note{}
	case k.typ.Special && isWord(text, "-infinity"):
		putInterval(dst, math.MinInt64, math.MinInt32, math.MinInt32)
		return Note{}
	case r.skip("P"):
		r.readISO()
	case r.skip("-P"):
		r.readISO()
		r.negate()
	default:
		r.readWords()
	}
	if r.seen == 0 || r.rest != "" {
		r.fail(notAnInterval)
	}
	// The largest number of months is left out, as it marks the infinities.
	if max(r.days, -r.days) > math.MaxInt32 || max(r.months, -r.months) >= math.MaxInt32 {
		r.fail(intervalTooLong)
	}
	if r.problem != nil {
		return refuse(r.problem)
	}
	surplus := r.micros % int64(powersOfTen[6-k.typ.Scale])
	putInterval(dst, r.micros-surplus, r.days, r.months)
	return cutIf(r.finer || surplus != 0, Note{})
}

func putInterval(dst []byte, micros, days, months int64) {
	binary.LittleEndian.PutUint64(dst, uint64(micros))
	binary.LittleEndian.PutUint32(dst[8:], uint32(days))
	binary.LittleEndian.PutUint32(dst[12:], uint32(months))
}

// A timeUnit is an index into timeUnits.
type timeUnit uint8

const (
	unitSecond timeUnit = iota
	unitMinute
	unitHour
	unitDay
	unitWeek
	unitMonth
	unitYear
)

// Each unit is a number of only one of an interval's three parts.
var timeUnits = [...]struct {
	names                []string
	micros, days, months uint64
}{
	unitSecond: {names: []string{"s", "sec", "secs", "second", "seconds"}, micros: 1e6},
	unitMinute: {names: []string{"m", "min", "mins", "minute", "minutes"}, micros: 60e6},
	unitHour:   {names: []string{"h", "hr", "hrs", "hour", "hours"}, micros: 3600e6},
	unitDay:    {names: []string{"d", "day", "days"}, days: 1},
	unitWeek:   {names: []string{"w", "week", "weeks"}, days: 7},
	unitMonth:  {names: []string{"mon", "mons", "month", "months"}, months: 1},
	unitYear:   {names: []string{"y", "yr", "yrs", "year", "years"}, months: 12},
	{names: []string{"us", "usec", "usecs", "microsecond", "microseconds"}, micros: 1},
	{names: []string{"ms", "msec", "msecs", "millisecond", "milliseconds"}, micros: 1e3},
	{names: []string{"decade", "decades"}, months: 120},
	{names: []string{"century", "centuries"}, months: 1200},
	{names: []string{"millennium", "millennia"}, months: 12000},
}

// An amount is a number of some unit.
type amount struct {
	negative, signed, pointed bool
	whole                     uint64
	fraction                  uint64 // in parts of wholeFraction
}

const wholeFraction = 1e18

// An intervalReader sums the parts of one interval. It keeps its first problem.
type intervalReader struct {
	rest                 string
	micros, days, months int64
	seen                 uint16 // a bit for each timeUnit
	finer                bool   // there are digits beyond microseconds
	problem              *Problem
}

func (r *intervalReader) fail(problem *Problem) {
	if r.problem == nil {
		r.problem = problem
	}
}

func (r *intervalReader) skip(prefix string) (found bool) {
	r.rest, found = strings.CutPrefix(r.rest, prefix)
	return found
}

func (r *intervalReader) skipBlanks() { r.rest = strings.TrimLeft(r.rest, " \t,") }

func (r *intervalReader) readISO() {
	letters, units := "YMWD", []timeUnit{unitYear, unitMonth, unitWeek, unitDay}
	for r.rest != "" && r.problem == nil {
		if letters == "YMWD" && r.skip("T") {
			letters, units = "HMS", []timeUnit{unitHour, unitMinute, unitSecond}
		}
		n := r.amount()
		at := strings.IndexAny(letters, r.rest[:min(1, len(r.rest))])
		if at < 0 {
			r.fail(notAnInterval)
			return
		}
		r.rest = r.rest[1:]
		r.add(n, units[at])
	}
}

func (r *intervalReader) readWords() {
	r.skip("@")
	for r.skipBlanks(); r.rest != "" && r.problem == nil; r.skipBlanks() {
		if strings.EqualFold(r.rest, "ago") {
			r.rest = ""
			r.negate()
			return
		}
		switch n := r.amount(); {
		case r.skip(":"):
			r.readClock(n)
		case !n.pointed && r.skip("-"):
			months := r.part(n, 12)
			if months.pointed || strings.HasPrefix(r.rest, "-") { // a date is no interval
				r.fail(notAnInterval)
			}
			r.add(n, unitYear)
			r.add(months, unitMonth)
		default:
			r.skipBlanks()
			r.add(n, r.unitOf(n))
		}
	}
}

// unitOf reads the unit after an amount. With none, it is seconds at the end and
// days before a time.
func (r *intervalReader) unitOf(n amount) timeUnit {
	end := 0
	for end < len(r.rest) && r.rest[end]|0x20 >= 'a' && r.rest[end]|0x20 <= 'z' {
		end++
	}
	word := r.rest[:end]
	r.rest = r.rest[end:]
	for unit := range timeUnits {
		for _, name := range timeUnits[unit].names {
			if len(word) == len(name) && strings.EqualFold(word, name) {
				return timeUnit(unit)
			}
		}
	}
	switch {
	case word == "" && r.rest == "":
		return unitSecond
	case word != "" || !strings.HasPrefix(strings.TrimLeft(r.rest, "+-0123456789"), ":"):
		r.fail(notAnInterval)
	case n.negative && r.rest[0] != '+' && r.rest[0] != '-':
		r.fail(uncertainMinus) // it does in standard SQL, and does not in PostgreSQL
	}
	return unitDay
}

// readClock reads the rest of h:m, h:m:s or m:s.fraction.
func (r *intervalReader) readClock(first amount) {
	parts := [3]amount{first, r.part(first, 60)}
	if parts[1].pointed && first.whole < 60 {
		parts = [3]amount{{}, first, parts[1]}
	} else if r.skip(":") {
		parts[2] = r.part(first, 60)
	}
	if parts[0].pointed || parts[1].pointed {
		r.fail(notAnInterval)
	}
	r.add(parts[0], unitHour)
	r.add(parts[1], unitMinute)
	r.add(parts[2], unitSecond)
}

// part reads an amount below a limit, which shares the sign of the first.
func (r *intervalReader) part(first amount, limit uint64) amount {
	n := r.amount()
	if n.signed || n.whole >= limit {
		r.fail(notAnInterval)
	}
	n.negative = first.negative
	return n
}

func (r *intervalReader) amount() (n amount) {
	n.negative = r.skip("-")
	n.signed = n.negative || r.skip("+")
	whole, fraction := r.digits(), ""
	if n.pointed = r.skip("."); n.pointed {
		fraction = r.digits()
	}
	if whole == "" && fraction == "" {
		r.fail(notAnInterval)
	}
	for _, digit := range whole {
		if n.whole > math.MaxInt64/10 {
			r.fail(intervalTooLong)
		}
		n.whole = 10*n.whole + uint64(digit-'0')
	}
	place := uint64(wholeFraction)
	for _, digit := range fraction {
		place /= 10
		n.fraction += place * uint64(digit-'0')
		r.finer = r.finer || place == 0 && digit != '0'
	}
	return n
}

func (r *intervalReader) digits() string {
	before := r.rest
	r.rest = strings.TrimLeft(before, "0123456789")
	return before[:len(before)-len(r.rest)]
}

// add takes an amount in. A fraction of a month counts 30 days, and of a day 24 hours.
func (r *intervalReader) add(n amount, unit timeUnit) {
	if r.seen&(1<<unit) != 0 {
		r.fail(notAnInterval)
	}
	r.seen |= 1 << unit
	months, days, micros := timeUnits[unit].months, timeUnits[unit].days, timeUnits[unit].micros
	if months > 0 {
		if n, days = r.addTo(&r.months, n, months), 30; months > 1 && n.fraction != 0 {
			r.fail(partOfMonth)
		}
	}
	if days > 0 {
		n, micros = r.addTo(&r.days, n, days), secondsPerDay*1e6
	}
	if r.addTo(&r.micros, n, micros).fraction != 0 {
		r.finer = true
	}
}

// addTo adds the whole part of n times factor to a sum, and returns the rest.
func (r *intervalReader) addTo(sum *int64, n amount, factor uint64) amount {
	high, low := bits.Mul64(n.fraction, factor)
	carried, fraction := bits.Div64(high, low, wholeFraction)
	overflow, whole := bits.Mul64(n.whole, factor)
	whole, carry := bits.Add64(whole, carried, 0)
	term := int64(whole)
	if n.negative {
		term = -term
	}
	if overflow|carry|whole>>63 != 0 || term > 0 && *sum > math.MaxInt64-term || term < 0 && *sum < -math.MaxInt64-term {
		r.fail(intervalTooLong)
	}
	*sum += term
	return amount{negative: n.negative, fraction: fraction}
}

func (r *intervalReader) negate() { r.micros, r.days, r.months = -r.micros, -r.days, -r.months }
