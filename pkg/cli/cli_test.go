package cli

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/engine/argo"
	"github.com/muster-scheduler/muster/pkg/engine/tekton"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/test/fixtures"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, file string, print func(*env) error, format string) {
	t.Helper()
	var out bytes.Buffer
	if err := print(&env{printer: printer{format: format, out: &out, err: &out}, all: true}); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join("testdata", file)
	if *update {
		if err := os.WriteFile(path, out.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if diff := gocmp.Diff(string(want), out.String()); err != nil || diff != "" {
		t.Errorf("%s: %v\n%s", file, err, diff)
	}
}

func TestTimelineOfRecordedRuns(t *testing.T) {
	tektonRun, tektonPods := fixtures.Tekton()
	argoRun, argoPods := fixtures.Argo()
	now := time.Date(2026, 12, 25, 9, 28, 0, 0, time.UTC)
	for file, bars := range map[string][]bar{
		"timeline-tekton.txt": barsOf(tektonPods, pipeline.NewPlan(tekton.Adapter{}.Plan(tektonRun)).Graph, now),
		"timeline-argo.txt":   barsOf(argoPods, pipeline.NewPlan(argo.Adapter{}.Plan(argoRun)).Graph, now),
	} {
		golden(t, file, func(e *env) error { return e.printTimeline(bars) }, "")
	}
}

func TestFactsComeFromTheRecordsFieldsAndElseFromThePod(t *testing.T) {
	limit := v1alpha1.LimitReference{Kind: v1alpha1.KindConcurrencyLimit, Name: "gpus"}
	says := func(message string) *v1.Pod {
		return &v1.Pod{Status: v1.PodStatus{Conditions: []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: v1alpha1.ReasonConcurrencyLimited, Message: message}}}}
	}
	record := &v1alpha1.RunRecord{Status: v1alpha1.RunRecordStatus{
		Reason: v1alpha1.ReasonConcurrencyLimited, Message: "words of a later release", WaitingFor: &v1alpha1.WaitingFor{Limit: &limit},
	}}
	if got := toldWithFacts(says("words of a later release"), record).Limit; got != limit {
		t.Errorf("the record's fields give %v", got)
	}
	if got := toldWithFacts(says("waiting for a slot: 1 of 1 pods are taken under ConcurrencyLimit other"), record).Limit.Name; got != "other" {
		t.Errorf("a task that waits for another limit than its run's first is under %q", got)
	}
}

func TestExitHandlerOfAStepIsOnTheCriticalPath(t *testing.T) {
	graph := pipeline.NewPlan(engine.Plan{Nodes: []engine.Node{{Name: "build"}, {Name: "lint"}, {Name: "ship", After: []string{"build", "lint"}}}}).Graph
	ran := func(task string, from, to int64) bar {
		return bar{Task: task, Pod: task, Created: time.Unix(from, 0), Bound: time.Unix(from, 0), Ended: time.Unix(to, 0)}
	}
	bars := []bar{ran("build", 0, 2), ran("lint", 0, 5), ran("build.onExit", 2, 9), ran("ship", 9, 10), ran("ship.hooks.exit", 10, 12)}
	markCritical(bars, graph)
	for _, b := range bars {
		if b.Critical != (b.Task != "lint") {
			t.Errorf("%s is critical: %t", b.Task, b.Critical)
		}
	}
}
