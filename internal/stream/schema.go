package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/sniff"
	"millrace/sink"
	"millrace/sources"
	"millrace/sources/kafka"
)

// maxLoggedFields bounds what messages with ever new keys can cause.
const maxLoggedFields = 1000

var errNoSample = errors.New("it is missing, and there are no messages yet to create it from")

// followSchema keeps a load from being stored with fields left out or messages
// rejected that the table as it is now would take. A change that does not show
// in either way makes the insert fail.
func (t *target) followSchema(ctx context.Context, l *load) error {
	if l.counts.ExtraValues == 0 && len(l.rejects) == 0 {
		return nil
	}
	if err := t.requireUnchanged(ctx); err != nil {
		return err
	}
	if t.MaxColumns > 0 {
		if err := t.addColumns(ctx, l); err != nil {
			return err
		}
	}
	t.logExtraFields(l.newFields())
	return nil
}

// addColumns gives the load's new fields columns, as far as the cap allows, and
// returns errTableChanged if it did.
func (t *target) addColumns(ctx context.Context, l *load) error {
	schema, names := t.table.Schema(), l.newFields()
	room := t.MaxColumns - len(schema.Fields) - len(schema.Computed)
	if room <= 0 || len(names) == 0 {
		return nil
	}
	columns, err := t.inferColumns(ctx, l.ranges)
	if err != nil {
		return err
	}
	for _, column := range columns {
		if _, isNew := slices.BinarySearch(names, column.Name); !isNew || room == 0 || slices.Contains(schema.Computed, column.Name) {
			continue
		}
		// One at a time, so that a name which the database refuses costs only its own field.
		switch err := t.table.AddColumns(ctx, []sink.ColumnSpec{column}); {
		case err == nil:
			room--
			t.Log.Info("added a column", "table", t.table.Name(), "column", column.Name)
		case sink.CauseOf(err) == sink.Invalid:
			t.Log.Warn("cannot add a column", "table", t.table.Name(), "error", err)
		default:
			return err
		}
	}
	return t.requireUnchanged(ctx)
}

func (t *target) requireUnchanged(ctx context.Context) error {
	changed, err := t.table.Changed(ctx)
	if changed {
		return errTableChanged
	}
	return err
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
	s.Log.Info("creating the table", "table", name, "columns", len(spec.Columns))
	return s.db.Create(ctx, spec)
}

// inferTable describes a table for a sample of the messages and the columns that the options map.
func (s *stream) inferTable(ctx context.Context, name string, partitions []kafka.TopicPartition) (sink.TableSpec, error) {
	spec := sink.TableSpec{Name: name, Key: s.Write.Key}
	if s.Write.Upsert && len(spec.Key) == 0 {
		return spec, fatalf("creating table %s for upserts needs its key; set key", name)
	}
	ranges, err := s.sampleRanges(ctx, partitions)
	if err != nil {
		return spec, err
	}
	fields, err := s.inferColumns(ctx, ranges)
	if err != nil {
		return spec, err
	}
	if len(fields) == 0 {
		return spec, fmt.Errorf("table %s: %w", name, errNoSample)
	}
	spec.Columns = withMapping(fields, s.Convert.Columns)
	if most := cmp.Or(s.MaxColumns, DefaultMaxColumns); len(spec.Columns) > most {
		return spec, fatalf("the messages have %d fields, and table %s may be given %d columns; create it yourself", len(spec.Columns), name, most)
	}
	return spec, nil
}

func (s *stream) inferColumns(ctx context.Context, ranges []kafka.Range) ([]sink.ColumnSpec, error) {
	limits := sniff.ClickHouse
	if _, ok := s.db.(sink.Transactor); ok {
		limits = sniff.PostgreSQL
	}
	return s.Format.columns(func(visit func(*sources.Messages) error) error { return s.readMessages(ctx, ranges, visit) }, s.Convert, limits)
}

// withMapping adds the mapped columns to those of the fields. A column takes the
// place of a field that it only renames. Text holds whatever has no known type.
func withMapping(fields []sink.ColumnSpec, mapping map[string]convert.Source) []sink.ColumnSpec {
	var mapped []sink.ColumnSpec
	renamed := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(mapping)) {
		source := mapping[name]
		shape := cmp.Or(envelopeTypes[source.Kind], &batch.Type{Kind: batch.Nullable, Elems: []*batch.Type{textType}})
		for _, field := range fields {
			if source.Kind == convert.FromField && slices.Equal(source.Path, []string{field.Name}) {
				shape, renamed[field.Name] = field.Type, true
			}
		}
		mapped = append(mapped, sink.ColumnSpec{Name: name, Type: shape})
	}
	return append(slices.DeleteFunc(fields, func(field sink.ColumnSpec) bool {
		_, taken := mapping[field.Name]
		return taken || renamed[field.Name]
	}), mapped...)
}

var envelopeTypes = map[convert.SourceKind]*batch.Type{
	convert.FromPartition: int32Type, convert.FromOffset: int64Type, convert.FromTimestamp: timeType,
}
