package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
)

// median returns the median of value(round) over all rounds.
func median(rounds int, value func(round int) float64) float64 {
	values := make([]float64, rounds)
	for round := range values {
		values[round] = value(round)
	}
	slices.Sort(values)
	return (values[(rounds-1)/2] + values[rounds/2]) / 2
}

func (r result) median(field func(cost) float64) float64 {
	return median(len(r.costs), func(round int) float64 { return field(r.costs[round]) })
}

func wall(c cost) float64      { return c.wall }
func cpu(c cost) float64       { return c.cpu }
func serverCPU(c cost) float64 { return c.serverCPU }

func report(out io.Writer, rows int, results []result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\twall\trange\trows/s\tclient CPU\tserver CPU\tpeak memory\t")
	for _, r := range results {
		fastest, slowest, peak := math.Inf(1), 0.0, 0.0
		for _, c := range r.costs {
			fastest, slowest, peak = min(fastest, c.wall), max(slowest, c.wall), max(peak, c.peakBytes)
		}
		memory := "-"
		if peak > 0 {
			memory = fmt.Sprintf("%.0f MiB", peak/(1<<20))
		}
		fmt.Fprintf(table, "%s\t%.3f s\t%.3f-%.3f\t%.0f\t%.2f s\t%.2f s\t%s\t\n", r.name, r.median(wall),
			fastest, slowest, float64(rows)/r.median(wall), r.median(cpu), r.median(serverCPU), memory)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, line := range ratios(results) {
		fmt.Fprintln(out, "  "+line)
	}
	return nil
}

// ratio compares two loaders round by round, which cancels slow drift in the machine's speed.
func ratio(over, under result, field func(cost) float64) float64 {
	return median(len(over.costs), func(round int) float64 { return field(over.costs[round]) / field(under.costs[round]) })
}

// speedup compares us with the fastest peer, if both ran.
func speedup(results []result) (b bar, ok bool) {
	peers := slices.DeleteFunc(slices.Clone(results[1:]), func(r result) bool { return r.name == floor })
	if results[0].name != ours || len(peers) == 0 {
		return b, false
	}
	best := slices.MinFunc(peers, func(a, b result) int { return cmp.Compare(a.median(wall), b.median(wall)) })
	return bar{peer: best.name, ratio: ratio(best, results[0], wall)}, true
}

func ratios(results []result) (lines []string) {
	if results[0].name != ours {
		return nil
	}
	if b, ok := speedup(results); ok {
		lines = append(lines, fmt.Sprintf("%.2fx the speed of the fastest peer, %s", b.ratio, b.peer))
	}
	for _, r := range results[1:] {
		switch r.name {
		case floor:
			lines = append(lines, fmt.Sprintf("%.2fx the floor's time", ratio(results[0], r, wall)))
		case clickHouseClient:
			lines = append(lines, fmt.Sprintf("%.2f of %s's CPU", ratio(results[0], r, cpu), r.name))
		}
	}
	return lines
}
