package load

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"millrace/batch"
	"millrace/sink"
)

// atomicToken starts the token of a load that is published at once, which no table drops as a repeat.
const atomicToken = "ALL"

// An atomicStore gathers all batches in a stage, which is published only at the end.
type atomicStore struct {
	*loader
	stage   sink.Stage
	entries []sink.Entry
	total   Counts
	// sawBytes says that some source was not empty.
	sawBytes bool
}

func (l *loader) loadAtomically(ctx context.Context) error {
	table, ok := l.table.(sink.Stager)
	if !ok {
		return errors.New("this database cannot load all or nothing")
	}
	stage, err := table.Stage(ctx, l.runName(), l.Replace, l.ledger)
	if err != nil {
		return err
	}
	defer stage.Close()
	l.Tuning.Writers = 1
	s := &atomicStore{loader: l, stage: stage}
	if err := l.pump(ctx, s); err != nil {
		return err
	}
	if l.Replace == sink.ReplaceRows && !s.sawBytes {
		return errors.New("the input has no bytes, as after a failed export, so it does not replace the rows; to empty the table, use TRUNCATE")
	}
	if slices.ContainsFunc(s.entries, func(e sink.Entry) bool { return l.history.byPath[e.Path].mayBeRunning() }) {
		l.history.awaitLease()
	}
	token := atomicToken + rand.Text()
	for i := range s.entries {
		s.entries[i].Token, s.entries[i].Part, s.entries[i].Parts = token, int64(i), int64(len(s.entries))
	}
	if err := stage.Publish(ctx, s.entries); err != nil {
		l.publishInDoubt = sink.InDoubt(err)
		return err
	}
	l.summary.add(s.total)
	return nil
}

func (s *atomicStore) write(ctx context.Context, in *insert) error {
	err := s.sifting(ctx, in, s.stage, func(b *batch.Batch) error {
		if len(b.Blocks) == 0 {
			return nil
		}
		return s.stage.Insert(ctx, b)
	})
	if err != nil {
		return err
	}
	if in.recorded() {
		s.entries = append(s.entries, in.entries()...)
	}
	s.sawBytes = s.sawBytes || slices.ContainsFunc(in.jobs, func(j *job) bool { return len(j.file.content.Head) > 0 })
	counts := in.tally()
	s.total.add(counts)
	s.Progress.rows.Add(counts.RowsLoaded)
	return nil
}
