package kafkatest

import "encoding/binary"

// Frames is a ProxyOptions.Split that shows a hook whole requests and replies, each with its four bytes of length.
func Frames(data []byte, _ bool) (advance int, frame []byte, err error) {
	if len(data) < 4 {
		return 0, nil, nil
	}
	size := 4 + int(binary.BigEndian.Uint32(data))
	if len(data) < size {
		return 0, nil, nil
	}
	return size, data[:size], nil
}
