package kernel

import "millrace/batch"

// A pointed is a number in the usual spelling: digits / 10^places.
type pointed struct {
	digits uint64
	places uint32
	sign   uint32 // 1 if negative
}

// A pointedRun is a stretch of such numbers, short enough to stay in the nearest cache.
type pointedRun [128]pointed

// read takes cells that have a sign, up to 19 digits after any zeros and a point, the
// first and last being optional. It stops at any other, and returns how many it took.
func (run *pointedRun) read(data []byte, cells []Cell, point byte) int {
	cells = cells[:min(len(cells), len(run))]
	done := readPointedVector(run, data, cells, point)
	return done + readPointed(run[done:], data, cells[done:], point)
}

func readPointed(run []pointed, data []byte, cells []Cell, point byte) int {
	src, last := memoryOf(data), lastStart(data)
	for i, c := range cells {
		if int(c.Start) > last {
			return i
		}
		sign := oneIf(src.byteAt(c.Start) == '-')
		at, size := c.Start+sign, c.plainSize()-sign
		if size-1 >= 28 {
			return i
		}
		head := (size-1)%8 + 1
		word, dot, ok := dropPoint(src.digitsAt(at, head), point)
		digits, places, dots := eightDigits(word), placesAfter(dot), oneIf(dot != 0)
		for ; head < size && ok; head += 8 {
			word, dot, ok = dropPoint(src.digitsAt(at+head, 8), point)
			places += 8*dots + placesAfter(dot)
			dots += oneIf(dot != 0)
			ok = ok && digits < powersOfTen[11+oneIf(dot != 0)&1] // at most 19 digits, leading zeros aside
			digits = digits*powersOfTen[8-oneIf(dot != 0)&1] + eightDigits(word)
		}
		if !ok || dots > 1 || size == dots {
			return i
		}
		run[i] = pointed{digits, places, sign}
	}
	return len(cells)
}

// dropPoint closes up a word of digits over its point, if it has one. dot has
// the lowest bit of the byte where the point stood.
func dropPoint(word uint64, point byte) (digits, dot uint64, ok bool) {
	dot = nonDigits(word) >> 7
	word ^= dot * uint64(point^'0')
	before := dot - uint64(oneIf(dot != 0))
	return word + word&before*255, dot, (word&(dot*255))|(dot&before) == 0
}

// placesAfter counts the bytes above dot's, or is 0 if dot is.
func placesAfter(dot uint64) uint32 { return uint32(dot * 0x0706050403020100 >> 56) }

// A scaler is the fast loop of integers and decimals.
type scaler struct {
	run   pointedRun
	width int
	// By sign and places: what scales the digits, and what they must be below.
	factors, limits [64]uint64
}

func newScaler(t *batch.Type, largestPositive, largestNegative uint64) scaler {
	s := scaler{width: t.Width}
	for places := max(t.Scale-18, 0); places <= min(t.Scale, 19); places++ {
		factor := powersOfTen[t.Scale-places]
		for sign, largest := range [2]uint64{largestPositive, largestNegative} {
			s.factors[2*places+sign], s.limits[2*places+sign] = factor, min(largest/factor, 1e19)+1
		}
	}
	return s
}

func (s *scaler) sprint(data []byte, cells []Cell, dst memory, point byte) (done int) {
	// The first run is short, so little is read in vain where most cells are too fine.
	for size := 4; done < len(cells); size = len(s.run) {
		want := min(size, len(cells)-done)
		got := s.store(s.run[:s.run.read(data, cells[done:done+want], point)], dst.from(done*s.width))
		if s.width > 8 {
			s.extend(s.run[:got], dst.from(done*s.width))
		}
		if done += got; got < want {
			break
		}
	}
	return done
}

// store sets the lowest word of each value.
func (s *scaler) store(run []pointed, dst memory) int {
	width := s.width
	for i := range run {
		p := &run[i]
		key, minus := (2*p.places+p.sign)&63, -uint64(p.sign)
		if p.digits >= s.limits[key] {
			return i
		}
		dst.putWord(0, (p.digits*s.factors[key]^minus)-minus)
		dst = dst.from(width)
	}
	return len(run)
}

// extend sets the other words of values that have them.
func (s *scaler) extend(run []pointed, dst memory) {
	for i, p := range run {
		for at := 8; at < s.width; at += 8 {
			dst.putWord(i*s.width+at, -uint64(p.sign&oneIf(p.digits != 0)))
		}
	}
}
