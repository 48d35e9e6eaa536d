package native

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"millrace/sink"
)

// readableEngine matches tables in which a SELECT finds the rows that were inserted.
var readableEngine = regexp.MustCompile(`(MergeTree|Log|Memory|Distributed|Buffer)$`)

// isEmpty reports whether a table is known to have no rows. Its files are then loaded
// again, so a row policy or a replica that is behind must not pass for that.
func (db *DB) isEmpty(ctx context.Context, d definition) (bool, error) {
	name, engine := d.name, d.engine
	if !readableEngine.MatchString(engine) {
		return false, nil
	}
	// This comes first, so that parts that are fetched meanwhile are seen.
	behind := db.checkCaughtUp(ctx, name, engine)
	sql := "SELECT 1 FROM " + name.sql() + " LIMIT 1"
	if engine == "Distributed" {
		sql += " SETTINGS max_replica_delay_for_distributed_queries = 1, fallback_to_stale_replicas_for_distributed_queries = 0"
	}
	switch rows, err := db.query(ctx, sql); {
	case sink.CauseOf(err) == sink.Denied:
		return false, nil
	case err != nil || len(rows) > 0:
		return false, err
	case behind != nil:
		// It is not wrapped, as Denied would let the load run with no ledger.
		return false, errorf(sink.Unavailable, "cannot tell whether %s has been emptied: %s", name, behind.Error())
	}
	hidden, err := db.hidesRows(ctx, d)
	if sink.CauseOf(err) == sink.Denied {
		return false, errorf(sink.Invalid, "%s shows no rows, and telling whether it was emptied or a row policy hides them needs a grant: %s", name, err.Error())
	}
	return err == nil && !hidden, err
}

func (db *DB) checkCaughtUp(ctx context.Context, name tableName, engine string) error {
	if !strings.HasPrefix(engine, "Replicated") {
		return nil
	}
	rows, err := db.query(ctx, "SELECT 1 FROM system.replicas"+name.where("table")+
		" AND (is_readonly OR inserts_in_queue > 0 OR log_max_index > 0 AND log_pointer <= log_max_index)")
	if len(rows) > 0 {
		return fmt.Errorf("this replica is behind the others; run the command again after SYSTEM SYNC REPLICA %s", name.sql())
	}
	return err
}

// hidesRows reports whether a table that shows no rows has any besides those that DELETE has masked.
func (db *DB) hidesRows(ctx context.Context, d definition) (bool, error) {
	name, stored, at := d.name, d.name, site{}
	if target, ok := d.distributed(); ok {
		stored, at.cluster = target.local, target.cluster
	}
	totalSQL := "SELECT sum(ifNull(total_rows, 0))" + at.system("tables") + stored.where("name")
	if total, err := db.count(ctx, totalSQL); err != nil || total == 0 {
		return false, err
	}
	masked, err := db.count(ctx, "SELECT count() FROM "+name.sql()+" SETTINGS apply_deleted_mask = 0")
	if err != nil {
		return false, err
	}
	total, err := db.count(ctx, totalSQL) // a merge may have dropped masked rows
	return total > masked, err
}

func (db *DB) count(ctx context.Context, sql string) (int64, error) {
	rows, err := db.query(ctx, sql)
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	return strconv.ParseInt(rows[0][0], 10, 64)
}
