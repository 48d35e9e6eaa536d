package kernel

import (
	"math/bits"
	"time"

	"millrace/batch"
)

// The fast loops for dates and times take ISO 8601 within these years.
const firstFastYear, fastYears = 1900, 400

// monthStarts has the day on which each of their months starts, and one more.
var monthStarts = func() (days [12*fastYears + 1]int32) {
	for i := range days {
		days[i] = int32(time.Date(firstFastYear, time.Month(i+1), 1, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay)
	}
	return days
}()

// Each layout is a word of zeros and separators, which XOR turns into digit
// values and zeros. Its mask has the separators.
const (
	yearMonth      = 0x2d30302d30303030 // 0000-00-
	yearMonthMask  = 0xff0000ff00000000
	clockTime      = 0x30303a30303a3030 // 00:00:00
	clockTimeMask  = 0x0000ff0000ff0000
	zoneOffset     = 0x30303a3030 // 00:00
	zoneOffsetMask = 0x0000ff0000
)

// monthAt returns the place in monthStarts of the text 2024-06-, or a place past its end.
func monthAt(word uint64) uint64 {
	word ^= yearMonth
	both := pairs(word)
	month := both>>40&0xff - 1
	if nonDigits(word)|word&yearMonthMask != 0 || month >= 12 {
		return 1 << 32
	}
	return (both&0xff*100+both>>16&0xff-firstFastYear)*12 + month
}

// dayAt returns the day that two digits name in a month, if there is one.
func dayAt(month, word uint64) (day int64, ok bool) {
	tens, units := word&0xff-'0', word>>8&0xff-'0'
	day = int64(monthStarts[month]) + int64(tens*10+units) - 1
	return day, tens < 10 && units < 10 && tens|units != 0 && day < int64(monthStarts[month+1])
}

func (k *Clock) sprint(in Input, cells []Cell, dst memory) int {
	if k.typ.Kind == batch.Date {
		return k.sprintDates(in.Data, cells, dst)
	}
	if done := k.sprintTimes(in.Data, cells, dst); done > 0 {
		return done
	}
	return k.sprintEpochs(in.Data, cells, dst)
}

func (k *Clock) sprintDates(data []byte, cells []Cell, dst memory) int {
	src, last, t := memoryOf(data), lastStart(data), k.typ
	for i, c := range cells {
		if int(c.Start) > last || c.plainSize() != 10 {
			return i
		}
		month := monthAt(src.wordAt(c.Start))
		if month >= 12*fastYears {
			return i
		}
		day, ok := dayAt(month, src.wordAt(c.Start+8))
		if !ok || day < t.Min || day > t.Max {
			return i
		}
		dst.putWord(i*t.Width, uint64(day))
	}
	return len(cells)
}

func (k *Clock) sprintTimes(data []byte, cells []Cell, dst memory) int {
	src, last, t := memoryOf(data), lastStart(data), k.typ
	perSecond := int64(powersOfTen[t.Scale])
	// Whole seconds inside the range, which also keeps the ticks from overflowing.
	first, end := t.Min/perSecond+1, t.Max/perSecond
	for i, c := range cells {
		size := c.plainSize()
		if int(c.Start) > last || size-19 > 16 {
			return i
		}
		month := monthAt(src.wordAt(c.Start))
		if month >= 12*fastYears {
			return i
		}
		day, ok := dayAt(month, src.wordAt(c.Start+8))
		word := src.wordAt(c.Start+11) ^ clockTime
		both := pairs(word)
		hour, minute, second := both&0xff, both>>24&0xff, both>>48&0xff
		if between := src.byteAt(c.Start + 10); !ok || between != ' ' && between != 'T' ||
			nonDigits(word)|word&clockTimeMask != 0 || hour > 23 || minute > 59 || second > 59 {
			return i
		}
		seconds := day*secondsPerDay + int64(hour*3600+minute*60+second)
		var tail timeTail
		if size > 19 {
			if tail, ok = readTimeTail(src, c.Start+19, size-19, t.Scale); !ok {
				return i
			}
		}
		if !tail.hasOffset && k.zone != nil {
			known := k.zone.days[day&int64(len(k.zone.days)-1)]
			if tail.offset = int64(known.offset); int64(known.day) != day {
				return i
			}
		}
		if seconds -= tail.offset; seconds < first || seconds >= end {
			return i
		}
		dst.putWord(i*t.Width, uint64(seconds*perSecond+tail.ticks))
	}
	return len(cells)
}

// A timeTail is what may follow the seconds: a fraction, then Z, +01 or +01:00.
type timeTail struct {
	ticks, offset int64
	hasOffset     bool
}

func readTimeTail(src memory, at, size uint32, scale int) (tail timeTail, ok bool) {
	if src.byteAt(at) == '.' {
		word := src.wordAt(at+1) ^ zeros
		digits := min(uint32(bits.TrailingZeros64(nonDigits(word)))/8, size-1)
		nanos := 10 * eightDigits(word&firstBytes[digits][0])
		if ninth := src.byteAt(at+9) - '0'; digits == 8 && size > 9 && ninth < 10 {
			nanos, digits = nanos+uint64(ninth), 9
		}
		perTick := uint32(powersOfTen[(9-scale)&31])
		ticks := uint32(nanos) / perTick
		if digits == 0 || ticks*perTick != uint32(nanos) {
			return tail, false
		}
		tail.ticks, at, size = int64(ticks), at+1+digits, size-1-digits
	}
	sign := src.byteAt(at)
	if tail.hasOffset = size > 0; size != 3 && size != 6 {
		return tail, size == 0 || size == 1 && sign == 'Z'
	}
	word := (src.wordAt(at+1) ^ zoneOffset) & firstBytes[size-1][0]
	hours, minutes := pairs(word)&0xff, pairs(word)>>24&0xff
	tail.offset = int64(hours*3600+minutes*60) * (',' - int64(sign)) // '+' and '-' lie either side of ','
	return tail, (sign == '+' || sign == '-') && nonDigits(word)|word&zoneOffsetMask == 0 && hours <= maxOffsetHours && minutes < 60
}

// sprintEpochs takes whole numbers of 10, 13, 16 or 19 digits, which are times
// from 2001 on, where the column is fine enough to hold them.
func (k *Clock) sprintEpochs(data []byte, cells []Cell, dst memory) int {
	src, last, t := memoryOf(data), lastStart(data), k.typ
	for i, c := range cells {
		size := c.plainSize()
		places := int(size) - 10
		if int(c.Start) > last || places < 0 || places > t.Scale || places%3 != 0 {
			return i
		}
		if unit := k.spellings.EpochUnit; unit != 0 && uint64(unit) != powersOfTen[9-places] {
			return i
		}
		n, ok := src.numberAt(c.Start, size)
		stored := int64(n * powersOfTen[t.Scale-places])
		if !ok || n < 1e9*powersOfTen[places] || n >= EndEpoch*powersOfTen[places] || stored < t.Min || stored > t.Max {
			return i
		}
		dst.putWord(i*t.Width, uint64(stored))
	}
	return len(cells)
}

// numberAt returns the value of 1 to 19 digits.
func (m memory) numberAt(at, size uint32) (n uint64, ok bool) {
	var bad uint64
	for head := (size-1)%8 + 1; size > 0; at, size, head = at+head, size-head, 8 {
		word := m.digitsAt(at, head)
		bad, n = bad|nonDigits(word), n*1e8+eightDigits(word)
	}
	return n, bad == 0
}
