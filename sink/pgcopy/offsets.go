package pgcopy

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"millrace/sink"
)

const (
	offsetsFormat = 1

	createOffsets = `CREATE TABLE IF NOT EXISTS %s (
		consumer_group  text NOT NULL,
		kafka_topic     text NOT NULL,
		kafka_partition integer NOT NULL,
		next_offset     bigint NOT NULL,
		version         bigint NOT NULL,
		format_version  integer NOT NULL,
		updated_at      timestamptz NOT NULL DEFAULT now(),
		PRIMARY KEY (consumer_group, kafka_topic, kafka_partition))`

	// A row that has been deleted is inserted again: its version fences nobody.
	setOffsets = `INSERT INTO %s AS stored
		(consumer_group, kafka_topic, kafka_partition, next_offset, version, format_version)
		SELECT $1, topic, part, next, version + 1, $2::integer
		FROM unnest($3::text[], $4::integer[], $5::bigint[], $6::bigint[]) AS given (topic, part, next, version)
		ON CONFLICT (consumer_group, kafka_topic, kafka_partition) DO UPDATE
		SET next_offset = excluded.next_offset, version = excluded.version, updated_at = now()
		WHERE stored.version + 1 = excluded.version`

	// This ends the session of a member that is paused while it holds the rows' locks.
	limitPause = `SET LOCAL idle_in_transaction_session_timeout = '20s'`
)

// OffsetsTable implements sink.OffsetKeeper.
func (t *Table) OffsetsTable() string { return quote(t.namespace) + "._millrace_offsets" }

// Offsets implements sink.OffsetKeeper.
func (t *Table) Offsets(ctx context.Context, group string) ([]sink.Offset, error) {
	if err := t.db.createTable(ctx, t.OffsetsTable(), fmt.Sprintf(createOffsets, t.OffsetsTable())); err != nil {
		return nil, err
	}
	rows, err := t.db.Query(ctx, `SELECT kafka_topic, kafka_partition, next_offset, version, format_version,
		(extract(epoch FROM updated_at) * 1000)::bigint FROM `+t.OffsetsTable()+` WHERE consumer_group = $1`, group)
	offsets := make([]sink.Offset, len(rows))
	for i, row := range rows {
		if format := number(row[4]); format > offsetsFormat {
			return nil, failure(sink.Invalid, "table %s has format %d for group %q, and this ingestd knows format %d; %w",
				t.OffsetsTable(), format, group, offsetsFormat, sink.ErrNewerFormat)
		}
		offsets[i] = sink.Offset{
			Topic: row[0], Partition: int32(number(row[1])), Next: number(row[2]),
			Version: number(row[3]), Updated: time.UnixMilli(number(row[5])),
		}
	}
	return offsets, err
}

// SetOffsets implements sink.OffsetKeeper.
func (t *Table) SetOffsets(ctx context.Context, in sink.Tx, group string, offsets []sink.Offset) error {
	tx := in.(*Tx)
	if err := tx.script(ctx, limitPause); err != nil {
		return err
	}
	var topics, partitions, nexts, versions []string
	for _, o := range offsets {
		topics, partitions = append(topics, o.Topic), append(partitions, strconv.Itoa(int(o.Partition)))
		nexts, versions = append(nexts, strconv.FormatInt(o.Next, 10)), append(versions, strconv.FormatInt(o.Version, 10))
	}
	set, err := tx.Exec(ctx, fmt.Sprintf(setOffsets, t.OffsetsTable()),
		group, strconv.Itoa(offsetsFormat), arrayText(topics), arrayText(partitions), arrayText(nexts), arrayText(versions))
	if err == nil && set != int64(len(offsets)) {
		return sink.ErrOvertaken
	}
	return err
}
