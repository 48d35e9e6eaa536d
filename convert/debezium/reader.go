package debezium

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"millrace/convert"
	"millrace/convert/avro"
	"millrace/convert/internal/cast"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/shred"
)

// An envelope is the event being read, in one of the encodings.
type envelope interface {
	open(input []byte, start int) *convert.Reject
	// appendFact appends the text of one of the event's own fields, if it has a value.
	appendFact(dst []byte, f fact) (_ []byte, given bool)
	// appendRow appends the row before or after the change in Avro. It may give
	// null for a field whose value will not be used.
	appendRow(dst []byte, before bool, fields []role) ([]byte, *convert.Reject)
}

// A fact is a field of the envelope, or of the source in it.
type fact struct {
	name     string
	inSource bool
}

// Columns ask for facts by the names that Debezium's own flattening gives them.
const (
	deletedField = "__deleted"
	factPrefix   = "__"
	sourcePrefix = "__source_"
)

// A reader reads the events of one layout of row. It implements shred.Reader.
type reader struct {
	*target
	event envelope
	flat  *avro.Reader
	// records has the flat records that have been read since Clear.
	records []byte
	fields  []role
	// The flat record ends in the facts, and then whether it is deleted if any column asks.
	facts        []fact
	marksDeleted bool
	text         []byte
	keyChecked   bool
}

// A role is what one field of the row is for.
type role struct {
	name string
	// needed says that its value is stored, and own that it has columns of its own.
	needed, own bool
	isKey, kept bool
}

func newReader(t *target, m *convert.Mapping, row *avro.Type, event envelope) (*reader, error) {
	r := &reader{target: t, event: event}
	flat := &avro.Type{Kind: "record", Names: slices.Clone(row.Names), Elems: slices.Clone(row.Elems)}
	if m != nil {
		taken := map[*convert.Field]bool{}
		for _, name := range row.Names {
			field := m.Root.Find(name)
			taken[field] = true
			r.fields = append(r.fields, role{name, shred.Needs(m, name), field != nil, fills(field, t.keys), fills(field, t.kept)})
		}
		if err := r.addFacts(m, flat, taken); err != nil {
			return nil, err
		}
	}
	r.flat = avro.NewReader(flat, "", m)
	return r, nil
}

func fills(field *convert.Field, columns []int) bool {
	return field != nil && (slices.ContainsFunc(field.Columns, func(column int) bool { return slices.Contains(columns, column) }) ||
		slices.ContainsFunc(field.Fields, func(inner *convert.Field) bool { return fills(inner, columns) }))
}

// addFacts accounts for the fields that columns ask for and the row lacks.
func (r *reader) addFacts(m *convert.Mapping, flat *avro.Type, taken map[*convert.Field]bool) error {
	for _, field := range m.Root.Fields {
		name, isFact := strings.CutPrefix(field.Name, factPrefix)
		switch {
		case taken[field]:
		case field.Name == deletedField:
			r.marksDeleted = true
		case isFact:
			inner, inSource := strings.CutPrefix(field.Name, sourcePrefix)
			if inSource {
				name = inner
			}
			r.facts = append(r.facts, fact{name, inSource})
			flat.Names, flat.Elems = append(flat.Names, field.Name), append(flat.Elems, optional(plain("string")))
		case fills(field, r.keys):
			return &convert.Reject{
				Reason: kernel.Missing, Problem: fmt.Sprintf("the change has no field %q for the table's key", field.Name), Fix: "give the table the source table's primary key",
			}
		}
	}
	if r.marksDeleted {
		flat.Names, flat.Elems = append(flat.Names, deletedField), append(flat.Elems, plain("boolean"))
	}
	return nil
}

func plain(kind string) *avro.Type { return &avro.Type{Kind: kind} }

// optional returns a union whose first branch is null.
func optional(branches ...*avro.Type) *avro.Type {
	return &avro.Type{Kind: "union", Elems: append([]*avro.Type{plain("null")}, branches...)}
}

func appendString(dst, text []byte) []byte {
	return append(binary.AppendVarint(dst, int64(len(text))), text...)
}

func (r *reader) Records([]byte) *cast.Vector { return r.flat.Records(r.records) }

func (r *reader) Clear() {
	r.flat.Clear()
	r.records = r.records[:0]
}

var (
	notAChange = &convert.Reject{
		Reason: kernel.Syntax, Problem: "the message is not a change to a row, with an op and a row before or after", Fix: "read only the topics of tables, with no transformation that unwraps events",
	}
	truncation = &convert.Reject{Reason: kernel.Invalid, Problem: "the source table was truncated, which is never repeated here", Fix: "delete the rows from before this message yourself"}
)

func (r *reader) Read(input []byte, start int) (shred.Row, *convert.Reject) {
	if fault := r.event.open(input, start); fault != nil {
		return shred.Row{}, fault
	}
	r.text, _ = r.event.appendFact(r.text[:0], fact{name: "op"})
	switch string(r.text) {
	case "c", "r", "u", "d":
	case "t":
		return shred.Row{}, truncation
	default:
		return shred.Row{}, notAChange
	}
	op, at := r.text[0], len(r.records)
	records, fault := r.appendFlat(r.records, op == 'd')
	var row shred.Row
	if fault == nil {
		row, fault = r.flat.Read(records, at)
	}
	if fault != nil {
		return row, fault
	}
	flat := r.flat.Records(records)
	if fault = r.settle(flat, op); fault != nil {
		shred.Truncate(flat, flat.Len-1)
		return row, fault
	}
	r.records, row.Deletes = records, op == 'd' && r.upserts
	row.Values += (len(records) - at) / 8
	return row, nil
}

func (r *reader) appendFlat(dst []byte, deletes bool) ([]byte, *convert.Reject) {
	dst, fault := r.event.appendRow(dst, deletes, r.fields)
	for _, f := range r.facts {
		var given bool
		if r.text, given = r.event.appendFact(r.text[:0], f); given {
			dst = appendString(append(dst, 2), r.text)
		} else {
			dst = append(dst, 0)
		}
	}
	if r.marksDeleted && deletes {
		dst = append(dst, 1)
	} else if r.marksDeleted {
		dst = append(dst, 0)
	}
	return dst, fault
}

// settle takes out of the last record the values that are not the row's own.
func (r *reader) settle(flat *cast.Vector, op byte) *convert.Reject {
	row := flat.Len - 1
	for i, field := range r.fields {
		v := &flat.Children[i]
		switch {
		case op == 'd' && field.isKey && !shred.IsGiven(v, row):
			return &convert.Reject{
				Column: field.name, Reason: kernel.Missing, Problem: "the delete does not give this part of the table's key",
				Fix: "give the table the source table's primary key, or set REPLICA IDENTITY FULL on the source",
			}
		// A source that gives only the key of a deleted row makes up the rest.
		case op == 'd' && (!field.kept || !shred.IsGiven(v, row)):
		case !field.needed || !r.isPlaceholder(v, row):
			continue
		case !r.upserts || op != 'u' || !field.own || field.isKey:
			return &convert.Reject{
				Column: field.name, Reason: kernel.Missing, Problem: "the change has Debezium's placeholder for an unchanged value, and there is no stored value to keep",
				Fix: "set REPLICA IDENTITY FULL on the source table",
			}
		}
		shred.Truncate(v, row)
		shred.AddZero(v, cast.IsAbsent)
	}
	return nil
}

func (r *reader) isPlaceholder(v *cast.Vector, row int) bool {
	if !r.placeholder.mightBe(v, row) {
		return false
	}
	r.text = cast.AppendText(r.text[:0], v, row)
	return r.placeholder.texts[string(r.text)]
}
