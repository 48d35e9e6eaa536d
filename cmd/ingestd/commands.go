package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"millrace/batch"
	"millrace/internal/config"
	"millrace/internal/memory"
	"millrace/internal/stream"
	"millrace/sources/kafka"
)

func (in *invocation) options(p config.Pipeline, budget *batch.Budget) stream.Options {
	o := p.Options
	o.Budget, o.Log = budget, in.log.With("pipeline", p.Name)
	return o
}

// forEachPipeline makes a command that does its work on every pipeline, even
// after one has failed.
func forEachPipeline(cmd *cobra.Command, work func(context.Context, stream.Options) error) *cobra.Command {
	return withConfig(cmd, func(ctx context.Context, in *invocation) error {
		budget := batch.NewBudget(memory.Limit(in.config.Memory))
		var failures []error
		for _, p := range in.config.Pipelines {
			if err := work(ctx, in.options(p, budget)); err != nil {
				failures = append(failures, fmt.Errorf("pipeline %q: %w", p.Name, err))
			}
		}
		return errors.Join(failures...)
	})
}

func newCheck() *cobra.Command {
	return forEachPipeline(&cobra.Command{
		Use:   "check",
		Short: "Check the config, connections and tables, and convert a sample; write nothing",
		Long: `Check the config, connections and tables, and convert a sample of messages.

Nothing is written and no group is joined. It fails if a pipeline could not
start, or if a table's whole sample would be rejected.`,
	}, func(ctx context.Context, o stream.Options) error {
		tables, err := check(ctx, o)
		for _, t := range tables {
			printCheck(o.Name, t)
		}
		return err
	})
}

// check also fails a pipeline that would run and load nothing, as the wrong format would.
func check(ctx context.Context, o stream.Options) ([]stream.TableCheck, error) {
	tables, err := stream.Check(ctx, o)
	for _, t := range tables {
		if t.Rejected > 0 && t.Rows == 0 {
			err = errors.Join(err, fmt.Errorf("table %s would reject every sampled message", t.Table))
		}
	}
	return tables, err
}

func printCheck(pipeline string, t stream.TableCheck) {
	fmt.Printf("%s: %s -> %s\n", pipeline, strings.Join(t.Topics, ", "), t.Table)
	if t.Create != "" {
		fmt.Printf("  would create the table: %s\n", t.Create)
	}
	fmt.Printf("  sampled %d messages: %d rows, %d rejected, %d tombstones\n", t.Messages, t.Rows, t.Rejected, t.Tombstones)
	for _, reject := range t.Rejects {
		fmt.Printf("  rejected: %s\n", reject)
	}
	if len(t.ExtraFields) > 0 {
		fmt.Printf("  fields that the table lacks: %q\n", t.ExtraFields)
	}
}

func newStatus() *cobra.Command {
	return forEachPipeline(&cobra.Command{
		Use:   "status",
		Short: "Show each partition's offsets and lag, and any unfinished batches",
	}, func(ctx context.Context, o stream.Options) error {
		status, err := stream.Status(ctx, o)
		if err != nil {
			return err
		}
		return printStatus(o, status)
	})
}

func printStatus(o stream.Options, status stream.GroupStatus) error {
	var lag int64
	for _, p := range status.Positions {
		lag += p.Lag()
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "%s: group %s, lag %d\n", o.Name, o.Group.Name, lag)
	fmt.Fprintln(out, "  TOPIC\tPARTITION\tEARLIEST\tCOMMITTED\tSTABLE\tHIGH\tLAG\tINTENT")
	for _, p := range status.Positions {
		committed := "-"
		if p.Committed != kafka.NoOffset {
			committed = strconv.FormatInt(p.Committed, 10)
		}
		fmt.Fprintf(out, "  %s\t%d\t%d\t%s\t%d\t%d\t%d\t%s\n", p.Topic, p.Partition, p.Earliest, committed, p.Stable, p.High, p.Lag(), cmp.Or(p.Intent, "-"))
	}
	for _, intent := range status.Intents {
		fmt.Fprintf(out, "  intent %s, written %s:", intent.ID, intent.Written.UTC().Format(time.RFC3339))
		for _, r := range intent.Ranges {
			fmt.Fprintf(out, " %v %d-%d", r.TopicPartition, r.From, r.To-1)
		}
		fmt.Fprintln(out)
	}
	return out.Flush()
}

func newReloadRejects() *cobra.Command {
	return forEachPipeline(&cobra.Command{
		Use:     "reload-rejects",
		Short:   "Load the rejects that now convert, after a fix to the table or the config",
		Example: "  ingestd reload-rejects --config config.toml --pipeline events",
	}, func(ctx context.Context, o stream.Options) error {
		tables, err := stream.Reload(ctx, o)
		for _, t := range tables {
			fmt.Printf("%s: %s: %d loaded, %d still rejected\n", o.Name, t.Table, t.Loaded, t.Left)
		}
		return err
	})
}

func newSettle() *cobra.Command {
	var (
		intent            string
		stored, notStored bool
	)
	cmd := forEachPipeline(&cobra.Command{
		Use:   "settle",
		Short: "Say whether a batch in doubt reached the table",
		Long: `Say whether a batch in doubt reached the table.

A pipeline stops when it finds an unfinished batch that the table may have
forgotten. Stop the group's members, look for the batch's rows, and give the answer here.`,
		Example: "  ingestd settle --config config.toml --pipeline events --intent ID --stored",
	}, func(ctx context.Context, o stream.Options) error {
		if err := stream.Settle(ctx, o, intent, stored); err != nil {
			return err
		}
		outcome := "read its messages again"
		if stored {
			outcome = "go on after it"
		}
		fmt.Printf("%s: intent %s is settled; the next run will %s\n", o.Name, intent, outcome)
		return nil
	})
	cmd.Flags().StringVar(&intent, "intent", "", "the batch's `id`, from the error or from ingestd status")
	cmd.Flags().BoolVar(&stored, "stored", false, "its rows are in the table")
	cmd.Flags().BoolVar(&notStored, "not-stored", false, "its rows are not in the table")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("pipeline"), cmd.MarkFlagRequired("intent")))
	cmd.MarkFlagsOneRequired("stored", "not-stored")
	cmd.MarkFlagsMutuallyExclusive("stored", "not-stored")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if cmd.Flags().Changed("not-stored") && !notStored {
			return errors.New("--not-stored=false is unclear; use --stored")
		}
		return nil
	}
	return cmd
}
