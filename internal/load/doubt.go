package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/sink"
	"millrace/sources/file"
)

// settleDoubts deals with the batches that an earlier run claimed and did not
// settle. One that it cannot decide stops the load only on reaching a file of that batch.
func (s *intentStore) settleDoubts(ctx context.Context) error {
	h := &s.history
	h.doubts = map[string]string{}
	batches := map[string][]sink.Entry{}
	var tokens []string
	for _, entry := range h.entries {
		if entry.State != sink.Claimed {
			continue
		}
		batches[entry.Token] = append(batches[entry.Token], entry)
		if h.counts(entry) && !slices.Contains(tokens, entry.Token) {
			tokens = append(tokens, entry.Token)
		}
	}
	if len(tokens) == 0 {
		return nil
	}
	// The count of parts must include the inserts that reading the ledger waited for.
	if err := s.retry(ctx, func() error { return s.readParts(ctx) }); err != nil {
		return err
	}
	for _, token := range tokens {
		entries := batches[token]
		slices.SortFunc(entries, func(a, b sink.Entry) int { return cmp.Compare(a.Part, b.Part) })
		state, err := s.decide(ctx, entries)
		if err != nil {
			return err
		}
		if state == sink.Claimed {
			continue
		}
		if err := s.retry(ctx, func() error { return s.intentLedger().Write(ctx, sink.InState(state, entries)) }); err != nil {
			return err
		}
		for i := range h.entries {
			if h.entries[i].Token == token {
				h.entries[i].State = state
			}
		}
	}
	h.index()
	return nil
}

// counts reports whether an entry is part of a load that this run may go on with.
func (h *history) counts(entry sink.Entry) bool {
	return entry.Generation >= h.floor && entry.Generation == h.byPath[entry.Path].first().Generation && h.sourceOf(entry) != nil
}

// lostItsPlace reports whether another batch is stored where a claim starts, which means that the claim was never inserted.
func (h *history) lostItsPlace(claim sink.Entry) bool {
	return claim.Start < claim.End && slices.ContainsFunc(h.byPath[claim.Path].entries, func(e sink.Entry) bool {
		return e.State == sink.Stored && e.Generation == claim.Generation && e.Start == claim.Start && e.Start < e.End
	})
}

func (h *history) sourceOf(entry sink.Entry) *file.Source {
	return cmp.Or(h.listed[entry.Path], h.named[entry.Name])
}

// decide finds out a batch's state, or makes it Stored by inserting it again.
func (s *intentStore) decide(ctx context.Context, entries []sink.Entry) (sink.EntryState, error) {
	first := entries[0]
	age := time.Duration(first.Age) * time.Second
	why := forgets(s.dedup, first.Written, age)
	switch {
	case slices.Contains(s.AssumeStored, first.Token):
		return sink.Stored, nil
	case slices.Contains(s.AssumeMissing, first.Token):
		return sink.Withdrawn, nil
	case slices.ContainsFunc(entries, s.history.lostItsPlace), int64(len(entries)) == first.Parts && (&pastLoad{entries}).rows() == 0:
		return sink.Withdrawn, nil
	case s.dedup.Window == 0 && s.dedup.Parts > 0 && s.dedup.Parts == first.Written && first.Age >= sink.ClaimGrace:
		return sink.Withdrawn, nil // nothing at all has been written since
	case strings.HasPrefix(first.Token, atomicToken):
		why = "it was being published all at once"
	case why == "" && int64(len(entries)) != first.Parts:
		why = "it also holds files that this command does not name"
	case why == "":
		err := s.repeat(ctx, entries, claim{written: first.Written, at: time.Now().Add(-age)})
		switch {
		case errors.Is(err, errChanged):
			why = "its files are no longer all as they were"
		case errors.Is(err, sink.ErrContested):
			why = "another process is loading the same lines, or was"
		default:
			return sink.Stored, err
		}
	}
	s.history.doubts[first.Token] = why
	return sink.Claimed, nil
}

// repeat inserts a batch again, with the same rows and token.
func (s *intentStore) repeat(ctx context.Context, entries []sink.Entry, c claim) error {
	in := &insert{token: entries[0].Token, inDoubt: true}
	defer func() {
		for _, j := range in.jobs {
			j.Release()
		}
	}()
	var w worker
	for _, entry := range entries {
		if err := s.decodeAgain(ctx, &w, entry, in); err != nil {
			return err
		}
	}
	if err := s.claimAgain(ctx, entries); err != nil {
		return err
	}
	if err := s.insert(ctx, in, c); err != nil {
		return err
	}
	s.notef("repeated a batch that an earlier run left in doubt; the table keeps one copy of its rows")
	return nil
}

// claimAgain adds this run's claim to a batch. The first run may be alive, and about to withdraw its own.
func (s *intentStore) claimAgain(ctx context.Context, entries []sink.Entry) error {
	if err := s.retry(ctx, func() error { return s.intentLedger().Write(ctx, entries) }); err != nil {
		return err
	}
	if s.history.byPath[entries[0].Path].mayBeRunning() {
		s.history.awaitLease()
	}
	err := s.retry(ctx, func() error { return s.intentLedger().CheckClaim(ctx, entries) })
	if err != nil {
		_ = s.intentLedger().Write(ctx, sink.InState(sink.Withdrawn, entries)) // else the batch stays in doubt, which is safe
	}
	return err
}

func (s *intentStore) decodeAgain(ctx context.Context, w *worker, entry sink.Entry, in *insert) error {
	if entry.Pieces == "" {
		return nil
	}
	source := s.history.sourceOf(entry)
	if source == nil {
		return errChanged
	}
	f, err := s.openFileAs(ctx, source, readingIn(&entry))
	if err != nil {
		return fmt.Errorf("%s: %w", source.Name, err)
	}
	defer f.release()
	line, rows := entry.Line, int64(0)
	err = f.reread(w, &entry, func(j *job) error {
		in.jobs = append(in.jobs, j)
		j.decode(w)
		j.line, line, rows = line, line+int64(j.result.Lines), rows+int64(j.rows())
		return j.err
	})
	if err == nil && rows != entry.Rows {
		err = errChanged // the options differ
	}
	if err != nil {
		return fmt.Errorf("%s: %w", source.Name, err)
	}
	return nil
}

// doubtIn returns an error that names the batches of a load that are still in doubt, if there are any.
func (l *loader) doubtIn(past *pastLoad) error {
	var text strings.Builder
	for _, entry := range past.entries {
		if entry.State == sink.Claimed {
			fmt.Fprintf(&text, "\n  batch %s has %s (%d rows)%s, and %s", entry.Token, lineRange(entry), entry.Rows,
				otherParts(entry), cmp.Or(l.history.doubts[entry.Token], "it cannot be repeated"))
		}
	}
	if text.Len() == 0 {
		return nil
	}
	return fmt.Errorf("an earlier run ended without learning whether these rows were stored:%s\n"+
		"Look for them in the table, then run again with --assume-stored BATCH or --assume-missing BATCH for each. "+
		"If only some are there, delete those and use --assume-missing", text.String())
}

func otherParts(entry sink.Entry) string {
	if entry.Parts == 1 {
		return ""
	}
	return fmt.Sprintf(" and %d parts of other files", entry.Parts-1)
}
