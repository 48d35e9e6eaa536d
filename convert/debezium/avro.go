package debezium

import (
	"reflect"
	"slices"

	"millrace/convert"
	"millrace/convert/avro"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/shred"
)

// An avroSchema is that of an envelope.
type avroSchema struct {
	*avro.Type
	target *target
}

func (s avroSchema) NewReader(choice int, _ string, m *convert.Mapping) (shred.Reader, error) {
	t := s.Chosen(choice)
	e := &avroEnvelope{names: t.Names, before: slices.Index(t.Names, "before"), after: slices.Index(t.Names, "after")}
	if t.Kind != "record" || e.before < 0 || e.after < 0 || !reflect.DeepEqual(t.Elems[e.before], t.Elems[e.after]) {
		return nil, notAChange
	}
	image := t.Elems[e.after]
	row := slices.IndexFunc(image.Elems, func(branch *avro.Type) bool { return branch.Kind == "record" })
	if image.Kind != "union" || len(image.Elems) != 2 || row < 0 || image.Elems[1-row].Kind != "null" {
		return nil, notAChange
	}
	for i, field := range t.Elems {
		alone := &avro.Type{Kind: "record", Names: t.Names[i : i+1], Elems: []*avro.Type{field}}
		e.fields = append(e.fields, avroField{Reader: avro.NewReader(alone, "", nil)})
	}
	return newReader(s.target, m, image.Elems[row], e)
}

// An avroEnvelope reads each of its fields alone, to learn where it lies.
type avroEnvelope struct {
	names         []string
	fields        []avroField
	before, after int
	input         []byte
}

type avroField struct {
	*avro.Reader
	start, end int
}

var leftOver = &convert.Reject{Reason: kernel.Syntax, Problem: "the message goes on after the change", Fix: "check that it was written with this Avro schema"}

func (e *avroEnvelope) open(input []byte, at int) (fault *convert.Reject) {
	e.input = input
	for i := range e.fields {
		f := &e.fields[i]
		f.Clear()
		f.start = at
		if f.end, _, fault = f.ReadNext(input, at); fault != nil {
			return fault
		}
		at = f.end
	}
	if at < len(input) {
		return leftOver
	}
	return nil
}

// field returns the vector of a field that has a value, or nil.
func (e *avroEnvelope) field(name string) *cast.Vector {
	i := slices.Index(e.names, name)
	if i < 0 {
		return nil
	}
	return member(e.fields[i].Records(e.input), name)
}

func member(record *cast.Vector, name string) *cast.Vector {
	if record == nil {
		return nil
	}
	i := slices.Index(record.Type.Names, name)
	if i < 0 || !shred.IsGiven(&record.Children[i], 0) {
		return nil
	}
	return &record.Children[i]
}

func (e *avroEnvelope) appendFact(dst []byte, f fact) ([]byte, bool) {
	v := e.field(f.name)
	if f.inSource {
		v = member(e.field("source"), f.name)
	}
	if v == nil {
		return dst, false
	}
	return cast.AppendText(dst, v, 0), true
}

func (e *avroEnvelope) appendRow(dst []byte, before bool, _ []role) ([]byte, *convert.Reject) {
	image := &e.fields[e.after]
	if before {
		image = &e.fields[e.before]
	}
	if !shred.IsGiven(&image.Root.Children[0], 0) {
		return dst, notAChange
	}
	const branchSize = 1
	return append(dst, e.input[image.start+branchSize:image.end]...), nil
}
