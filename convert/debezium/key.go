package debezium

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"millrace/convert/avro"
	"millrace/convert/internal/shred"
	"millrace/sources"
	"millrace/sources/registry"
)

// ErrWiderKey means that the table finds rows by a field outside the source's key.
//
// By default a source gives only the key of a deleted row, and Debezium makes up
// the other columns from zeros and defaults, which cannot be told from real values.
// Such a delete would miss its row without a word, as would an update of that field.
var ErrWiderKey = errors.New("the table's key is wider than the source's")

// A keyChecker holds each layout of row against the first message that has a key.
type keyChecker struct {
	shred.Finder
	registry *registry.Client
}

func (c keyChecker) Find(messages *sources.Messages, message *sources.Message) (*shred.Layout, int, error) {
	l, start, err := c.Finder.Find(messages, message)
	key := message.Key.Of(messages.Data)
	if l == nil || err != nil || len(key) == 0 || l.Reader.(*reader).keyChecked {
		return l, start, err
	}
	names, err := c.fieldsOf(key)
	if err != nil {
		return nil, 0, err
	}
	r := l.Reader.(*reader)
	for _, field := range r.fields {
		if field.isKey && len(names) > 0 && !slices.Contains(names, field.name) {
			return nil, 0, fmt.Errorf("%w: it has %q, and the key of topic %q has only %q, so deletes and updates could miss their rows; "+
				"give the table the source's key or, if that field never changes and the source logs whole rows "+
				"(REPLICA IDENTITY FULL), set debezium.wider_key = true", ErrWiderKey, field.name, messages.Topic, names)
		}
	}
	r.keyChecked = true
	return l, start, nil
}

// fieldsOf returns none for a key that is neither an Avro record nor a JSON object.
func (c keyChecker) fieldsOf(key []byte) ([]string, error) {
	if id, _, framed := registry.CutID(key); framed && c.registry != nil {
		schema, err := c.registry.Schema(id)
		if errors.Is(err, registry.ErrUnknown) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		if t, err := avro.Parse(schema.Text, schema.References...); err == nil && t.Kind == "record" {
			return t.Names, nil
		}
	}
	return jsonKeyFields(key), nil
}

func jsonKeyFields(key []byte) []string {
	var members map[string]json.RawMessage
	if json.Unmarshal(key, &members) != nil {
		return nil
	}
	if payload := members["payload"]; len(members) == 2 && members["schema"] != nil && bytes.HasPrefix(payload, []byte("{")) {
		return jsonKeyFields(payload)
	}
	return slices.Sorted(maps.Keys(members))
}
