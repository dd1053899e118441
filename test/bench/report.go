package main

import (
	"fmt"
	"io"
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
		for i, f := range results[0] {
			var all []float64
			for _, run := range results {
				all = append(all, run[i].value)
			}
			slices.Sort(all)
			names, values = append(names, f.name), append(values, fmt.Sprintf("%.4g", all[len(all)/2]))
		}
		if header {
			fmt.Fprintln(columns, strings.Join(names, "\t"))
		}
		fmt.Fprintln(columns, strings.Join(values, "\t"))
		header = false
	}
}
