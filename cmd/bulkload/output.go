package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"millrace/internal/load"
)

const (
	barInterval  = 200 * time.Millisecond
	lineInterval = 10 * time.Second
)

// output owns the terminal, so that notes and the progress bar do not garble each other.
type output struct {
	stdout, stderr io.Writer
	flags          *flags
	started        time.Time
	progress       load.Progress

	mu       sync.Mutex
	bar      *progressbar.ProgressBar
	finished bool
}

func newOutput(stdout, stderr io.Writer, f *flags) *output {
	return &output{stdout: stdout, stderr: stderr, flags: f, started: time.Now()}
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func (o *output) note(message string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.clearBar()
	fmt.Fprintln(o.stderr, message)
}

func (o *output) clearBar() {
	if o.bar != nil {
		_ = o.bar.Clear() // progress is not worth failing for
	}
}

// showProgress draws a bar on a terminal, and elsewhere prints a line now and then.
func (o *output) showProgress() {
	if o.flags.quiet {
		return
	}
	interval, show := lineInterval, o.printLine
	if isTerminal(o.stderr) {
		interval, show = barInterval, o.drawBar
	}
	go func() {
		for range time.Tick(interval) {
			o.mu.Lock()
			if o.finished {
				o.mu.Unlock()
				return
			}
			show(o.progress.Now())
			o.mu.Unlock()
		}
	}()
}

func (o *output) drawBar(rows, bytes, total int64) {
	if total == 0 {
		total = -1
	}
	if o.bar == nil || o.bar.GetMax64() != total && total > 0 {
		o.clearBar()
		o.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(o.stderr), progressbar.OptionFullWidth(),
			progressbar.OptionShowBytes(true), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSpinnerType(14))
	}
	o.bar.Describe(humanize.Comma(rows) + " rows")
	if total > 0 {
		bytes = min(bytes, total-1) // the last batches are still being stored
	}
	_ = o.bar.Set64(bytes)
}

func (o *output) printLine(rows, bytes, total int64) {
	elapsed := time.Since(o.started)
	line := fmt.Sprintf("%s rows, %s read at %s/s", humanize.Comma(rows), size(bytes), size(perSecond(bytes, elapsed)))
	if bytes > 0 && total >= bytes {
		left := time.Duration(float64(elapsed) * float64(total-bytes) / float64(bytes))
		line += fmt.Sprintf(", %d%%, %s left", 100*bytes/total, left.Round(time.Second))
	}
	fmt.Fprintln(o.stderr, line)
}

func size(bytes int64) string                       { return humanize.Bytes(uint64(bytes)) }
func perSecond(count int64, in time.Duration) int64 { return int64(float64(count) / in.Seconds()) }

// finish prints the error, if any, and the summary.
func (o *output) finish(summary load.Summary, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finished = true
	o.clearBar()
	elapsed := time.Since(o.started)
	if err != nil {
		fmt.Fprintf(o.stderr, "bulkload: %v\n", err)
	}
	if !o.flags.quiet && !o.flags.json && (err == nil || summary.RowsRead > 0) {
		fmt.Fprint(o.stderr, describe(summary, elapsed, o.flags.load.DryRun))
	}
	if summary.Outcome != "" {
		fmt.Fprintln(o.stderr, summary.Outcome)
	}
	if o.flags.json {
		o.printJSON(summary, elapsed, err)
	}
}

func (o *output) printJSON(summary load.Summary, elapsed time.Duration, err error) {
	report := struct {
		load.Summary
		BytesRead int64   `json:"bytes_read"`
		Seconds   float64 `json:"seconds"`
		DryRun    bool    `json:"dry_run,omitempty"`
		Error     string  `json:"error,omitempty"`
	}{Summary: summary, Seconds: float64(elapsed.Milliseconds()) / 1000, DryRun: o.flags.load.DryRun}
	_, report.BytesRead, _ = o.progress.Now()
	if err != nil {
		report.Error = err.Error()
	}
	if err := json.NewEncoder(o.stdout).Encode(report); err != nil {
		fmt.Fprintf(o.stderr, "bulkload: print the summary: %v\n", err)
	}
}

func describe(s load.Summary, elapsed time.Duration, dryRun bool) string {
	var text strings.Builder
	verb := "loaded"
	if dryRun {
		verb = "would load"
	}
	fmt.Fprintf(&text, "%s rows read: %s %s, %s rejected, in %s (%s rows/s)\n", humanize.Comma(s.RowsRead),
		humanize.Comma(s.RowsLoaded), verb, humanize.Comma(s.RowsRejected),
		elapsed.Round(time.Millisecond), humanize.Comma(perSecond(s.RowsRead, elapsed)))
	for _, line := range []struct {
		count int64
		what  string
	}{
		{int64(s.FilesSkipped), fmt.Sprintf("of %s files skipped as already loaded", humanize.Comma(int64(s.Files)))},
		{s.RowsSkipped, "rows passed over, which earlier runs stored"},
		{s.EmptyRows, "lines with only separators skipped"},
		{s.Rounded, "decimals rounded to their column's places"},
		{s.Cut, "times cut to their column's precision"},
		{s.Repeated, "local times that occur twice taken as the earlier"},
		{s.Ignored, "values left out because the table lacks their field"},
	} {
		if line.count > 0 {
			fmt.Fprintf(&text, "%s %s\n", humanize.Comma(line.count), line.what)
		}
	}
	return text.String()
}
