package cli

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
)

type usageReport struct {
	Basis string `json:"basis"`
	By    string `json:"by"`
	// Since is when the oldest gang or run in the report may have finished.
	Since time.Time  `json:"since"`
	Rows  []usageRow `json:"rows"`
}

type usageKey struct {
	Namespace string `json:"namespace"`
	Pipeline  string `json:"pipeline,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Run       string `json:"run,omitempty"`
	Task      string `json:"task,omitempty"`
}

type usageRow struct {
	usageKey
	v1alpha1.Accounts
}

// groupings gives the columns of each value of --by.
var groupings = map[string][]string{
	"namespace": {"namespace"}, "pipeline": {"namespace", "pipeline"}, "run": {"namespace", "kind", "run"}, "task": {"namespace", "pipeline", "task"},
}

func (k usageKey) cells(by string) []string {
	values := map[string]string{"namespace": k.Namespace, "pipeline": k.Pipeline, "kind": k.Kind, "run": k.Run, "task": k.Task}
	var cells []string
	for _, column := range groupings[by] {
		cells = append(cells, values[column])
	}
	return cells
}

func usageCommand(e *env) *cobra.Command {
	var by, since string
	cmd := e.command(&cobra.Command{
		Use: "usage", Short: "Sum up what gangs and runs requested",
		Long: "Sum up what gangs and runs kept from others: requested, not measured.\nA gang or run counts whole if it is unfinished, or finished within --since.",
	}, func([]string) error {
		if groupings[by] == nil {
			return fmt.Errorf("--by is %q, and must be namespace, pipeline, run or task", by)
		}
		window, err := model.ParseDuration(since)
		if err != nil {
			return fmt.Errorf("--since is %q, and must be a time such as 30d or 12h", since)
		}
		records, err := e.records(e.namespace)
		if err != nil {
			return err
		}
		return e.printUsage(sumUsage(records, by, e.now.Add(-time.Duration(window)).Truncate(time.Second)))
	}, "csv")
	cmd.Flags().StringVar(&by, "by", "run", "What to sum by: namespace, pipeline, run or task")
	cmd.Flags().StringVar(&since, "since", "30d", "How far to look back")
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(slices.Sorted(maps.Keys(groupings)), cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

// sumUsage gives every grouping the same total: what has no pipeline or task goes under an empty name.
func sumUsage(records []*v1alpha1.RunRecord, by string, since time.Time) usageReport {
	totals := map[usageKey]*v1alpha1.Accounts{}
	add := func(key usageKey, accounts v1alpha1.Accounts) {
		if accounts.Usage != nil && accounts.Usage.Pods > 0 {
			totals[key] = cmp.Or(totals[key], &v1alpha1.Accounts{})
			usage.Add(totals[key], accounts)
		}
	}
	for _, record := range records {
		status := record.Status
		if finished := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionFinished); finished != nil && finished.LastTransitionTime.Time.Before(since) {
			continue
		}
		key, rest := usageKey{Namespace: record.Namespace}, status.Accounts
		if by == "run" {
			key.Kind, key.Run = record.Spec.Subject.Kind, record.Spec.Subject.Name
		} else if by != "namespace" && status.Run != nil {
			key.Pipeline = status.Run.Pipeline
		}
		for i := 0; by == "task" && i < len(status.Tasks); i++ {
			add(usageKey{Namespace: key.Namespace, Pipeline: key.Pipeline, Task: status.Tasks[i].Name}, status.Tasks[i].Accounts)
			rest = usage.Less(rest, status.Tasks[i].Accounts)
		}
		add(key, rest)
	}
	report := usageReport{Basis: v1alpha1.UsageBasis, By: by, Since: since, Rows: []usageRow{}}
	for _, key := range slices.SortedFunc(maps.Keys(totals), func(a, b usageKey) int { return slices.Compare(a.cells(by), b.cells(by)) }) {
		report.Rows = append(report.Rows, usageRow{key, *totals[key]})
	}
	return report
}

// grid lays the report out, with names passed through text and figures through number.
func (r usageReport) grid(text func(string) string, number func(float64) string) (header []string, rows [][]string) {
	resources := sets.New[v1.ResourceName]()
	for _, row := range r.Rows {
		resources.Insert(slices.Collect(maps.Keys(row.Usage.Resources))...)
	}
	header = append(slices.Clone(groupings[r.By]), "pods")
	for _, resource := range sets.List(resources) {
		unit, _ := usage.Unit(resource)
		header = append(header, text(string(resource)+" "+unit))
	}
	for _, row := range r.Rows {
		var cells []string
		for _, cell := range row.cells(r.By) {
			cells = append(cells, text(cell))
		}
		cells = append(cells, fmt.Sprint(row.Usage.Pods))
		for _, resource := range sets.List(resources) {
			cells = append(cells, number(row.Usage.Resources[resource].Amount))
		}
		rows = append(rows, append(cells, number(row.Usage.Cost)))
	}
	return append(header, "cost"), rows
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
	if done, err := structured(&e.printer, report); done {
		return err
	}
	if e.format == "csv" {
		header, rows := report.grid(inert, func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) })
		lines := [][]string{append(header, "basis")}
		for _, row := range rows {
			lines = append(lines, append(row, report.Basis))
		}
		return csv.NewWriter(e.out).WriteAll(lines)
	}
	header, rows := report.grid(func(text string) string { return text }, func(x float64) string { return strconv.FormatFloat(x, 'f', 3, 64) })
	for i := range header {
		header[i] = strings.ToUpper(header[i])
	}
	hidden := map[string]bool{
		"NAMESPACE": !e.all && e.format != "wide" && report.By != "namespace",
		"COST":      !slices.ContainsFunc(report.Rows, func(row usageRow) bool { return row.Usage.Cost > 0 }),
	}
	err := e.table(header, rows, hidden, "No usage is recorded "+e.scope()+". It is recorded as pods end, if the argument usage.enabled is true.")
	if len(rows) > 0 {
		fmt.Fprintf(e.out, "\nThe figures are %s.\n", report.Basis)
	}
	return err
}
