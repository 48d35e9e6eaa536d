package debezium

import (
	"bytes"
	"fmt"

	"millrace/convert"
	"millrace/convert/avro"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
	"millrace/convert/internal/shred"
	"millrace/sources"
)

// A jsonFinder reads an event's envelope, to find its layout from the schema
// around it or else from its row's keys. It then stands for that event.
type jsonFinder struct {
	target   *target
	mapping  *convert.Mapping
	declared map[string]*avro.Type
	// layouts is by a schema's text, or by the keys of a row.
	layouts map[string]found
	// wrapper is the last message that had a schema up to its payload, and wrapped is its layout.
	wrapper []byte
	wrapped found

	// These are JSON values in the event, or nil.
	payload, before, after, source, op []byte
	keys, text                         []byte
}

type found struct {
	layout *shred.Layout
	err    error
}

var (
	notJSON = &convert.Reject{Reason: kernel.Syntax, Problem: "the message is not a JSON object in UTF-8", Fix: "check the pipeline's format"}
	untyped = &convert.Reject{Reason: kernel.Field, Problem: "the change has no schema", Fix: "set schemas.enable on the connector's converter"}
)

func (f *jsonFinder) Find(messages *sources.Messages, message *sources.Message) (*shred.Layout, int, error) {
	if message.NullValue {
		return nil, 0, notAChange
	}
	result := f.find(bytes.Trim(message.Value.Of(messages.Data), " \t\r\n"))
	return result.layout, int(message.Value.Start), result.err
}

func (f *jsonFinder) find(event []byte) found {
	// The schema is most of a message, and nearly always that of the last.
	if rest, same := bytes.CutPrefix(event, f.wrapper); same && len(f.wrapper) > 0 && bytes.HasSuffix(rest, []byte("}")) {
		if scan.ValidUTF8(rest) && f.split(rest[:len(rest)-1]) {
			return f.wrapped
		}
	}
	if !scan.ValidUTF8(event) || !f.split(event) {
		return found{err: notJSON}
	}
	var schema []byte
	if f.op == nil {
		schema = f.member(event, "schema")
		if !f.split(f.member(event, "payload")) {
			return found{err: notAChange}
		}
	}
	if schema == nil {
		return f.findByKeys()
	}
	result := f.remembered(schema, func() (*avro.Type, error) { return parseEnvelope(schema) })
	// Only a payload that comes last, and so after the schema, lets the next message be told by its start.
	if start := len(event) - 1 - len(f.payload); start > len(schema) && &event[start] == &f.payload[0] {
		f.wrapper, f.wrapped = append(f.wrapper[:0], event[:start]...), result
	}
	return result
}

// split finds the parts of an envelope.
func (f *jsonFinder) split(payload []byte) bool {
	f.payload, f.before, f.after, f.source, f.op = payload, nil, nil, nil, nil
	return eachMember(payload, &f.text, func(name, value []byte) bool {
		switch value = unlessNull(value); string(name) {
		case "before":
			f.before = value
		case "after":
			f.after = value
		case "source":
			f.source = value
		case "op":
			f.op = value
		}
		return true
	})
}

func unlessNull(value []byte) []byte {
	if string(value) == "null" {
		return nil
	}
	return value
}

func (f *jsonFinder) member(object []byte, wanted string) (found []byte) {
	eachMember(object, &f.text, func(name, value []byte) bool {
		if string(name) == wanted {
			found = unlessNull(value)
		}
		return found == nil
	})
	return found
}

func (f *jsonFinder) findByKeys() found {
	image := f.after
	switch {
	case f.mapping == nil:
		return found{err: untyped}
	case string(f.op) == `"t"`:
		return found{err: truncation}
	case string(f.op) == `"d"`:
		image = f.before
	}
	f.keys = append(f.keys[:0], 0) // with which no schema starts
	if !eachMember(image, &f.text, func(name, _ []byte) bool {
		f.keys = appendString(f.keys, name)
		return true
	}) {
		return found{err: notAChange}
	}
	return f.remembered(f.keys, func() (*avro.Type, error) {
		row := plain("record")
		eachMember(image, &f.text, func(name, _ []byte) bool {
			row.Names, row.Elems = append(row.Names, string(name)), append(row.Elems, f.guess(string(name)))
			return len(row.Names) <= shred.MaxVectors
		})
		return row, nil
	})
}

var tooWide = &convert.Reject{Reason: kernel.Limit, Problem: fmt.Sprintf("the row has more than %d fields", shred.MaxVectors), Fix: "split it"}

func (f *jsonFinder) remembered(key []byte, describe func() (*avro.Type, error)) found {
	if known, ok := f.layouts[string(key)]; ok {
		return known
	}
	if f.layouts == nil || len(f.layouts) == shred.MaxSchemas {
		f.layouts = map[string]found{}
	}
	var result found
	if result.layout, result.err = f.newLayout(describe); result.err != nil {
		result.err = shred.Unusable(result.err)
	}
	f.layouts[string(key)] = result
	return result
}

func (f *jsonFinder) newLayout(describe func() (*avro.Type, error)) (*shred.Layout, error) {
	row, err := describe()
	if err != nil {
		return nil, err
	}
	if len(row.Names) > shred.MaxVectors {
		return nil, tooWide
	}
	r, err := newReader(f.target, f.mapping, row, &jsonEnvelope{f, newTranscoder(row)})
	if err != nil {
		return nil, err
	}
	return shred.NewLayout(f.mapping, r)
}

// A jsonEnvelope is the event that the finder last found.
type jsonEnvelope struct {
	*jsonFinder
	row *transcoder
}

func (e *jsonEnvelope) open([]byte, int) *convert.Reject { return nil }

func (e *jsonEnvelope) appendFact(dst []byte, f fact) ([]byte, bool) {
	value := e.op
	if f.inSource {
		value = e.member(e.source, f.name)
	} else if f.name != "op" {
		value = e.member(e.payload, f.name)
	}
	dst, problem := appendText(dst, value)
	return dst, value != nil && problem == nil
}

func (e *jsonEnvelope) appendRow(dst []byte, before bool, fields []role) ([]byte, *convert.Reject) {
	image := e.after
	if before {
		image = e.before
	}
	if image == nil {
		return dst, notAChange
	}
	if problem := e.row.split(image); problem != nil {
		return dst, &convert.Reject{Reason: problem.Reason, Problem: "the row " + problem.What, Fix: problem.Fix}
	}
	for i, value := range e.row.values {
		if !fields[i].needed || before && !fields[i].kept {
			value = null
		}
		var problem *kernel.Problem
		if dst, problem = e.row.parts[i].append(dst, value); problem != nil {
			const kept = 256
			return dst, &convert.Reject{
				Column: fields[i].name, Value: string(value[:min(len(value), kept)]), Reason: problem.Reason, Problem: problem.What, Fix: problem.Fix,
			}
		}
	}
	return dst, nil
}

var null = []byte("null")

// appendText appends what a JSON string stands for, or any other value as it is.
func appendText(dst, value []byte) ([]byte, *kernel.Problem) {
	if scan.At(value, 0) != '"' {
		return append(dst, value...), nil
	}
	return kernel.AppendJSONText(dst, value[1:len(value)-1])
}

// eachMember shows visit the members of an object until it returns false, and
// reports whether it saw them all. The names are in scratch.
func eachMember(object []byte, scratch *[]byte, visit func(name, value []byte) bool) bool {
	var x scan.Index
	return eachItem(object, '{', '}', func(at int) (int, bool) {
		keyEnd, start, ok := x.SkipKey(object, at)
		if !ok {
			return 0, false
		}
		var problem *kernel.Problem
		*scratch, problem = appendText((*scratch)[:0], object[at:keyEnd])
		end, ok := x.SkipValue(object, start, 1)
		return end, ok && problem == nil && visit(*scratch, object[start:end])
	})
}

// eachElement is eachMember for an array.
func eachElement(array []byte, visit func(value []byte) bool) bool {
	var x scan.Index
	return eachItem(array, '[', ']', func(at int) (int, bool) {
		end, ok := x.SkipValue(array, at, 1)
		return end, ok && visit(array[at:end])
	})
}

func eachItem(data []byte, opener, closer byte, read func(at int) (end int, ok bool)) bool {
	if scan.At(data, 0) != opener {
		return false
	}
	at := scan.SkipSpace(data, 1)
	for more := scan.At(data, at) != closer; more; {
		end, ok := read(at)
		if !ok {
			return false
		}
		at = scan.SkipSpace(data, end)
		if more = scan.At(data, at) == ','; more {
			at = scan.SkipSpace(data, at+1)
		}
	}
	return at == len(data)-1 && data[at] == closer
}
