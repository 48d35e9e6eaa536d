package native

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"millrace/sink"
)

// FindOffsets implements sink.OffsetFinder.
func (t *Table) FindOffsets(ctx context.Context, search sink.OffsetSearch) ([]int64, error) {
	sql := fmt.Sprintf("SELECT DISTINCT toInt64(%s) FROM %s WHERE toInt64(%[1]s) >= %[3]d AND toInt64(%[1]s) < %[4]d",
		quoteName(search.Column), t.name.sql(), search.From, search.To)
	for column, value := range search.Equal {
		sql += " AND " + quoteName(column) + " = " + quote(value)
	}
	var rows [][]string
	err := tryEach(ctx, t.db.hosts, func(h *host) (err error) {
		if search.Current {
			if err := h.requireCurrent(ctx, t.name); err != nil {
				return err
			}
		}
		rows, err = h.query(ctx, sql)
		return err
	})
	offsets := make([]int64, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		offsets[i], err = strconv.ParseInt(rows[i][0], 10, 64)
	}
	return offsets, err
}

// requireCurrent fails if the table is a replica that has inserts yet to fetch.
func (h *host) requireCurrent(ctx context.Context, name tableName) error {
	at := site{host: h}
	definitions, err := at.define(ctx, name)
	if err != nil || !definitions[0].replicated() {
		return err
	}
	delay, err := at.number(ctx, "SELECT absolute_delay FROM system.replicas"+name.where("table"))
	if err == nil && delay > 0 {
		return errorf(sink.Unavailable, "ClickHouse at %s: table %s is %d seconds behind its replicas", h.addr, name, delay)
	}
	return err
}

const rejectKey = "(kafka_topic, kafka_partition, kafka_offset, batch_id)"

func rejectTuple(key sink.RejectKey) string {
	return fmt.Sprintf("(%s, %d, %d, %s)", quote(key.Topic), key.Partition, key.Offset, quote(key.Batch))
}

// ReadRejects implements sink.RejectsTable.
func (t *Table) ReadRejects(ctx context.Context, pipeline string, after sink.RejectKey, limit int) ([]sink.RejectedMessage, error) {
	// The sort key's index serves the comparisons of single columns, not that of tuples.
	rows, err := t.db.query(ctx, fmt.Sprintf(`SELECT kafka_topic, kafka_partition, kafka_offset, batch_id,
			ifNull(toString(toUnixTimestamp64Milli(kafka_timestamp)), ''),
			ifNull('x' || hex(kafka_key), ''), ifNull('x' || hex(kafka_value), ''), kafka_headers, format_version
		FROM %s WHERE pipeline = %s AND %s > %s
			AND (kafka_topic > %[5]s OR kafka_topic = %[5]s AND (kafka_partition > %[6]d OR kafka_partition = %[6]d AND kafka_offset >= %[7]d))
		ORDER BY kafka_topic, kafka_partition, kafka_offset, batch_id LIMIT %d`,
		t.name.sql(), quote(pipeline), rejectKey, rejectTuple(after), quote(after.Topic), after.Partition, after.Offset, limit))
	if err != nil {
		return nil, err
	}
	return sink.ParseRejects(rows)
}

// DeleteRejects implements sink.RejectsTable, in one statement.
func (t *Table) DeleteRejects(ctx context.Context, _ sink.Tx, keys []sink.RejectKey) error {
	tuples := make([]string, len(keys))
	for i, key := range keys {
		tuples[i] = rejectTuple(key)
	}
	return t.db.exec(ctx, "DELETE FROM "+t.name.sql()+" WHERE "+rejectKey+" IN ("+strings.Join(tuples, ",")+")")
}
