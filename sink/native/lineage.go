package native

import (
	"regexp"
	"slices"
	"strings"

	"millrace/sink/native/internal/chtype"
)

// The server remembers a token for each partition of each shard, so a repeat is dropped
// only if its rows get the same keys. A lineage follows a key back through defaults and
// views to find what could differ. It matches names in the text, and errs towards finding.
type lineage struct {
	reached []definition
	seen    map[origin]bool
	// clocked says that a default of the first table reads the clock, which we can stop.
	clocked bool
	// varies is any other function found whose result changes from call to call.
	varies string
}

// An origin is a column of one of the tables reached.
type origin struct {
	table  int
	column string
}

const quotedSQL = `'(?:[^'\\]|\\.)*'|` + "`(?:[^`\\\\]|\\\\.)*`"

var (
	// sqlWord matches a string, a name, a function's name with its bracket, or punctuation.
	sqlWord  = regexp.MustCompile(quotedSQL + `|\w+\(?|[][(),]`)
	volatile = regexp.MustCompile(`(?i)^(rand\w*|generate\w+|now\w*|rowNumberIn\w+|blockNumber|\w*hostName|uptime)\($`)
)

// lineageOf follows an expression over the columns of reached[table].
func lineageOf(reached []definition, table int, expression string) *lineage {
	l := &lineage{reached: reached, seen: map[origin]bool{}}
	l.follow(table, expression, false)
	return l
}

func (l *lineage) follow(table int, expression string, isDefault bool) {
	for _, word := range sqlWord.FindAllString(expression, -1) {
		switch {
		case clocks[word] != "" && isDefault && table == 0:
			l.clocked = true
		case isVolatile(word):
			l.varies = strings.TrimSuffix(word, "(") + "() in " + l.reached[table].name.String()
		case word[0] != '\'':
			name, _ := chtype.CutName(word, "")
			l.followColumn(table, name)
		}
	}
}

func isVolatile(word string) bool { return clocks[word] != "" || volatile.MatchString(word) }

func (l *lineage) followColumn(table int, name string) {
	if l.seen[origin{table, name}] {
		return
	}
	l.seen[origin{table, name}] = true
	d := l.reached[table]
	if d.isView() {
		for _, expression := range aliased(d.create, name) {
			l.follow(table, expression, false)
		}
	}
	expression, _ := d.defaultOf(name)
	needed := table == 0
	for _, i := range d.feeders {
		feeder := l.reached[i]
		if own, has := feeder.defaultOf(name); d.isView() || has {
			l.followColumn(i, name)
			needed = needed || own != "" && feeder.isView() // the view lists its own table's columns
		} else {
			needed = true
		}
	}
	if needed {
		l.follow(table, expression, true)
	}
}

var defaultClause = regexp.MustCompile(` (?:DEFAULT|MATERIALIZED|EPHEMERAL|ALIAS) (.*?)(?: TTL .*)?$`)

// defaultOf reports whether the table has a column, and returns text that holds its default.
func (d definition) defaultOf(column string) (expression string, has bool) {
	for _, element := range d.elements {
		if name, rest, ok := chtype.CutQuoted(element); ok && name == column {
			if clause := defaultClause.FindStringSubmatch(rest); clause != nil {
				expression = clause[1]
			}
			return expression, true
		}
	}
	return "", false
}

// aliased returns each expression that a statement names with AS, at any depth.
func aliased(sql, name string) (expressions []string) {
	starts, previous := []int{0}, "" // where the current item of each open list starts
	for _, span := range sqlWord.FindAllStringIndex(sql, -1) {
		word, top := sql[span[0]:span[1]], len(starts)-1
		switch unquoted, _ := chtype.CutName(word, ""); {
		case previous == "AS" && unquoted == name:
			expressions = append(expressions, sql[starts[top]:span[0]])
		case word == "," || word == "SELECT" || word == "WITH":
			starts[top] = span[1]
		case word == "[" || strings.HasSuffix(word, "("):
			starts = append(starts, span[1])
		case (word == "]" || word == ")") && top > 0:
			starts = starts[:top]
		}
		previous = word
	}
	return expressions
}

// unstable returns what can give the expression another value in a repeat, or "".
func (t *Table) unstable(reached []definition, table int, expression string) string {
	l := lineageOf(reached, table, expression)
	if l.varies == "" && l.clocked && !t.stopsClock {
		return "the clock" // through a view made since the table was described
	}
	return l.varies
}

// keysAreClocked reports whether some partition or shard rests on a default that reads the clock.
func keysAreClocked(reached []definition) bool {
	for i, d := range reached {
		if target, _ := d.distributed(); lineageOf(reached, i, d.partitionKey+" "+target.key).clocked {
			return true
		}
	}
	return false
}

func (c constraint) varies() bool {
	return slices.ContainsFunc(sqlWord.FindAllString(c.check, -1), isVolatile)
}
