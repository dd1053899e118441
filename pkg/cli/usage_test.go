package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
	"github.com/muster-scheduler/muster/test/fixtures/released"
)

func accounts(pods int64, coreHours float64) v1alpha1.Accounts {
	return v1alpha1.Accounts{Usage: &v1alpha1.Usage{Pods: pods, Cost: coreHours / 10, Resources: map[v1.ResourceName]v1alpha1.ResourceUsage{
		v1.ResourceCPU: {Amount: coreHours, Unit: "core-hours", Cost: coreHours / 10},
	}}}
}

func TestUsageByEachGrouping(t *testing.T) {
	since := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	record := func(namespace, kind, name string, finished time.Time, status v1alpha1.RunRecordStatus) *v1alpha1.RunRecord {
		reason.Finish(&status, v1alpha1.ReasonSucceeded, "", finished)
		return &v1alpha1.RunRecord{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: v1alpha1.RunRecordSpec{Subject: v1alpha1.Subject{Kind: kind, Name: name}}, Status: status}
	}
	run := v1alpha1.RunRecordStatus{Accounts: accounts(3, 6), Run: &v1alpha1.RunStatus{Pipeline: "=HYPERLINK(\"x\")"}, Tasks: []v1alpha1.TaskAccounts{
		{Name: "build;@SUM(1)", Accounts: accounts(1, 1)}, {Name: "\t+test\x1b[2J", Accounts: accounts(1, 2)},
	}}
	records := []*v1alpha1.RunRecord{
		record("ci", "PipelineRun", "a", since, run), record("ci", "PipelineRun", "b", since, run),
		record("ci", "PipelineRun", "too-old", since.Add(-time.Second), run),
		record("ml", "PodGroup", "train", since, v1alpha1.RunRecordStatus{Accounts: accounts(8, 100)}),
	}
	for format, file := range map[string]string{"": "usage.txt", "csv": "usage.csv"} {
		golden(t, file, func(e *env) (err error) {
			for _, by := range []string{"namespace", "pipeline", "run", "task"} {
				err = errors.Join(err, e.printUsage(sumUsage(records, by, usage.Period{Since: since}, since)))
			}
			return err
		}, format)
	}
}

func november(day int) time.Time { return time.Date(2026, 11, day, 0, 0, 0, 0, time.UTC) }

func cores(pods int64, coreHours float64) v1alpha1.UsageFigures {
	return v1alpha1.UsageFigures{Pods: pods, Amounts: map[v1.ResourceName]float64{v1.ResourceCPU: coreHours}, Costs: map[v1.ResourceName]float64{v1.ResourceCPU: coreHours / 10}}
}

// oneCore is a pod that ran from one day of November to another.
func oneCore(from, to int) []v1alpha1.UsageInterval {
	return []v1alpha1.UsageInterval{{Start: metav1.NewTime(november(from)), End: metav1.NewTime(november(to)), UsageFigures: cores(1, float64(24*(to-from)))}}
}

func runningSince(day int, uid types.UID) *v1alpha1.RunningPods {
	return &v1alpha1.RunningPods{Since: metav1.NewTime(november(day)), PerHour: cores(1, 1), Digests: tally.Digest(uid)}
}

func recordWith(namespace, kind, name string, breakdown *v1alpha1.UsageBreakdown) *v1alpha1.RunRecord {
	return &v1alpha1.RunRecord{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: v1alpha1.RunRecordSpec{Subject: v1alpha1.Subject{Kind: kind, Name: name}},
		Status: v1alpha1.RunRecordStatus{Breakdown: breakdown, AdmittedAt: &metav1.MicroTime{Time: november(0)}},
	}
}

func TestMonthsBillSaysWhatItCannotKnow(t *testing.T) {
	type labels = map[string]string
	merged, old := oneCore(30, 32), recordWith("ml", "PodGroup", "old", nil)
	merged[0].Uneven, old.Status.Accounts = true, accounts(2, 96)
	reason.Finish(&old.Status, v1alpha1.ReasonSucceeded, "", november(2))
	records := []*v1alpha1.RunRecord{
		old, recordWith("ml", "PodGroup", "unaccounted", nil),
		recordWith("ml", "PodGroup", "train", &v1alpha1.UsageBreakdown{
			ObservedAt: metav1.NewTime(november(35)), RetentionSeconds: 32 * 24 * 3600, Labels: labels{"team": "speech"},
			PodSets: []v1alpha1.UsagePodSet{{Ended: oneCore(0, 2), Running: runningSince(29, "a")}, {Origin: v1alpha1.OriginVanished, Ended: oneCore(5, 6)}},
		}),
		recordWith("ci", v1alpha1.KindPods, "pods-1", &v1alpha1.UsageBreakdown{SuspendedAt: new(metav1.NewTime(november(11))), PodSets: []v1alpha1.UsagePodSet{
			{Labels: labels{"team": "speech", v1alpha1.OwnerKey: "Job/lint"}, Running: runningSince(10, "b")},
			{Labels: labels{"team": "=1+1\x1b[2J", v1alpha1.OwnerKey: "Pod/debug"}, Ended: merged},
			{Labels: labels{v1alpha1.OwnerKey: "Pod/unlabelled"}, Ended: oneCore(3, 4)},
			{Labels: labels{"team": "october", v1alpha1.OwnerKey: "Pod/before"}, Ended: oneCore(0, 1)},
		}}),
		recordWith("ci", v1alpha1.KindPods, "pods-2", &v1alpha1.UsageBreakdown{DroppedLabels: []string{v1alpha1.OwnerKey, "team"}, PodSets: []v1alpha1.UsagePodSet{{Ended: oneCore(7, 9)}}}),
	}
	for format, file := range map[string]string{"": "bill.txt", "csv": "bill.csv", "yaml": "bill.yaml"} {
		golden(t, file, func(e *env) (err error) {
			for _, by := range []string{"label:team", "run"} {
				if format == "" || by != "run" {
					err = errors.Join(err, e.printUsage(sumUsage(records, by, usage.Period{Since: november(1), Until: november(31)}, november(35))))
					e.printWarnings()
				}
			}
			return err
		}, format)
	}
}

func TestRecordsAreCheckedAgainstTheRunningPods(t *testing.T) {
	now := november(10)
	pod := func(uid types.UID, scheduler string, bound time.Time) *v1.Pod {
		return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", UID: uid, CreationTimestamp: metav1.NewTime(bound)}, Spec: v1.PodSpec{SchedulerName: scheduler}}
	}
	unlisted := runningSince(1, "")
	unlisted.Digests = ""
	records := []*v1alpha1.RunRecord{recordWith("ml", "PodGroup", "train", &v1alpha1.UsageBreakdown{ObservedAt: metav1.NewTime(november(5)), PodSets: []v1alpha1.UsagePodSet{
		{Running: runningSince(1, "counted")}, {Running: runningSince(1, "gone")}, {Running: unlisted},
	}})}
	pods := []*v1.Pod{
		pod("counted", "muster", november(1)), pod("unlisted", "muster", november(3)), pod("missed", "muster", november(3)),
		pod("just-bound", "muster", now), pod("theirs", "default-scheduler", november(1)),
	}
	got := notesOnPods(records, pods, []string{"muster"}, usage.Period{Since: november(1)}, now)
	if len(got) != 2 || !strings.HasPrefix(got[0], "1 pod: running and not counted; usage.enabled") || !strings.HasPrefix(got[1], "1 pod: ended or deleted") {
		t.Errorf("the notes are %q", got)
	}
	if got := notesOnPods(records, pods, []string{"muster"}, usage.Period{Since: november(1), Until: november(2)}, now); got != nil {
		t.Errorf("a period that was over by then has the notes %q", got)
	}
}

func TestUsageFlags(t *testing.T) {
	now := november(20).Add(1500 * time.Millisecond)
	for flags, want := range map[[3]string]string{
		{"run", "", ""}:                                  "2026-10-21T00:00:01Z 0001-01-01T00:00:00Z",
		{"task", "12h", "90m"}:                           "2026-11-19T12:00:01Z 2026-11-19T22:30:01Z",
		{"label:team", "2026-10-01", "2026-11-01"}:       "2026-10-01T00:00:00Z 2026-11-01T00:00:00Z",
		{"label:a.b/c", "", "2026-10-31T00:00:00+01:00"}: "2026-09-30T23:00:00Z 2026-10-30T23:00:00Z",
		{"run", "2026-02-30", ""}:                        `--since is "2026-02-30", and must be a date`,
		{"run", "", "0001-01-01"}:                        `--until is "0001-01-01", and must be a date`,
		{"run", "-1d", ""}:                               `--since is "-1d"`,
		{"run", "2026-11-01", "2026-11-01"}:              "must be before --until",
		{"team", "", ""}:                                 "must be namespace, pipeline, run, task or label:KEY",
		{"label:", "", ""}:                               "is not the key of a label",
		{"label:(owner)", "", ""}:                        "is not the key of a label",
		{"label:tekton.dev/taskRun", "", ""}:             "that label is not recorded",
	} {
		period, err := parsePeriod(flags[1], flags[2], now)
		got := formatTime(period.Since) + " " + formatTime(period.Until)
		if err = errors.Join(err, checkGrouping(flags[0])); err != nil {
			got = fmt.Sprint(err)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", flags, got, want)
		}
	}
}

func TestReleasedRecordsAreCountedWhole(t *testing.T) {
	var records []*v1alpha1.RunRecord
	var want v1alpha1.Accounts
	for _, object := range released.Objects() {
		if record := (&v1alpha1.RunRecord{}); object.GetKind() == "RunRecord" {
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, record); err != nil {
				t.Fatal(err)
			}
			records = append(records, record)
			usage.Add(&want, record.Status.Accounts)
		}
	}
	period, now := usage.Period{Since: november(1)}, november(90)
	for _, by := range []string{"run", "task", "label:team"} {
		report := sumUsage(records, by, period, now)
		got := report.Total
		if got.Usage.Pods != want.Usage.Pods || math.Abs(got.Usage.Cost/want.Usage.Cost-1) > 1e-9 || fmt.Sprint(got.ResourcesDuration) != fmt.Sprint(want.ResourcesDuration) {
			t.Errorf("by %s: got %+v, want %+v", by, got.Usage, want.Usage)
		}
		if says := slices.ContainsFunc(report.Notes, func(note string) bool { return strings.Contains(note, "older release") }); says != (by == "label:team") {
			t.Errorf("by %s, the notes are %q", by, report.Notes)
		}
	}
	var cost float64
	for _, reading := range period.Totals(records, now) {
		cost += reading.Cost
	}
	if math.Abs(cost/want.Usage.Cost-1) > 1e-9 {
		t.Errorf("the metrics have a cost of %v, want %v", cost, want.Usage.Cost)
	}
}

func TestPlainPodsWhoseBreakdownWasPrunedAreBilledFromTheirHourWithAWarning(t *testing.T) {
	record := recordWith("ci", v1alpha1.KindPods, "pods-2026-11-30-00", nil)
	record.CreationTimestamp, record.Status.AdmittedAt, record.Status.Accounts = metav1.NewTime(november(32)), nil, accounts(1, 48)
	reason.Finish(&record.Status, v1alpha1.ReasonIdle, "", november(32))
	for since, want := range map[int]float64{1: 0, 21: 24, 30: 48} {
		report := sumUsage([]*v1alpha1.RunRecord{record}, "namespace", usage.Period{Since: november(since), Until: november(since + 10)}, november(40))
		warns := slices.ContainsFunc(report.Notes, func(note string) bool { return strings.Contains(note, "CRD") })
		if got := report.Total.Usage.Resources[v1.ResourceCPU].Amount; got != want || warns != (want > 0) {
			t.Errorf("ten days from day %d have %v core-hours, want %v; the notes are %q", since, got, want, report.Notes)
		}
	}
}

func TestPeriodThatHasNotEndedSaysSo(t *testing.T) {
	for until, want := range map[time.Time]int{{}: 0, november(10): 0, november(31): 1} {
		notes := sumUsage(nil, "run", usage.Period{Since: november(1), Until: until}, november(10)).Notes
		if len(notes) != want || want > 0 && !strings.Contains(notes[0], "until 2026-11-10T00:00:00Z") {
			t.Errorf("until %v, the notes are %q", until, notes)
		}
	}
}
