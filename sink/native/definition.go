package native

import (
	"context"
	"slices"
	"strings"

	"millrace/sink"
	"millrace/sink/native/internal/chtype"
)

// A definition is a table as one server has it. Its engine is empty if the user cannot see it.
type definition struct {
	site         site
	name         tableName
	uuid         string // empty for the shards of a cluster
	engine       string
	engineFull   string // with its arguments and settings
	create       string
	elements     []string // of create: columns, indexes and constraints
	partitionKey string
	sortingKey   string
	views        []tableName
	// feeders are the places, among those reached, of the tables that hand it rows.
	feeders []int
}

// define returns the table's definition on each server of the site that differs.
func (s site) define(ctx context.Context, name tableName) ([]definition, error) {
	list := "engine, engine_full, create_table_query, partition_key, toString(dependencies_database), toString(dependencies_table), sorting_key"
	switch {
	case s.cluster != "":
		list = "DISTINCT " + list + ", ''"
	case s.host.ancient:
		list += ", ''"
	default:
		list += ", toString(uuid)"
	}
	rows, err := s.host.query(ctx, "SELECT "+list+s.system("tables")+name.where("name"))
	if err != nil || len(rows) == 0 {
		return []definition{{site: s, name: name}}, err
	}
	var definitions []definition
	for _, row := range rows {
		d := definition{site: s, name: name, engine: row[0], engineFull: row[1], create: row[2], partitionKey: row[3], sortingKey: row[6], uuid: row[7]}
		d.elements = arguments(d.create)
		databases := arguments(row[4])
		for i, view := range arguments(row[5]) {
			d.views = append(d.views, tableName{databases[i], view})
		}
		definitions = append(definitions, d)
	}
	return definitions, nil
}

// define returns the definition of a table that must exist, from the first host that answers.
func (db *DB) define(ctx context.Context, name tableName) (d definition, err error) {
	err = tryEach(ctx, db.hosts, func(h *host) error {
		definitions, err := site{host: h}.define(ctx, name)
		if d = definitions[0]; err == nil && d.engine == "" {
			return errorf(sink.Missing, "table %s does not exist", name)
		}
		return err
	})
	return d, err
}

// arguments returns the items of the first list in the text, with strings unquoted.
func arguments(text string) []string {
	_, items, _, _ := chtype.CutCall(text)
	for i, item := range items {
		if unquoted, rest, ok := chtype.CutQuoted(item); ok && rest == "" && item[0] == '\'' {
			items[i] = unquoted
		}
	}
	return items
}

// A spread is the arguments of the Distributed engine.
type spread struct {
	cluster string
	local   tableName
	key     string
}

func (d definition) distributed() (spread, bool) {
	args := append(arguments(d.engineFull), "")
	if d.engine != "Distributed" || len(args) < 4 {
		return spread{}, false
	}
	return spread{cluster: args[0], local: tableName{args[1], args[2]}, key: args[3]}, true
}

// engineColumns returns the columns that a MergeTree engine of the given kind takes as arguments.
func (d definition) engineColumns(kind string) (columns []string) {
	if plain := strings.TrimPrefix(strings.TrimPrefix(d.engine, "Replicated"), "Shared"); plain == kind && strings.HasPrefix(d.engineFull, d.engine+"(") {
		_, columns, _, _ = chtype.CutCall(d.engineFull)
	}
	// A replicated table's path and replica come first.
	return slices.DeleteFunc(columns, func(argument string) bool { return strings.HasPrefix(argument, "'") })
}

func (d definition) isView() bool { return d.engine == "MaterializedView" }

func (d definition) mergeTree() bool { return strings.HasSuffix(d.engine, "MergeTree") }

// replicated reports whether the table keeps its tokens in Keeper, for all its replicas.
func (d definition) replicated() bool {
	return d.mergeTree() && (strings.HasPrefix(d.engine, "Replicated") || strings.HasPrefix(d.engine, "Shared"))
}

// shared reports whether the table stands for the same rows on several hosts.
func (d definition) shared() bool { return d.replicated() || d.engine == "Distributed" }

// passesOn reports whether the table stores nothing itself.
func (d definition) passesOn() bool {
	return d.engine == "Null" || d.isView() || d.engine == "Distributed" && d.site.cluster == ""
}

// A constraint is a CHECK constraint.
type constraint struct{ name, check string }

func (d definition) constraints() (constraints []constraint) {
	for _, element := range d.elements {
		if rest, ok := strings.CutPrefix(element, "CONSTRAINT "); ok {
			name, rest := chtype.CutName(rest, " ")
			if check, ok := strings.CutPrefix(rest, " CHECK "); ok {
				constraints = append(constraints, constraint{name, check})
			}
		}
	}
	return constraints
}
