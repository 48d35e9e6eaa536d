package stream

import (
	"context"
	"errors"

	"millrace/sink"
	"millrace/sources/kafka"
)

// maxLoggedFields bounds the memory and the log lines that messages with
// ever new keys can cause.
const maxLoggedFields = 1000

var errNoSample = errors.New("the table is missing, and there are no messages yet to create it from")

// followSchema keeps a load from being stored with fields left out or messages
// rejected that the table as it is now would take. A change that does not show
// in either way makes the insert fail.
func (t *target) followSchema(ctx context.Context, l *load) error {
	if l.counts.ExtraValues == 0 && len(l.rejects) == 0 {
		return nil
	}
	changed, err := t.table.Changed(ctx)
	if err != nil {
		return err
	}
	if changed {
		return errTableChanged
	}
	t.logExtraFields(l.newFields())
	return nil
}

func (t *target) logExtraFields(names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range names {
		key := t.name + "\x00" + name
		if !t.extraFields[key] && len(t.extraFields) < maxLoggedFields {
			t.extraFields[key] = true
			t.Log.Warn("leaving out a field that the table lacks", "table", t.table.Name(), "field", name)
		}
	}
}

func (s *stream) createTable(ctx context.Context, name string, partitions []kafka.TopicPartition) error {
	spec, err := s.inferTable(ctx, name, partitions)
	if err != nil {
		return err
	}
	return s.db.Create(ctx, spec)
}

func (s *stream) inferTable(context.Context, string, []kafka.TopicPartition) (sink.TableSpec, error) {
	return sink.TableSpec{}, errors.New("create_table is not supported yet; create the table")
}
