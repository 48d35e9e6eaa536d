package convert

import (
	"encoding/binary"
	"math/bits"

	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

// A window is the input from some place on. It is long enough that no index of one byte needs a check.
type window [256 + 8]byte

func (w *window) word(at uint8) uint64 { return binary.LittleEndian.Uint64(w[at : int(at)+8]) }

// skipDigits returns the first place from at that is not a digit, but skips at most 24.
func (w *window) skipDigits(at uint8) uint8 {
	for last := at + 24; at < last; at += 8 {
		if others := scan.NonDigits(w.word(at)); others != 0 {
			return at + uint8(bits.TrailingZeros64(others)/8)
		}
	}
	return at
}

const trueWord, nullWord, falseWord = 0x65757274, 0x6c6c756e, 0x65736c6166

// plainMembers is the fast loop of object. It takes members that have a known key
// and a plain string, number or word, with at most a space after a colon or comma.
// It calls nothing, so that its state stays in registers.
//
// It returns the last key that it read, or last if none, and where it stopped:
// before a member, before that key's value, or after the object.
func (j *jsonFormat) plainMembers(o *jsonObject, last *jsonKey, at, limit int) (*jsonKey, int, jsonPlace) {
	// A window may look past the end of a message, into the rest of its chunk.
	for data := j.data; at+len(window{}) <= len(data); {
		w := (*window)(data[at:])
		key := last.next
		start := key.size
		if key.differs(w, 0) != 0 || start > 16 && key.differs(w, 2) != 0 {
			// With its size from the index, reading the value need not wait for the lookup.
			start = uint8(j.index.Stop(at+1) + 2 - at)
			key = o.recent[keyHash(w, start)]
			if key == nil || key.differs(w, 0)|key.differs(w, 2)|uint64(key.size^start) != 0 {
				break
			}
			last.next = key
		}
		if at+int(start) >= limit {
			break
		}
		if last = key; w[start] == ' ' {
			start++
		}
		cell, end := kernel.Cell{Start: uint32(at) + uint32(start)}, 0
		switch first := w[start]; {
		case first == '"':
			cell.Start++
			end = j.index.Stop(int(cell.Start))
			if scan.At(data, end) != '"' {
				return key, at + int(key.size), beforeValue
			}
			cell.Size = uint32(end) - cell.Start | kernel.Quoted
			end++
		case first <= '9':
			digits := start
			if first == '-' {
				digits++
			}
			after := w.skipDigits(digits)
			if after == digits || w[digits] == '0' && after > digits+1 {
				return key, at + int(key.size), beforeValue
			}
			if w[after] == '.' && w[after+1]-'0' < 10 {
				after = w.skipDigits(after + 1)
			}
			cell.Size, end = uint32(after-start), at+int(after)
		case uint32(w.word(start)) == trueWord:
			cell.Size, end = 4, int(cell.Start)+4
		case w.word(start)<<24 == falseWord<<24:
			cell.Size, end = 5, int(cell.Start)+5
		case uint32(w.word(start)) == nullWord:
			cell.Size, end = 4|kernel.Null, int(cell.Start)+4
		default:
			return key, at + int(key.size), beforeValue
		}
		after := scan.At(data, end)
		switch {
		case end >= limit || after != ',' && after != '}':
			return key, at + int(key.size), beforeValue
		case key.cells != nil && (*key.cells)[j.rows].Size == kernel.Absent:
			(*key.cells)[j.rows] = cell
			j.matched++
		case !key.isDropped:
			return key, at + int(key.size), beforeValue
		case key.isExtra:
			j.extra++
		}
		if at = end + 1; after == '}' {
			return key, at, afterObject
		}
		if at < limit && scan.At(data, at) == ' ' {
			at++
		}
	}
	return last, at, beforeMember
}

type jsonPlace uint8

const (
	beforeMember jsonPlace = iota
	beforeValue
	afterObject
)
