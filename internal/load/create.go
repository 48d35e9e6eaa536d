package load

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/sniff"
	"millrace/sink"
	"millrace/sources/file"
)

// A described input is one whose format states its columns.
type described interface {
	columns() ([]sink.ColumnSpec, error)
}

// findTable sets the table and its schema. A dry run that would create the table has only the schema.
func (l *loader) findTable(ctx context.Context) (err error) {
	l.table, err = l.Database.Table(ctx, l.Table, l.Write)
	if sink.CauseOf(err) == sink.Missing {
		if !l.Create {
			return fmt.Errorf("%w; check the name, or add --create", err)
		}
		var spec sink.TableSpec
		if spec, err = l.design(ctx); err != nil {
			return err
		}
		if l.DryRun {
			l.schema = imagine(spec, l.limits())
			return nil
		}
		if err := l.Database.Create(ctx, spec); err != nil {
			return err
		}
		l.table, err = l.Database.Table(ctx, l.Table, l.Write)
	}
	if err == nil {
		l.schema = l.table.Schema()
	}
	return err
}

// design works out a table for the sources, and shows the statement that creates it.
func (l *loader) design(ctx context.Context) (spec sink.TableSpec, err error) {
	spec = sink.TableSpec{Name: l.Table, Key: l.Write.Key}
	if spec.Columns, err = l.sampleColumns(ctx); err != nil {
		return spec, err
	}
	if spec.Columns, err = l.addMappedColumns(spec.Columns); err != nil {
		return spec, err
	}
	if err := l.override(&spec); err != nil {
		return spec, err
	}
	sql, err := l.Database.CreateSQL(spec)
	if err == nil {
		l.Note(sql + ";")
	}
	return spec, err
}

func (l *loader) limits() sniff.Limits {
	if l.transactor != nil {
		return sniff.PostgreSQL
	}
	return sniff.ClickHouse
}

// sampleColumns looks at sources from the first to the last.
func (l *loader) sampleColumns(ctx context.Context) (columns []sink.ColumnSpec, err error) {
	l.inference = sniff.NewInference(l.Convert.Values, l.limits())
	samples := min(len(l.Sources), maxSampledFiles)
	for i := range samples {
		source := &l.Sources[i*(len(l.Sources)-1)/max(1, samples-1)]
		err := source.Peek(ctx, func(content *file.Content) error {
			input, err := l.openInput(ctx, source, content, "")
			if err != nil {
				return err
			}
			defer input.close()
			if typed, ok := input.(described); ok {
				found, err := typed.columns()
				columns = addColumns(columns, found...)
				return err
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source.Name, err)
		}
	}
	for _, note := range l.inference.Notes() {
		l.Note(note)
	}
	if columns = addColumns(columns, sink.ColumnsOf(l.inference.Columns())...); len(columns) == 0 {
		return nil, errors.New("the input has no fields to create a table from")
	}
	return columns, nil
}

func indexOfColumn(columns []sink.ColumnSpec, name string) int {
	return indexOfName(columns, name, func(c sink.ColumnSpec) string { return c.Name })
}

// addColumns adds those whose names are new.
func addColumns(columns []sink.ColumnSpec, more ...sink.ColumnSpec) []sink.ColumnSpec {
	known := len(columns)
	for _, column := range more {
		if indexOfColumn(columns[:known], column.Name) < 0 {
			columns = append(columns, column)
		}
	}
	return columns
}

// addMappedColumns applies renames, and adds the columns that flags and folders fill.
func (l *loader) addMappedColumns(fields []sink.ColumnSpec) ([]sink.ColumnSpec, error) {
	columns := slices.Clone(fields)
	var added []sink.ColumnSpec
	for _, name := range slices.Sorted(maps.Keys(l.Convert.Columns)) {
		column := sink.ColumnSpec{Name: name, Type: nullable(batch.String)}
		switch source := l.Convert.Columns[name]; {
		case source.Kind == convert.FromField && len(source.Path) == 1:
			i := indexOfColumn(fields, source.Path[0])
			if i < 0 {
				return nil, fmt.Errorf("the input has no field %q for the column %q", source.Path[0], name)
			}
			if column.Type = fields[i].Type; columns[i].Name == fields[i].Name {
				columns[i] = column
				continue
			}
		case source.Kind == convert.FromConstant:
			column.Type = l.typeOfTexts([]string{source.Text})
		case source.Kind == convert.FromRest:
			column.Type = nullable(batch.JSON)
		}
		if i := indexOfColumn(columns, name); i >= 0 {
			columns[i] = column
		} else {
			added = append(added, column)
		}
	}
	return addColumns(append(columns, added...), l.partitionColumns()...), nil
}

// partitionColumns has a column for each key of the key=value folders.
func (l *loader) partitionColumns() (columns []sink.ColumnSpec) {
	values := map[string][]string{}
	for _, source := range l.Sources {
		for _, partition := range source.Partitions() {
			columns = addColumns(columns, sink.ColumnSpec{Name: partition.Key})
			if !partition.Null {
				values[partition.Key] = append(values[partition.Key], partition.Value)
			}
		}
	}
	for i := range columns {
		columns[i].Type = l.typeOfTexts(slices.Compact(values[columns[i].Name]))
	}
	return columns
}

func nullable(kind batch.Kind) *batch.Type {
	return &batch.Type{Kind: batch.Nullable, Elems: []*batch.Type{{Kind: kind}}}
}

// typeOfTexts infers a type as if the texts were a column of a CSV file.
func (l *loader) typeOfTexts(texts []string) *batch.Type {
	var data bytes.Buffer
	writer := csv.NewWriter(&data)
	for _, text := range texts {
		_ = writer.Write([]string{text}) // a buffer cannot fail
	}
	writer.Flush()
	inference := sniff.NewInference(l.Convert.Values, l.limits())
	options := convert.Options{Format: convert.CSV, Delimiter: ',', Header: []string{"value"}, Values: l.Convert.Values}
	if inference.AddFile(sniff.File{Head: data.Bytes(), Whole: true}, sniff.Layout{Options: options}) != nil {
		return nullable(batch.String)
	}
	return inference.Columns()[0].Type
}

// override applies the user's choice of columns, types and key.
func (l *loader) override(spec *sink.TableSpec) error {
	if l.Only != nil {
		spec.Columns = slices.DeleteFunc(spec.Columns, func(c sink.ColumnSpec) bool {
			_, mapped := l.Convert.Columns[c.Name]
			return !mapped && !containsName(l.Only, c.Name)
		})
	}
	for _, name := range slices.Concat(l.Only, spec.Key, slices.Sorted(maps.Keys(l.Types))) {
		if indexOfColumn(spec.Columns, name) < 0 {
			return fmt.Errorf("a flag names the column %q, which the new table would lack", name)
		}
	}
	for i, name := range spec.Key {
		column := &spec.Columns[indexOfColumn(spec.Columns, name)]
		if spec.Key[i] = column.Name; column.Type.Kind == batch.Nullable {
			column.Type = column.Type.Elems[0]
		}
	}
	for name, sql := range l.Types {
		spec.Columns[indexOfColumn(spec.Columns, name)].Type = &batch.Type{Name: sql}
	}
	return nil
}

// imagine returns the schema that a table would have.
func imagine(spec sink.TableSpec, limits sniff.Limits) *batch.Schema {
	schema := &batch.Schema{}
	for _, column := range spec.Columns {
		if column.Type.Kind == 0 {
			column.Type = nullable(batch.String) // only the server could say what a type given in SQL accepts
		}
		schema.Fields = append(schema.Fields, batch.Field{Name: column.Name, Type: withRanges(*column.Type, limits)})
	}
	return schema
}

// withRanges gives a type's dates and times the bounds that a database would.
func withRanges(t batch.Type, limits sniff.Limits) *batch.Type {
	const day = 24 * 60 * 60
	first := time.Date(limits.FirstYear, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	end := time.Date(limits.LastYear+1, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	switch unit := int64(math.Pow10(t.Scale)); t.Kind {
	case batch.Date:
		t.Min, t.Max = first/day, end/day-1
	case batch.Timestamp:
		t.Min, t.Max = max(first, math.MinInt64/unit)*unit, min(end, math.MaxInt64/unit)*unit-1
	case batch.Time:
		t.Max = day * unit
	}
	t.Elems = slices.Clone(t.Elems)
	for i, elem := range t.Elems {
		t.Elems[i] = withRanges(*elem, limits)
	}
	return &t
}
