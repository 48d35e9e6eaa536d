package load

import (
	"context"
	"fmt"

	"github.com/zeebo/xxh3"

	"millrace/sink"
)

// A forced run is itself recorded, as if it were a file, with one entry for its
// start and one for its end. So running the command again after a failure
// finishes that run, and does not load its finished files yet another time.

// runName is the same for every run of one command.
func (l *loader) runName() string {
	hash := xxh3.New()
	for _, source := range l.Sources {
		_, _ = hash.WriteString(source.Name + "\x00") // it cannot fail
	}
	return fmt.Sprintf("%016x", hash.Sum64())
}

func (l *loader) forcedName() string { return "--force " + l.runName() }

// unfinishedForced returns the generation of a forced run of these sources that has not ended, or 0.
func (l *loader) unfinishedForced() int64 {
	past := l.history.byPath[l.forcedName()]
	if past == nil || past.endsAt(1) {
		return 0
	}
	return past.first().Generation
}

// floor returns the lowest generation that this run goes on with.
func (l *loader) floor() int64 {
	switch unfinished := l.unfinishedForced(); {
	case l.Replace == sink.ReplaceNothing && !l.Force:
		return 0
	case l.Replace == sink.ReplaceNothing && unfinished > 0:
		return unfinished
	case len(l.history.entries) == 0:
		return 1
	}
	return l.history.entries[0].Generation + 1
}

func (l *loader) forced() bool { return l.ledger != nil && l.Force && l.Replace == sink.ReplaceNothing }

func (l *loader) beginForced(ctx context.Context) error {
	if !l.forced() || l.unfinishedForced() > 0 {
		return nil
	}
	return l.recordForced(ctx, l.history.floor, &job{end: 1})
}

// endForced also ends a forced run that this one finished without the flag.
func (l *loader) endForced(ctx context.Context) error {
	generation := l.unfinishedForced()
	if l.forced() {
		generation = l.history.floor
	}
	if generation == 0 {
		return nil
	}
	return l.recordForced(ctx, generation, &job{start: 1, end: 1, last: true})
}

func (l *loader) recordForced(ctx context.Context, generation int64, j *job) error {
	j.file = &openFile{path: l.forcedName(), name: l.forcedName(), generation: generation}
	in := l.newInsert(ctx, 0, []*job{j})
	if l.transactor != nil {
		return l.newTxStore().write(ctx, in)
	}
	return l.retry(ctx, func() error { return l.intentLedger().Write(ctx, sink.InState(sink.Stored, in.entries())) })
}
