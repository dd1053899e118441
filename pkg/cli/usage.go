package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
)

type usageReport struct {
	Basis string `json:"basis"`
	By    string `json:"by"`
	// Since and Until are the edges of the period. Without Until it ends now.
	Since time.Time         `json:"since"`
	Until time.Time         `json:"until,omitzero"`
	Rows  []usageRow        `json:"rows"`
	Total v1alpha1.Accounts `json:"total"`
	// Notes say what the figures lack.
	Notes []string `json:"notes,omitempty"`
}

type usageKey struct {
	Namespace string `json:"namespace,omitempty"`
	Pipeline  string `json:"pipeline,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Run       string `json:"run,omitempty"`
	Task      string `json:"task,omitempty"`
	// Label is the value of the label that the report is by.
	Label string `json:"label,omitempty"`
}

type usageRow struct {
	usageKey
	v1alpha1.Accounts
}

// unknown stands for a label or an owner that a record does not have. No label can have this value.
const unknown = "(unknown)"

// groupings gives the columns of each value of --by, other than a label.
var groupings = map[string][]string{
	"namespace": {"namespace"}, "pipeline": {"namespace", "pipeline"}, "run": {"namespace", "kind", "run"}, "task": {"namespace", "pipeline", "task"},
}

const labelPrefix = "label:"

func usageColumns(by string) []string {
	if columns := groupings[by]; columns != nil {
		return slices.Clone(columns)
	}
	return []string{by}
}

func (k usageKey) cells(by string) []string {
	if strings.HasPrefix(by, labelPrefix) {
		return []string{k.Label}
	}
	values := map[string]string{"namespace": k.Namespace, "pipeline": k.Pipeline, "kind": k.Kind, "run": k.Run, "task": k.Task}
	var cells []string
	for _, column := range groupings[by] {
		cells = append(cells, values[column])
	}
	return cells
}

func checkGrouping(by string) error {
	key, byLabel := strings.CutPrefix(by, labelPrefix)
	switch problems := validation.IsQualifiedName(key); {
	case !byLabel && groupings[by] == nil:
		return fmt.Errorf("--by is %q, and must be namespace, pipeline, run, task or label:KEY", by)
	case len(problems) > 0:
		return fmt.Errorf("--by is %q, and %q is not the key of a label: %s", by, key, problems[0])
	case usage.IsIdentifier(key):
		return fmt.Errorf("--by is %q, and that label is not recorded, since it only tells a workload's pods apart; try --by run or --by task", by)
	}
	return nil
}

func usageCommand(e *env) *cobra.Command {
	var by, since, until string
	cmd := e.command(&cobra.Command{
		Use: "usage", Short: "Sum up what pods requested",
		Long:    "Sum up what pods kept from others: requested, not measured.\nRunning pods count until now, and a pod that crosses an edge of the period counts for its part within.",
		Example: "  # November's bill by the pods' label team.\n  kubectl muster usage -A --by label:team --since 2026-11-01 --until 2026-12-01",
	}, func([]string) error {
		period, err := parsePeriod(since, until, e.now)
		if err = cmp.Or(checkGrouping(by), err); err != nil {
			return err
		}
		records, err := listAll[*v1alpha1.RunRecord](e, e.RunRecords(e.namespace).List, "")
		if err != nil {
			return err
		}
		report := sumUsage(records, by, period, e.now)
		if pods, err := e.bound(e.namespace); err != nil {
			report.Notes = append(report.Notes, "the records could not be checked against the running pods: "+err.Error())
		} else {
			report.Notes = append(report.Notes, notesOnPods(records, pods, e.profiles, period, e.now)...)
		}
		return e.printUsage(report)
	}, "csv")
	cmd.Flags().StringVar(&by, "by", "run", "What to sum by: namespace, pipeline, run, task, or label:KEY for a label of the pods")
	cmd.Flags().StringVar(&since, "since", "", "When the period starts: "+timeForms+" (default 30d before its end)")
	cmd.Flags().StringVar(&until, "until", "", "When the period ends, in the same forms. A date means the start of that day. (default now)")
	choices := append(slices.Sorted(maps.Keys(groupings)), labelPrefix)
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

// usageKeyOf gives every grouping the same total: what has no pipeline, task or label goes under an empty name.
func usageKeyOf(record *v1alpha1.RunRecord, share usage.Share, by string) usageKey {
	if label, byLabel := strings.CutPrefix(by, labelPrefix); byLabel {
		value, known := share.Label(label)
		if !known {
			value = unknown
		}
		return usageKey{Label: value}
	}
	key := usageKey{Namespace: record.Namespace}
	switch {
	case by == "run" && ofPlainPods(record):
		owner, _ := share.Label(v1alpha1.OwnerKey)
		key.Kind, key.Run, _ = strings.Cut(cmp.Or(owner, v1alpha1.KindPods+"/"+unknown), "/")
	case by == "run":
		key.Kind, key.Run = record.Spec.Subject.Kind, record.Spec.Subject.Name
	case by != "namespace" && record.Status.Run != nil:
		key.Pipeline = record.Status.Run.Pipeline
	}
	if by == "task" {
		key.Task = share.Task
	}
	return key
}

func sumUsage(records []*v1alpha1.RunRecord, by string, period usage.Period, now time.Time) usageReport {
	report := usageReport{Basis: v1alpha1.UsageBasis, By: by, Since: period.Since, Until: period.Until, Rows: []usageRow{}}
	report.Total.Usage = &v1alpha1.Usage{Basis: v1alpha1.UsageBasis}
	totals, gaps := map[usageKey]*v1alpha1.Accounts{}, usageGaps{by: by, period: period, now: now}
	for _, record := range records {
		gaps.addRecord(record)
		for _, share := range period.Shares(record, now) {
			key := usageKeyOf(record, share, by)
			totals[key] = cmp.Or(totals[key], &v1alpha1.Accounts{})
			usage.Add(totals[key], share.Accounts)
			usage.Add(&report.Total, share.Accounts)
			gaps.addShare(share, key)
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(totals), func(a, b usageKey) int { return slices.Compare(a.cells(by), b.cells(by)) }) {
		report.Rows = append(report.Rows, usageRow{key, *totals[key]})
	}
	report.Notes = gaps.notes()
	return report
}
