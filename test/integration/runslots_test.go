package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestRunSlots(t *testing.T) {
	s := newEngines(t)
	for _, kind := range []string{"WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow"} {
		s.InstallCRD("argoproj.io", "v1alpha1", kind)
	}
	scrape := s.StartWithMetrics()
	// These two count all writes and all memory, so they go first.
	chapter(s, "finished records", restartRewritesNoFinishedRecord)
	chapter(s, "deep graph", func(s *scenario.Scenario) { deepGraphFallsBackAndCostsMemoryInProportion(s, scrape) })
	chapter(s, "pods that linger", slotIsKeptUntilThePodsHaveStopped)
	chapterForEachEngine(s, "clean-up", cleanUpOfAWaitingRunNeedsNoSlot)
	chapter(s, "inline", inlineRunsCountByTheirGenerateName)
	chapter(s, "unsaved Workflow", podsWaitUntilTheirWorkflowIsSaved)
	chapter(s, "templates", limitWorksOnWhatAWorkflowIsMadeFrom)
	chapter(s, "supervisor", sidecarOfAnInitlessPodKeepsNoSlot)
	chapter(s, "timeout of the tasks", waitingRunIsWarnedOfItsTasksTimeout)
	chapter(s, "priority", priorityOrdersOnlyTheRunsThatWait)
	chapter(s, "two namespaces", eachNamespaceHasItsOwnLine)
	chapter(s, "long line", onlyTheHeadOfALineStoresItsPosition)
}

func inLine(key string) annotations {
	return annotations{v1alpha1.AnnotationMaxConcurrentRuns: "1", v1alpha1.AnnotationConcurrencyKey: key}
}

func finishedWithSlots(n int) func(v1alpha1.RunRecordStatus) bool {
	return func(status v1alpha1.RunRecordStatus) bool {
		return status.Phase == v1alpha1.PhaseFinished && len(status.Run.Slots) == n
	}
}

func restartRewritesNoFinishedRecord(s *scenario.Scenario) {
	limits := annotations{v1alpha1.AnnotationMaxParallelTasks: "2", v1alpha1.AnnotationMaxConcurrentRuns: "4"}
	runs := []*run{tekton.start(s, "kept", limits), tekton.start(s, "pruned", limits), argo.start(s, "podless", limits)}
	s.Bind(firstPods(runs...)...)
	for _, r := range runs {
		r.succeed()
		s.Record(r.GetName(), finishedWithSlots(0))
	}
	s.Delete(firstPods(runs[1:]...)...)
	s.Must(s.Client.Delete(s.Ctx, runs[1].Unstructured))
	s.Quiet(s.Restart)
	for _, r := range runs {
		s.Record(r.GetName(), func(status v1alpha1.RunRecordStatus) bool { return status.Run.MaxParallelTasks != nil })
	}
}

func slotIsKeptUntilThePodsHaveStopped(s *scenario.Scenario) {
	var ended, next []*run
	for _, c := range []struct {
		name   string
		engine engine
		end    func(*run)
	}{
		{"cancelled", tekton, func(r *run) { r.cancel(h.Cancelled); r.abort() }},
		{"terminated", argo, func(r *run) { r.cancel(argo.abruptly); r.abort() }},
		{"timed-out", tekton, (*run).abort},
		{"deleted", tekton, func(r *run) {
			s.Must(s.Client.Delete(s.Ctx, r.Unstructured))
			s.Must(s.Client.Delete(s.Ctx, r.first))
		}},
	} {
		holder := c.engine.start(s, c.name, inLine(c.name), slowToExit)
		s.Bind(holder.first)
		ended, next = append(ended, holder), append(next, c.engine.start(s, "after-"+c.name, inLine(c.name)))
		c.end(holder)
	}
	s.Wait(firstPods(next...)...)
	for _, r := range ended {
		s.Record(r.GetName(), finishedWithSlots(1))
	}
	s.Restart()
	s.Wait(firstPods(next...)...)

	for i, r := range ended {
		s.Fail(r.first)
		s.Bind(next[i].first)
	}
	for _, r := range ended {
		s.Record(r.GetName(), finishedWithSlots(0))
	}
}

func cleanUpOfAWaitingRunNeedsNoSlot(s *scenario.Scenario, e engine) {
	holder := e.start(s, "holder", oneAtATime)
	s.Bind(holder.first)
	cancelled, next := e.start(s, "cancelled", oneAtATime), e.start(s, "next", oneAtATime)
	s.Say(limited, "1 of 1 runs", cancelled.first, next.first)
	cancelled.cancel(e.gracefully)
	s.Bind(cancelled.cleanUp())

	holder.succeed()
	s.Bind(next.first)
	neverBound(s, cancelled.first)
}

// neverBound is for pods that were ahead of one that is bound by now.
func neverBound(s *scenario.Scenario, pods ...*v1.Pod) {
	s.T.Helper()
	for _, pod := range s.BoundOf(pods...) {
		s.T.Errorf("%s was bound", pod.Name)
	}
}

func inlineRunsCountByTheirGenerateName(s *scenario.Scenario) {
	inline := func(e engine, metadata string) *run {
		if e.name == argo.name {
			return e.submit(s, workflow(s, fmt.Sprintf(`metadata: {%s}, spec: {schedulerName: muster, entrypoint: main}`, metadata)), oneAtATime).begin()
		}
		r := e.submit(s, s.Parse(fmt.Sprintf(`{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {%s},
  spec: {pipelineSpec: {tasks: [{name: s0}]}, taskRunTemplate: {podTemplate: {schedulerName: muster}}}}`, metadata)), oneAtATime)
		r.patch(fmt.Sprintf(`{"metadata": {"labels": {"tekton.dev/pipeline": %q}}}`, r.GetName()))
		return r.begin(h.Label("tekton.dev/pipeline", r.GetName()))
	}
	for _, e := range []engine{tekton, argo} {
		prefix := strings.ToLower(e.name)
		first, second := inline(e, "generateName: "+prefix+"-"), inline(e, "generateName: "+prefix+"-")
		s.Bind(first.first, inline(e, "generateName: other-"+prefix+"-").first)
		s.Say(limited, "1 of 1 runs", second.first)
		first.succeed()
		s.Bind(second.first)

		named := inline(e, "name: "+prefix+"-by-hand")
		s.Say(limited, "concurrency-key", named.first)
		named.patch(fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.AnnotationConcurrencyKey, prefix))
		s.Bind(named.first)
	}
}

// Argo creates a Workflow's first pods before it saves the annotations that its template gives it.
func podsWaitUntilTheirWorkflowIsSaved(s *scenario.Scenario) {
	var runs []*run
	var pods scenario.Pods
	for _, phase := range []string{"", "Pending"} {
		r := argo.submit(s, s.Parse(fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {generateName: release-},
  spec: {workflowTemplateRef: {name: release}}, status: {phase: %q}}`, phase)), nil)
		runs, pods = append(runs, r), append(pods, r.task("a"), r.task("b"), r.task("c"))
	}
	s.Wait(pods...)
	for _, r := range runs {
		r.patch(`{"metadata": {"annotations": {"muster.dev/max-parallel-tasks": "2", "muster.dev/max-concurrent-runs": "1"}}, "status": {"phase": "Running"}}`)
	}
	s.Exactly(2, pods...)
	neverBound(s, pods[3:]...)
}

func limitWorksOnWhatAWorkflowIsMadeFrom(s *scenario.Scenario) {
	const limit = `annotations: {muster.dev/max-concurrent-runs: "1"}`
	for _, c := range []struct{ name, source, metadata, spec string }{
		{name: "namespaced", source: "WorkflowTemplate", spec: "workflowTemplateRef: {name: namespaced}"},
		{name: "shared", source: "ClusterWorkflowTemplate", spec: "workflowTemplateRef: {name: shared, clusterScope: true}"},
		{name: "nightly", source: "CronWorkflow", metadata: "labels: {workflows.argoproj.io/cron-workflow: nightly}", spec: "entrypoint: main"},
	} {
		s.Create(s.Parse(fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: %s, metadata: {name: %s, %s}}`, c.source, c.name, limit)))
		start := func() *run {
			return argo.submit(s, workflow(s, fmt.Sprintf(`metadata: {generateName: %s-, %s}, spec: {schedulerName: muster, %s}`, c.name, c.metadata, c.spec)), nil).begin()
		}
		first := start()
		s.Bind(first.first)
		second := start()
		s.Say(limited, "max-concurrent-runs of pipeline "+c.name, second.first)
		first.succeed()
		s.Bind(second.first)
	}
}

func sidecarOfAnInitlessPodKeepsNoSlot(s *scenario.Scenario) {
	r := argo.start(s, "run", annotations{v1alpha1.AnnotationMaxParallelTasks: "1"}, func(pod *v1.Pod) {
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: "supervisor", Image: "argoexec"}, v1.Container{Name: "db", Image: "db"})
	})
	running(s, r.first)
	next := r.task("s1")
	s.Say(limited, "1 of 1 pods", next)
	s.Report(func(pod *v1.Pod) {
		for i := range slices.IndexFunc(pod.Status.ContainerStatuses, func(c v1.ContainerStatus) bool { return c.Name == "db" }) {
			pod.Status.ContainerStatuses[i].State = v1.ContainerState{Terminated: &v1.ContainerStateTerminated{}}
		}
	}, r.first)
	s.Bind(next)
}

func waitingRunIsWarnedOfItsTasksTimeout(s *scenario.Scenario) {
	s.Bind(tekton.start(s, "holder", oneAtATime).first)
	waiter, started := tekton.submit(s, tekton.object(s, "waiter"), oneAtATime), metav1.Now().Rfc3339Copy().UTC()
	waiter.patch(fmt.Sprintf(`{"spec": {"timeouts": {"pipeline": "1h", "tasks": "3s"}}, "status": {"startTime": %q}}`, started.Format(time.RFC3339)))
	waiter.begin()
	s.Event(v1alpha1.ReasonTimeoutNear, started.Add(3*time.Second).Format(time.RFC3339))
}
