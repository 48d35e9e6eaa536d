package pgcopy

import (
	"context"
	"strconv"

	"millrace/sink"
)

// ReadRejects implements sink.RejectsTable.
func (t *Table) ReadRejects(ctx context.Context, pipeline string, after sink.RejectKey, limit int) ([]sink.RejectedMessage, error) {
	rows, err := t.db.Query(ctx, `SELECT kafka_topic, kafka_partition, kafka_offset, batch_id,
			(extract(epoch FROM kafka_timestamp) * 1000)::bigint,
			'x' || encode(kafka_key, 'hex'), 'x' || encode(kafka_value, 'hex'), kafka_headers, format_version
		FROM `+t.Name()+`
		WHERE pipeline = $1 AND (kafka_topic, kafka_partition, kafka_offset, batch_id) > ($2, $3, $4, $5)
		ORDER BY 1, 2, 3, 4 LIMIT $6`,
		pipeline, after.Topic, strconv.Itoa(int(after.Partition)), strconv.FormatInt(after.Offset, 10), after.Batch, strconv.Itoa(limit))
	if err != nil {
		return nil, err
	}
	return sink.ParseRejects(rows)
}

// DeleteRejects implements sink.RejectsTable. It fails if any is gone already,
// so that two who reload at once cannot both store a message.
func (t *Table) DeleteRejects(ctx context.Context, tx sink.Tx, keys []sink.RejectKey) error {
	var topics, partitions, offsets, batches []string
	for _, key := range keys {
		topics, partitions = append(topics, key.Topic), append(partitions, strconv.Itoa(int(key.Partition)))
		offsets, batches = append(offsets, strconv.FormatInt(key.Offset, 10)), append(batches, key.Batch)
	}
	deleted, err := tx.(*Tx).Exec(ctx, `DELETE FROM `+t.Name()+` WHERE (kafka_topic, kafka_partition, kafka_offset, batch_id)
		IN (SELECT * FROM unnest($1::text[], $2::integer[], $3::bigint[], $4::text[]))`,
		arrayText(topics), arrayText(partitions), arrayText(offsets), arrayText(batches))
	if err == nil && deleted < int64(len(keys)) {
		return failure(sink.Unavailable, "someone else is removing rows from %s; try again", t.Name())
	}
	return err
}
