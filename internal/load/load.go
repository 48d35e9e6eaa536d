// Package load runs one bulkload: it reads files through the pipeline into a
// table, and keeps the ledger that makes running it again safe.
//
// Three rules give each row once. A batch is stored only after all input before
// it has converted. Its ledger entries commit with it, or else are claimed before
// it and settled after. And what the ledger records is hashed again before it is passed over.
//
// A chunk of text lives in its worker's buffer, and is gone once it is decoded.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/text/encoding"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/sniff"
	"millrace/internal/pipeline"
	"millrace/sink"
	"millrace/sources/file"
)

// Options describes a load.
type Options struct {
	Sources  []file.Source
	Shard    Shard
	Database sink.Database
	Table    string
	Write    sink.TableOptions
	// Create makes the table from the sources if it is missing. Types overrides its columns' types, in SQL.
	Create bool
	Types  map[string]string

	// Format names the input's format, unless it is to be worked out.
	Format string
	// Convert has what the user said of the input. The rest is worked out for each file.
	Convert   convert.Options
	Header    sniff.Header
	Escapes   sniff.Escapes
	SkipLines int
	// Only, if set, names the columns to fill.
	Only []string
	// Encoding is nil for UTF-8.
	Encoding encoding.Encoding

	// MaxErrors is the number of bad rows allowed, or negative for any number.
	MaxErrors   int64
	RejectsFile string

	DryRun, Force, Atomic bool
	Replace               sink.Replacement
	// AssumeStored and AssumeMissing name batches in doubt that the user has looked into.
	AssumeStored, AssumeMissing []string

	Tuning Tuning
	// Stop, once closed, ends the load with what has been read.
	Stop <-chan struct{}
	// Note tells the user something, from any goroutine.
	Note     func(message string)
	Progress *Progress
}

// A Shard is one worker's share of the sources. The zero value is all of them.
type Shard struct{ Index, Count uint64 }

// of goes by the name alone, so that workers agree even if a file appears between their starts.
func (s Shard) of(sources []file.Source) []file.Source {
	return slices.DeleteFunc(slices.Clone(sources), func(source file.Source) bool {
		return s.Count > 0 && xxh3.HashString(source.Name)%s.Count != s.Index
	})
}

// ErrStopped ends a load that was asked to stop before it had read everything.
var ErrStopped = errors.New("interrupted")

// A store is one way of getting batches into the table.
type store interface {
	// write is called from several goroutines, for batches numbered from 0.
	write(ctx context.Context, in *insert) error
}

type loader struct {
	Options
	table      sink.Table
	schema     *batch.Schema
	ledger     sink.Ledger     // nil if none is kept
	intents    *intentStore    // nil unless rows go to a database without transactions
	transactor sink.Transactor // nil for a database without transactions
	// inference gathers text samples for a new table, while there is no schema.
	inference *sniff.Inference
	blockRows int
	history   history
	plans     plans
	rejects   rejects

	mu      sync.Mutex
	summary Summary
	// unrecorded has what is stored, or may be, with no ledger to remember it.
	unrecorded     []sink.Entry
	publishInDoubt bool
	fileNotes      int
}

// Run loads the sources. The summary counts what was stored, even after an error.
func Run(ctx context.Context, options Options) (Summary, error) {
	l := &loader{Options: options}
	l.transactor, _ = l.Database.(sink.Transactor)
	l.Tuning.ChunkBytes = cmp.Or(l.Tuning.ChunkBytes, chunkBytes) // designing a table reads chunks too
	if err := l.prepare(ctx); err != nil {
		return l.summary, err
	}
	err := l.load(ctx)
	if err = errors.Join(err, l.rejects.close()); err != nil && !l.DryRun {
		l.summary.Outcome = l.outcome()
	}
	return l.summary, err
}

func (l *loader) prepare(ctx context.Context) (err error) {
	if l.Sources, err = withoutRejects(l.Sources, l.RejectsFile); err != nil {
		return err
	}
	// Inferred types are a guess from a sample, so no later value may be altered to fit one.
	l.Convert.Values.Exact, l.Convert.Inexact = l.Create, slices.Sorted(maps.Keys(l.Types))
	// Every worker designs the table from all the sources, so it is the same whichever is first.
	if err := l.findTable(ctx); err != nil {
		return err
	}
	if err := l.checkOnly(); err != nil {
		return err
	}
	l.Tuning = l.Tuning.withDefaults(l.table, l.transactor != nil)
	l.blockRows = l.schema.BlockRows()
	l.Sources = l.Shard.of(l.Sources)
	l.summary.Files = len(l.Sources)
	l.Progress.start(l.Sources)
	if l.transactor == nil && !l.DryRun {
		l.intents = l.newIntentStore(ctx)
	}
	if err := l.readLedger(ctx); err != nil {
		return err
	}
	return l.rejects.open(l.RejectsFile)
}

func (l *loader) load(ctx context.Context) (err error) {
	if l.DryRun {
		return l.pump(ctx, discard{l})
	}
	if l.intents != nil {
		if err := l.intents.settleDoubts(ctx); err != nil {
			return err
		}
	}
	if err := l.beginForced(ctx); err != nil {
		return err
	}
	switch {
	case l.Atomic:
		err = l.loadAtomically(ctx)
	case l.transactor != nil:
		err = l.pump(ctx, l.newTxStore())
	default:
		err = l.intents.finish(ctx, l.pump(ctx, l.intents))
	}
	if err != nil {
		return err
	}
	return l.endForced(ctx)
}

// pump runs the pipeline from the sources to a store.
func (l *loader) pump(ctx context.Context, to store) error {
	r := l.newReader(ctx)
	defer r.close()
	workers := make([]worker, l.Tuning.Workers)
	p := pipeline.Pipeline[*job]{
		Read:   func(ctx context.Context, i int) (*job, error) { return r.read(ctx, &workers[i]) },
		Decode: func(i int, j *job) { j.decode(&workers[i]) },
		Accept: l.accept,
		Fits:   fits(),
		Write: func(ctx context.Context, number int, jobs []*job) error {
			return writeBorrowed(jobs, func() error { return to.write(ctx, l.newInsert(ctx, number, jobs)) })
		},
		Workers: l.Tuning.Workers, Writers: l.Tuning.Writers,
		MaxRows: l.Tuning.BatchRows, MaxBytes: l.Tuning.batchBytes,
		Budget: batch.NewBudget(l.Tuning.Memory),
	}
	if err := p.Run(ctx); err != nil {
		return err
	}
	if !r.finished {
		return ErrStopped
	}
	return nil
}

// fits returns the rule for which jobs may share a batch.
func fits() func(open []*job, j *job) bool {
	openFiles := 0
	return func(open []*job, j *job) bool {
		if len(open) == 1 {
			openFiles = 0
		}
		if j.last && j.file.content.IsOpen() {
			openFiles++
		}
		// A batch in doubt is read again, which a pipe's rows would prevent.
		return openFiles <= maxOpenFiles && (open[0].file.path == "") == (j.file.path == "")
	}
}

// accept sees jobs in order, which is when their lines can be numbered.
func (l *loader) accept(j *job) error {
	f := j.file
	j.line = f.line + j.passedLines
	f.line = j.line + int64(j.result.Lines)
	if j.err != nil {
		return j.failure()
	}
	// Ctrl-C also kills whatever writes to a pipe, and the half line that it leaves may look like a row.
	if p, ok := j.piece.(*textPiece); ok && p.midLine && f.source.Path == "" {
		select {
		case <-l.Stop:
			return ErrStopped
		case <-time.After(signalDelay):
		}
	}
	l.rejects.inherit(j.passedRejects)
	return l.reject(j, j.result.Rejects)
}

func (l *loader) notef(format string, args ...any) { l.Note(fmt.Sprintf(format, args...)) }

// discard is the store of a dry run.
type discard struct{ *loader }

func (d discard) write(_ context.Context, in *insert) error {
	d.count(in.tally())
	return nil
}
