package load

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"millrace/batch"
	"millrace/sources/file"
)

// A file that differs after a complete load is either a replacement, whose rows are all
// new, or an edit, whose stored rows would be stored again. It is an edit if it starts with
// a stored piece. A fix to a bad line in the very first piece leaves no piece as it was,
// so for that the ledger keeps the hashes of a few of the piece's good records.

// sampledRecords is how many of those it keeps.
const sampledRecords = 8

var errEdited = errors.New("the file has been edited since it was loaded")

// checkReplaced fails with errEdited if a source that differs from a finished load still has some of its rows.
func (l *loader) checkReplaced(ctx context.Context, w *worker, source *file.Source, past *pastLoad, found comparison) error {
	if l.Force || l.Write.Upsert || past.rows() == 0 {
		return nil
	}
	edited := found.storedPieces > 0
	if !edited && past.rejected() > 0 {
		var err error
		if edited, err = l.sharesRecords(ctx, w, source, past); err != nil {
			return err
		}
	}
	if !edited {
		return nil
	}
	return fmt.Errorf("%w, and still has rows that are stored; put the new or corrected rows in another file, "+
		"or use --force to load all of it again", errEdited)
}

// sharesRecords looks at the start of a source for the records that a load's marks describe.
func (l *loader) sharesRecords(ctx context.Context, w *worker, source *file.Source, past *pastLoad) (bool, error) {
	marks, sample, err := parseMarks(past.first().Pieces)
	if err != nil {
		return false, err
	}
	f, err := l.openFile(ctx, source)
	if err != nil {
		return false, err
	}
	defer f.release()
	if _, ok := f.input.(*rejectsInput); ok { // each of its records is a piece
		return sharesPieces(w, f, marks), nil
	}
	j, err := f.next(w, bound{})
	if err != nil {
		return false, nil //nolint:nilerr // Loading it meets the same error, and names the place.
	}
	defer j.Release()
	p, ok := j.piece.(*textPiece)
	if !ok || len(sample) == 0 {
		return false, nil
	}
	records := p.data[p.headerBytes:]
	j.decode(w)
	return slices.ContainsFunc(hashRecords(records, j.result.Block.Origins), func(hash uint64) bool { return slices.Contains(sample, hash) }), nil
}

func sharesPieces(w *worker, f *openFile, marks []mark) bool {
	known := map[uint64]bool{}
	for _, m := range marks {
		known[m.hash] = true
	}
	for {
		j, err := f.next(w, bound{})
		if err != nil {
			return false
		}
		hash := j.piece.hash()
		if j.Release(); known[hash] {
			return true
		}
	}
}

// hashRecords leaves out line ends, which an editor may change.
func hashRecords(text []byte, origins []batch.Origin) []uint64 {
	hashes := make([]uint64, len(origins))
	for i, origin := range origins {
		hashes[i] = xxh3.Hash(recordText(text, origin))
	}
	return hashes
}
