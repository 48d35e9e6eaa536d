package convert

import (
	"bytes"
	"cmp"
	"fmt"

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
	// mayWrap is false only if the record is known to be on one line.
	mayWrap bool
}

func newJSON(t *tile) *jsonFormat {
	return &jsonFormat{tile: t, root: newObject(t.Root)}
}

func (j *jsonFormat) file(data []byte) (lines int) {
	for at := 0; at < len(data); {
		if data[at] == '\n' {
			at, lines = at+1, lines+1
			continue
		}
		if isBetween(data[at], j.Options.Array) {
			at++
			continue
		}
		end, ok := j.record(data, at, uint32(lines), false)
		if !ok {
			fault := end
			end, _ = brokenEnd(data, at, j.Options.Array)
			j.Reject(batch.Origin{Record: uint32(lines), Start: uint32(at), End: uint32(end)}, syntaxError(data[at:end], fault-at))
		}
		if !ok || j.mayWrap {
			lines += bytes.Count(data[at:end], []byte("\n"))
		}
		at = end
	}
	return lines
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
	j.matched, j.extra, j.fault, j.mayWrap, j.index.NonASCII = 0, 0, nil, false, false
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
func (j *jsonFormat) object(o *jsonObject, data []byte, at, depth int) (end int, ok bool) {
	key, at := &o.start, at+1
	for {
		var place jsonPlace
		if key, at, place = j.plainMembers(o, key, at, len(data)); place == afterObject {
			return at, true
		}
		j.mayWrap = true
		if place == beforeMember {
			if end = scan.SkipSpace(data, at); end > at {
				at = end
				continue
			}
			if key == &o.start && scan.At(data, at) == '}' {
				return at + 1, true
			}
			last := key
			if key, at = j.findKey(o, last.next, data, at); key == nil {
				return at, false
			}
			last.next = key
		}
		if end, ok = j.value(o, key, data, scan.SkipSpace(data, at), depth); !ok {
			return end, false
		}
		if end = scan.SkipSpace(data, end); scan.At(data, end) == '}' {
			return end + 1, true
		} else if scan.At(data, end) != ',' {
			return end, false
		}
		at = scan.SkipSpace(data, end+1)
	}
}

// value reads the value of a key.
func (j *jsonFormat) value(o *jsonObject, key *jsonKey, data []byte, at, depth int) (end int, ok bool) {
	var flags uint32
	switch first := scan.At(data, at); {
	case first == '"':
		var escaped bool
		if end, escaped, ok = j.index.SkipString(data, at); escaped {
			flags = kernel.Escaped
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
	if o != j.root && data[at]|0x20 == '{' {
		j.index.SetInnerEnd(at, end) // a column may take o whole
	}
	if key.field == nil {
		j.leaveOut(o, key, data[at:end])
	} else if cell := j.cell(key.field); cell.Size == kernel.Absent {
		*cell = kernel.Unquote(uint32(at), uint32(end), data[at] == '"')
		cell.Size |= flags
		j.matched++
	} else {
		j.fault = &Reject{Reason: kernel.Field, Problem: fmt.Sprintf("the record has two fields for %q", key.field.Name), Fix: "remove or rename one"}
	}
	return end, true
}

// keepsRest reports whether a column takes the object's leftover fields.
func (j *jsonFormat) keepsRest(o *jsonObject) bool { return o == j.root && len(j.restColumns) > 0 }

func (j *jsonFormat) leaveOut(o *jsonObject, key *jsonKey, value []byte) {
	if key.isExtra {
		j.extra++
		j.fault = cmp.Or(j.fault, key.refusal)
	}
	if j.keepsRest(o) {
		j.addRest(key.quoted(), value)
	}
}
