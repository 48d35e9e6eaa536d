package debezium

import (
	"bytes"
	"errors"
	"strconv"
	"strings"

	"millrace/convert/internal/shred"
	"millrace/sources"
	"millrace/sources/registry"
)

// By default a source gives only the primary key of a deleted row, and Debezium
// makes up a zero for each other column that cannot be null. In a table with a
// wider key such a delete would miss its row without a word. The message's key
// shows which fields are the primary key, and so which zeros are real.

// A keyFinder tells each reader the key of the message that it is about to read.
type keyFinder struct {
	shred.Finder
	registry *registry.Client
}

func (f keyFinder) Find(messages *sources.Messages, message *sources.Message) (*shred.Layout, int, error) {
	l, start, err := f.Finder.Find(messages, message)
	if l == nil || err != nil {
		return l, start, err
	}
	key := messageKey{data: message.Key.Of(messages.Data)}
	if id, _, framed := registry.CutID(key.data); framed && f.registry != nil {
		schema, err := f.registry.Schema(id)
		if err == nil {
			key.schema = schema.Text
		} else if !errors.Is(err, registry.ErrUnknown) {
			return nil, 0, err
		}
	}
	l.Reader.(*reader).key = key
	return l, start, nil
}

// A messageKey is JSON, or has an Avro schema, or else says nothing.
type messageKey struct {
	data   []byte
	schema string
}

// lacks reports whether the key names its fields, and not this one.
func (k messageKey) lacks(field string) bool {
	if k.schema != "" {
		return !strings.Contains(k.schema, strconv.Quote(field))
	}
	return bytes.HasPrefix(k.data, []byte("{")) && !bytes.Contains(k.data, strconv.AppendQuote(nil, field))
}

// isZero reports whether text spells the zero of some type.
func isZero(text []byte) bool {
	return string(text) == "false" || len(bytes.Trim(bytes.TrimPrefix(text, []byte("1970-01-01")), "0.:-TZ")) == 0
}
