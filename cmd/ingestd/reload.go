package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/internal/config"
)

const reloadCheckTimeout = time.Minute

// A reload is a config file that may take over, or the reason why not.
type reload struct {
	config *config.Config
	err    error
}

// startReload reads the file again and tries its new and changed pipelines
// against their servers, so that a typo cannot replace a pipeline that works.
func (s *supervisor) startReload(ctx context.Context) <-chan reload {
	result, current := make(chan reload, 1), s.config.Pipelines
	go func() {
		next, err := s.load()
		if err == nil {
			err = s.checkChanged(ctx, current, next.Pipelines)
		}
		result <- reload{next, err}
	}()
	return result
}

func (s *supervisor) checkChanged(ctx context.Context, current, next []config.Pipeline) error {
	ctx, cancel := context.WithTimeout(ctx, reloadCheckTimeout)
	defer cancel()
	for _, p := range next {
		if slices.ContainsFunc(current, p.Same) {
			continue
		}
		if _, err := check(ctx, s.options(p, s.budget)); err != nil {
			return fmt.Errorf("pipeline %q: %w", p.Name, err)
		}
	}
	return nil
}

func (s *supervisor) finishReload(result reload) {
	if s.stopping {
		return
	}
	s.metrics.Reloaded(result.err == nil)
	if result.err != nil {
		s.log.Error("config not reloaded; the old one stays in force", "error", result.err)
		return
	}
	next, process := result.config, s.config.Process
	process.LogLevel = next.LogLevel
	if next.Process != process {
		s.log.Warn("changes to memory, [http] and the log's format take a restart")
	}
	for _, old := range s.config.Pipelines {
		if !slices.ContainsFunc(next.Pipelines, old.Same) && s.running[old.Name] == nil {
			delete(s.finished, old.Name)
			s.metrics.Remove(old.Name)
		}
	}
	s.forgetFailures()
	s.config = &config.Config{Process: process, Pipelines: next.Pipelines}
	s.level.Set(process.LogLevel)
	s.log.Info("config reloaded", "pipelines", len(next.Pipelines))
}
