package native

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/sink"
)

const (
	progressFormat  = 1
	progressKey     = "target, consumer_group, kafka_topic, topic_id, kafka_partition"
	progressColumns = progressKey + ", next_offset, metadata, emptied, version, format_version"

	// Merges leave one row for each partition, so the table does not grow with time.
	createProgress = "CREATE TABLE IF NOT EXISTS %s (target String, consumer_group String, kafka_topic String, topic_id String, " +
		"kafka_partition Int32, next_offset Int64, metadata String, emptied UInt8, version UInt64, format_version UInt8, " +
		"updated_at DateTime64(3) DEFAULT now64(3)) ENGINE = %s ORDER BY (" + progressKey + ")"
)

// A progressTable is written on any host and read on all, so it needs no replication
// and no one host.
type progressTable struct {
	db   *DB
	name tableName
}

// ProgressTable implements sink.ProgressKeeper.
func (t *Table) ProgressTable() sink.ProgressTable {
	return progressTable{t.db, tableName{t.name.database, "_millrace_progress"}}
}

func (p progressTable) Name() string { return p.name.String() }

func (p progressTable) Read(ctx context.Context, table string, whole bool) ([]sink.Progress, error) {
	latest := map[sink.ProgressKey]sink.Progress{}
	var failed error
	answered := false
	for _, h := range inOrderOfHealth(p.db.hosts) {
		if answered && !whole && h.failedLately() {
			continue
		}
		rows, err := p.readAt(ctx, h, table, whole)
		switch cause := sink.CauseOf(err); {
		case err == nil:
			answered = true
		case cause == sink.Missing, cause == sink.Unavailable && !whole:
			failed = err
		case cause == sink.Unavailable && len(p.db.hosts) > 1:
			return nil, fmt.Errorf("any host's %s may hold the latest offsets (start this one, or take it out of the URL): %w", p.name, err)
		default:
			return nil, p.explain(err)
		}
		for _, row := range rows {
			if row.Version > latest[row.ProgressKey].Version {
				latest[row.ProgressKey] = row
			}
		}
	}
	if !answered {
		return nil, failed
	}
	return slices.Collect(maps.Values(latest)), nil
}

func (p progressTable) readAt(ctx context.Context, h *host, table string, current bool) ([]sink.Progress, error) {
	if current {
		if err := h.requireCurrent(ctx, p.name); err != nil {
			return nil, err
		}
	}
	sql := "SELECT " + progressColumns + ", toUnixTimestamp64Milli(updated_at) FROM " + p.name.sql() +
		" WHERE target = " + quote(table) + " ORDER BY version DESC LIMIT 1 BY " + progressKey
	rows, err := h.query(ctx, sql)
	if sink.CauseOf(err) == sink.Missing {
		if err = h.exec(ctx, p.createSQL()); err == nil {
			rows, err = h.query(ctx, sql)
		}
	}
	number := func(text string) int64 { n, _ := strconv.ParseInt(text, 10, 64); return n }
	progress := make([]sink.Progress, len(rows))
	for i, row := range rows {
		if format := number(row[9]); format > progressFormat {
			return nil, errorf(sink.Invalid, "table %s has format %d for group %q, and this ingestd knows format %d; %w",
				p.name, format, row[1], progressFormat, sink.ErrNewerFormat)
		}
		progress[i] = sink.Progress{
			ProgressKey: sink.ProgressKey{Table: row[0], Group: row[1], Topic: row[2], TopicID: row[3], Partition: int32(number(row[4]))},
			Next:        number(row[5]), Metadata: row[6], Emptied: row[7] != "0", Version: number(row[8]), Updated: time.UnixMilli(number(row[10])),
		}
	}
	return progress, err
}

func (p progressTable) createSQL() string {
	engine := "ReplacingMergeTree(version)"
	if p.db.cluster != "" {
		engine = "ReplicatedReplacingMergeTree('/clickhouse/tables/{uuid}/all', '{shard}_{replica}', version)"
	}
	return fmt.Sprintf(createProgress, p.name.sql()+onCluster(p.db.cluster), engine)
}

func (p progressTable) explain(err error) error {
	if sink.CauseOf(err) != sink.Denied {
		return err
	}
	return fmt.Errorf("exactly-once delivery keeps its offsets in %s: grant this user CREATE TABLE, INSERT and SELECT on it, "+
		"or grant the last two and create it yourself (%s): %w", p.name, p.createSQL(), err)
}

func (p progressTable) Write(ctx context.Context, rows []sink.Progress) error {
	values := make([]string, len(rows))
	for i, r := range rows {
		values[i] = fmt.Sprintf("(%s, %s, %s, %s, %d, %d, %s, %t, %d, %d)", quote(r.Table), quote(r.Group), quote(r.Topic), quote(r.TopicID),
			r.Partition, r.Next, quote(r.Metadata), r.Emptied, r.Version, progressFormat)
	}
	sql := "INSERT INTO " + p.name.sql() + " (" + progressColumns + ") VALUES " + strings.Join(values, ", ")
	// A repeat does no harm, so any host will do, whatever became of the try before.
	var err error
	for _, h := range inOrderOfHealth(p.db.hosts) {
		if _, err = h.query(ctx, sql); sink.CauseOf(err) != sink.Unavailable && sink.CauseOf(err) != sink.Missing {
			break
		}
	}
	return p.explain(err)
}

// Emptied implements sink.ProgressKeeper. It counts in the parts, which no row policy hides.
func (t *Table) Emptied(ctx context.Context) (bool, error) {
	for _, h := range t.db.hosts {
		reached, err := site{host: h}.reach(ctx, t.name)
		if sink.CauseOf(err) == sink.Missing && len(t.db.hosts) > 1 {
			continue
		} else if err != nil {
			return false, err
		}
		// This comes first, so that parts that are fetched meanwhile are seen.
		behind := h.requireCurrent(ctx, t.name)
		for _, d := range reached {
			rows, err := d.site.number(ctx, "SELECT sum(rows)"+d.site.system("parts")+d.name.where("table")+" AND active")
			if err != nil || rows > 0 {
				return false, err
			}
		}
		if behind != nil {
			return false, behind
		}
	}
	return true, nil
}
