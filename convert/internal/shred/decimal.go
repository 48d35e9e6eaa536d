package shred

import (
	"encoding/binary"
	"math/big"
	"slices"
	"strconv"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/kernel"
)

// BadDecimal is the fault of a decimal that AddDecimal or AddNumeral refuses.
var BadDecimal = &convert.Reject{
	Reason: kernel.Range, Problem: "a decimal has no digits, or more than its schema or any database allows", Fix: "correct the value",
}

// AddDecimal adds a big-endian number in two's complement, if it fits.
func AddDecimal(v *cast.Vector, number []byte) bool {
	if len(number) == 0 {
		return false
	}
	width, sign := v.Type.Width, byte(int8(number[0])>>7)
	for len(number) > width && number[0] == sign && (number[1]^sign) < 0x80 {
		number = number[1:]
	}
	if len(number) > width {
		return false
	}
	if width == 8 {
		n := uint64(int8(sign))
		for _, b := range number {
			n = n<<8 | uint64(b)
		}
		Add64(v, n)
		return true
	}
	start := len(v.Data)
	v.Data = append(v.Data, number...)
	slices.Reverse(v.Data[start:])
	for range width - len(number) {
		v.Data = append(v.Data, sign)
	}
	v.Len++
	return true
}

// SetNumerals makes v a vector of decimals of any size and scale.
func (t *Tree) SetNumerals(v *cast.Vector) {
	v.Type = &cast.Type{Kind: cast.JSON, Spells: &batch.Type{Kind: batch.Numeric}}
	t.Own(v)
}

// AddNumeral adds such a number divided by 10^scale, unless it is absurdly large.
func AddNumeral(v *cast.Vector, number []byte, scale int64) bool {
	const maxBytes, maxScale, longestFraction = 1 << 16, 1 << 18, 40
	if len(number) == 0 || len(number) > maxBytes || scale > maxScale || scale < -maxScale {
		return false
	}
	data := appendInteger(v.Data, number)
	first := len(v.Data) + int(number[0]>>7)
	switch zeros := int(scale) + 1 - (len(data) - first); {
	case scale < 0 || zeros > longestFraction: // an exponent takes less room
		data = strconv.AppendInt(append(data, 'e'), -scale, 10)
	case scale > 0:
		for range zeros {
			data = slices.Insert(data, first, '0')
		}
		data = slices.Insert(data, len(data)-int(scale), '.')
	}
	AddSpelled(v, data)
	return true
}

func appendInteger(dst, number []byte) []byte {
	if len(number) <= 8 {
		var word [8]byte
		copy(word[:], number)
		return strconv.AppendInt(dst, int64(binary.BigEndian.Uint64(word[:]))>>(64-8*len(number)), 10)
	}
	n := new(big.Int).SetBytes(number)
	if number[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(number))))
	}
	return n.Append(dst, 10)
}
