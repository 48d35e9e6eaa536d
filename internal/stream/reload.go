package stream

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"millrace/sink"
	"millrace/sources"
	"millrace/sources/kafka"
)

const (
	reloadPage = 500
	// A batch ends at reloadBytes of messages or reloadKeyBytes of keys. The keys go
	// into one DELETE, and ClickHouse takes a statement of up to 256 KiB.
	reloadBytes    = 32 << 20
	reloadKeyBytes = 200 << 10
	keyOverhead    = 40
)

// Reloaded counts the rejects of one table that Reload moved and those it left.
type Reloaded struct {
	Table        string
	Loaded, Left int
}

// Reload converts the pipeline's rejects again. It moves those that the table
// now takes, and leaves the others. After a failure it is safe to run again.
func Reload(ctx context.Context, o Options) ([]Reloaded, error) {
	switch {
	case o.DeadLetterTopic != "":
		return nil, fmt.Errorf("the rejects are in topic %q; to load them, run a pipeline that reads it", o.DeadLetterTopic)
	case o.Write.Upsert:
		return nil, errors.New("in upsert mode an old reject would overwrite the newer row of its key; produce the key's present value again instead")
	}
	s := newStream(o)
	defer s.close()
	var reports []Reloaded
	err := s.eachTable(ctx, func(name string, _ []kafka.TopicPartition) error {
		t, err := s.inspectTarget(ctx, name)
		if err != nil {
			return err
		}
		r := reloader{target: t, Reloaded: Reloaded{Table: t.table.Name()}}
		if err = t.openRejects(ctx); err == nil {
			err = r.run(ctx)
		} else if sink.CauseOf(err) == sink.Missing {
			err = nil
		}
		reports = append(reports, r.Reloaded)
		return err
	})
	return reports, err
}

// A reloader moves one table's rejects.
//
// Without transactions, a batch that was stored but not deleted must be made
// again exactly, to get the same token. So batches are cut by counting only the
// rejects that the table takes: those left behind do not shift the cuts.
type reloader struct {
	*target
	Reloaded
	waiting         []sink.RejectedMessage
	bytes, keyBytes int
}

func (r *reloader) run(ctx context.Context) error {
	for after := (sink.RejectKey{}); ; {
		page, err := r.rejectsTable.(sink.RejectsTable).ReadRejects(ctx, r.Name, after, reloadPage)
		if err != nil {
			return err
		}
		if len(page) == 0 {
			return r.flush(ctx)
		}
		after = page[len(page)-1].RejectKey
		good, l, err := r.accepted(ctx, page)
		if err != nil {
			return err
		}
		l.release()
		for _, message := range good {
			r.waiting, r.bytes = append(r.waiting, message), r.bytes+len(message.Value)
			r.keyBytes += len(message.Topic) + len(message.Batch) + keyOverhead
			if r.keyBytes < reloadKeyBytes && r.bytes < reloadBytes {
				continue
			}
			if err := r.flush(ctx); err != nil {
				return err
			}
		}
	}
}

// accepted returns the messages that the table takes now, and their rows.
func (r *reloader) accepted(ctx context.Context, messages []sink.RejectedMessage) ([]sink.RejectedMessage, *load, error) {
	decoder := r.newDecoder()
	var chunks []*chunk
	// After a rewind one offset can be here twice, so places are told apart by index.
	for i, message := range messages {
		envelope, err := envelopeOf(message)
		if err != nil {
			return nil, nil, err
		}
		c := &chunk{Range: kafka.Range{From: int64(i)}}
		if err := c.add(envelope, decoder); err != nil {
			return nil, nil, err
		}
		c.pieces[0].offsets[0] = int64(i)
		chunks = append(chunks, c)
	}
	l := newLoad(chunks)
	refused, err := r.refusals(ctx, l)
	if err != nil {
		return nil, nil, err
	}
	isRefused := func(p place) bool { _, found := refused[p]; return found }
	l.dropRows(isRefused)
	var good []sink.RejectedMessage
	for i, c := range chunks {
		if len(c.rejects) == 0 && !isRefused(place{offset: int64(i)}) {
			good = append(good, messages[i])
		}
	}
	r.Left += len(messages) - len(good)
	return good, l, nil
}

// flush stores the waiting messages' rows and deletes their rejects.
func (r *reloader) flush(ctx context.Context) error {
	good, l, err := r.accepted(ctx, r.waiting)
	r.waiting, r.bytes, r.keyBytes = nil, 0, 0
	if err != nil || len(good) == 0 {
		return err
	}
	defer l.release()
	keys := make([]sink.RejectKey, len(good))
	for i, message := range good {
		keys[i] = message.RejectKey
	}

	var tx sink.Tx
	insert := insertAlone
	if db, ok := r.db.(sink.Transactor); ok {
		if tx, err = db.Begin(ctx); err != nil {
			return err
		}
		defer tx.Rollback()
		insert = tx.Insert
	}
	token := fmt.Sprintf("reload-%x", sha256.Sum256(fmt.Append(nil, keys)))
	if err := r.insertRows(ctx, insert, l, token); err != nil {
		return err
	}
	trap("reloaded")
	if err := r.rejectsTable.(sink.RejectsTable).DeleteRejects(ctx, tx, keys); err != nil {
		return err
	}
	if tx != nil {
		if err := tx.Commit(ctx); err != nil {
			return err
		}
	}
	r.Loaded += len(good)
	return nil
}

// envelopeOf makes a stored reject a message again.
func envelopeOf(r sink.RejectedMessage) (*sources.Messages, error) {
	if r.FormatVersion > rejectFormat {
		return nil, fmt.Errorf("a reject has format %d, and this ingestd knows format %d; upgrade it", r.FormatVersion, rejectFormat)
	}
	var headers []header
	if err := json.Unmarshal([]byte(r.Headers), &headers); err != nil {
		return nil, fmt.Errorf("the headers of the reject from topic %q, partition %d, offset %d: %w", r.Topic, r.Partition, r.Offset, err)
	}
	m := &sources.Messages{Topic: r.Topic, Partition: r.Partition}
	add := func(data []byte) sources.Span {
		m.Data = append(m.Data, data...)
		return sources.Span{Start: uint32(len(m.Data) - len(data)), End: uint32(len(m.Data))}
	}
	for _, h := range headers {
		m.Headers = append(m.Headers, sources.Header{Name: add(h.Name), Value: add(h.Value), NullValue: h.Value == nil})
	}
	m.List = []sources.Message{{
		Offset: r.Offset, UnixMilli: max(-1, r.Time.UnixMilli()), EndHeader: uint32(len(headers)),
		Key: add(r.Key), NullKey: r.Key == nil, Value: add(r.Value), NullValue: r.Value == nil,
	}}
	return m, nil
}
