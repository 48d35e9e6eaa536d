package sniff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/kernel"
)

// Limits says which times a database can store.
type Limits struct {
	SecondDigits        int
	FirstYear, LastYear int
}

// The databases' limits.
var (
	ClickHouse = Limits{SecondDigits: 9, FirstYear: 1900, LastYear: 2299}
	PostgreSQL = Limits{SecondDigits: 6, FirstYear: 1, LastYear: 9999}
)

// An Inference finds column types that hold every value that it is shown, and
// are wide enough for most others. Load with Values.Exact, so that a value that
// it did not see is stored whole or rejected.
type Inference struct {
	limits  Limits
	values  convert.Values
	columns []*column
	// byName has the columns by their names as written, and as folded.
	byName, byFoldedName map[string]*column
	// objects counts the JSON objects, and records them and the headers.
	objects, records int
}

// NewInference returns an inference that has seen nothing. The spellings are those of AddJSON's messages.
func NewInference(values convert.Values, limits Limits) *Inference {
	return &Inference{limits: limits, values: values, byName: map[string]*column{}, byFoldedName: map[string]*column{}}
}

// AddFile takes in samples from across a file.
func (n *Inference) AddFile(file File, layout Layout) error {
	options := layout.Options
	if options.Format == convert.JSON {
		return file.sample(layout, func(s stretch) (int, bool) { return n.addObjects(s, &options.Values), false })
	}
	columns := make([]*column, len(options.Header))
	n.records++
	for place, name := range options.Header {
		if name == "" {
			continue
		}
		c := n.column([]byte(name))
		if columns[place] = c; c != nil && slices.Contains(columns[:place], c) {
			return fmt.Errorf("two fields are named %q; rename one, or name them all with --fields and --header yes", c.name)
		}
	}
	return file.sample(layout, func(s stretch) (int, bool) {
		return eachRow(s, options, len(columns), func(at int, fields []string) bool {
			for place, c := range columns {
				if c == nil || c.kinds&text != 0 {
					continue
				}
				typed := c.kinds != 0
				if c.addField(strings.TrimSpace(fields[place]), &options.Values); typed && c.kinds&text != 0 {
					c.odd.see(s, at, []byte(fields[place]))
				}
			}
			return true
		}), false
	})
}

// AddJSON takes in a message of JSON objects. It ignores any that is not valid.
func (n *Inference) AddJSON(message []byte) {
	n.addObjects(stretch{text: message, last: true}, &n.values)
}

func (n *Inference) addObjects(s stretch, values *convert.Values) (used int) {
	return eachObject(s, func(_ int, object []byte) bool {
		n.objects++
		n.records++
		eachMember(object, func(name, value []byte) {
			if c := n.column(name); c != nil {
				c.addJSON(value, values)
			}
		})
		return true
	})
}

// column returns the column for a name in the current record, or nil if there are
// too many. Names that fold alike share a column, unless one record has both.
func (n *Inference) column(name []byte) *column {
	c := n.byName[string(name)]
	if c == nil {
		if len(n.byName) == convert.MaxFields { // JSON whose names never repeat
			return nil
		}
		c = n.byFoldedName[kernel.FoldName(string(name))]
	}
	if c == nil || c.record == n.records && c.spelling != string(name) && c.name != strings.TrimSpace(string(name)) {
		c = &column{name: strings.TrimSpace(string(name))}
		n.columns = append(n.columns, c)
		n.byFoldedName[kernel.FoldName(c.name)] = c
	}
	if c.record = n.records; c.spelling != string(name) {
		c.spelling = string(name)
		n.byName[c.spelling] = c
	}
	return c
}

// Notes names the values that made text of columns whose first values had another type.
func (n *Inference) Notes() (notes []string) {
	for _, c := range n.columns {
		if c.odd.seen() {
			notes = append(notes, fmt.Sprintf("the column %q is text because of %s", c.name, c.odd))
		}
	}
	return notes
}

// Columns returns the columns in the order that they were first seen. All but
// arrays can hold NULL, since a sample cannot show that no value is missing.
func (n *Inference) Columns() []batch.Field {
	fields := make([]batch.Field, len(n.columns))
	for i, c := range n.columns {
		fields[i] = batch.Field{Name: c.name, Type: n.typeOf(c)}
	}
	return fields
}

// OnlyNull reports whether a column has had no value, so that its type is a mere guess.
func (n *Inference) OnlyNull(name string) bool {
	c := cmp.Or(n.byName[name], n.byFoldedName[kernel.FoldName(name)])
	return c == nil || c.kinds == 0
}
