package kernel

import (
	"fmt"
	"math/big"

	"millrace/batch"
)

type integer struct {
	numbers numberReader
	width   int
	// limits has the largest magnitude of a positive, then of a negative number.
	limits     [2]wide
	outOfRange *Problem
}

func newInteger(t *batch.Type, spellings *Spellings) *integer {
	k := &integer{numbers: numberReader{spellings: spellings}, width: t.Width}
	size := 8 * t.Width
	lowest := new(big.Int)
	if t.Kind == batch.Int {
		size--
		k.limits[1][size/64] = 1 << (size % 64)
		lowest.Lsh(big.NewInt(-1), uint(size))
	}
	for range size {
		k.limits[0].mulAdd(2, 1)
	}
	highest := new(big.Int).Not(new(big.Int).Lsh(big.NewInt(-1), uint(size)))
	k.outOfRange = outOfRange(t, fmt.Sprint(lowest, " to ", highest))
	return k
}

var fraction = &Problem{Invalid, "is not a whole number", "correct the value, or make the column a decimal or a float"}

func (k *integer) parse(text []byte, dialect Dialect, dst []byte) Note {
	n, ok := k.numbers.read(text, dialect)
	switch {
	case ok:
	case isWord(text, "true"):
		dst[0] = 1
		return Note{}
	case isWord(text, "false"):
		return Note{}
	default:
		return notANumber(text, "an integer")
	}
	magnitude, exact, fits := n.scaled(0)
	if !exact {
		return refuse(fraction)
	}
	if !fits || magnitude.exceeds(&k.limits[oneIf(n.negative)]) {
		return refuse(k.outOfRange)
	}
	magnitude.put(dst, n.negative)
	return Note{}
}

func oneIf(condition bool) uint32 {
	if condition {
		return 1
	}
	return 0
}

func (k *integer) sprint(in Input, cells []Cell, dst memory) int {
	if k.width > 8 {
		return 0
	}
	src, last, width := memoryOf(in.Data), lastStart(in.Data), k.width
	limits := [2]uint64{k.limits[0][0], k.limits[1][0]}
	for i, c := range cells {
		if int(c.Start) > last {
			return i
		}
		sign := oneIf(src.byteAt(c.Start) == '-')
		at, size := c.Start+sign, c.plainSize()-sign
		if size-1 >= 19 {
			return i
		}
		head := (size-1)%8 + 1
		word := src.digitsAt(at, head)
		bad, n := nonDigits(word), eightDigits(word)
		for ; head < size; head += 8 {
			word = src.digitsAt(at+head, 8)
			bad, n = bad|nonDigits(word), n*1e8+eightDigits(word)
		}
		if bad != 0 || n > limits[sign&1] {
			return i
		}
		dst.putWord(i*width, (n^-uint64(sign))+uint64(sign))
	}
	return len(cells)
}
