package stream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"millrace/batch"
	"millrace/convert"
	"millrace/sink"
	"millrace/sources/kafka"
)

const (
	// writeTimeout ends a write to a server that has hung.
	writeTimeout = 5 * time.Minute
	// dedupInterval is how stale the count of parts in an intent may be. A stale
	// count errs towards taking a token for forgotten.
	dedupInterval = 2 * time.Second
)

// A target is a table as it was when opened, with its decoders and its place for rejects.
type target struct {
	*stream
	name       string // as the options give it
	table      sink.Table
	newDecoder func() convert.MessageDecoder
	// rejectsTable is nil if there is a dead-letter topic.
	rejectsTable sink.Table

	dedupMu   sync.Mutex
	dedup     sink.Deduplication
	dedupRead time.Time
}

// openTarget opens a table for writing, and creates what is missing and may be created.
func (s *stream) openTarget(ctx context.Context, name string, partitions []kafka.TopicPartition) (*target, error) {
	t, err := s.inspectTarget(ctx, name)
	if sink.CauseOf(err) == sink.Missing && s.CreateTable {
		if err = s.createTable(ctx, name, partitions); err == nil {
			t, err = s.inspectTarget(ctx, name)
		}
	}
	if err != nil || s.DeadLetterTopic != "" {
		return t, err
	}
	if err = t.openRejects(ctx); sink.CauseOf(err) == sink.Missing {
		if err = s.db.Create(ctx, rejectsSpec(t.rejectsName())); err == nil {
			err = t.openRejects(ctx)
		}
	}
	return t, err
}

// inspectTarget checks that a table suits the pipeline, and writes nothing.
func (s *stream) inspectTarget(ctx context.Context, name string) (*target, error) {
	table, err := s.db.Table(ctx, name, s.Write)
	if err != nil {
		return nil, err
	}
	t := &target{stream: s, name: name, table: table}
	if t.newDecoder, err = s.Format.compile(ctx, table, s.Convert); err != nil {
		return nil, fmt.Errorf("table %s: %w", table.Name(), err)
	}
	if s.usesTokens() {
		_, err = t.deduplication(ctx, 0)
	}
	return t, err
}

func (s *stream) usesTokens() bool {
	_, transactional := s.db.(sink.Transactor)
	return !transactional && !s.AtLeastOnce
}

// deduplication describes the table as it was at most maxAge ago.
func (t *target) deduplication(ctx context.Context, maxAge time.Duration) (sink.Deduplication, error) {
	t.dedupMu.Lock()
	defer t.dedupMu.Unlock()
	if time.Since(t.dedupRead) < maxAge {
		return t.dedup, nil
	}
	d, err := requireDeduplication(ctx, t.table)
	if err == nil {
		t.dedup, t.dedupRead = d, time.Now()
	}
	return d, err
}

func requireDeduplication(ctx context.Context, table sink.Table) (sink.Deduplication, error) {
	d, err := table.(sink.Deduplicator).Deduplication(ctx)
	if err == nil && len(d.Fixes) > 0 {
		err = fmt.Errorf(`table %s cannot drop a repeated batch, which exactly-once delivery needs: %s; or set delivery = "at-least-once"`,
			table.Name(), strings.Join(d.Fixes, "; "))
	}
	return d, err
}

// An inserter stores a batch in a table, alone or in a transaction.
type inserter func(ctx context.Context, table sink.Table, b *batch.Batch) error

func insertAlone(ctx context.Context, table sink.Table, b *batch.Batch) error {
	return table.Insert(ctx, b)
}

// insertRows stores the load's rows, if it has any.
func (t *target) insertRows(ctx context.Context, insert inserter, l *load, token string) error {
	b := l.batch(token)
	if len(b.Blocks) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	defer func(began time.Time) { l.counts.Insert += time.Since(began) }(time.Now())
	return insert(ctx, t.table, b)
}

// sifting repeats write until the server refuses no row of the load. Each time,
// the messages that it does refuse become rejects.
func (t *target) sifting(ctx context.Context, l *load, write func() error) error {
	for {
		refusal := write()
		// A refusal stores nothing on the server that refuses. Another shard may have
		// stored its share, but that share stays the same, and so the token covers it.
		if sink.CauseOf(refusal) != sink.Refused {
			return refusal
		}
		verdicts, err := t.refusals(ctx, l)
		if err != nil {
			return err
		}
		if len(verdicts) == 0 {
			return refusal
		}
		if err := t.reject(ctx, l, verdicts); err != nil {
			return err
		}
	}
}

// refusals finds the messages with a row that the server will not take.
func (t *target) refusals(ctx context.Context, l *load) (map[place]verdict, error) {
	pieces := l.pieces()
	if len(pieces) == 0 {
		return nil, nil
	}
	refused, err := t.table.Sift(ctx, l.batch(""), math.MaxInt32)
	verdicts := map[place]verdict{}
	for _, r := range refused {
		verdicts[pieces[r.Block].placeOf(r.Row)] = verdict{r.Column, reasonRefused, r.Message}
	}
	return verdicts, err
}

// provesNothingStored reports whether the sink vouches that a failed insert left no row.
func provesNothingStored(err error) bool {
	e, ok := errors.AsType[*sink.Error](err)
	return ok && !e.InDoubt
}

// report tells the observer and the log of a stored load.
func (t *target) report(l *load) {
	counts := l.counts
	counts.Table, counts.Rows, counts.Rejects = t.table.Name(), int64(l.rows()), map[string]int64{}
	for i := range l.rejects {
		counts.Rejects[l.rejects[i].reason]++
	}
	t.Observer.Stored(&counts)
	if len(l.rejects) > 0 {
		t.Log.Warn("rejected messages", "table", counts.Table, "count", len(l.rejects), "first", l.rejects[0].describe())
	}
}
