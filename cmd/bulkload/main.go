// Command bulkload loads files into ClickHouse or PostgreSQL, each row once however often it is run.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
	_ "time/tzdata" // so that zones work in an image that has none

	"github.com/spf13/cobra"

	"millrace/internal/destination"
	"millrace/internal/load"
	"millrace/internal/memory"
	"millrace/sources/file"
)

var version = "devel"

const (
	exitFailed = 1
	exitUsage  = 2

	// stopGrace is how long batches in flight may take after the first signal.
	stopGrace = 5 * time.Second
)

const about = `Load files into ClickHouse or PostgreSQL.

A FILE is a path, a folder, a quoted pattern, an http(s):// or s3:// URL, or - for
standard input, which is also the default. Format, compression, separator and
header are worked out from each file.

Running the same command again is safe: a ledger in the database records what is
stored, and only the rest is loaded. A value is stored as meant or its row is
refused, and a refused row stops the load unless --max-errors allows it.

Exit status: 0 done, 1 failed, 2 wrong usage.`

const examples = `  bulkload trips.csv.gz 'more/*.csv' --to clickhouse://user@host:9000/db --table trips
  bulkload orders.csv --to postgres://user@host/db --table orders --create
  bulkload s3://bucket/events/ --to "$DB" --table events --shard 0/4
  bulkload export.csv --to "$DB" --table orders --max-errors 100 --rejects bad.jsonl
  bulkload prices.csv --to "$DB" --table prices --atomic --replace rows`

func main() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	os.Exit(run(os.Args[1:], signals, os.Stdout, os.Stderr))
}

func run(args []string, signals <-chan os.Signal, stdout, stderr io.Writer) (status int) {
	var f flags
	command := &cobra.Command{
		Use: "bulkload [FILE...] --to URL --table NAME", Long: about, Example: examples, Version: version,
		Args: cobra.ArbitraryArgs, DisableFlagsInUseLine: true, SilenceErrors: true, SilenceUsage: true,
		RunE: func(_ *cobra.Command, files []string) error {
			options, err := f.options()
			if err != nil {
				return err
			}
			if files, err = inputs(files); err != nil {
				return err
			}
			out := newOutput(stdout, stderr, &f)
			summary, err := f.execute(files, options, signals, out)
			if out.finish(summary, err); err != nil {
				status = exitFailed
			}
			return nil
		},
	}
	f.register(command)
	command.SetArgs(args)
	command.SetOut(stdout)
	command.SetErr(stderr)
	if err := command.Execute(); err != nil {
		// A mistyped flag is quoted with its value, which may be a URL with a password.
		message, _, _ := strings.Cut(err.Error(), "://")
		fmt.Fprintf(stderr, "bulkload: %s\nTry: bulkload FILE --to URL --table NAME, or bulkload --help\n", message)
		return exitUsage
	}
	return status
}

func inputs(args []string) ([]string, error) {
	switch {
	case len(args) > 0:
		return args, nil
	case isTerminal(os.Stdin):
		return nil, errors.New("name a file to load, or pipe one in")
	}
	return []string{"-"}, nil
}

func (f *flags) execute(files []string, options load.Options, signals <-chan os.Signal, out *output) (summary load.Summary, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	options.Stop = stopOnSignal(ctx, cancel, signals, out)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = load.ErrStopped
		}
	}()
	options.Note, options.Progress, options.Tuning.Memory = out.note, &out.progress, memory.Limit(memory.Default)

	if options.Sources, err = file.List(ctx, files); err != nil {
		return summary, err
	}
	if options.Database, err = destination.Open(ctx, f.to); err != nil {
		return summary, err
	}
	defer func() { _ = options.Database.Close() }() // every outcome is known by then
	out.showProgress()
	return load.Run(ctx, options)
}

// stopOnSignal closes its channel at the first signal, and cancels at the second or after stopGrace.
func stopOnSignal(ctx context.Context, cancel func(), signals <-chan os.Signal, out *output) <-chan struct{} {
	stop := make(chan struct{})
	go func() {
		select {
		case <-signals:
		case <-ctx.Done():
			return
		}
		close(stop)
		out.note("stopping after the batches in flight; interrupt again to cancel them")
		select {
		case <-signals:
		case <-time.After(stopGrace):
		case <-ctx.Done():
		}
		cancel()
	}()
	return stop
}
