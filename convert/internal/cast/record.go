package cast

import (
	"bytes"
	"fmt"
	"slices"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/internal/kernel"
)

// A Record casts the fields of records to the columns that a mapping names.
// One goroutine uses it at a time.
type Record struct {
	schema *batch.Schema
	// routes has, by field, the ways to its columns.
	routes [][]route
	// rest has the fields that no column takes by name, and restRoutes the columns that gather them.
	rest       []int
	restRoutes []route
	leftovers  Vector
	notes      []kernel.Note
	text       []byte
}

// A route leads from a field, through any structs and maps, to one column.
type route struct {
	steps  []step
	column int
	cast   *Cast
}

// A step goes to a struct's field, or to the value of a map's key.
type step struct {
	field
	index int
	key   *convert.Field
	keys  *convert.Field // the key's parent, which matches names
	rows  []uint32
}

// NewRecord matches the fields of a Struct type with the table's columns.
func NewRecord(m *convert.Mapping, t *Type) (*Record, error) {
	fields, err := m.Bind(t.Names)
	if err != nil {
		return nil, err
	}
	r := &Record{schema: m.Schema, routes: make([][]route, len(fields)), leftovers: Vector{Type: &Type{Kind: Struct}}}
	for i, field := range fields {
		if field != nil {
			if r.routes[i], err = routesOf(m, field, t.Elems[i], nil); err != nil {
				return nil, err
			}
			continue
		}
		rest := r.leftovers.Type
		r.rest, rest.Names, rest.Elems = append(r.rest, i), append(rest.Names, t.Names[i]), append(rest.Elems, t.Elems[i])
	}
	gathering := &convert.Field{}
	for column, source := range m.Sources {
		if source.Kind == convert.FromRest {
			gathering.Columns = append(gathering.Columns, column)
		}
	}
	r.restRoutes, err = routesOf(m, gathering, r.leftovers.Type, nil)
	return r, err
}

func routesOf(m *convert.Mapping, field *convert.Field, t *Type, steps []step) ([]route, error) {
	var routes []route
	for _, column := range field.Columns {
		target := m.Schema.Fields[column]
		cast, err := Compile(t, target.Type, &m.Options.Values)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w; change the column's type, or fill it from another field", target.Name, err)
		}
		routes = append(routes, route{slices.Clone(steps), column, cast})
	}
	for _, inner := range field.Fields {
		next := step{index: -1}
		if t.Kind == Map && t.Elems[0].isBytes() {
			next = step{index: 1, key: inner, keys: field}
		} else if t.Kind == Struct {
			next.index = findName(t.Names, inner.Name)
		}
		if next.index < 0 && t.Kind == Struct && m.Options.Evolving {
			continue
		}
		if next.index < 0 {
			return nil, fmt.Errorf("the field %q, of type %.200s, has no part %q; correct the column's path", field.Name, t, inner.Name)
		}
		more, err := routesOf(m, inner, t.Elems[next.index], append(slices.Clip(steps), next))
		if err != nil {
			return nil, err
		}
		routes = append(routes, more...)
	}
	return routes, nil
}

// Needs reports whether any column takes values from a field. No other need be read.
func (r *Record) Needs(field int) bool { return len(r.routes[field])+len(r.restRoutes) > 0 }

// Fill converts the next records, whose rows the builder has already. It does
// not look at the fields that are not needed.
func (r *Record) Fill(b *convert.Builder, records *Vector) {
	for i := range r.routes {
		r.follow(b, r.routes[i], &records.Children[i])
	}
	r.leftovers.Len, r.leftovers.Children = records.Len, r.leftovers.Children[:0]
	for _, i := range r.rest {
		r.leftovers.Children = append(r.leftovers.Children, records.Children[i])
	}
	r.follow(b, r.restRoutes, &r.leftovers)
}

func (r *Record) follow(b *convert.Builder, routes []route, field *Vector) {
	for _, route := range routes {
		v := field
		for i := range route.steps {
			v = route.steps[i].take(v)
		}
		column := &b.Result.Block.Columns[route.column]
		firstRow := column.Len
		r.notes = route.cast.Run(v, column, r.notes[:0])
		b.Settle(route.column, firstRow, r.notes, func(row int) []byte {
			r.text = AppendText(r.text[:0], v, row)
			return r.text
		})
	}
}

// AppendJSON appends the needed fields of a record as an object that would fill the columns alike.
func (r *Record) AppendJSON(dst []byte, records *Vector, row int) []byte {
	dst = append(dst, '{')
	for i, name := range records.Type.Names {
		if r.Needs(i) {
			style := jsonStyle{len(r.routes[i]) > 0 && !readsHex(r.schema.Fields[r.routes[i][0].column].Type)}
			dst = append(kernel.AppendJSONString(dst, []byte(name)), ':')
			dst = append(style.append(dst, &records.Children[i], row), ',')
		}
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}')
}

func readsHex(t *batch.Type) bool {
	return t.Kind == batch.Bytes || t.Kind == batch.JSON || slices.ContainsFunc(t.Elems, readsHex)
}

func (s *step) take(v *Vector) *Vector {
	if s.key == nil {
		return s.of(v, s.index, IsAbsent)
	}
	v = s.flat.flatten(s.short.shorten(v))
	s.rows, s.states = Resize(s.rows, v.Len), Resize(s.states, v.Len)
	for row, span := range v.Spans {
		s.states[row] = IsAbsent
		for i := span.Start; i < span.Start+span.Size && v.given(row); i++ {
			if keys, at, state := v.Children[0].follow(int(i)); state == Given && s.keys.Find(string(keys.bytes(at))) == s.key {
				s.rows[row], s.states[row] = i, Given
			}
		}
	}
	s.vector = v.Children[1].pick(s.rows, s.states)
	return &s.vector
}
