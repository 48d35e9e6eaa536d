// Ingestd streams Kafka topics into ClickHouse or PostgreSQL, each message once.
// This package holds only flags, signals and output; internal/stream does the work.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	_ "time/tzdata" // for hosts and images that have none

	"github.com/spf13/cobra"

	"millrace/internal/config"
)

var version = "devel"

const (
	exitFailed = 1
	exitUsage  = 2
)

// errReported is a failure that has been printed or logged already.
var errReported = errors.New("failed")

// A failure is an error from a command's work. Any other is the fault of its
// flags or its config file.
type failure struct{ error }

func main() {
	err := newRoot().Execute()
	if err == nil {
		return
	}
	failed, ok := errors.AsType[failure](err)
	if !errors.Is(failed.error, errReported) {
		fmt.Fprintln(os.Stderr, "ingestd:", err)
	}
	if ok {
		os.Exit(exitFailed)
	}
	os.Exit(exitUsage)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "ingestd",
		Short: "Stream Kafka topics into ClickHouse or PostgreSQL, each message once",
		Example: `  ingestd check --config config.toml
  ingestd run --config config.toml`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; try %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(newRun(), newCheck(), newStatus(), newReloadRejects(), newSettle())
	return root
}

// An invocation is the config file as one command sees it.
type invocation struct {
	path, only string // the flags
	config     *config.Config
	level      slog.LevelVar
	log        *slog.Logger
}

// withConfig gives cmd the flags that every command has, and work to do once
// the file is loaded.
func withConfig(cmd *cobra.Command, work func(context.Context, *invocation) error) *cobra.Command {
	in := new(invocation)
	cmd.Flags().StringVarP(&in.path, "config", "c", "", "the TOML `file` (required)")
	cmd.Flags().StringVarP(&in.only, "pipeline", "p", "", "only the pipeline of this `name`")
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if in.config, err = in.load(); err != nil {
			return err
		}
		in.level.Set(in.config.LogLevel)
		options := &slog.HandlerOptions{Level: &in.level}
		in.log = slog.New(slog.NewTextHandler(os.Stderr, options))
		if in.config.LogJSON {
			in.log = slog.New(slog.NewJSONHandler(os.Stderr, options))
		}
		if err := work(cmd.Context(), in); err != nil {
			return failure{err}
		}
		return nil
	}
	return cmd
}

// load reads the file and keeps the pipelines that were asked for.
func (in *invocation) load() (*config.Config, error) {
	loaded, err := config.Load(in.path)
	if err != nil {
		return nil, err
	}
	loaded.Pipelines, err = loaded.Select(in.only)
	return loaded, err
}
