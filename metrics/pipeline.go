package metrics

import (
	"slices"
	"sync/atomic"
	"time"

	"millrace/internal/stream"
)

// A Pipeline is the stream.Observer of one pipeline.
type Pipeline struct {
	name      string
	all       *Registry
	ready     atomic.Bool
	positions atomic.Pointer[[]stream.Position]
}

// Add starts reporting on a pipeline, which is not ready yet. Its counters go
// on from those of any earlier pipeline of that name.
func (r *Registry) Add(name string) *Pipeline {
	p := &Pipeline{name: name, all: r}
	p.Positions(nil)
	// An alert cannot see the first rise of a counter that did not exist before.
	r.failures.WithLabelValues(name)
	r.skipped.WithLabelValues(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pipelines[name] = p
	return p
}

// Remove ends the reports of a pipeline's state, so it no longer affects readiness.
func (r *Registry) Remove(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.pipelines, name)
}

// Failed records that an error stopped the pipeline.
func (p *Pipeline) Failed() {
	p.Ready(false)
	p.Positions(nil)
	p.all.failures.WithLabelValues(p.name).Inc()
}

// Ready implements stream.Observer.
func (p *Pipeline) Ready(ready bool) { p.ready.Store(ready) }

// Retried implements stream.Observer.
func (p *Pipeline) Retried(cause string) { p.all.retries.WithLabelValues(p.name, cause).Inc() }

// Skipped implements stream.Observer.
func (p *Pipeline) Skipped(offsets int64) {
	p.all.skipped.WithLabelValues(p.name).Add(float64(offsets))
}

// Positions implements stream.Observer.
func (p *Pipeline) Positions(positions []stream.Position) {
	positions = slices.Clone(positions)
	p.positions.Store(&positions)
}

// Stored implements stream.Observer.
func (p *Pipeline) Stored(b *stream.StoredBatch) {
	r, labels := p.all, []string{p.name, b.Table}
	r.messages.WithLabelValues(labels...).Add(float64(b.Messages))
	r.bytes.WithLabelValues(labels...).Add(float64(b.Bytes))
	r.rows.WithLabelValues(labels...).Add(float64(b.Rows))
	r.tombstones.WithLabelValues(labels...).Add(float64(b.Tombstones))
	r.extraValues.WithLabelValues(labels...).Add(float64(b.ExtraValues))
	for reason, n := range b.Rejects {
		r.rejects.WithLabelValues(p.name, b.Table, reason).Add(float64(n))
	}
	for kind, n := range map[string]int64{"rounded": b.Adjusted.Rounded, "cut": b.Adjusted.Cut, "repeated": b.Adjusted.Repeated} {
		r.adjusted.WithLabelValues(p.name, b.Table, kind).Add(float64(n))
	}
	if replays := r.replays.WithLabelValues(labels...); b.Replayed {
		replays.Inc()
	}
	r.batchRows.WithLabelValues(labels...).Observe(float64(b.Rows))
	r.batchBytes.WithLabelValues(labels...).Observe(float64(b.Bytes))
	r.insert.WithLabelValues(labels...).Observe(b.Insert.Seconds())
	if !b.Oldest.IsZero() {
		// A producer's clock may run ahead of ours.
		r.endToEnd.WithLabelValues(labels...).Observe(max(0, time.Since(b.Oldest).Seconds()))
	}
}
