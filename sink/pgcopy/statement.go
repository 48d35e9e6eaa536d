package pgcopy

import (
	"fmt"
	"slices"
	"strings"

	"millrace/batch"
)

// updatesFirst reports whether a partial row could be a valid update and yet be
// refused by ON CONFLICT, which checks it as a new row before it finds the old.
func (t *Table) updatesFirst(sh *shape) bool {
	if !t.upsert || sh.deletes || slices.ContainsFunc(t.key, func(i int) bool { return sh.absences[i] != batch.Given }) {
		return false
	}
	for i, absence := range sh.absences {
		if absence == batch.Omitted && (t.columns[i].needed || t.layout.Checks || t.layout.Triggers || t.layout.Intercepted) {
			return true
		}
	}
	return false
}

// A statement spells the SQL for rows of one shape.
type statement struct {
	*Table
	*shape
	// staging names the table that holds the given columns as c0, c1 and so on.
	// Without one they are the parameters.
	staging string
}

func (t *Table) statementSQL(sh *shape, staging string) string {
	s := statement{t, sh, staging}
	switch {
	case sh.deletes:
		return "DELETE FROM " + t.Name() + " target" + s.source("USING") + s.whereKey()
	case len(sh.given) == 0:
		return "INSERT INTO " + t.Name() + " DEFAULT VALUES"
	case !t.upsert:
		return s.insert()
	case t.updatesFirst(sh):
		return s.updateOrInsert() + s.onConflict()
	}
	return s.insert() + s.onConflict()
}

func (s statement) insert() string {
	values := make([]string, len(s.given))
	for place, i := range s.given {
		values[place] = s.value(i)
	}
	// As in COPY, a value given for an identity column is stored.
	return "INSERT INTO " + s.Name() + " (" + s.columnList(s.given) + ") OVERRIDING SYSTEM VALUE SELECT " +
		strings.Join(values, ", ") + s.source("FROM")
}

func (s statement) updateOrInsert() string {
	row := "true"
	if s.staging != "" {
		row = "stage.ctid"
	}
	found := "SELECT " + row + " FROM " + s.Name() + " target" + s.source("CROSS JOIN") + s.whereKey()
	if set := s.assignments(s.value); set != "" {
		found = "UPDATE " + s.Name() + " target SET " + set + s.source("FROM") + s.whereKey() + " RETURNING " + row
	}
	return "WITH found (id) AS (" + found + ") " + s.insert() + " WHERE NOT EXISTS (SELECT FROM found WHERE id = " + row + ")"
}

func (s statement) onConflict() string {
	clause := " ON CONFLICT (" + s.columnList(s.key) + ") DO "
	set := s.assignments(func(i int) string { return "excluded." + s.columns[i].quoted })
	if set == "" {
		return clause + "NOTHING"
	}
	return clause + "UPDATE SET " + set
}

// assignments lists what an update sets: all but the key and the omitted columns.
func (s statement) assignments(value func(column int) string) string {
	var set []string
	for i, absence := range s.absences {
		if absence != batch.Omitted && !s.schema.Fields[i].Key {
			set = append(set, s.columns[i].quoted+" = "+value(i))
		}
	}
	return strings.Join(set, ", ")
}

func (s statement) source(keyword string) string {
	if s.staging == "" {
		return ""
	}
	return " " + keyword + " " + s.staging + " stage"
}

func (s statement) whereKey() string {
	terms := make([]string, len(s.key))
	for n, i := range s.key {
		terms[n] = "target." + s.columns[i].quoted + " = " + s.value(i)
	}
	return " WHERE " + strings.Join(terms, " AND ")
}

// value returns the expression for a column.
func (s statement) value(column int) string {
	c, place := s.columns[column].codec, slices.Index(s.given, column)
	value := fmt.Sprintf("$%d", place+1)
	if s.staging != "" {
		value = fmt.Sprintf("stage.c%d", place)
	}
	switch {
	case place < 0:
		return "DEFAULT"
	case c.parser != "":
		return fmt.Sprintf(c.parser, value)
	case c.text && s.staging != "":
		return value + "::" + c.castTo
	}
	return value
}

// parameterType returns the type and the format code of the column's parameter.
func (c *column) parameterType() (oid uint32, format int16) {
	switch {
	case c.codec.parser != "":
		return oidCString, 0
	case c.codec.text:
		return c.Type, 0
	}
	return c.Type, 1
}
