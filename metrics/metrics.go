// Package metrics counts what pipelines do and serves it over HTTP, with the
// health endpoints. Pipelines report through stream.Observer and know nothing
// of Prometheus. docs/operations.md lists the metrics.
package metrics

import (
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"millrace/batch"
)

const prefix = "millrace_"

// A Registry holds the metrics of one process. It is safe for concurrent use.
type Registry struct {
	registry *prometheus.Registry

	messages, bytes, rows, tombstones, rejects, extraValues, adjusted *prometheus.CounterVec
	replays, retries, failures, skipped, reloads                      *prometheus.CounterVec
	batchRows, batchBytes, insert, endToEnd                           *prometheus.HistogramVec

	mu        sync.Mutex
	pipelines map[string]*Pipeline
}

// New returns a registry with no pipelines, which reports on a budget of limit bytes.
func New(version string, budget *batch.Budget, limit int64) *Registry {
	r := &Registry{registry: prometheus.NewRegistry(), pipelines: map[string]*Pipeline{}}
	r.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), states{r})
	add := promauto.With(r.registry)
	gauge := func(name, help string, labels prometheus.Labels, value func() int64) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help, ConstLabels: labels}, func() float64 { return float64(value()) })
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64) *prometheus.HistogramVec {
		return add.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, []string{"pipeline", "table"})
	}

	gauge("build_info", "Always 1, labelled with the version.", prometheus.Labels{"version": version}, func() int64 { return 1 })
	gauge("memory_used_bytes", "Memory held by messages and rows between fetch and acknowledgement.", nil, budget.Used)
	gauge("memory_budget_bytes", "The limit at which pipelines stop reading.", nil, func() int64 { return limit })

	r.messages = counter("messages_total", "Messages stored, rejected or skipped as tombstones.", "pipeline", "table")
	r.bytes = counter("message_bytes_total", "Bytes in the keys and values of those messages.", "pipeline", "table")
	r.rows = counter("rows_total", "Rows that the database acknowledged.", "pipeline", "table")
	r.tombstones = counter("tombstones_total", "Messages skipped for having no value.", "pipeline", "table")
	r.rejects = counter("rejects_total", "Messages rejected.", "pipeline", "table", "reason")
	r.extraValues = counter("extra_values_total", "Values left out because the table lacks their field.", "pipeline", "table")
	r.adjusted = counter("adjusted_values_total", "Decimals rounded, times cut short and repeated local times.", "pipeline", "table", "kind")
	r.replays = counter("replayed_batches_total", "Unfinished batches that were inserted again.", "pipeline", "table")
	r.retries = counter("retries_total", "Failures that a pipeline waited out.", "pipeline", "cause")
	r.failures = counter("pipeline_failures_total", "Errors that stopped a pipeline.", "pipeline")
	r.skipped = counter("expired_offsets_total", "Offsets skipped because Kafka deleted them before they were read.", "pipeline")
	r.reloads = counter("config_reloads_total", "Attempts to reload the config file.", "result")
	r.reloads.WithLabelValues("applied")
	r.reloads.WithLabelValues("refused")

	r.batchRows = histogram("batch_rows", "Rows in a batch.", prometheus.ExponentialBuckets(1, 4, 11))
	r.batchBytes = histogram("batch_bytes", "Message bytes in a batch.", prometheus.ExponentialBuckets(1<<10, 4, 10))
	r.insert = histogram("insert_duration_seconds", "Time that the database took to store a batch.", prometheus.ExponentialBuckets(0.005, 2, 14))
	r.endToEnd = histogram("end_to_end_latency_seconds", "Time from the timestamp of a batch's oldest message to its acknowledgement.",
		[]float64{0.05, 0.1, 0.25, 0.5, 1, 1.25, 1.5, 2, 5, 10, 30, 60, 300, 1800, 3600})
	return r
}

// Reloaded counts an attempt to reload the config file.
func (r *Registry) Reloaded(applied bool) {
	result := "refused"
	if applied {
		result = "applied"
	}
	r.reloads.WithLabelValues(result).Inc()
}

// current returns the pipelines in order of name.
func (r *Registry) current() []*Pipeline {
	r.mu.Lock()
	defer r.mu.Unlock()
	var pipelines []*Pipeline
	for _, name := range slices.Sorted(maps.Keys(r.pipelines)) {
		pipelines = append(pipelines, r.pipelines[name])
	}
	return pipelines
}

var (
	readyDesc     = prometheus.NewDesc(prefix+"pipeline_ready", "1 if the pipeline is in its group and not waiting for a server.", []string{"pipeline"}, nil)
	lagDesc       = partitionDesc("lag_offsets", "Offsets between the last one stored and the high-water mark.")
	committedDesc = partitionDesc("committed_offset", "The next offset to store.")
	stableDesc    = partitionDesc("last_stable_offset", "The end of what can be read; an open transaction holds it back.")
	highDesc      = partitionDesc("high_water_mark", "The offset that the next message gets.")
)

func partitionDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+"partition_"+name, help, []string{"pipeline", "topic", "partition"}, nil)
}

// states reports at each scrape, so that a partition that has moved to another
// member leaves no stale series here.
type states struct{ *Registry }

func (states) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{readyDesc, lagDesc, committedDesc, stableDesc, highDesc} {
		out <- desc
	}
}

func (s states) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	for _, p := range s.current() {
		var ready int64
		if p.ready.Load() {
			ready = 1
		}
		gauge(readyDesc, ready, p.name)
		for _, at := range *p.positions.Load() {
			labels := []string{p.name, at.Topic, strconv.Itoa(int(at.Partition))}
			gauge(lagDesc, at.Lag(), labels...)
			gauge(committedDesc, at.Committed, labels...)
			gauge(stableDesc, at.Stable, labels...)
			gauge(highDesc, at.High, labels...)
		}
	}
}
