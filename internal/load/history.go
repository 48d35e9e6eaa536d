package load

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/sink"
	"millrace/sources/file"
)

// history is what the ledger said of the sources at the start. It does not change once files are being read.
type history struct {
	entries []sink.Entry
	readAt  time.Time
	// byPath has the latest load of each path, and byName those loads by their typed name.
	byPath map[string]*pastLoad
	byName map[string][]*pastLoad
	// listed and named have the sources by path and by typed name.
	listed, named map[string]*file.Source
	// floor is the lowest generation that counts, which is how a file is loaded again.
	floor int64
	// doubts says why each batch that is still in doubt could not be settled.
	doubts map[string]string
}

// A pastLoad is one load of one file, by any number of runs.
type pastLoad struct {
	entries []sink.Entry // in order
}

func (p *pastLoad) first() *sink.Entry { return &p.entries[0] }

// gapless reports whether the entries cover the start of the file and nothing else.
func (p *pastLoad) gapless() bool {
	var end int64
	for _, entry := range p.entries {
		if entry.Start != end {
			return false
		}
		end = entry.End
	}
	return true
}

func (p *pastLoad) endsAt(position int64) bool {
	last := p.entries[len(p.entries)-1]
	return last.Last && last.End == position
}

func (p *pastLoad) finished() bool { return p.gapless() && p.entries[len(p.entries)-1].Last }

// mayBeRunning reports whether another process may still hold the lease on a load. A nil load has none.
func (p *pastLoad) mayBeRunning() bool {
	const seconds = 1 + int64(claimLease/time.Second) // ages are whole seconds
	return p != nil && !p.finished() && slices.ContainsFunc(p.entries, func(e sink.Entry) bool { return e.Age <= seconds })
}

// awaitLease waits until any lease that was held when the ledger was read has ended.
func (h *history) awaitLease() { time.Sleep(time.Until(h.readAt.Add(claimLease))) }

func (p *pastLoad) rows() (rows int64) {
	for _, entry := range p.entries {
		rows += entry.Rows
	}
	return rows
}

func (p *pastLoad) rejected() (rows int64) {
	for _, entry := range p.entries {
		rows += entry.Rejected
	}
	return rows
}

func (l *loader) readLedger(ctx context.Context) error {
	h := &l.history
	h.listed, h.named = map[string]*file.Source{}, map[string]*file.Source{}
	var names []string
	for i, source := range l.Sources {
		if source.Path != "" {
			h.listed[source.Path], h.named[source.Name] = &l.Sources[i], &l.Sources[i]
			names = append(names, source.Path, source.Name)
		}
	}
	keeper, ok := l.table.(sink.Bookkeeper)
	if !ok || l.DryRun {
		return nil
	}
	// A pipe records nothing, but its rows would hide from later runs that the table was emptied or replaced.
	ledger := keeper.Ledger()
	entries, err := ledger.Read(ctx, append(names, l.forcedName()))
	switch needless := len(names) == 0 && l.Replace == sink.ReplaceNothing; {
	case sink.CauseOf(err) == sink.Denied, needless && err != nil:
		l.notef("cannot keep the ledger %s, so running this again would load its rows again: %v", sink.LedgerTable, err)
		return nil
	case err != nil:
		return fmt.Errorf("read the ledger: %w", err)
	case needless:
		return nil
	}
	l.ledger, h.entries, h.readAt = ledger, entries, time.Now()
	h.index()
	h.floor = l.floor()
	return nil
}

func (h *history) index() {
	h.entries = slices.DeleteFunc(h.entries, func(e sink.Entry) bool { return e.State == sink.Withdrawn })
	slices.SortFunc(h.entries, func(a, b sink.Entry) int {
		return cmp.Or(cmp.Compare(b.Generation, a.Generation), cmp.Compare(a.Path, b.Path),
			cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End))
	})
	h.byPath, h.byName = map[string]*pastLoad{}, map[string][]*pastLoad{}
	for _, entry := range h.entries {
		load := h.byPath[entry.Path]
		if load == nil {
			load = &pastLoad{}
			h.byPath[entry.Path] = load
			h.byName[entry.Name] = append(h.byName[entry.Name], load)
		} else if entry.Generation != load.first().Generation {
			continue
		}
		load.entries = append(load.entries, entry)
	}
}

// loadsOf returns the loads that may be of this source, latest first, and the
// generation that a new one takes. A load under the same typed name may be of
// the same file seen from another folder or machine: its content decides.
func (h *history) loadsOf(source *file.Source) (loads []*pastLoad, next int64) {
	if own := h.byPath[source.Path]; own != nil {
		loads = append(loads, own)
	}
	for _, load := range h.byName[source.Name] {
		if h.listed[load.first().Path] == nil {
			loads = append(loads, load)
		}
	}
	slices.SortStableFunc(loads, func(a, b *pastLoad) int { return cmp.Compare(b.first().Generation, a.first().Generation) })
	next = max(1, h.floor)
	if len(loads) > 0 {
		next = max(next, loads[0].first().Generation+1)
	}
	return slices.DeleteFunc(loads, func(load *pastLoad) bool {
		// A load that rejected every row is tried again, as the flags or the table may have been put right.
		return load.first().Generation < h.floor || load.finished() && load.rows() == 0 && load.rejected() > 0
	}), next
}
