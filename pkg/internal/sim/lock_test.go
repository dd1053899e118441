package sim

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

func TestRunKeepsItsSlotUntilItsPodsHaveStopped(t *testing.T) {
	for how, end := range map[string]func(*pipelineRun){
		"cancelled": func(r *pipelineRun) { r.set("Cancelled", "spec", "status") },
		"timed out": func(r *pipelineRun) { r.conclude("False") },
		"deleted":   func(r *pipelineRun) { r.DeleteRun(r.key) },
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(how, " ", restart), func(t *testing.T) {
				w := newWorld(t, "{}", 8)
				a, b := w.submit("a", v1alpha1.PolicyQueue, grace(15)), w.submit("b", v1alpha1.PolicyQueue)
				end(a)
				w.Delete(a.pod)
				late := a.task()
				if w.wait(5 * time.Second); restart {
					w.Restart()
				}
				w.wait(9 * time.Second)
				w.bound(0, b.pod, late)
				if status := a.recorded(); status.Phase != v1alpha1.PhaseFinished || len(status.Run.Slots) != 1 {
					t.Errorf("while its pod exits, the record says %s with %v", status.Phase, status.Run.Slots)
				}
				w.wait(time.Second)
				w.bound(1, b.pod)
				w.bound(0, late)
			})
		}
	}
}

func TestRunThatEndsWhileItsPodIsBeingBoundLetsNoOtherBesideIt(t *testing.T) {
	w := newWorld(t, "{}", 8)
	a := w.declare("a", "max-concurrent-runs", "1").begin()
	for len(w.pending(Bind)) == 0 {
		w.do(w.Pending()[0])
	}
	a.conclude("False")
	b := w.submit("b", v1alpha1.PolicyQueue)
	w.bound(0, a.pod)
	w.bound(1, b.pod)
}

func TestCleanupOfARunThatNeverHadASlotNeedsNone(t *testing.T) {
	w := newWorld(t, "{}", 8)
	a, b, c := w.submit("a", v1alpha1.PolicyQueue), w.submit("b", v1alpha1.PolicyQueue), w.submit("c", v1alpha1.PolicyQueue)
	b.set("CancelledRunFinally", "spec", "status")
	report := b.task(finally)
	w.bound(1, report)
	w.says(b.pod, "is cancelled, and only cleans up")
	w.Restart()
	a.succeed()
	w.bound(0, b.pod)
	w.bound(2, report, c.pod)
}

func TestInlinePipelinesCountByGenerateNameOrAskForAKey(t *testing.T) {
	w := newWorld(t, "{}", 8)
	inline := func(name, generateName string) types.UID {
		return w.adopt(w.objectOf(`{kind: PipelineRun, spec: {pipelineSpec: {}}, metadata: {name: %s, generateName: %q,
  labels: {tekton.dev/pipeline: %[1]s}, annotations: {muster.dev/max-concurrent-runs: "1"}}}`, name, generateName)).task(label("tekton.dev/pipeline", name))
	}
	w.bound(1, inline("ship-aaaaa", "ship-"), inline("ship-bbbbb", "ship-"))
	// Later versions of Tekton label the pods so themselves.
	w.says(w.declare("ship-ccccc", "max-concurrent-runs", "1").task(label("tekton.dev/pipeline", "ship")), "of pipeline ship")
	w.says(inline("once", ""), "muster.dev/concurrency-key")
	w.bound(1, w.declare("deploy", "max-concurrent-runs", "1").task())
}

func TestLimitObjectSpansInlineRuns(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.SetLimit(types.NamespacedName{Name: "tasks"}, v1alpha1.LimitSpec{Max: 1, GroupBy: []v1alpha1.LabelKey{"tekton.dev/pipeline"}})
	var pods []types.UID
	for _, name := range []string{"ship-a", "ship-b"} {
		pods = append(pods, w.adopt(w.objectOf(`{kind: PipelineRun, metadata: {name: %s, generateName: ship-}}`, name)).task(label("tekton.dev/pipeline", name)))
	}
	w.bound(1, pods...)
	w.says(pods[1], "for tekton.dev/pipeline=ship")
}

func TestWorkflowsPodsWaitUntilArgoHasSavedIt(t *testing.T) {
	for _, phase := range []string{"", "Pending"} {
		w := newWorld(t, "{}", 8)
		r := w.adopt(w.objectOf(`{kind: Workflow, metadata: {name: w}, status: {phase: %q}}`, phase))
		pods := w.plain("w", 3, label("workflows.argoproj.io/workflow", "w"))
		w.says(pods[0], "has yet to save")
		r.EditRun(r.key, func(run *unstructured.Unstructured) { run.SetAnnotations(annotationsOf("max-parallel-tasks", "2")) })
		w.bound(0, pods...)
		r.set("Running", "status", "phase")
		w.bound(2, pods...)
	}
}

func TestTimeoutNearGoesByTheEarliestDeadline(t *testing.T) {
	const start = `startTime: "2026-01-01T00:00:00Z", startedAt: "2026-01-01T00:00:00Z", phase: Running`
	tekton, argo := label("tekton.dev/pipelineRun", "r"), label("workflows.argoproj.io/workflow", "r")
	for name, c := range map[string]struct {
		object  string
		options []option
		seconds int
	}{
		"tasks":            {`kind: PipelineRun, spec: {timeouts: {pipeline: 1h, tasks: 40s}}, status: {` + start + `}`, []option{tekton}, 30},
		"all but finally":  {`kind: PipelineRun, spec: {timeouts: {pipeline: 100s, finally: 20s}}, status: {` + start + `}`, []option{tekton}, 60},
		"finally":          {`kind: PipelineRun, spec: {timeouts: {tasks: 4s, finally: 20s}}, status: {finallyStartTime: "2026-01-01T00:00:00Z", ` + start + `}`, []option{tekton, finally}, 15},
		"a template's own": {`kind: Workflow, spec: {activeDeadlineSeconds: 900, entrypoint: t, templates: [{name: t, timeout: 2m, pendingTimeout: 40s}]}, status: {` + start + `}`, []option{argo}, 30},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "{}", 1)
			w.adopt(w.objectOf(`{metadata: {name: r, annotations: {muster.dev/max-parallel-tasks: "0"}}, %s}`, c.object))
			w.plain("r", 1, c.options...)
			w.wait(time.Duration(c.seconds-1) * time.Second)
			w.warned(0, "TimeoutNear")
			w.wait(time.Second)
			w.warned(1, "TimeoutNear")
		})
	}
}

func TestRestartChangesNoFinishedRecord(t *testing.T) {
	w := newWorld(t, "{}", 8)
	var runs []*pipelineRun
	for i, policy := range []string{"Queue", "SkipNew", "KeepLatest", "CancelRunning"} {
		r := w.declare(fmt.Sprint("r", i), "concurrency-policy", policy, "max-parallel-tasks", "3", "concurrency-key", "k").begin()
		w.run()
		runs = append(runs, r)
	}
	for i, r := range runs {
		r.abort()
		if w.run(); i%2 == 0 {
			w.DeleteRun(r.key)
		}
	}
	w.run()
	before := maps.Clone(w.records)
	w.Restart()
	w.wait(time.Minute)
	if diff := cmp.Diff(before, w.records); diff != "" || *runs[0].recorded().Run.MaxParallelTasks != 3 {
		t.Errorf("the records changed: %s", diff)
	}
}

func TestLimitThatDoesNotDoWhatItSeemsToIsWarnedOfOnce(t *testing.T) {
	w := newWorld(t, "{}", 8)
	idle := w.declare("idle", "concurrency-key", "prod")
	w.bound(2, idle.task(), idle.task())
	w.warned(1, `IneffectiveLimit: annotation muster.dev/concurrency-key "prod" sets no limit`)

	a := w.declare("a", "concurrency-key", "$(params.env)", "concurrency-policy", "CancelRunning").begin()
	b := w.declare("b", "concurrency-key", "$(params.env)", "concurrency-policy", "CancelRunning").begin()
	w.bound(1, a.pod, b.pod)
	w.cancelled("")
	w.warned(2, "the variable is not expanded")

	// The key is on the pods, and the limit on the run.
	w.declare("split", "max-concurrent-runs", "1").task(annotated("concurrency-key", "split"))
	w.warned(0, "split")
}

func TestSlotOfALimitObjectDoesNotOpenTheLock(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.SetLimit(types.NamespacedName{Name: "runs"}, v1alpha1.LimitSpec{Max: 10, Unit: v1alpha1.UnitRuns})
	a := w.declare("a", "concurrency-key", "prod", "max-concurrent-runs", "1").begin()
	b, c := w.declare("b", "concurrency-key", "prod"), w.declare("c")
	w.bound(3, a.pod, b.task(annotated("exempt", "true")), c.task())
	second, late := b.task(), c.task(annotated("concurrency-key", "prod"))
	w.bound(0, second, late)

	b.set("CancelledRunFinally", "spec", "status")
	w.bound(1, b.task(finally))
	a.succeed()
	w.bound(1, late)
}

func TestCrashLeavesNoSlotToARunThatFoundNoNode(t *testing.T) {
	for crashAt := range 8 {
		w := newWorld(t, "{}", 1)
		w.declare("a", "max-concurrent-runs", "1").begin(gpus(2))
		for step := 0; step < crashAt && len(w.Pending()) > 0; step++ {
			w.do(w.Pending()[0])
		}
		w.Restart()
		w.bound(1, w.submit("b", queueing).pod)
	}
}

func TestPodThatNamesNoUIDLeavesNoQuestionOpen(t *testing.T) {
	w := newWorld(t, "{}", 8)
	pod := w.plain("a", 1, label("tekton.dev/pipelineRun", "a"))
	w.declare("a", "max-concurrent-runs", "1")
	w.bound(1, pod...)
	if open := w.admitter.Questions("PipelineRun"); len(open) > 0 {
		t.Errorf("still open: %+v", open)
	}
}
