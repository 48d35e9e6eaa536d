package load

import (
	"context"
	"math"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/batch"
	"millrace/convert"
	"millrace/sink"
)

// An insert is one sealed batch.
type insert struct {
	number int
	jobs   []*job
	token  string
	// inDoubt says that an attempt may have stored it.
	inDoubt bool
}

func (l *loader) newInsert(ctx context.Context, number int, jobs []*job) *insert {
	return &insert{number: number, jobs: jobs, token: sink.NewToken(ctx, l.table)}
}

// batch returns the blocks that have rows, and the job of each.
func (in *insert) batch() (*batch.Batch, []*job) {
	b := &batch.Batch{Token: in.token}
	var owners []*job
	for _, j := range in.jobs {
		if j.rows() > 0 {
			b.Blocks, owners = append(b.Blocks, j.result.Block), append(owners, j)
		}
	}
	return b, owners
}

// recorded reports whether the ledger keeps the batch's entries.
func (in *insert) recorded() bool { return in.jobs[0].file.path != "" }

// entries returns one for each run of adjacent pieces.
func (in *insert) entries() []sink.Entry {
	var (
		entries []sink.Entry
		marks   []byte
	)
	for i, j := range in.jobs {
		if f := j.file; i == 0 || !j.follows(in.jobs[i-1]) {
			entries = append(entries, sink.Entry{
				Path: f.path, Name: f.name, Generation: f.generation, Start: j.start, Line: j.line,
				Token: in.token, Part: int64(len(entries)),
			})
			marks = marks[:0]
		}
		entry := &entries[len(entries)-1]
		if j.file.path == "" {
			entry.Name = j.file.source.Name
		}
		marks = appendMarks(marks, j)
		entry.End, entry.Last = j.end, j.last
		if len(marks) > 0 && (i+1 == len(in.jobs) || !in.jobs[i+1].follows(j)) {
			entry.Pieces = string(marks) + afterMarks + j.file.input.reading()
		}
		entry.Lines += int64(j.result.Lines)
		entry.Rows += int64(j.rows())
		entry.Rejected += j.rejected()
	}
	for i := range entries {
		entries[i].Parts = int64(len(entries))
	}
	return entries
}

// A sifter finds the rows that a server refuses.
type sifter interface {
	Sift(ctx context.Context, b *batch.Batch, limit int) ([]sink.Refusal, error)
}

// sifting calls attempt until the server refuses no row, and rejects those that it does.
func (l *loader) sifting(ctx context.Context, in *insert, s sifter, attempt func(*batch.Batch) error) error {
	for {
		b, owners := in.batch()
		err := attempt(b)
		if sink.CauseOf(err) != sink.Refused || sink.InDoubt(err) {
			return err
		}
		refusals, siftErr := s.Sift(ctx, b, int(min(l.errorsLeft(), math.MaxInt32)))
		if siftErr != nil {
			return siftErr
		}
		if len(refusals) == 0 {
			return err
		}
		for len(refusals) > 0 {
			n := 1
			for n < len(refusals) && refusals[n].Block == refusals[0].Block {
				n++
			}
			if err := l.dropRefused(owners[refusals[0].Block], refusals[:n]); err != nil {
				return err
			}
			refusals = refusals[n:]
		}
	}
}

func (l *loader) dropRefused(j *job, refusals []sink.Refusal) error {
	block := j.result.Block
	keep := make([]bool, block.Rows())
	for row := range keep {
		keep[row] = true
	}
	rejects := make([]convert.Reject, len(refusals))
	for i, refusal := range refusals {
		keep[refusal.Row] = false
		rejects[i] = convert.Reject{
			Origin: block.Origins[refusal.Row], Column: refusal.Column, Reason: refusedByServer,
			Problem: "the server refused the row: " + refusal.Message, Fix: "correct or remove it",
		}
	}
	j.result.Block, j.refused = block.Select(keep), j.refused+int64(len(refusals))
	block.Release()
	return l.reject(j, rejects)
}

// retry repeats attempt while it fails in a way that passes.
func (l *loader) retry(ctx context.Context, attempt func() error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier, pauses.MaxInterval = 50*time.Millisecond, 2, 5*time.Second
	var failingSince time.Time
	for {
		err := attempt()
		if _, final := err.(*backoff.PermanentError); final || err == nil { //nolint:errorlint // Only attempt's own verdict counts.
			return err
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if sink.CauseOf(err) != sink.Unavailable || ctx.Err() != nil || time.Since(failingSince) > retryFor {
			return err
		}
		l.notef("%v; trying again", err)
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return err
		}
	}
}
