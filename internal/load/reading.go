package load

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"millrace/batch"
	"millrace/convert"
	"millrace/sink"
)

// A reading is what decides a file's values besides its bytes, whether the user gave it or it was
// worked out. Each ledger entry keeps it, so that a later run cannot read the rest another way.
type reading struct {
	layout // less the header, which the file's own bytes or Fields give
	// HeaderBytes counts the text before the first record.
	HeaderBytes int      `json:"header_bytes,omitempty"`
	Fields      []string `json:"fields,omitempty"`
	Nulls       []string `json:"null,omitempty"`
	Timezone    string   `json:"timezone,omitempty"`
	EpochUnit   string   `json:"epoch_unit,omitempty"`
	FirstYear   int      `json:"first_year,omitempty"`
	// Columns and Only are from the flags that say what fills each column.
	Columns map[string]columnFlag `json:"column_flags,omitempty"`
	Only    []string              `json:"columns,omitempty"`
}

// A columnFlag is a convert.Source, in words that do not depend on how that numbers its kinds.
type columnFlag struct {
	Flag  string   `json:"flag,omitempty"`
	Field []string `json:"field,omitempty"`
	Value string   `json:"value,omitempty"`
}

var columnFlags = []string{convert.FromConstant: "set", convert.FromRaw: "raw", convert.FromRest: "rest"}

// A method is all that turns a file's records into rows.
type method struct {
	convert.Options
	// only, if set, names the columns to fill.
	only []string
}

var errMisread = errors.New("an earlier run read the file another way")

// readingOf returns a reading as the ledger keeps it.
func (l *loader) readingOf(m method, headerBytes int) string {
	values := m.Values
	r := reading{layout: *layoutOf(m.Options), HeaderBytes: headerBytes, Fields: l.Convert.Header, Nulls: values.Nulls, FirstYear: values.FirstYear}
	r.Header, r.Columns, r.Only = nil, map[string]columnFlag{}, m.only
	for name, source := range m.Columns {
		r.Columns[name] = columnFlag{columnFlags[source.Kind], source.Path, source.Text}
	}
	if values.Zone != nil {
		r.Timezone = values.Zone.String()
	}
	if values.EpochUnit != 0 {
		r.EpochUnit = values.EpochUnit.String()
	}
	text, _ := json.Marshal(r) // it cannot fail
	return string(text)
}

// readAs returns the method for a file with these options, or that of a reading from the ledger unless it is empty.
func (l *loader) readAs(recorded string, options convert.Options, headerBytes int) (m method, err error) {
	options.Columns, options.IgnoreExtra = l.Convert.Columns, l.Convert.IgnoreExtra
	if m = (method{options, l.Only}); recorded == "" {
		return m, nil
	}
	var r reading
	if err := json.Unmarshal([]byte(recorded), &r); err != nil {
		return m, fmt.Errorf("its entry in %s is damaged: %w; use --force to load it again", sink.LedgerTable, err)
	}
	if r.HeaderBytes != headerBytes || !slices.Equal(r.Fields, l.Convert.Header) {
		return m, fmt.Errorf("%w: its header or its fields' names differed", errMisread)
	}
	if !sameColumns(recorded, l.readingOf(m, 0)) {
		m.Columns, m.only = map[string]convert.Source{}, r.Only
		for name, flag := range r.Columns {
			kind := convert.SourceKind(max(0, slices.Index(columnFlags, flag.Flag)))
			m.Columns[name] = convert.Source{Kind: kind, Path: flag.Field, Text: flag.Value}
		}
	}
	m.Values = convert.Values{Exact: options.Values.Exact, Nulls: r.Nulls, FirstYear: r.FirstYear}
	if r.Timezone != "" {
		if m.Values.Zone, err = time.LoadLocation(r.Timezone); err != nil {
			return m, err
		}
	}
	if r.EpochUnit != "" {
		if m.Values.EpochUnit, err = time.ParseDuration(r.EpochUnit); err != nil {
			return m, err
		}
	}
	r.Header = options.Header
	m.Options, err = r.apply(m.Options)
	return m, err
}

// sameColumns reports whether two readings fill the same columns from the same sources.
func sameColumns(then, now string) bool {
	var a, b reading
	// A damaged one is reported when it is used.
	return json.Unmarshal([]byte(then), &a) == nil && json.Unmarshal([]byte(now), &b) == nil &&
		reflect.DeepEqual(a.Columns, b.Columns) && slices.Equal(a.Only, b.Only)
}

// checkReading fails with errMisread if f, which has been read to the end of a past load, would not give
// that load's rows as they were stored, and either has more to load or fills other columns: with
// another --set, say, the user may mean other rows. It reports whether it moved f on.
func (l *loader) checkReading(ctx context.Context, w *worker, f *openFile, past *pastLoad) (moved bool, err error) {
	others := map[string][]sink.Entry{}
	for _, entry := range past.entries {
		if recorded := readingIn(&entry); entry.Rows > 0 && recorded != f.input.reading() {
			others[recorded] = append(others[recorded], entry)
		}
	}
	if len(others) == 0 {
		return false, nil
	}
	if past.finished() {
		if j, err := f.next(w, bound{}); errors.Is(err, io.EOF) {
			maps.DeleteFunc(others, func(recorded string, _ []sink.Entry) bool { return sameColumns(recorded, f.input.reading()) })
		} else if err == nil {
			j.Release()
		}
	}
	for _, recorded := range slices.Sorted(maps.Keys(others)) {
		if err = l.readBothWays(ctx, f, recorded, others[recorded]); errors.Is(err, errMisread) {
			return true, fmt.Errorf("%w (%s); give that run's flags, or use --force to load all of it again, beside any of its rows that you leave in the table",
				err, differences(recorded, f.input.reading()))
		} else if err != nil {
			return true, err
		}
	}
	return true, nil
}

// readBothWays converts stored parts of a file as they were read then, and as they are now.
func (l *loader) readBothWays(ctx context.Context, f *openFile, recorded string, entries []sink.Entry) error {
	then, err := l.openFileAs(ctx, f.source, recorded)
	if err != nil {
		return err
	}
	defer then.release()
	now, err := l.openFile(ctx, f.source)
	if err != nil {
		return err
	}
	defer now.release()
	var thenWorker, nowWorker worker
	for _, entry := range entries {
		if err := now.advance(&nowWorker, entry.Start); err != nil {
			return err
		}
		err := then.reread(&thenWorker, &entry, func(stored *job) error {
			defer stored.Release()
			j, err := now.next(&nowWorker, bound{end: stored.end, exact: true})
			if err != nil {
				return changedIfCutShort(err)
			}
			defer j.Release()
			stored.decode(&thenWorker)
			j.decode(&nowWorker)
			if err := errors.Join(ctx.Err(), stored.err, j.err); err != nil || stored.rows() == 0 || hasRows(j.result.Block, stored.result.Block) {
				return err
			}
			return fmt.Errorf("%w, which gave other values in %s", errMisread, lineRange(entry))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// hasRows reports whether a block has all the rows of stored. It may also have some that were rejected then.
func hasRows(block, stored *batch.Block) bool {
	keep, found := make([]bool, block.Rows()), 0
	for row, origin := range block.Origins {
		if found < stored.Rows() && origin == stored.Origins[found] {
			keep[row] = true
			found++
		}
	}
	if found < stored.Rows() {
		return false
	}
	if found < block.Rows() {
		block = block.Select(keep)
		defer block.Release()
	}
	for i := range block.Absences {
		for row := range found {
			if block.Absences[i].At(row) != stored.Absences[i].At(row) {
				return false
			}
		}
	}
	return slices.EqualFunc(block.Columns, stored.Columns, sameColumn)
}

func sameColumn(a, b batch.Column) bool {
	return bytes.Equal(a.Data, b.Data) && slices.Equal(a.Ends, b.Ends) && slices.EqualFunc(a.Children, b.Children, sameColumn)
}

// differences lists the settings in which two readings differ.
func differences(then, now string) string {
	settings := map[string][2]string{}
	for i, text := range []string{then, now} {
		var values map[string]json.RawMessage
		_ = json.Unmarshal([]byte(text), &values) // readAs has checked it
		for name, value := range values {
			pair, seen := settings[name]
			if !seen {
				pair = [2]string{"not set", "not set"}
			}
			pair[i] = string(value)
			settings[name] = pair
		}
	}
	var list []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if pair := settings[name]; pair[0] != pair[1] {
			list = append(list, fmt.Sprintf("%s was %s and is now %s", strings.ReplaceAll(name, "_", " "), pair[0], pair[1]))
		}
	}
	return strings.Join(list, ", ")
}
