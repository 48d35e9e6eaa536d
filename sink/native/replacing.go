package native

import (
	"context"

	"millrace/sink"
	"millrace/sink/native/internal/chtype"
)

// Replacing describes a ReplacingMergeTree, or the one behind a Distributed table.
func (t *Table) Replacing(ctx context.Context) (found sink.Replacing, err error) {
	err = tryEach(ctx, t.db.hosts, func(h *host) error {
		found, err = site{host: h}.replacing(ctx, t.name)
		return err
	})
	return found, err
}

func (s site) replacing(ctx context.Context, name tableName) (sink.Replacing, error) {
	definitions, err := s.define(ctx, name)
	if err != nil {
		return sink.Replacing{}, err
	}
	d := definitions[0]
	if target, ok := d.distributed(); ok && s.cluster == "" {
		return site{s.host, target.cluster}.replacing(ctx, target.local)
	}
	columns := d.engineColumns("ReplacingMergeTree")
	if len(columns) != 2 {
		return sink.Replacing{}, errorf(sink.Invalid, "table %s cannot take updates and deletes: give it the columns "+
			"version UInt64 and deleted UInt8, and ENGINE = ReplacingMergeTree(version, deleted)", name)
	}
	var found sink.Replacing
	found.Version, _ = chtype.CutName(columns[0], " ")
	found.Deleted, _ = chtype.CutName(columns[1], " ")
	rows, err := s.host.query(ctx, "SELECT DISTINCT name, is_in_sorting_key, is_in_partition_key"+s.system("columns")+name.where("table"))
	for _, row := range rows {
		if row[1] == "1" {
			found.Key = append(found.Key, row[0])
		}
		if row[2] == "1" {
			found.Partition = append(found.Partition, row[0])
		}
	}
	return found, err
}
