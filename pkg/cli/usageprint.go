package cli

import (
	"encoding/csv"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
)

// grid lays the report out, with names passed through text and figures through number. total has only the figures.
func (r usageReport) grid(text func(string) string, number func(float64) string) (header []string, rows [][]string, total []string) {
	resources := slices.Sorted(maps.Keys(r.Total.Usage.Resources))
	figures := func(used *v1alpha1.Usage) []string {
		cells := []string{fmt.Sprint(used.Pods)}
		for _, resource := range resources {
			cells = append(cells, number(used.Resources[resource].Amount))
		}
		return append(cells, number(used.Cost))
	}
	header = append(usageColumns(r.By), "pods")
	for _, resource := range resources {
		unit, _ := usage.Unit(resource)
		header = append(header, text(string(resource)+" "+unit))
	}
	for _, row := range r.Rows {
		var cells []string
		for _, cell := range row.cells(r.By) {
			cells = append(cells, text(cell))
		}
		rows = append(rows, append(cells, figures(row.Usage)...))
	}
	return append(header, "cost"), rows, figures(r.Total.Usage)
}

// inert keeps a spreadsheet from taking a name for a formula, also one that splits cells at semicolons.
func inert(text string) string {
	parts := strings.Split(plain(text), ";")
	for i, part := range parts {
		if start := strings.TrimLeft(part, ` "`); start != "" && strings.ContainsRune("=+-@＝＋－＠", []rune(start)[0]) {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

func (e *env) printUsage(report usageReport) error {
	for _, note := range report.Notes {
		e.warn(note)
	}
	if done, err := structured(&e.printer, report); done {
		return err
	}
	if e.format != "csv" {
		return e.printUsageTable(report)
	}
	// A row for the total would be counted again by whoever sums a column.
	header, rows, _ := report.grid(inert, func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) })
	lines := [][]string{append(header, "basis")}
	for _, row := range rows {
		lines = append(lines, append(row, report.Basis))
	}
	return csv.NewWriter(e.out).WriteAll(lines)
}

func (e *env) printUsageTable(report usageReport) error {
	header, rows, total := report.grid(func(text string) string { return text }, func(x float64) string { return strconv.FormatFloat(x, 'f', 3, 64) })
	for i := range header {
		header[i] = strings.ToUpper(header[i])
	}
	hidden := map[string]bool{"NAMESPACE": !e.all && e.format != "wide" && report.By != "namespace", "COST": report.Total.Usage.Cost == 0}
	period := "from " + formatTime(report.Since) + " until now"
	if !report.Until.IsZero() {
		period = "from " + formatTime(report.Since) + " until " + formatTime(report.Until)
	}
	if len(rows) == 0 {
		return e.table(header, nil, hidden, "No usage is recorded "+e.scope()+" "+period+". It is recorded while the argument usage.enabled is true, and kept for recordRetentionSeconds.")
	}
	names := slices.Repeat([]string{" "}, len(header)-len(total))
	names[slices.IndexFunc(header, func(column string) bool { return !hidden[column] })] = "TOTAL"
	if err := e.table(header, append(rows, append(names, total...)), hidden, ""); err != nil {
		return err
	}
	_, err := fmt.Fprintf(e.out, "\nThe figures are %s. They are %s.\n", report.Basis, period)
	return err
}
