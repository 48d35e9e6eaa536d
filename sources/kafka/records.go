package kafka

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"millrace/sources"
)

// A recordBatch is Kafka's unit of storage and compression, in format 2:
//
//	 0 base offset    8 length     12 leader epoch       16 magic
//	17 CRC-32C       21 attributes 23 last offset delta  27 first timestamp
//	35 max timestamp 43 producer   51 producer epoch     53 base sequence
//	57 record count  61 records, compressed as a whole
//
// The length counts from byte 12 and the checksum from byte 21.
type recordBatch []byte

const (
	batchHeaderBytes = 61

	attributeCodec         = 0x07
	attributeLogAppendTime = 0x08
	attributeTransactional = 0x10
	attributeControl       = 0x20
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	errBadRecord = fmt.Errorf("%w: a malformed record", ErrCorrupt)
)

func (b recordBatch) int32At(i int) int64 { return int64(int32(binary.BigEndian.Uint32(b[i:]))) }
func (b recordBatch) int64At(i int) int64 { return int64(binary.BigEndian.Uint64(b[i:])) }

func (b recordBatch) baseOffset() int64     { return b.int64At(0) }
func (b recordBatch) size() int             { return 12 + int(b.int32At(8)) }
func (b recordBatch) codec() byte           { return b[22] & attributeCodec }
func (b recordBatch) isTransactional() bool { return b[22]&attributeTransactional != 0 }
func (b recordBatch) isControl() bool       { return b[22]&attributeControl != 0 }
func (b recordBatch) producer() int64       { return b.int64At(43) }
func (b recordBatch) records() int          { return int(b.int32At(57)) }

// nextOffset comes from the header, because compaction may have removed the
// last records, or all of them.
func (b recordBatch) nextOffset() int64 { return b.baseOffset() + b.int32At(23) + 1 }

// firstBatch returns the batch at the start of data, or nil if it is not all there.
func firstBatch(data []byte) (recordBatch, error) {
	const magicAt = 16
	b := recordBatch(data)
	switch {
	case len(b) <= magicAt:
		return nil, nil
	case b[magicAt] != 2:
		return nil, fmt.Errorf("%w: message format %d; only format 2, from Kafka 0.11 on, is read", ErrUnsupported, b[magicAt])
	case b.size() < batchHeaderBytes:
		return nil, fmt.Errorf("%w: a batch of %d bytes", ErrCorrupt, b.size())
	case b.size() > len(b):
		return nil, nil
	case b.baseOffset() < 0 || b.nextOffset() <= b.baseOffset() || b.records() < 0:
		return nil, fmt.Errorf("%w: an impossible batch header", ErrCorrupt)
	}
	return b[:b.size()], nil
}

func (b recordBatch) verify() error {
	if crc32.Checksum(b[21:], castagnoli) != binary.BigEndian.Uint32(b[17:]) {
		return fmt.Errorf("%w: the checksum does not match", ErrCorrupt)
	}
	return nil
}

// isAbortMarker looks at a control record's key: a version, then the type, 0 for abort.
func (b recordBatch) isAbortMarker() bool {
	if !b.isControl() || b.records() == 0 {
		return false
	}
	in := recordReader{data: b, at: batchHeaderBytes}
	in.varint() // length
	in.at++     // attributes
	in.varint() // timestamp
	in.varint() // offset
	key, _ := in.span()
	return !in.bad && key.End-key.Start >= 4 && binary.BigEndian.Uint16(b[key.Start+2:]) == 0
}

// appendMessages adds the batch's messages with offsets in [from, to) to m.
func (b recordBatch) appendMessages(m *sources.Messages, from, to int64) error {
	if b.records() == 0 {
		return nil
	}
	start := len(m.Data)
	data, err := appendDecompressed(m.Data, b.codec(), b[batchHeaderBytes:])
	if err != nil {
		return err
	}
	m.Data = data

	// Under LogAppendTime the broker stamps only the header; the records keep
	// the producer's times.
	baseTime, timeScale := b.int64At(27), int64(1)
	if b[22]&attributeLogAppendTime != 0 {
		baseTime, timeScale = b.int64At(35), 0
	}
	base, next, previous := b.baseOffset(), b.nextOffset(), b.baseOffset()-1
	in := recordReader{data: data, at: start}
	for range b.records() {
		length := in.varint()
		end := int64(in.at) + length
		in.at++ // attributes, unused
		message := sources.Message{UnixMilli: baseTime + timeScale*in.varint(), Offset: base + in.varint()}
		message.Key, message.NullKey = in.span()
		message.Value, message.NullValue = in.span()
		message.FirstHeader = uint32(len(m.Headers))
		if count := in.varint(); count != 0 {
			m.Headers = in.appendHeaders(m.Headers, count)
		}
		message.EndHeader = uint32(len(m.Headers))
		if in.bad || int64(in.at) != end || message.Offset <= previous || message.Offset >= next {
			return errBadRecord
		}
		previous = message.Offset
		if from <= message.Offset && message.Offset < to {
			m.List = append(m.List, message)
		}
	}
	if in.at != len(data) {
		return errBadRecord
	}
	return nil
}

// A recordReader reads the fields of records. It sets bad rather than run off the end.
type recordReader struct {
	data []byte
	at   int
	bad  bool
}

func (r *recordReader) varint() int64 {
	var zigzag uint64
	for shift := uint(0); shift < 64 && r.at < len(r.data); shift += 7 {
		b := r.data[r.at]
		r.at++
		zigzag |= uint64(b&0x7f) << shift
		if b < 0x80 {
			return int64(zigzag>>1) ^ -int64(zigzag&1)
		}
	}
	r.bad = true
	return 0
}

// span reads a length, which is -1 for null, and steps over that many bytes.
func (r *recordReader) span() (_ sources.Span, null bool) {
	length := r.varint()
	if length < 0 || length > int64(len(r.data)-r.at) {
		r.bad = r.bad || length != -1
		return sources.Span{}, true
	}
	start := r.at
	r.at += int(length)
	return sources.Span{Start: uint32(start), End: uint32(r.at)}, false
}

func (r *recordReader) appendHeaders(headers []sources.Header, count int64) []sources.Header {
	r.bad = r.bad || count < 0
	for ; count > 0 && !r.bad; count-- {
		var h sources.Header
		h.Name, _ = r.span()
		h.Value, h.NullValue = r.span()
		headers = append(headers, h)
	}
	return headers
}
