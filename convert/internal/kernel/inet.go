package kernel

import (
	"bytes"
	"net/netip"

	"millrace/batch"
)

// inet reads an address of either family, with or without a prefix length.
type inet struct{ typ *batch.Type }

var hostBitsSet = &Problem{Invalid, "has bits set to the right of its prefix", "correct the value, or make the column inet"}

func (k inet) parse(text []byte, _ Dialect, dst []byte) Note {
	prefix, ok := readPrefix(text)
	if !ok {
		return refuse(invalid("an IP address"))
	}
	if k.typ.Network && prefix != prefix.Masked() {
		return refuse(hostBitsSet)
	}
	address := prefix.Addr()
	octets, size := address.As16(), address.BitLen()/8
	dst[0], dst[1] = byte(size), byte(prefix.Bits())
	copy(dst[2:], octets[16-size:])
	return Note{}
}

func readPrefix(text []byte) (netip.Prefix, bool) {
	if bytes.IndexByte(text, '/') >= 0 {
		prefix, err := netip.ParsePrefix(view(text))
		return prefix, err == nil
	}
	address, err := netip.ParseAddr(view(text))
	// A zone has nowhere to go.
	return netip.PrefixFrom(address, address.BitLen()), err == nil && address.Zone() == ""
}
