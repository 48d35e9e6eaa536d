package load

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"millrace/sink"
	"millrace/sources/file"
)

// maxFileNotes bounds the notes about single files. The summary counts them all.
const maxFileNotes = 10

// Counts describes the rows of stored batches. RowsRead is RowsLoaded plus RowsRejected.
type Counts struct {
	RowsRead     int64 `json:"rows_read"`
	RowsLoaded   int64 `json:"rows_loaded"`
	RowsRejected int64 `json:"rows_rejected"`
	// EmptyRows had only separators, and are skipped like blank lines.
	EmptyRows int64 `json:"empty_rows"`
	// These count values, as convert.Result does.
	Rounded  int64 `json:"decimals_rounded"`
	Cut      int64 `json:"times_cut"`
	Repeated int64 `json:"times_repeated"`
	Ignored  int64 `json:"values_ignored"`
}

func (c *Counts) add(other Counts) {
	c.RowsRead += other.RowsRead
	c.RowsLoaded += other.RowsLoaded
	c.RowsRejected += other.RowsRejected
	c.EmptyRows += other.EmptyRows
	c.Rounded += other.Rounded
	c.Cut += other.Cut
	c.Repeated += other.Repeated
	c.Ignored += other.Ignored
}

// A Summary says what one run did.
type Summary struct {
	Counts
	// RowsSkipped were stored by earlier runs, and are not among the rows read.
	RowsSkipped  int64 `json:"rows_skipped"`
	Files        int   `json:"files"`
	FilesSkipped int   `json:"files_skipped"`
	// Outcome says, after a failure, what is in the table and how to go on.
	Outcome string `json:"outcome,omitempty"`
}

func (in *insert) tally() (c Counts) {
	for _, j := range in.jobs {
		rows, adjusted := int64(j.rows()), j.result.Adjusted
		c.add(Counts{
			RowsRead: rows + j.rejected(), RowsLoaded: rows, RowsRejected: j.rejected(), EmptyRows: int64(j.result.EmptyRows),
			Rounded: adjusted.Rounded, Cut: adjusted.Cut, Repeated: adjusted.Repeated, Ignored: int64(j.result.ExtraValues),
		})
	}
	return c
}

func (l *loader) count(c Counts) {
	l.Progress.rows.Add(c.RowsLoaded)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.summary.add(c)
}

// conclude accounts for a batch whose insert ended with err.
func (l *loader) conclude(in *insert, err error) {
	state := sink.Stored
	switch {
	case err == nil:
		l.count(in.tally())
	case in.inDoubt:
		state = sink.Claimed
	default:
		return
	}
	if in.recorded() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range in.entries() {
		entry.State, entry.Pieces, entry.Generation = state, "", int64(in.number)
		l.unrecorded = append(l.unrecorded, entry)
	}
}

func (l *loader) outcome() string {
	switch {
	case l.publishInDoubt:
		return "The load may have been published, so look at the table."
	case l.Atomic:
		return "The table is unchanged."
	case len(l.unrecorded) > 0:
		return "No ledger records this input, so running it again would repeat these rows:" + describe(l.unrecorded)
	case l.summary.RowsLoaded == 0 && l.ledger == nil:
		return "No rows were stored."
	}
	return "When you are ready, run the same command again: it loads only what is missing."
}

// describe lists entries whose Generation is their batch's number, joining those that touch.
func describe(entries []sink.Entry) string {
	slices.SortStableFunc(entries, func(a, b sink.Entry) int { return cmp.Compare(a.Generation, b.Generation) })
	var joined []sink.Entry
	for _, entry := range entries {
		if n := len(joined) - 1; n >= 0 && joined[n].Name == entry.Name && joined[n].End == entry.Start && joined[n].State == entry.State {
			joined[n].End, joined[n].Last = entry.End, entry.Last
			joined[n].Lines += entry.Lines
			joined[n].Rows += entry.Rows
		} else {
			joined = append(joined, entry)
		}
	}
	var text strings.Builder
	for _, entry := range joined {
		part, verdict := lineRange(entry), "stored"
		if entry.Last {
			part = fmt.Sprintf("line %d to the end", entry.Line+1)
		}
		if entry.State == sink.Claimed {
			verdict = "perhaps stored"
		}
		fmt.Fprintf(&text, "\n  %s: %s, %d rows: %s", entry.Name, part, entry.Rows, verdict)
	}
	return text.String()
}

func (l *loader) noteFile(format string, args ...any) {
	l.mu.Lock()
	l.fileNotes++
	notes := l.fileNotes
	l.mu.Unlock()
	if notes <= maxFileNotes {
		l.notef(format, args...)
	} else if notes == maxFileNotes+1 {
		l.notef("(no more notes on single files)")
	}
}

func (l *loader) noteSkipped(f *openFile) {
	l.noteFile("%s: already loaded, so skipped; use --force to load it again", f.source.Name)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.summary.FilesSkipped++
	l.summary.RowsSkipped += f.past.rows()
}

func (l *loader) noteResumed(f *openFile) {
	l.noteFile("%s: going on after the %d rows that are already loaded", f.source.Name, f.past.rows())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.summary.RowsSkipped += f.past.rows()
}

// Progress can be read while a load runs. Bytes are as stored, before decompression.
type Progress struct {
	rows, bytes, total atomic.Int64
	unknown            atomic.Int64 // the sources whose size is not in total
}

// Now returns the rows stored, the bytes read, and the bytes in all or -1.
func (p *Progress) Now() (rows, bytes, total int64) {
	total = p.total.Load()
	if p.unknown.Load() > 0 {
		total = -1
	}
	return p.rows.Load(), p.bytes.Load(), total
}

func (p *Progress) start(sources []file.Source) {
	for _, source := range sources {
		if source.Size < 0 {
			p.unknown.Add(1)
		} else {
			p.total.Add(source.Size)
		}
	}
}

func (p *Progress) learnSize(source *file.Source, content *file.Content) {
	if size := content.StoredSize(); source.Size < 0 && size >= 0 {
		p.total.Add(size)
		p.unknown.Add(-1)
	}
}

func (p *Progress) advance(f *openFile, ended bool) {
	done, size := f.content.Consumed(), f.content.StoredSize()
	if size >= 0 && (ended || done > size) {
		done = size
	}
	p.bytes.Add(done - f.counted)
	f.counted = done
}
