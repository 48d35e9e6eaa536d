package kernel

import (
	"fmt"
	"math/big"

	"millrace/batch"
)

type integer struct {
	numbers numberReader
	scaler  scaler
	// limits has the largest magnitude of a positive, then of a negative number.
	limits     [2]wide
	outOfRange *Problem
}

func newInteger(t *batch.Type, spellings *Spellings) *integer {
	k := &integer{numbers: numberReader{spellings: spellings}}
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
	k.scaler = newScaler(t, k.limits[0].lowWord(), min(k.limits[1].lowWord(), 1<<63))
	return k
}

var fraction = &Problem{Invalid, "is not a whole number", "correct the value, or make the column a decimal or a float"}

func (k *integer) parse(text []byte, dialect Dialect, dst []byte) Note {
	n, ok := k.numbers.read(text, dialect)
	switch {
	case ok:
	case k.numbers.spellings.Exact:
		return notANumber(text, "an integer")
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
	return k.scaler.sprint(in.Data, cells, dst, k.numbers.point(in.Dialect))
}
