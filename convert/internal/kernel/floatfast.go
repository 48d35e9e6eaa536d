package kernel

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"sync"
)

func (k *float) sprint(in Input, cells []Cell, dst memory) (done int) {
	width, point := k.typ.Width, k.numbers.point(in.Dialect)
	for width >= 4 && done < len(cells) {
		run := cells[done:min(done+len(k.run), len(cells))]
		if k.scientific {
			// Runs start short, so little is cut in vain where other cells often stop them.
			run = k.cutExponents(in.Data, run[:min(len(run), done+8)])
		}
		got := k.store(k.run[:k.run.read(in.Data, run, point)], dst.from(done*width))
		if done += got; got == len(run) {
			continue
		}
		if size, _ := exponentOf(in.Data, cells[done]); k.scientific || size == 0 {
			break
		}
		k.scientific = true
	}
	return done
}

// cutExponents returns the cells without their exponents.
func (k *float) cutExponents(data []byte, cells []Cell) []Cell {
	var sizes uint32
	for i, c := range cells {
		size := uint32(4)
		exponent, ok := usualExponent(c.Raw(data))
		if !ok {
			size, exponent = exponentOf(data, c)
		}
		k.mantissas[i], k.exponents[i], sizes = Cell{c.Start, c.Size - size}, exponent, sizes|size
	}
	const enough = 64
	if k.scientific = sizes != 0 || len(cells) < enough; !k.scientific {
		clear(k.exponents[:])
	}
	return k.mantissas[:len(cells)]
}

// usualExponent reads an ending such as e-07, which most writers give.
func usualExponent(text []byte) (exponent int32, ok bool) {
	if len(text) < 5 {
		return 0, false
	}
	tail := binary.LittleEndian.Uint32(text[len(text)-4:]) | 0x20 ^ ('e' | '+'<<8 | '0'<<16 | '0'<<24)
	const minus = ('+' ^ '-') << 8
	sign, tens, units := tail&0xffff, tail>>16&0xff, tail>>24
	return int32((10*tens + units) * (1 - 2*sign/minus)), sign*(sign^minus) == 0 && max(tens, units) < 10
}

// exponentOf returns the length and value of what ends a cell such as 1e5 or 1.5E-07, or zeros.
func exponentOf(data []byte, c Cell) (size uint32, exponent int32) {
	end := c.Start + c.plainSize()
	if c.plainSize() > MaxSize || end < 8 {
		return 0, 0
	}
	word := memoryOf(data).wordAt(end - 8)
	digits := uint32(bits.LeadingZeros64(nonDigitBytes(word^zeros))) / 8
	if digits-1 >= 3 {
		return 0, 0
	}
	before := word << (8 * digits & 63) >> 48 // two bytes
	signed := oneIf(before>>8 == '-') | oneIf(before>>8 == '+')
	size = digits + signed + 1
	found := oneIf(byte(before>>(8-8*signed&15))|0x20 == 'e') & oneIf(size < c.plainSize())
	value := int32(eightDigits((word ^ zeros) &^ firstBytes[8-digits][0]))
	return size * found, value * (1 - 2*int32(oneIf(before>>8 == '-'))) * int32(found)
}

// store returns how many of the run it could round with certainty.
func (k *float) store(run []pointed, dst memory) int {
	width, exact, powers := k.typ.Width, k.numbers.spellings.Exact, roughPowersOfTen()
	long := k.scientific // and stays so for the run, since no branch could guess which values are
	for i := range run {
		p := &run[i]
		// Up to 10^15 and 10^22 both operands are exact, so the quotient is rounded once.
		word := math.Float64bits(float64(int64(p.digits)) / floatPowersOfTen[p.places&31])
		if long = long || p.digits >= 1e15 || p.places > 22; long && p.digits != 0 {
			var sure, keepsDigits bool
			if word, sure, keepsDigits = powers.times(p.digits, k.exponents[i]-int32(p.places)); !sure || exact && !keepsDigits {
				return i
			}
		}
		if width == 4 {
			// Only on a tie, or outside the normal range, can rounding twice go wrong.
			const lost, halfway, leastExponent, exponents = 1<<29 - 1, 1 << 28, 1023 - 126, 253
			if word&lost == halfway || word>>52-leastExponent >= exponents && word != 0 {
				return i
			}
			word = uint64(math.Float32bits(float32(math.Float64frombits(word))))
		}
		dst.putWord(i*width, word|uint64(p.sign)<<((8*width-1)&63))
	}
	return len(run)
}

var floatPowersOfTen = func() (powers [32]float64) {
	for i := range powers {
		powers[i] = math.Pow10(i)
	}
	return powers
}()

// Within these, any 19 digits make a normal float.
const leastPower, greatestPower = -299, 280

// roughPowers has the first 64 bits of each power of ten.
type roughPowers [greatestPower - leastPower + 1]uint64

var roughPowersOfTen = sync.OnceValue(func() *roughPowers {
	var powers roughPowers
	// Scaled by 2^1100, even the least has 64 bits before the point.
	up, down, ten := new(big.Int).Lsh(big.NewInt(1), 1100), new(big.Int).Lsh(big.NewInt(1), 1100), big.NewInt(10)
	var top big.Int
	for n := 0; n <= -leastPower; n++ {
		powers[-n-leastPower] = top.Rsh(down, uint(down.BitLen()-64)).Uint64()
		if n <= greatestPower {
			powers[n-leastPower] = top.Rsh(up, uint(up.BitLen()-64)).Uint64()
		}
		up.Mul(up, ten)
		down.Quo(down, ten)
	}
	return &powers
})

// times returns the bits of the float nearest to digits * 10^power, if it can be
// sure of them. keepsDigits is true only if that float prints as those digits, which must not be 0.
func (powers *roughPowers) times(digits uint64, power int32) (word uint64, sure, keepsDigits bool) {
	if uint32(power-leastPower) >= uint32(len(powers)) {
		return 0, false, false
	}
	shift := bits.LeadingZeros64(digits)
	product, _ := bits.Mul64(digits<<(shift&63), powers[power-leastPower])
	carry := product >> 63
	// This has 63 bits, of which a float drops 10. It is too small by less than 2.
	product >>= carry
	dropped := product & 1023
	log2 := int(power) * 217706 >> 16
	word = math.Float64bits(float64(int64(product))) + uint64(log2+1+int(carry)-shift)<<52
	// The last digit is worth product/digits, and rounding must move the value by less than half of that.
	high, moved := bits.Mul64(2*(min(dropped, 1024-dropped)+2), digits)
	return word, dropped-511 > 1, high == 0 && moved < product
}
