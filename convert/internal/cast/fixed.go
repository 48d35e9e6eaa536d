package cast

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"millrace/batch"
	"millrace/convert/internal/kernel"
)

// A loop converts values from src to dst until it meets one that needs care,
// and returns how many it converted.
type loop func(src, dst []byte) int

// fixed fills a fixed-width column from fixed-width values.
type fixed struct {
	// fits is set where the two layouts are one. It counts the leading values that the column allows.
	fits func(src []byte) int
	fast loop
	// careful converts one value. Without it, the value goes by way of its text.
	careful func(dst, value []byte) kernel.Note
	text    *text
	one     batch.Column
	single  Vector
}

// fixed returns nil for a pair that has no routine of its own.
func (c compiler) fixed(from *Type, to *batch.Type) filler {
	if from.Width == 0 || !to.Kind.IsFixed() {
		return nil
	}
	f := &fixed{}
	switch {
	case isSameBytes(from, to):
		f.fits = func(src []byte) int { return len(src) / to.Width }
	case to.Kind == batch.UUID && (from.Kind == UUID || from.Kind == Binary && from.Width == 16):
		f.fast = reverseHalves
	case (from.Kind == Date || from.Kind == Timestamp) && (to.Kind == batch.Date || to.Kind == batch.Timestamp):
		f.setMoments(from, to, kernel.NewClock(to, c.exact))
	case (from.Kind == Time || from.Kind == Duration) && to.Kind == batch.Time:
		f.setTimes(from, to)
	case from.Kind == Duration && (to.Kind == batch.Int || to.Kind == batch.UInt) && countsSameUnit(from, to):
		return &relabelled{as: &Type{Kind: Int, Width: 8}, values: c.fixed(&Type{Kind: Int, Width: 8}, to)}
	case from.Kind == Float && to.Kind == batch.Float:
		f.fast = floatToFloat(from, to)
		f.careful = func(dst, value []byte) kernel.Note { return kernel.PutFloat(dst, floatAt(value), to) }
	case (from.Kind == Int || from.Kind == UInt) && to.Kind == batch.Timestamp && f.setEpochs(from, to, c.exact.EpochUnit),
		from.Kind <= Decimal && f.setNumbers(from, to):
		f.text, f.one = c.text(from, to), batch.NewColumn(to)
	default:
		return nil
	}
	return f
}

// isSameBytes reports whether every value of from is, as it stands, that value of to.
func isSameBytes(from *Type, to *batch.Type) bool {
	if from.Width != to.Width {
		return false
	}
	switch from.Kind {
	case Bool:
		return to.Kind == batch.Bool || to.Kind == batch.Int || to.Kind == batch.UInt
	case Int:
		return to.Kind == batch.Int
	case UInt:
		return to.Kind == batch.UInt || to.Kind == batch.IPv4
	case Float:
		return to.Kind == batch.Float && to.Width > 2
	case UUID:
		return to.Kind == batch.FixedString
	case Binary: // which is how ClickHouse exports addresses and its widest integers
		return to.Kind == batch.FixedString || to.Kind == batch.IPv6 || to.Width >= 16 && (to.Kind == batch.Int || to.Kind == batch.UInt)
	}
	return false
}

func (f *fixed) setMoments(from *Type, to *batch.Type, clock *kernel.Clock) {
	inDays, toDays := from.Width == 4, to.Kind == batch.Date
	switch {
	case inDays && toDays:
		f.setScaling(from, to, 0, to.Min, to.Max)
	case from.Width == 8 && !toDays && (from.Zone != nil || !clock.Shifts()):
		f.setScaling(from, to, to.Scale-from.Scale, to.Min, to.Max)
	}
	f.careful = func(dst, value []byte) kernel.Note {
		seconds, nanos := momentAt(from, value)
		switch {
		case to.Special && !toDays && isInfinite(from, value):
			copy(dst, value)
			return kernel.Note{}
		case from.Zone == nil:
			return clock.PutLocal(dst, seconds, nanos)
		case toDays: // the date is the one in the source's zone
			seconds += offsetAt(seconds, from.Zone)
		}
		return clock.PutInstant(dst, seconds, nanos)
	}
}

// setEpochs chooses loops for bare numbers in a timestamp column, and reports whether there are any.
func (f *fixed) setEpochs(from *Type, to *batch.Type, unit time.Duration) bool {
	lowest, highest := to.Min, to.Max
	if perSecond := powersOfTen[to.Scale]; unit == 0 {
		lowest, highest = max(lowest, kernel.FirstEpoch*perSecond), min(highest, kernel.EndEpoch*perSecond-1)
	}
	var loops []loop
	for scale := 0; scale <= 9 && lowest <= highest; scale += 3 {
		if unit == 0 || int64(unit) == powersOfTen[9-scale] {
			if f.setScaling(from, to, to.Scale-scale, lowest, highest); f.fast != nil {
				loops = append(loops, f.fast)
			}
		}
	}
	// No number is in the range of two units.
	f.fast = func(src, dst []byte) (done int) {
		for _, try := range loops {
			if done = try(src, dst); done > 0 {
				break
			}
		}
		return done
	}
	return loops != nil
}

func (f *fixed) setTimes(from *Type, to *batch.Type) {
	f.setScaling(from, to, to.Scale-from.Scale, to.Min, to.Max)
	f.careful = func(dst, value []byte) kernel.Note {
		ticks := max(intAt(value), -math.MaxInt64)
		seconds, nanos := split(max(ticks, -ticks), from.Scale)
		return kernel.PutTime(dst, ticks < 0, seconds, nanos, to)
	}
}

func (f *fixed) fill(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note {
	in, out := v.Type.Width, column.Type.Width
	src := v.Data[:v.Len*in]
	if f.fits != nil && v.Stable && column.Len == 0 && f.fits(src) == v.Len && hasZeroPlaceholders(v) {
		column.Borrow(src, v.Len)
		return notes
	}
	dst := column.Extend(v.Len, out)
	for i := 0; i < v.Len; i++ {
		if f.fast != nil {
			i += f.fast(src[i*in:], dst[i*out:])
		} else if f.fits != nil {
			n := f.fits(src[i*in:])
			copy(dst[i*out:], src[i*in:][:n*in])
			i += n
		}
		if i < v.Len && v.given(i) {
			notes = f.convertOne(v, i, dst[i*out:][:out], notes)
		}
	}
	for i, state := range v.States {
		if state != Given {
			clear(dst[i*out:][:out])
		}
	}
	return notes
}

func (f *fixed) convertOne(v *Vector, row int, dst []byte, notes []kernel.Note) []kernel.Note {
	known := len(notes)
	if clear(dst); f.careful == nil {
		f.one.Reset()
		f.single = Vector{Type: v.Type, Len: 1, Data: v.bytes(row)}
		notes = f.text.fill(&f.single, &f.one, notes)
		copy(dst, f.one.Data)
	} else if note := f.careful(dst, v.bytes(row)); note.Kind != kernel.None {
		notes = append(notes, note)
	}
	if len(notes) > known {
		notes[known].Index = int32(row)
	}
	return notes
}

func hasZeroPlaceholders(v *Vector) bool {
	for i, state := range v.States {
		if state != Given && slices.Max(v.bytes(i)) != 0 {
			return false
		}
	}
	return true
}

func reverseHalves(src, dst []byte) int {
	for at := 0; at < len(src); at += 8 {
		binary.LittleEndian.PutUint64(dst[at:], binary.BigEndian.Uint64(src[at:]))
	}
	return len(src) / 16
}

// relabelled reads values as another type of the same layout.
type relabelled struct {
	as     *Type
	values filler
	vector Vector
}

func (f *relabelled) fill(v *Vector, column *batch.Column, notes []kernel.Note) []kernel.Note {
	f.vector = *v
	f.vector.Type = f.as
	return f.values.fill(&f.vector, column, notes)
}
