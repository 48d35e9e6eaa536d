package pgcopy

import (
	"fmt"
	"slices"
	"strings"

	"millrace/batch"
)

const (
	// maxStatementRows is where longer lists of VALUES stop being faster.
	maxStatementRows = 64
	// maxStatementValues keeps the plan of a statement for a wide table small.
	maxStatementValues = 4096
)

// statementRows returns how many rows of a shape one statement may carry.
func (t *Table) statementRows(sh *shape) int {
	// An upsert cannot touch a row twice, and only exact keys show a repeat.
	inexact := func(i int) bool { return !t.columns[i].codec.exact || t.columns[i].LooseCollation }
	// A reference to a later row must not pass or fail by where a statement ends.
	if len(sh.given) == 0 || sh.deletes || t.layout.SelfReferences == "immediate" ||
		t.upsert && (t.layout.Triggers || t.updatesFirst(sh) || slices.ContainsFunc(t.key, inexact)) {
		return 1
	}
	return min(maxStatementRows, maxStatementValues/len(sh.given))
}

// updatesFirst reports whether a partial row could be a valid update and yet be
// refused by ON CONFLICT, which checks it as a new row before it finds the old.
func (t *Table) updatesFirst(sh *shape) bool {
	if slices.ContainsFunc(t.key, func(i int) bool { return sh.absences[i] != batch.Given }) {
		return false
	}
	for i, absence := range sh.absences {
		if absence == batch.Omitted && (t.columns[i].needed || t.layout.Checks || t.layout.Triggers || t.layout.Intercepted) {
			return true
		}
	}
	return false
}

// statementSQL returns the statement for a number of rows of a shape. Its
// parameters are the given columns, row after row.
func (t *Table) statementSQL(sh *shape, rows int) string {
	switch {
	case sh.deletes:
		return "DELETE FROM " + t.Name() + " WHERE " + t.keyCondition(sh)
	case len(sh.given) == 0:
		return "INSERT INTO " + t.Name() + " DEFAULT VALUES"
	}
	lists := make([]string, rows)
	for row := range lists {
		values := make([]string, len(sh.given))
		for place, i := range sh.given {
			values[place] = t.columns[i].parameter(row*len(sh.given) + place)
		}
		lists[row] = strings.Join(values, ", ")
	}
	// As in COPY, a value given for an identity column is stored.
	insert := "INSERT INTO " + t.Name() + " (" + t.columnList(sh.given) + ") OVERRIDING SYSTEM VALUE "
	values := "VALUES (" + strings.Join(lists, "), (") + ")"
	switch {
	case !t.upsert:
		return insert + values
	case t.updatesFirst(sh):
		return "WITH updated AS (" + t.updateSQL(sh) + ") " +
			insert + "SELECT " + lists[0] + " WHERE NOT EXISTS (SELECT FROM updated)" + t.onConflict(sh)
	}
	return insert + values + t.onConflict(sh)
}

// updateSQL returns a statement that gives a row if the key is in the table.
func (t *Table) updateSQL(sh *shape) string {
	set := t.assignments(sh, func(i int) string {
		if sh.absences[i] == batch.Defaulted {
			return "DEFAULT"
		}
		return t.columns[i].parameter(slices.Index(sh.given, i))
	})
	if set == "" {
		return "SELECT FROM " + t.Name() + " WHERE " + t.keyCondition(sh)
	}
	return "UPDATE " + t.Name() + " SET " + set + " WHERE " + t.keyCondition(sh) + " RETURNING 1"
}

func (t *Table) onConflict(sh *shape) string {
	clause := " ON CONFLICT (" + t.columnList(t.key) + ") DO "
	set := t.assignments(sh, func(i int) string { return "excluded." + t.columns[i].quoted })
	if set == "" {
		return clause + "NOTHING"
	}
	return clause + "UPDATE SET " + set
}

// assignments lists what an update sets: all but the key and the omitted columns.
func (t *Table) assignments(sh *shape, value func(column int) string) string {
	var set []string
	for i, absence := range sh.absences {
		if absence != batch.Omitted && !t.schema.Fields[i].Key {
			set = append(set, t.columns[i].quoted+" = "+value(i))
		}
	}
	return strings.Join(set, ", ")
}

func (t *Table) keyCondition(sh *shape) string {
	terms := make([]string, len(t.key))
	for n, i := range t.key {
		terms[n] = t.columns[i].quoted + " = " + t.columns[i].parameter(slices.Index(sh.given, i))
	}
	return strings.Join(terms, " AND ")
}

// parameter returns the SQL for the column's value at an index from 0.
func (c *column) parameter(index int) string {
	if modifier := c.codec.intervalModifier; modifier != 0 {
		return fmt.Sprintf("pg_catalog.interval_in($%d, 0, %d)", index+1, modifier)
	}
	return fmt.Sprintf("$%d", index+1)
}

// parameterType returns the type and the format code of the column's parameter.
func (c *column) parameterType() (oid uint32, format int16) {
	switch {
	case c.codec.intervalModifier != 0:
		return oidCString, 0
	case c.codec.text:
		return c.Type, 0
	}
	return c.Type, 1
}
