package stream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/internal/clock"
	"millrace/sources/kafka"
)

const (
	// finishTimeout bounds the work done after a stop or a rebalance begins. It is
	// less than the 30 seconds that Kubernetes allows by default.
	finishTimeout = 20 * time.Second
	leaveTimeout  = 5 * time.Second
	// pollInterval is how often a member looks at the progress of others that it waits for.
	pollInterval     = 100 * time.Millisecond
	positionInterval = 2 * time.Second
)

// errFinished ends a bounded run.
var errFinished = errors.New("the end is reached")

// runMember takes part in one generation of the group after another, until
// running ends. Work in hand may go on until ctx ends.
func (s *stream) runMember(ctx, running context.Context, w *waiter) error {
	group := s.client.NewGroup(s.Group)
	defer func() {
		leaving, cancel := context.WithTimeout(ctx, leaveTimeout)
		defer cancel()
		if err := group.Leave(leaving); err != nil {
			s.Log.Warn("could not leave the group, which will wait for the session timeout", "error", err)
		}
		s.Observer.Positions(nil)
	}()
	for running.Err() == nil {
		generation, err := group.Join(running)
		if err == nil {
			s.Log.Info("joined the group", "generation", generation.ID, "partitions", len(generation.Partitions))
			w.trouble(false)
			err = s.runGeneration(ctx, running, generation, w)
			if err != nil {
				if errors.Is(err, errFinished) {
					return nil
				}
				return err
			}
			if !generation.Fenced() {
				continue
			}
			err = generation.Err()
		}
		if running.Err() == nil {
			w.wait(running, err)
		}
	}
	return ctx.Err()
}

// runGeneration runs a route for each table. It returns only fatal errors and errFinished.
func (s *stream) runGeneration(ctx, running context.Context, generation *kafka.Generation, w *waiter) error {
	tables, err := s.byTable(generation.Partitions)
	if err != nil {
		return err
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	running, cancel := until(running, generation.Done())
	defer cancel()
	helpers.Go(func() { s.reportPositions(running, generation.Partitions) })
	helpers.Go(func() {
		<-running.Done()
		if !generation.Fenced() {
			_ = clock.Sleep(ctx, finishTimeout)
		}
		abort()
	})

	var routes errgroup.Group
	for name, partitions := range tables {
		r := &route{
			stream: s, name: name, partitions: partitions, generation: generation,
			routes: len(tables), member: w, waiter: s.newWaiter(),
		}
		routes.Go(func() error {
			err := r.run(ctx, running)
			if err != nil {
				cancel()
			}
			return err
		})
	}
	if err := routes.Wait(); err != nil {
		return err
	}
	if s.ends == nil {
		<-running.Done()
	}
	for ; running.Err() == nil; _ = clock.Sleep(running, pollInterval) {
		if s.groupFinished(running) {
			return errFinished
		}
	}
	return nil
}

// groupFinished reports whether every partition is known to be stored up to its end.
func (s *stream) groupFinished(ctx context.Context) bool {
	partitions, err := s.client.Partitions(ctx, s.Group.Subscription)
	if err != nil {
		return false
	}
	commits, err := s.client.Committed(ctx, s.Group.Name, partitions)
	return err == nil && !slices.ContainsFunc(partitions, func(p kafka.TopicPartition) bool {
		return max(0, commits[p].Offset) < s.ends[p]
	})
}
