package kernel

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"

	"millrace/batch"
	"millrace/convert/internal/scan"
)

type boolean struct{}

func (boolean) parse(text []byte, _ Dialect, dst []byte) Note {
	if isWord(text, "true", "t", "1", "yes", "y", "on") {
		dst[0] = 1
	} else if !isWord(text, "false", "f", "0", "no", "n", "off") {
		return refuse(invalid("true or false"))
	}
	return Note{}
}

type booleanSpelling struct {
	word  uint64
	size  uint32
	value byte
}

// booleans has the usual spellings, in lower case, by the low bits of their first character and their length.
var booleans = func() (table [64]booleanSpelling) {
	for i, text := range []string{"0", "1", "f", "t", "false", "true"} {
		entry := &table[booleanKey(text[0], uint32(len(text)))]
		entry.word, entry.size, entry.value = memoryOf(Pad([]byte(text))).wordAt(0), uint32(len(text)), byte(i%2)
	}
	return table
}()

func booleanKey(first byte, size uint32) uint32 { return (uint32(first)&7 | size<<3) & 63 }

func (boolean) sprint(in Input, cells []Cell, dst memory) int {
	src, last := memoryOf(in.Data), lastStart(in.Data)
	for i, c := range cells {
		if int(c.Start) > last {
			return i
		}
		word, size := src.wordAt(c.Start), c.plainSize()
		word |= word & (0x40 * ones) >> 1 // lower case
		entry := &booleans[booleanKey(byte(word), size)]
		if size != entry.size || size == 0 || word&firstBytes[size&7][0] != entry.word {
			return i
		}
		dst.putByte(i, entry.value)
	}
	return len(cells)
}

type uuid struct{}

func (uuid) parse(text []byte, _ Dialect, dst []byte) Note {
	if len(text) > 2 && text[0] == '{' && text[len(text)-1] == '}' {
		text = text[1 : len(text)-1]
	}
	var halves [2]uint64
	count := 0
	for i, c := range text {
		if c == '-' && count%4 == 0 && count > 0 && count < 32 && text[i-1] != '-' {
			continue
		}
		digit := scan.HexDigit(c)
		if digit < 0 || count == 32 {
			return refuse(invalid("a UUID"))
		}
		halves[count/16] = halves[count/16]<<4 | uint64(digit)
		count++
	}
	if count != 32 {
		return refuse(invalid("a UUID"))
	}
	binary.LittleEndian.PutUint64(dst, halves[0])
	binary.LittleEndian.PutUint64(dst[8:], halves[1])
	return Note{}
}

func (uuid) sprint(in Input, cells []Cell, dst memory) int {
	src, last := memoryOf(in.Data), lastStart(in.Data)
	for i, c := range cells {
		at := c.Start
		if int(at) > last || c.plainSize() != 36 ||
			src.byteAt(at+8) != '-' || src.byteAt(at+13) != '-' || src.byteAt(at+18) != '-' || src.byteAt(at+23) != '-' {
			return i
		}
		w0, w1 := src.wordAt(at), src.wordAt(at+9)&0xffffffff|src.wordAt(at+14)<<32
		w2, w3 := src.wordAt(at+19)&0xffffffff|src.wordAt(at+24)<<32, src.wordAt(at+28)
		if (w0|w1|w2|w3)&tops != 0 || hexBytes(w0)&hexBytes(w1)&hexBytes(w2)&hexBytes(w3) != tops {
			return i
		}
		dst.putWord(16*i, eightHex(w0)<<32|eightHex(w1))
		dst.putWord(16*i+8, eightHex(w2)<<32|eightHex(w3))
	}
	return len(cells)
}

// hexBytes sets the top bit of each hexadecimal digit in a word of ASCII.
func hexBytes(word uint64) uint64 {
	lower := word | 0x20*ones
	digits := (word + (0x80-'0')*ones) &^ (word + (0x7f-'9')*ones)
	letters := (lower + (0x80-'a')*ones) &^ (lower + (0x7f-'f')*ones)
	return (digits | letters) & tops
}

// eightHex returns the number that eight hexadecimal digits spell.
func eightHex(word uint64) uint64 {
	word = bits.ReverseBytes64(word&(0x0f*ones) + word>>6&ones*9)
	word = (word | word>>4) & 0x00ff00ff00ff00ff
	word = (word | word>>8) & 0x0000ffff0000ffff
	return (word | word>>16) & 0xffffffff
}

type ipv4 struct{}

func (ipv4) parse(text []byte, _ Dialect, dst []byte) Note {
	address, err := netip.ParseAddr(view(text))
	if address = address.Unmap(); err != nil || !address.Is4() {
		return refuse(invalid("an IPv4 address"))
	}
	octets := address.As4()
	binary.LittleEndian.PutUint32(dst, binary.BigEndian.Uint32(octets[:]))
	return Note{}
}

func (ipv4) sprint(in Input, cells []Cell, dst memory) int {
	least := [4]uint64{1000, 0, 10, 100} // by length, which rules out leading zeros
	src, last := memoryOf(in.Data), lastStart(in.Data)
	for i, c := range cells {
		if int(c.Start) > last {
			return i
		}
		var address uint64
		var bad, dots uint32
		at := c.Start
		for range 4 {
			word := src.wordAt(at) ^ zeros
			size := uint32(bits.TrailingZeros64(nonDigits(word)|0x80<<24)) / 8
			word = word << (24 - 8*size&31) & 0xffffff
			octet := word * (100<<16 | 10<<8 | 1) >> 16 & 0xff
			bad |= oneIf(octet < least[size&3]) | oneIf(bits.ReverseBytes32(uint32(word)) > 0x02050500)
			dots = dots<<1 | oneIf(src.byteAt(at+size) == '.')
			address, at = address<<8|octet, at+size+1
		}
		if bad != 0 || dots>>1 != 0b111 || at-1-c.Start != c.plainSize() {
			return i
		}
		dst.putWord(4*i, address)
	}
	return len(cells)
}

type ipv6 struct{}

func (ipv6) parse(text []byte, _ Dialect, dst []byte) Note {
	if bytes.IndexByte(text, '%') < 0 { // a zone has nowhere to go
		if address, err := netip.ParseAddr(view(text)); err == nil {
			octets := address.As16()
			copy(dst, octets[:])
			return Note{}
		}
	}
	return refuse(invalid("an IPv6 address"))
}

type enum struct {
	width   int
	numbers map[string]int32
	// known is nil where a label's number is not the user's to give.
	known   map[int32]bool
	unknown *Problem
}

func newEnum(t *batch.Type) *enum {
	k := &enum{width: t.Width, numbers: map[string]int32{}}
	if t.Numbered {
		k.known = map[int32]bool{}
	}
	var names []string
	for _, label := range t.Labels {
		k.numbers[label.Name] = label.Number
		if t.Numbered {
			k.known[label.Number] = true
		}
		names = append(names, strconv.Quote(label.Name))
	}
	const shown = 8
	if len(names) > shown {
		names = append(names[:shown], "...")
	}
	k.unknown = &Problem{Invalid, "is not one of " + strings.Join(names, ", "), "correct the value, or add it to the enum"}
	return k
}

func (k *enum) parse(text []byte, _ Dialect, dst []byte) Note {
	number, ok := k.numbers[string(text)]
	if !ok {
		n, err := strconv.ParseInt(view(text), 10, 32)
		if number = int32(n); err != nil || !k.known[number] {
			return refuse(k.unknown)
		}
	}
	putInt(dst, int64(number))
	return Note{}
}

func (k *enum) sprint(in Input, cells []Cell, dst memory) int {
	for i, c := range cells {
		if c.plainSize()-1 >= MaxSize {
			return i
		}
		number, ok := k.numbers[string(c.Raw(in.Data))]
		if !ok {
			return i
		}
		dst.putWord(i*k.width, uint64(number))
	}
	return len(cells)
}

type fixedString struct{ typ *batch.Type }

func (k fixedString) parse(text []byte, _ Dialect, dst []byte) Note {
	if copy(dst, text) < len(text) {
		return refuse(outOfRange(k.typ, fmt.Sprint(len(dst), " bytes")))
	}
	return Note{}
}

func (k fixedString) sprint(in Input, cells []Cell, dst memory) int {
	src, last, width := memoryOf(in.Data), lastStart(in.Data), k.typ.Width
	if width > reach {
		return 0
	}
	for i, c := range cells {
		if int(c.Start) > last || int(c.plainSize()) != width || src.byteAt(c.Start) == '\\' {
			return i
		}
		for at := 0; at < width; at += 16 {
			dst.copy16(i*width+at, src, c.Start+uint32(at))
		}
	}
	return len(cells)
}
