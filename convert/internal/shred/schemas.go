package shred

import (
	"millrace/convert"
	"millrace/sources"
)

// A Schema describes one or more types of record. It is safe for concurrent use.
type Schema interface {
	// Choose reads which type a record has from the size bytes that come before it.
	Choose(data []byte) (choice, size int, fault *convert.Reject)
	// NewReader returns a reader of that type. If it is not a record, it is read
	// as a record's one field, with the name given. The mapping may be nil.
	NewReader(choice int, name string, m *convert.Mapping) (Reader, error)
}

// ValueName is the name of a value that is not a record.
const ValueName = "value"

// Layouts makes each layout of a schema when it is first needed.
type Layouts struct {
	Schema  Schema
	Mapping *convert.Mapping
	Name    string

	made []*outcome // by choice
}

type outcome struct {
	layout *Layout
	err    error
}

// Find returns the layout of the record that follows the size bytes at the start
// of data. Its error is a *convert.Reject.
func (s *Layouts) Find(data []byte) (l *Layout, size int, err error) {
	choice, size, fault := s.Schema.Choose(data)
	if fault != nil {
		return nil, 0, fault
	}
	if choice >= len(s.made) {
		s.made = append(s.made, make([]*outcome, choice+1-len(s.made))...)
	}
	if s.made[choice] == nil {
		s.made[choice] = s.make(choice)
	}
	return s.made[choice].layout, size, s.made[choice].err
}

func (s *Layouts) make(choice int) *outcome {
	reader, err := s.Schema.NewReader(choice, s.Name, s.Mapping)
	if err != nil {
		return &outcome{err: Unusable(err)}
	}
	l, err := NewLayout(s.Mapping, reader)
	return &outcome{l, err}
}

// Check binds a schema that has only one type of record, so that a mismatch
// with the table shows before any record is read.
func (s *Layouts) Check() error {
	choice, _, fault := s.Schema.Choose(nil)
	if fault != nil || s.Mapping == nil {
		return nil
	}
	reader, err := s.Schema.NewReader(choice, s.Name, s.Mapping)
	if err == nil {
		_, err = bind(s.Mapping, reader)
	}
	return err
}

// Local returns the format of messages that are each a bare record of one schema.
func Local(schema Schema) convert.TypedFormat {
	return Format(func(m *convert.Mapping) (Finder, error) {
		f := &localFinder{Layouts{Schema: schema, Mapping: m, Name: ValueName}}
		return f, f.layouts.Check()
	})
}

type localFinder struct{ layouts Layouts }

func (f *localFinder) Find(messages *sources.Messages, message *sources.Message) (*Layout, int, error) {
	if message.NullValue {
		return nil, 0, nil
	}
	l, size, err := f.layouts.Find(message.Value.Of(messages.Data))
	return l, int(message.Value.Start) + size, err
}
