package convert

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"unicode/utf8"

	"millrace/batch"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

// jsonFormat finds the fields of JSON objects. Most streams repeat their keys
// in one order, so it remembers what followed each key and checks that first.
type jsonFormat struct {
	*tile
	root *jsonObject
	// What the record being read has shown so far.
	matched, extra int
	fault          *Reject
	name           []byte
}

// A jsonObject is what is known of the objects at one path.
type jsonObject struct {
	field *Field
	keys  map[string]*jsonKey // by their spelling in the input
	// recent is a faster way to most keys, by a hash of their ends.
	recent [1024]*jsonKey
	first  *jsonKey
}

// maxKnownKeys bounds the memory spent on input whose keys never repeat.
const maxKnownKeys = 1 << 14

type jsonKey struct {
	// text is the key in its quotes, and a colon. words has its first 16 bytes under masks.
	words, masks [2]uint64
	text         []byte
	// next is the key that last followed this one.
	next    *jsonKey
	field   *Field // nil if no column takes the value
	inner   *jsonObject
	isExtra bool
	// refusal is why a record with this key is rejected, if it is.
	refusal *Reject
}

// unknownKey matches no text.
var unknownKey = &jsonKey{words: [2]uint64{1}}

// starts reports whether data, which has 16 bytes or more, starts with the key's first 16.
func (k *jsonKey) starts(data []byte) bool {
	return (binary.LittleEndian.Uint64(data)&k.masks[0]^k.words[0])|(binary.LittleEndian.Uint64(data[8:])&k.masks[1]^k.words[1]) == 0
}

func newObject(field *Field) *jsonObject {
	return &jsonObject{field: field, keys: map[string]*jsonKey{}, first: unknownKey}
}

func newJSON(t *tile) *jsonFormat {
	return &jsonFormat{tile: t, root: newObject(t.Root)}
}

func (j *jsonFormat) file(data []byte) int {
	line, counted := 0, 0
	for at := skipBetween(data, 0, j.Options.Array); at < len(data); at = skipBetween(data, at, j.Options.Array) {
		line += bytes.Count(data[counted:at], []byte("\n"))
		counted = at
		end, ok := j.record(data, at, uint32(line), false)
		if !ok {
			fault := end
			end, _ = brokenEnd(data, at, j.Options.Array)
			j.Reject(batch.Origin{Record: uint32(line), Start: uint32(at), End: uint32(end)}, syntaxError(data[at:end], fault-at))
		}
		at = end
	}
	return line + bytes.Count(data[counted:], []byte("\n"))
}

func (j *jsonFormat) message(data []byte, start int, record uint32) {
	at := scan.SkipSpace(data, start)
	inArray := scan.At(data, at) == '[' && scan.ValidJSON(data[at:])
	if inArray {
		data = data[:bytes.LastIndexByte(data, ']')]
		at = scan.SkipSpace(data, at+1)
	}
	for at < len(data) {
		end, ok := j.record(data, at, record, true)
		if !ok {
			j.Reject(batch.Origin{Record: record, Start: uint32(at), End: uint32(len(data))}, syntaxError(data[at:], end-at))
			return
		}
		if at = scan.SkipSpace(data, end); inArray {
			at = scan.SkipSpace(data, at+1)
		}
	}
}

// record adds or rejects the object at data[start:] and returns its end. If the
// syntax is wrong it does neither, and returns the place of the fault.
func (j *jsonFormat) record(data []byte, start int, record uint32, isMessage bool) (end int, ok bool) {
	if data[start] != '{' {
		return start, false
	}
	j.clearRow()
	j.matched, j.extra, j.fault, j.index.NonASCII = 0, 0, nil, false
	if end, ok = j.object(j.root, data, start, 1); !ok {
		return end, false
	}
	// A key that was guessed is valid, or it would carry a refusal.
	if j.index.NonASCII || end-start > MaxRecord {
		j.fault = cmp.Or(checkRecord(data[start:end]), j.fault)
	}
	if j.fault == nil && j.matched == 0 && (isMessage || j.extra > 0) && j.needsMatch() {
		j.fault = noMatch()
	}
	origin := batch.Origin{Record: record, Start: uint32(start), End: uint32(end)}
	if j.fault != nil {
		j.Reject(origin, j.fault)
		return end, true
	}
	j.Result.ExtraValues += j.extra
	j.addRow(origin)
	return end, true
}

// object reads the object at data[at:], setting the cells of its fields.
func (j *jsonFormat) object(o *jsonObject, data []byte, at, depth int) (int, bool) {
	if at = scan.SkipSpace(data, at+1); scan.At(data, at) == '}' {
		return at + 1, true
	}
	for guess := &o.first; ; {
		key := *guess
		// The test may look past the end of a message, into the rest of its chunk.
		if size := len(key.text); at+16 <= len(j.data) && at+size <= len(data) && key.starts(j.data[at:]) &&
			(size <= 16 || bytes.HasPrefix(data[at:], key.text)) {
			at += size
		} else if key, at = j.findKey(o, data, at); key != nil {
			*guess = key
		} else {
			return at, false
		}
		if scan.At(data, at) <= ' ' {
			at = scan.SkipSpace(data, at)
		}
		var end int
		var flags uint32
		ok := true
		switch first := scan.At(data, at); {
		case first == '"':
			flags = kernel.Quoted
			if end = j.index.Stop(at+1) + 1; scan.At(data, end-1) != '"' {
				var escaped bool
				if end, escaped, ok = j.index.SkipString(data, at); escaped {
					flags |= kernel.Escaped
				}
			}
		case first == '{' && key.inner != nil:
			end, ok = j.object(key.inner, data, at, depth+1)
		case first-'0' < 10:
			end, ok = scan.SkipNumber(data, at)
		default:
			if end, ok = j.index.SkipValue(data, at, depth); first == 'n' {
				flags = kernel.Null
			}
		}
		if !ok {
			return end, false
		}
		if key.field == nil {
			j.leaveOut(o, key, data[at:end])
		} else if cell := j.cell(key.field); cell.Size == kernel.Absent {
			*cell = kernel.Unquote(uint32(at), uint32(end), flags&kernel.Quoted != 0)
			cell.Size |= flags
			j.matched++
		} else {
			j.fault = &Reject{Reason: kernel.Field, Problem: fmt.Sprintf("the record has two fields for %q", key.field.Name), Fix: "remove or rename one"}
		}
		if scan.At(data, end) <= ' ' {
			end = scan.SkipSpace(data, end)
		}
		if after := scan.At(data, end); after == '}' {
			return end + 1, true
		} else if after != ',' {
			return end, false
		}
		if at, guess = end+1, &key.next; scan.At(data, at) <= ' ' {
			at = scan.SkipSpace(data, at)
		}
	}
}

// findKey reads a key that was not guessed, up to its value. It returns none at a fault.
func (j *jsonFormat) findKey(o *jsonObject, data []byte, at int) (*jsonKey, int) {
	keyEnd, end, ok := j.index.SkipKey(data, at)
	if !ok {
		return nil, end
	}
	quoted := data[at:keyEnd]
	hash := uint64(len(quoted))
	if len(quoted) >= 8 {
		hash += binary.LittleEndian.Uint64(quoted)<<8 ^ binary.LittleEndian.Uint64(quoted[len(quoted)-8:])
	} else {
		for _, c := range quoted {
			hash = hash<<8 | uint64(c)
		}
	}
	recent := &o.recent[(hash^hash>>29)*0x9e3779b97f4a7c15>>54]
	if key := *recent; key == nil || !bytes.Equal(key.quoted(), quoted) {
		if *recent = o.keys[string(quoted)]; *recent == nil {
			*recent = j.newKey(o, quoted)
		}
	}
	return *recent, end
}

func (k *jsonKey) quoted() []byte { return k.text[:len(k.text)-1] }

func (j *jsonFormat) newKey(o *jsonObject, quoted []byte) *jsonKey {
	if len(o.keys) >= maxKnownKeys {
		*o = *newObject(o.field)
	}
	j.name, _ = kernel.AppendJSONText(j.name[:0], quoted[1:len(quoted)-1])
	name := string(j.name)
	key := &jsonKey{field: o.field.Find(name), text: append(bytes.Clone(quoted), ':'), next: unknownKey}
	var start [16]byte
	size := copy(start[:], key.text)
	key.words = [2]uint64{binary.LittleEndian.Uint64(start[:]), binary.LittleEndian.Uint64(start[8:])}
	key.masks = [2]uint64{1<<(8*size) - 1, 1<<(8*max(size-8, 0)) - 1}
	switch {
	case !utf8.Valid(quoted):
		key.field, key.isExtra, key.refusal = nil, true, &Reject{Reason: kernel.Encoding, Problem: fmt.Sprintf("the key %.64q is not valid UTF-8", name), Fix: encodingFix}
	case key.field != nil && len(key.field.Fields) > 0:
		key.inner = newObject(key.field)
	case key.field == nil && o == j.root && j.IsExtra(name):
		key.isExtra = true
		if j.Options.IgnoreExtra {
			j.Result.NewFields = append(j.Result.NewFields, name)
		} else {
			key.refusal = j.extraField(name)
		}
	}
	o.keys[string(quoted)] = key
	return key
}

func (j *jsonFormat) leaveOut(o *jsonObject, key *jsonKey, value []byte) {
	if key.isExtra {
		j.extra++
		j.fault = cmp.Or(j.fault, key.refusal)
	}
	if o == j.root && len(j.restColumns) > 0 {
		j.addRest(key.quoted(), value)
	}
}
