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
	return " FROM cluster(" + quote(s.cluster) + ", system, " + table + ")"
}

// reach returns the table and all that its rows pass through or end in.
func (s site) reach(ctx context.Context, name tableName) ([]definition, error) {
	var reached []definition
	var visit func(site, tableName, ...int) error
	visit = func(s site, name tableName, feeder ...int) error {
		first := len(reached)
		if !slices.ContainsFunc(reached, func(d definition) bool { return d.site == s && d.name == name }) {
			definitions, err := s.define(ctx, name)
			if err != nil {
				return err
			}
			reached = append(reached, definitions...)
		}
		for i, d := range reached {
			if d.site == s && d.name == name {
				reached[i].feeders = append(reached[i].feeders, feeder...)
			}
		}
		for i, d := range reached[first:] {
			if err := d.forward(ctx, func(s site, name tableName) error { return visit(s, name, first+i) }); err != nil {
				return err
			}
		}
		return nil
	}
	if err := visit(s, name); err != nil {
		return nil, err
	}
	if reached[0].engine == "" {
		return nil, errorf(sink.Missing, "ClickHouse at %s: table %s does not exist", s.host.addr, name)
	}
	return reached, nil
}

// forward visits the tables that this one hands its rows to.
func (d definition) forward(ctx context.Context, visit func(site, tableName) error) error {
	for _, view := range d.views {
		if err := visit(d.site, view); err != nil {
			return err
		}
	}
	if target, ok := d.distributed(); ok && d.site.cluster == "" {
		return visit(site{d.site.host, target.cluster}, target.local)
	}
	if !d.isView() {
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
		" SETTINGS show_table_uuid_in_table_create_query_if_not_nil = 1")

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
