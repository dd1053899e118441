package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

type figure struct {
	name  string
	value float64
}

// figures are one run's results. Every run of a workload has the same names, in the same order.
type figures []figure

func (f figure) String() string { return fmt.Sprintf("%.4g %s", f.value, f.name) }

// table holds each scheduler's runs of one workload.
type table map[string][]figures

// median is NaN for a scheduler that was not run.
func (t table) median(scheduler, name string) float64 {
	var all []float64
	for _, run := range t[scheduler] {
		all = append(all, run[slices.IndexFunc(run, func(f figure) bool { return f.name == name })].value)
	}
	return percentile(all, 50)
}

// percentile is by nearest rank.
func percentile(values []float64, p float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(values))[int(math.Ceil(p/100*float64(len(values))))-1]
}

func (t table) print(out io.Writer, w workload) {
	fmt.Fprintf(out, "\n%s: %s (median of %d)\n", w.name, w.description, *runs)
	columns := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	defer columns.Flush()
	header := true
	for _, c := range w.contenders {
		results := t[c.name]
		if len(results) == 0 {
			continue
		}
		names, values := []string{"scheduler"}, []string{c.name}
		for _, f := range results[0] {
			names, values = append(names, f.name), append(values, fmt.Sprintf("%.4g", t.median(c.name, f.name)))
		}
		if header {
			fmt.Fprintln(columns, strings.Join(names, "\t"))
		}
		fmt.Fprintln(columns, strings.Join(values, "\t"))
		header = false
		if len(t[c.baselineOf]) > 0 {
			fmt.Fprintln(columns, strings.Join(t.ratios(c), "\t"))
		}
	}
}
