package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"millrace/batch"
	"millrace/internal/config"
	"millrace/internal/stream"
	"millrace/metrics"
)

const restartDelay = 30 * time.Second

var errInterrupted = errors.New("stopped before reaching the end; the same command will go on from here")

// A supervisor keeps the running pipelines in line with the config file and the
// signals. One goroutine owns all of its state.
type supervisor struct {
	*invocation
	drain   bool
	budget  *batch.Budget
	metrics *metrics.Registry

	signals  chan os.Signal
	ended    chan ending
	running  map[string]*runner
	finished map[string]error // nil if it reached its end
	stopping bool
}

// A runner is one run of a pipeline.
type runner struct {
	pipeline config.Pipeline
	observer *metrics.Pipeline
	stop     context.CancelFunc
	stopped  bool
}

type ending struct {
	*runner
	err error
}

func newSupervisor(in *invocation, drain bool, budget *batch.Budget, registry *metrics.Registry) *supervisor {
	s := &supervisor{
		invocation: in, drain: drain, budget: budget, metrics: registry,
		signals: make(chan os.Signal, 4), ended: make(chan ending),
		running: map[string]*runner{}, finished: map[string]error{},
	}
	signal.Notify(s.signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	return s
}

// run returns when no pipeline is running, with the errors of those that failed.
func (s *supervisor) run(ctx context.Context) error {
	restart := time.NewTicker(restartDelay)
	defer restart.Stop()
	var reloading <-chan reload // a newer signal's result replaces an older one's
	for s.reconcile(ctx); len(s.running) > 0; s.reconcile(ctx) {
		select {
		case received := <-s.signals:
			switch {
			case received == syscall.SIGHUP:
				reloading = s.startReload(ctx)
			case s.stopping:
				return errors.New("left at once on a second signal; the next run finishes any batch that was begun")
			default:
				s.log.Info("stopping; a second signal leaves at once")
				s.stopping = true
			}
		case result := <-reloading:
			s.finishReload(result)
		case end := <-s.ended:
			s.record(end)
		case <-restart.C:
			if !s.drain {
				s.forgetFailures()
			}
		}
	}
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(s.finished)) {
		if err := s.finished[name]; err != nil {
			failures = append(failures, fmt.Errorf("pipeline %q: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

// reconcile stops what should not be running and starts what should. A changed
// pipeline starts only after its old run has ended.
func (s *supervisor) reconcile(ctx context.Context) {
	for _, r := range s.running {
		if s.stopping || !slices.ContainsFunc(s.config.Pipelines, r.pipeline.Same) {
			r.stopped = true
			r.stop()
		}
	}
	for _, p := range s.config.Pipelines {
		if _, finished := s.finished[p.Name]; !finished && !s.stopping && s.running[p.Name] == nil {
			s.start(ctx, p)
		}
	}
}

func (s *supervisor) start(ctx context.Context, p config.Pipeline) {
	stopping, stop := context.WithCancel(ctx)
	r := &runner{pipeline: p, observer: s.metrics.Add(p.Name), stop: stop}
	s.running[p.Name] = r
	o := s.options(p, s.budget)
	o.Drain, o.Observer = s.drain, r.observer
	go func() {
		defer stop()
		s.ended <- ending{r, stream.Run(ctx, stopping.Done(), o)}
	}()
}

func (s *supervisor) record(end ending) {
	name, err := end.pipeline.Name, end.err
	log := s.log.With("pipeline", name)
	delete(s.running, name)
	if err == nil && s.stopping && (s.drain || !end.pipeline.End.IsZero()) {
		err = errInterrupted // or a scheduler would take a backfill for complete
	}
	switch {
	case end.stopped && !s.stopping:
		s.metrics.Remove(name)
		if err != nil {
			log.Warn("pipeline did not stop cleanly for the reload", "error", err)
		}
		return
	case err == nil:
		s.metrics.Remove(name)
		log.Info("pipeline finished")
	default:
		end.observer.Failed()
		if len(s.running) > 0 { // otherwise it is about to be the exit message
			log.Error("pipeline failed", "error", err)
		}
	}
	s.finished[name] = err
}

// forgetFailures has reconcile start the failed pipelines again, which is as
// safe as restarting the process.
func (s *supervisor) forgetFailures() {
	if !s.stopping {
		maps.DeleteFunc(s.finished, func(_ string, err error) bool { return err != nil })
	}
}
