package kernel

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"time"

	"millrace/batch"
	"millrace/convert/internal/scan"
)

const secondsPerDay = 24 * 60 * 60

// A Clock stores points in time in a Date or Timestamp column.
type Clock struct {
	typ        *batch.Type
	spellings  *Spellings
	numbers    numberReader
	zone       *zone // nil if local times are stored as they stand
	outOfRange *Problem
}

// NewClock returns the clock of a Date or Timestamp type.
func NewClock(t *batch.Type, spellings *Spellings) *Clock {
	k := &Clock{typ: t, spellings: spellings, numbers: numberReader{spellings: spellings}}
	k.outOfRange = outOfRange(t, k.format(t.Min)+" to "+k.format(t.Max))
	if t.Kind == batch.Timestamp && t.Zone != nil {
		k.zone = newZone(cmp.Or(spellings.Zone, t.Zone))
	}
	return k
}

func (k *Clock) format(stored int64) string {
	if k.typ.Kind == batch.Date {
		return time.Unix(stored*secondsPerDay, 0).UTC().Format(time.DateOnly)
	}
	return time.Unix(stored/int64(powersOfTen[k.typ.Scale]), 0).UTC().Format(time.DateTime)
}

var (
	hasTime      = &Problem{Invalid, "has a time of day, which a date cannot hold", "remove the time, or make the column a timestamp"}
	unknownEpoch = &Problem{Ambiguous, "is a number that is no time from 1980 to 2200 in s, ms, µs or ns", "if it counts from 1970, name its unit with --epoch-unit, or epoch_unit in a config; if it is a spreadsheet's day number, save it as a date"}
)

// PutInstant stores the time that is seconds and nanos after the start of 1970 in UTC.
func (k *Clock) PutInstant(dst []byte, seconds, nanos int64) Note {
	var note Note
	stored := seconds / secondsPerDay
	if k.typ.Kind == batch.Timestamp {
		perSecond, perTick := int64(powersOfTen[k.typ.Scale]), int64(powersOfTen[9-k.typ.Scale])
		ticks := nanos / perTick
		if seconds > (math.MaxInt64-ticks)/perSecond || seconds < math.MinInt64/perSecond {
			return refuse(k.outOfRange)
		}
		if stored = seconds*perSecond + ticks; ticks*perTick != nanos {
			note.Kind = Cut
		}
	} else if seconds%secondsPerDay != 0 || nanos != 0 {
		return refuse(hasTime)
	}
	if stored < k.typ.Min || stored > k.typ.Max {
		return refuse(k.outOfRange)
	}
	putInt(dst, stored)
	return note
}

// Shifts reports whether PutLocal differs from PutInstant.
func (k *Clock) Shifts() bool { return k.zone != nil }

// PutLocal is PutInstant for a time that was read off a wall clock.
func (k *Clock) PutLocal(dst []byte, seconds, nanos int64) Note {
	if k.zone == nil {
		return k.PutInstant(dst, seconds, nanos)
	}
	seconds, readings := k.zone.instant(seconds)
	if readings == 0 {
		what := fmt.Sprintf("never happened in %s, whose clocks skipped it", k.zone.location)
		return refuse(&Problem{Invalid, what, "add its offset, or name the right time zone"})
	}
	note := k.PutInstant(dst, seconds, nanos)
	if readings > 1 && note.Kind != IsBad {
		note.Kind = Repeated
	}
	return note
}

func (k *Clock) parse(text []byte, dialect Dialect, dst []byte) Note {
	if !k.isCompactDate(text) {
		if n, ok := k.numbers.read(text, dialect); ok {
			return k.putEpoch(dst, n)
		}
	}
	if negative, word := cutSign(text); k.typ.Special && isWord(word, "infinity") {
		putInt(dst, int64(1)<<(8*len(dst)-1)-1+int64(oneIf(negative)))
		return Note{}
	}
	moment, problem := ReadMoment(text, k.spellings)
	switch {
	case problem != nil:
		return refuse(problem)
	case moment.HasOffset && k.typ.Kind == batch.Timestamp:
		return cutIf(moment.Finer, k.PutInstant(dst, moment.Seconds-moment.Offset, moment.Nanos))
	}
	return cutIf(moment.Finer, k.PutLocal(dst, moment.Seconds, moment.Nanos))
}

// isCompactDate reports whether text has the length of 20240615 or 20240615103000.
// No epoch number from 1980 to 2200 has.
func (k *Clock) isCompactDate(text []byte) bool {
	return k.spellings.EpochUnit == 0 && (len(text) == 8 || len(text) == 14) && scan.SkipDigits(text, 0) == len(text)
}

// cutIf allows for digits that were finer than a nanosecond.
func cutIf(finer bool, note Note) Note {
	if finer && note.Kind == None {
		note.Kind = Cut
	}
	return note
}

// FirstEpoch and EndEpoch bound the times from which an epoch number's unit is told: 1980 to 2200.
const (
	FirstEpoch = 315532800
	EndEpoch   = 7289654400
)

func (k *Clock) putEpoch(dst []byte, n number) Note {
	unit := k.spellings.EpochUnit
	if unit == 0 {
		// The ranges of the units do not overlap, so the length tells the unit.
		switch length := len(n.digits) + n.exponent; {
		case length <= 10:
			unit = time.Second
		case length <= 13:
			unit = time.Millisecond
		case length <= 16:
			unit = time.Microsecond
		default:
			unit = time.Nanosecond
		}
	}
	seconds, nanos, finer, fits := n.duration(unit)
	if k.spellings.EpochUnit == 0 && len(n.digits) > 0 && (!fits || seconds < FirstEpoch || seconds >= EndEpoch) {
		return refuse(unknownEpoch)
	}
	if !fits {
		return refuse(k.outOfRange)
	}
	return cutIf(finer, k.PutInstant(dst, seconds, nanos))
}

// duration returns that many units as seconds and nanoseconds, rounded down.
func (n number) duration(unit time.Duration) (seconds, nanos int64, finer, fits bool) {
	factor, scale := uint64(unit), 0
	for ; factor%10 == 0; factor /= 10 {
		scale++
	}
	magnitude, exact, fits := n.scaled(scale)
	if _, _, roundedUp, _ := n.split(scale); roundedUp && fits && magnitude[0] > 0 {
		magnitude[0]--
	}
	if !fits || !magnitude.mulAdd(factor, 0) || magnitude[2]|magnitude[3] != 0 || magnitude[1] >= 1e8 {
		return 0, 0, false, false
	}
	quotient, remainder := bits.Div64(magnitude[1], magnitude[0], 1e9)
	seconds, nanos = int64(quotient), int64(remainder)
	if n.negative {
		if seconds = -seconds; nanos > 0 {
			seconds, nanos = seconds-1, 1e9-nanos
		}
	}
	return seconds, nanos, !exact, true
}

// A zone turns wall-clock times into instants.
type zone struct {
	location *time.Location
	// days remembers the offset of days, by their low bits, around which it holds steady.
	days [4096]struct{ day, offset int32 }
}

// newZone returns nil for UTC.
func newZone(location *time.Location) *zone {
	first := time.Date(1, 1, 2, 0, 0, 0, 0, time.UTC).In(location)
	_, offset := first.Zone()
	if _, end := first.ZoneBounds(); offset == 0 && end.IsZero() {
		return nil
	}
	z := &zone{location: location}
	for i := range z.days {
		z.days[i].day = int32(i + 1) // no day's own place
	}
	return z
}

func (z *zone) offsetAt(instant int64) int64 {
	_, offset := time.Unix(instant, 0).In(z.location).Zone()
	return int64(offset)
}

// instant returns the earliest instant at which clocks showed wall, and how often they did.
func (z *zone) instant(wall int64) (instant int64, readings int) {
	day := wall / secondsPerDay
	if wall%secondsPerDay < 0 {
		day--
	}
	entry := &z.days[day&int64(len(z.days)-1)]
	if int64(entry.day) == day {
		return wall - int64(entry.offset), 1
	}
	before, after := z.offsetAt((day-1)*secondsPerDay), z.offsetAt((day+2)*secondsPerDay)
	if before == after {
		if day == int64(int32(day)) {
			entry.day, entry.offset = int32(day), int32(before)
		}
		return wall - before, 1
	}
	for _, offset := range [2]int64{min(before, after), max(before, after)} {
		if z.offsetAt(wall-offset) == offset {
			instant = wall - offset
			readings++
		}
	}
	return instant, readings
}
