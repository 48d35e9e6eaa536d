package native

import (
	"context"
	"slices"
	"strings"

	"millrace/sink"
	"millrace/sink/native/internal/chtype"
)

// A site is where tables live: on a host or, asked through it, on each shard of a cluster.
type site struct {
	host    *host
	cluster string
}

func (s site) system(table string) string {
	if s.cluster == "" {
		return " FROM system." + table
	}
	return " FROM cluster(" + Quote(s.cluster) + ", system, " + table + ")"
}

// A definition is a table as one server has it. Its engine is empty if the user cannot see it.
type definition struct {
	site         site
	name         tableName
	engine       string
	engineFull   string // with its arguments and settings
	create       string
	partitionKey string
	views        []tableName
}

// define returns the table's definition on each server of the site that differs.
func (s site) define(ctx context.Context, name tableName) ([]definition, error) {
	rows, err := s.host.query(ctx, "SELECT DISTINCT engine, engine_full, create_table_query, partition_key, "+
		"toString(dependencies_database), toString(dependencies_table)"+s.system("tables")+name.where("name"), nil)
	if err != nil || len(rows) == 0 {
		return []definition{{site: s, name: name}}, err
	}
	var definitions []definition
	for _, row := range rows {
		d := definition{site: s, name: name, engine: row[0], engineFull: row[1], create: row[2], partitionKey: row[3]}
		databases := arguments(row[4])
		for i, view := range arguments(row[5]) {
			d.views = append(d.views, tableName{databases[i], view})
		}
		definitions = append(definitions, d)
	}
	return definitions, nil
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

// reach returns the table and all that its rows pass through or end in.
func (s site) reach(ctx context.Context, name tableName) ([]definition, error) {
	var reached []definition
	var visit func(site, tableName) error
	visit = func(s site, name tableName) error {
		if slices.ContainsFunc(reached, func(d definition) bool { return d.site == s && d.name == name }) {
			return nil
		}
		definitions, err := s.define(ctx, name)
		reached = append(reached, definitions...)
		for _, d := range definitions {
			for _, view := range d.views {
				if err == nil {
					err = visit(s, view)
				}
			}
			if err == nil {
				err = d.forward(ctx, visit)
			}
		}
		return err
	}
	if err := visit(s, name); err != nil {
		return nil, err
	}
	if reached[0].engine == "" {
		return nil, errorf(sink.Missing, "ClickHouse at %s: table %s does not exist", s.host.addr, name)
	}
	return reached, nil
}

// forward visits the table that a view or a Distributed table hands its rows to.
func (d definition) forward(ctx context.Context, visit func(site, tableName) error) error {
	if target, ok := d.distributed(); ok && d.site.cluster == "" {
		return visit(site{d.site.host, target.cluster}, target.local)
	}
	if d.engine != "MaterializedView" {
		return nil
	}
	const createView = "CREATE MATERIALIZED VIEW "
	_, rest := cutTableName(strings.TrimPrefix(d.create, createView))
	if rest, ok := strings.CutPrefix(rest, " TO "); ok {
		target, _ := cutTableName(rest)
		return visit(d.site, target)
	}
	// The view's own table is named after the view's UUID, if it has one.
	rows, err := d.site.host.query(ctx, "SELECT DISTINCT create_table_query"+d.site.system("tables")+d.name.where("name")+
		" SETTINGS show_table_uuid_in_table_create_query_if_not_nil = 1", nil)
	for _, row := range rows {
		inner := ".inner." + d.name.table
		_, rest := cutTableName(strings.TrimPrefix(row[0], createView))
		if uuid, _, ok := chtype.CutQuoted(strings.TrimPrefix(rest, " UUID ")); ok {
			inner = ".inner_id." + uuid
		}
		if err == nil {
			err = visit(d.site, tableName{d.name.database, inner})
		}
	}
	return err
}

// cutTableName reads the qualified name that a piece of the server's SQL starts with.
func cutTableName(sql string) (name tableName, rest string) {
	name.database, rest = chtype.CutName(sql, ".")
	name.table, rest = chtype.CutName(strings.TrimPrefix(rest, "."), " ")
	return name, rest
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

func (d definition) mergeTree() bool { return strings.HasSuffix(d.engine, "MergeTree") }

// replicated reports whether the table keeps its tokens in Keeper, for all its replicas.
func (d definition) replicated() bool {
	return d.mergeTree() && (strings.HasPrefix(d.engine, "Replicated") || strings.HasPrefix(d.engine, "Shared"))
}

// passesOn reports whether the table stores nothing itself.
func (d definition) passesOn() bool {
	return d.engine == "Null" || d.engine == "MaterializedView" || d.engine == "Distributed" && d.site.cluster == ""
}

// A constraint is a CHECK constraint.
type constraint struct{ name, check string }

func (d definition) constraints() (constraints []constraint) {
	for _, element := range arguments(d.create) {
		if rest, ok := strings.CutPrefix(element, "CONSTRAINT "); ok {
			name, rest := chtype.CutName(rest, " ")
			if check, ok := strings.CutPrefix(rest, " CHECK "); ok {
				constraints = append(constraints, constraint{name, check})
			}
		}
	}
	return constraints
}
