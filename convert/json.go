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
	first jsonGuess
}

// maxKnownKeys bounds the memory spent on input whose keys never repeat.
const maxKnownKeys = 1 << 14

type jsonKey struct {
	next  jsonGuess
	field *Field // nil if no column takes the value
	inner *jsonObject
	// quoted is the key's spelling.
	quoted  []byte
	isExtra bool
	// refusal is why a record with this key is rejected, if it is.
	refusal *Reject
}

// A jsonGuess is the text expected up to the next value, such as `,"name":`.
type jsonGuess struct {
	words, masks [2]uint64 // the first 16 bytes
	text         []byte
	key          *jsonKey
}

func (g *jsonGuess) learn(text []byte, key *jsonKey) {
	g.text, g.key = append(g.text[:0], text...), key
	var start [16]byte
	size := copy(start[:], text)
	g.words = [2]uint64{binary.LittleEndian.Uint64(start[:]), binary.LittleEndian.Uint64(start[8:])}
	g.masks = [2]uint64{1<<(8*size) - 1, 1<<(8*max(size-8, 0)) - 1}
}

func newJSON(t *tile) *jsonFormat {
	return &jsonFormat{tile: t, root: &jsonObject{field: t.Root}}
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
	at++
	for guess := &o.first; ; {
		key := guess.key
		if size := len(guess.text); key != nil && at+16 <= len(data) &&
			(binary.LittleEndian.Uint64(data[at:])&guess.masks[0]^guess.words[0])|
				(binary.LittleEndian.Uint64(data[at+8:])&guess.masks[1]^guess.words[1]) == 0 &&
			(size <= 16 || bytes.HasPrefix(data[at:], guess.text)) {
			at += size
		} else {
			var ok bool
			if key, at, ok = j.nextKey(o, guess, data, at); key == nil {
				return at, ok
			}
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
		at, guess = end, &key.next
	}
}

// nextKey reads up to the next value and corrects the guess. It returns no key
// at the end of the object or at a fault.
func (j *jsonFormat) nextKey(o *jsonObject, guess *jsonGuess, data []byte, from int) (key *jsonKey, at int, ok bool) {
	if guess.key != nil && len(data)-from < 16 && bytes.HasPrefix(data[from:], guess.text) {
		return guess.key, from + len(guess.text), true
	}
	if at = scan.SkipSpace(data, from); scan.At(data, at) == '}' {
		return nil, at + 1, true
	}
	if guess != &o.first {
		if scan.At(data, at) != ',' {
			return nil, at, false
		}
		at = scan.SkipSpace(data, at+1)
	}
	keyEnd, end, ok := j.index.SkipKey(data, at)
	if !ok {
		return nil, end, false
	}
	if key = o.keys[string(data[at:keyEnd])]; key == nil {
		key = j.newKey(o, data[at:keyEnd])
	}
	guess.learn(data[from:end], key)
	return key, end, true
}

func (j *jsonFormat) newKey(o *jsonObject, quoted []byte) *jsonKey {
	if len(o.keys) >= maxKnownKeys || o.keys == nil {
		o.keys, o.first.key = map[string]*jsonKey{}, nil
	}
	j.name, _ = kernel.AppendJSONText(j.name[:0], quoted[1:len(quoted)-1])
	name := string(j.name)
	key := &jsonKey{field: o.field.Find(name), quoted: bytes.Clone(quoted)}
	switch {
	case !utf8.Valid(quoted):
		key.field, key.isExtra, key.refusal = nil, true, &Reject{Reason: kernel.Encoding, Problem: fmt.Sprintf("the key %.64q is not valid UTF-8", name), Fix: encodingFix}
	case key.field != nil && len(key.field.Fields) > 0:
		key.inner = &jsonObject{field: key.field}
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
		j.addRest(key.quoted, value)
	}
}
