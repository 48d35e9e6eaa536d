package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/sink"
	"millrace/sources/file"
)

// resume opens a source, ready to read what earlier runs did not store.
func (l *loader) resume(ctx context.Context, w *worker, source *file.Source) (*openFile, error) {
	if l.ledger == nil || source.Path == "" {
		return l.openFile(ctx, source)
	}
	loads, generation := l.history.loadsOf(source)
	for _, past := range loads {
		f, found, err := l.compare(ctx, w, source, past)
		if err != nil {
			return nil, err
		}
		related := past.first().Path == source.Path || found.storedPieces > 0
		doubt := l.doubtIn(past)
		if related && doubt == nil && found.changed == nil {
			moved, err := l.checkReading(ctx, w, f, past)
			if err == nil {
				return l.goOn(ctx, f, past, moved)
			}
			if f.release(); l.Force && errors.Is(err, errMisread) {
				break
			}
			return nil, err
		}
		f.release()
		switch {
		case !related:
			continue
		case doubt != nil:
			return nil, doubt
		case !past.finished() && !l.Force:
			return nil, fmt.Errorf("the file has changed in %s, which an unfinished load has stored; "+
				"undo that change, or remove the file's rows from the table and use --force", lineRange(*found.changed))
		}
		if err := l.checkReplaced(ctx, w, source, past, found); err != nil {
			return nil, err
		}
		l.noteFile("%s: differs from the file that was loaded under this name, so it is loaded as a new one", source.Name)
		break
	}
	f, err := l.openFile(ctx, source)
	if err == nil {
		f.path, f.name, f.generation = source.Path, source.Name, generation
	}
	return f, err
}

// A comparison is how far a file agrees with a past load.
type comparison struct {
	storedPieces int         // of entries that have rows
	changed      *sink.Entry // the first that does not agree
}

// compare opens a source and reads it as far as it agrees with a past load.
func (l *loader) compare(ctx context.Context, w *worker, source *file.Source, past *pastLoad) (*openFile, comparison, error) {
	var found comparison
	f, err := l.openFile(ctx, source)
	if err != nil {
		return nil, found, err
	}
	for i := range past.entries {
		err := f.reread(w, &past.entries[i], func(j *job) error {
			if past.entries[i].Rows > 0 {
				found.storedPieces++
			}
			j.Release()
			return ctx.Err()
		})
		if errors.Is(err, errChanged) {
			found.changed = &past.entries[i]
			break
		}
		if err != nil {
			f.release()
			return nil, found, err
		}
	}
	return f, found, nil
}

// reread cuts an entry's pieces again and hands each to use, which must release it.
func (f *openFile) reread(w *worker, entry *sink.Entry, use func(*job) error) error {
	marks, _, err := parseMarks(entry.Pieces)
	if err != nil {
		return err
	}
	if err := f.advance(w, entry.Start); err != nil {
		return err
	}
	for _, mark := range marks {
		j, err := f.next(w, bound{end: mark.end, exact: true})
		if err != nil {
			return changedIfCutShort(err)
		}
		if same, err := matches(j, mark); err != nil || !same {
			j.Release()
			return cmp.Or(err, errChanged)
		}
		if err := use(j); err != nil {
			return err
		}
	}
	return nil
}

// matches reports whether a job has the piece that the ledger describes.
func matches(j *job, m mark) (bool, error) {
	if typed, ok := j.piece.(*typedPiece); ok && j.end == m.end {
		return typed.Matches(m.hash)
	}
	return j.end == m.end && j.piece.hash() == m.hash, nil
}

// goOn makes f, which has been read to the end of a past load or moved beyond it, continue that load.
func (l *loader) goOn(ctx context.Context, f *openFile, past *pastLoad, moved bool) (*openFile, error) {
	if moved || !past.gapless() {
		f.release()
		var err error
		if f, err = l.openFile(ctx, f.source); err != nil {
			return nil, err
		}
	}
	first := past.first()
	f.path, f.name, f.generation = first.Path, first.Name, first.Generation
	f.past, f.ahead = past, slices.Clone(past.entries)
	return f, nil
}

func lineRange(entry sink.Entry) string {
	return fmt.Sprintf("lines %d to %d", entry.Line+1, entry.Line+max(1, entry.Lines))
}
