package native

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"millrace/sink"
	"millrace/sink/native/internal/chtype"
)

// CreateSQL returns the statement that Create runs. With a cluster in the URL,
// every server of the cluster becomes a replica of the table.
func (db *DB) CreateSQL(spec sink.TableSpec) (string, error) {
	name, err := parseName(spec.Name, db.database)
	if err != nil {
		return "", err
	}
	if len(spec.Columns) == 0 {
		return "", errorf(sink.Invalid, "table %s needs at least one column", name)
	}
	engine, settings := "MergeTree", fmt.Sprint("non_replicated_deduplication_window = ", goodWindow)
	if db.cluster != "" {
		engine = "ReplicatedMergeTree('/clickhouse/tables/{uuid}/all', '{shard}_{replica}')"
		settings = fmt.Sprint("replicated_deduplication_window = ", goodWindow)
	}
	var columns, key []string
	for _, c := range spec.Columns {
		columns = append(columns, "    "+columnSQL(c))
	}
	for _, k := range spec.Key {
		key = append(key, quoteName(k))
	}
	if slices.ContainsFunc(spec.Columns, func(c sink.ColumnSpec) bool {
		return slices.Contains(spec.Key, c.Name) && strings.Contains(chtype.Spell(c.Type), "Nullable(")
	}) {
		settings += ", allow_nullable_key = 1"
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s%s (\n%s\n) ENGINE = %s ORDER BY tuple(%s)\nSETTINGS %s",
		name.sql(), onCluster(db.cluster), strings.Join(columns, ",\n"), engine, strings.Join(key, ", "), settings), nil
}

func columnSQL(c sink.ColumnSpec) string { return quoteName(c.Name) + " " + chtype.Spell(c.Type) }

func onCluster(cluster string) string {
	if cluster == "" {
		return ""
	}
	return " ON CLUSTER " + quote(cluster)
}

// Create makes a table that drops repeated batches, unless it exists.
func (db *DB) Create(ctx context.Context, spec sink.TableSpec) error {
	sql, err := db.CreateSQL(spec)
	if err != nil {
		return err
	}
	if db.cluster != "" {
		return db.exec(ctx, sql)
	}
	return execOnEach(ctx, db.hosts, sql)
}

// execOnEach runs DDL that can be repeated on each host, passing over those that are down unless all are.
func execOnEach(ctx context.Context, hosts []*host, sql string) error {
	var down []error
	for _, h := range hosts {
		if err := h.exec(ctx, sql); sink.CauseOf(err) == sink.Unavailable {
			down = append(down, err)
		} else if err != nil {
			return err
		}
	}
	if len(down) == len(hosts) {
		return down[0]
	}
	return nil
}

// AddColumns adds the columns that the table lacks: for a Distributed table, first on its shards.
func (t *Table) AddColumns(ctx context.Context, columns []sink.ColumnSpec) error {
	if len(columns) == 0 {
		return nil
	}
	var actions []string
	for _, c := range columns {
		actions = append(actions, " ADD COLUMN IF NOT EXISTS "+columnSQL(c))
	}
	alter := func(name tableName, cluster string) string {
		return "ALTER TABLE " + name.sql() + onCluster(cluster) + strings.Join(actions, ",")
	}
	if d := t.distribution; d != nil {
		err := t.db.exec(ctx, alter(d.local, d.cluster))
		if lacksClusterDDL(err) && d.direct != nil {
			for _, replicas := range d.direct {
				if err = execOnEach(ctx, replicas, alter(d.local, "")); err != nil {
					break
				}
			}
		}
		if err != nil {
			return err
		}
	}
	if t.db.cluster != "" {
		return t.db.exec(ctx, alter(t.name, t.db.cluster))
	}
	return execOnEach(ctx, t.db.hosts, alter(t.name, ""))
}
