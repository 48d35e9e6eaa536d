package load

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"millrace/batch"
	"millrace/convert"
	"millrace/sources/file"
)

// plans keeps compiled plans, because many small files nearly always share one.
type plans struct {
	mu   sync.Mutex
	kept []keptPlan
}

type keptPlan struct {
	options convert.Options
	plan    *convert.Plan
}

// plan returns the plan for a text file. fields returns the names in the file.
func (l *loader) plan(m method, partitions []file.Partition, fields func() []string) (*convert.Plan, error) {
	options := l.mapColumns(m, partitions, fields)
	l.plans.mu.Lock()
	defer l.plans.mu.Unlock()
	for _, kept := range slices.Backward(l.plans.kept) {
		if reflect.DeepEqual(&kept.options, &options) {
			return kept.plan, nil
		}
	}
	plan, err := convert.Compile(l.schema, options)
	if err != nil {
		return nil, err
	}
	if len(l.plans.kept) == maxPlans {
		l.plans.kept = nil
	}
	l.plans.kept = append(l.plans.kept, keptPlan{options, plan})
	return plan, nil
}

// mapColumns adds to a file's options the choice of columns, and the values of
// its key=value folders for columns that neither the user nor the file fills.
func (l *loader) mapColumns(m method, partitions []file.Partition, fields func() []string) convert.Options {
	options := m.Options
	if len(partitions) == 0 && m.only == nil {
		return options
	}
	columns := map[string]convert.Source{}
	for _, partition := range partitions {
		name, ok := l.column(partition.Key)
		if !ok || containsName(fields(), partition.Key) {
			continue
		}
		columns[name] = convert.Source{Kind: convert.FromConstant, Text: partition.Value}
		if partition.Null {
			columns[name] = convert.Source{Kind: convert.FromNothing}
		}
	}
	if m.only != nil {
		options.IgnoreExtra = true
		for _, field := range l.schema.Fields {
			if !containsName(m.only, field.Name) {
				columns[field.Name] = convert.Source{Kind: convert.FromNothing}
			}
		}
	}
	maps.Copy(columns, options.Columns)
	options.Columns = columns
	return options
}

func (l *loader) checkOnly() error {
	for _, name := range l.Only {
		if _, ok := l.column(name); !ok {
			return fmt.Errorf("--columns names %q, which the table lacks", name)
		}
	}
	return nil
}

// column returns the table's spelling of a column's name.
func (l *loader) column(name string) (string, bool) {
	i := indexOfName(l.schema.Fields, name, func(f batch.Field) string { return f.Name })
	if i < 0 {
		return "", false
	}
	return l.schema.Fields[i].Name, true
}

// indexOfName finds a name exactly, or else whatever its letter case. It returns -1 if there is none.
func indexOfName[T any](list []T, name string, nameOf func(T) string) int {
	if i := slices.IndexFunc(list, func(item T) bool { return nameOf(item) == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(list, func(item T) bool { return strings.EqualFold(nameOf(item), name) })
}

func containsName(names []string, name string) bool {
	return indexOfName(names, name, func(s string) string { return s }) >= 0
}

// fieldNames returns the header, or the keys of the first JSON object.
func fieldNames(options convert.Options, records []byte) []string {
	if options.Format != convert.JSON {
		return options.Header
	}
	var object map[string]json.RawMessage
	// A record that cannot be read is reported when it is loaded.
	_ = json.NewDecoder(bytes.NewReader(bytes.TrimLeft(records, "[ \t\r\n"))).Decode(&object)
	return slices.Collect(maps.Keys(object))
}
