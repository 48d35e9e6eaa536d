package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"millrace/batch"
	"millrace/internal/memory"
	"millrace/metrics"
)

func newRun() *cobra.Command {
	var drain bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the pipelines",
		Long: `Run the pipelines.

SIGTERM or Ctrl-C stores what has been read, commits and leaves the group.
A second signal leaves at once, which is also safe. SIGHUP reloads the file.`,
		Example: `  ingestd run --config config.toml
  ingestd run --config config.toml --pipeline events --drain`,
	}
	cmd.Flags().BoolVar(&drain, "drain", false, "exit once everything that was in the topics at the start is stored")
	return withConfig(cmd, func(ctx context.Context, in *invocation) error {
		err := run(ctx, in, drain)
		if err != nil && in.config.LogJSON {
			in.log.Error("exiting", "error", err)
			return errReported
		}
		return err
	})
}

func run(ctx context.Context, in *invocation, drain bool) error {
	limit := memory.Limit(in.config.Memory)
	budget := batch.NewBudget(limit)
	s := newSupervisor(in, drain, budget, metrics.New(version, budget, limit))
	if in.config.Listen != "" {
		listener, err := net.Listen("tcp", in.config.Listen)
		if err != nil {
			return fmt.Errorf("[http]: %w", err)
		}
		server := &http.Server{Handler: s.metrics.Handler(in.config.Profiling), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
		defer server.Close()
		go func() {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				in.log.Error("the HTTP server stopped", "error", err)
			}
		}()
		in.log.Info("serving metrics and health", "address", listener.Addr().String())
	}
	in.log.Debug("starting", "version", version, "memory_budget", limit)
	return s.run(ctx)
}
