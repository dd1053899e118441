package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/fixtures"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// pipelineRun creates a PipelineRun, for which the test plays the controller.
func pipelineRun(s *scenario.Scenario, name string, shape fixtures.Shape, annotations map[string]string) *unstructured.Unstructured {
	s.T.Helper()
	run := shape.PipelineRun(s.Namespace, name)
	run.SetAnnotations(annotations)
	s.Create(run)
	return run
}

func taskOf(s *scenario.Scenario, run *unstructured.Unstructured, task string, options ...h.PodOption) *v1.Pod {
	s.T.Helper()
	return s.Pod(run.GetName()+"-"+task, append(options, func(pod *v1.Pod) {
		pod.Spec.Containers[0].Name = "step-do"
		pod.Labels = labels.Merge(pod.Labels, labels.Set{
			"tekton.dev/pipeline": "release", "tekton.dev/pipelineRun": run.GetName(), "tekton.dev/pipelineRunUID": string(run.GetUID()),
			"tekton.dev/pipelineTask": task, "tekton.dev/taskRun": pod.Name,
		})
	})...)
}

func TestTekton(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.Nodes(64)
	s.Start()
	s.Bind(s.Pod("before-the-crd", h.Label("tekton.dev/pipelineRun", "unknown")))
	s.InstallCRD("tekton.dev", "v1", "PipelineRun")
	for name, story := range map[string]func(*scenario.Scenario){
		"run slot":      runSlotLastsUntilTheRunEnds,
		"helpers":       helpersDoNotDeadlock,
		"critical path": criticalSuccessorGetsTheSlot,
		"recipe":        recipeCapsAPipelineAcrossRuns,
		"timeout":       heldTaskIsWarnedOfItsTimeout,
	} {
		t.Run(name, func(t *testing.T) { s.Chapter(t, story) })
	}
}

func runSlotLastsUntilTheRunEnds(s *scenario.Scenario) {
	var runs []*unstructured.Unstructured
	var first scenario.Pods
	for _, name := range []string{"d", "c", "b", "a"} {
		runs = append(runs, pipelineRun(s, name, nil, map[string]string{v1alpha1.AnnotationMaxConcurrentRuns: "1"}))
		first = append(first, taskOf(s, runs[len(runs)-1], "first"))
	}
	s.Bind(first[0])
	s.Say(limited, "pipeline release", first[1:]...)
	s.Delete(first[0])
	s.Restart()
	s.Wait(first[1:]...)
	finally := taskOf(s, runs[0], "finally", h.Finally)
	s.Bind(finally)
	s.Succeed(finally)

	s.Patch(runs[0], `{"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}`)
	s.Bind(first[1])
	s.Patch(runs[1], `{"spec": {"status": "Cancelled"}}`)
	s.Patch(runs[1], h.PipelineRunEnds(false))
	s.Terminate(first[1])
	s.Bind(first[2])
	s.Wait(first[3])
	s.Scheduler.Kill()
	s.Must(s.Client.Delete(s.Ctx, runs[2]))
	s.Delete(first[2])
	s.Start()
	s.Bind(first[3])
	s.Record("b", scenario.InPhase(v1alpha1.PhaseFinished))
}

func helpersDoNotDeadlock(s *scenario.Scenario) {
	ones := map[string]string{v1alpha1.AnnotationMaxParallelTasks: "1", v1alpha1.AnnotationMaxConcurrentRuns: "1", v1alpha1.AnnotationConcurrencyKey: "repo"}
	run := pipelineRun(s, "outer", nil, ones)
	assistant := s.Pod("assistant", h.Label("tekton.dev/pipelineRun", "outer"), h.Label("app.kubernetes.io/component", "affinity-assistant"))
	task := taskOf(s, run, "first", func(pod *v1.Pod) {
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: "sidecar-db", Image: "db"})
	})
	s.Bind(assistant, task)

	child := fixtures.Shape{}.PipelineRun(s.Namespace, "inner")
	child.SetAnnotations(ones)
	child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(run, run.GroupVersionKind())})
	s.Create(child)
	nested := taskOf(s, child, "nested")
	s.Say(limited, "max-parallel-tasks of PipelineRun outer", nested)
	s.Report(func(pod *v1.Pod) {
		pod.Status.ContainerStatuses[0].State = v1.ContainerState{Terminated: &v1.ContainerStateTerminated{}}
	}, task)
	s.Bind(nested)
}

func criticalSuccessorGetsTheSlot(s *scenario.Scenario) {
	run := pipelineRun(s, "run", fixtures.Shape{nil, {0}, {1}, nil, nil}, map[string]string{v1alpha1.AnnotationMaxParallelTasks: "1"})
	leaves, head := scenario.Pods{taskOf(s, run, "t3"), taskOf(s, run, "t4")}, taskOf(s, run, "t0")
	s.Bind(head)
	s.Succeed(head)
	s.Bind(taskOf(s, run, "t1"))
	s.Wait(leaves...)
	s.Patch(run, `{"metadata": {"annotations": {"muster.dev/max-parallel-tasks": "3"}}}`)
	s.Bind(leaves...)
}

func recipeCapsAPipelineAcrossRuns(s *scenario.Scenario) {
	applyExample(s, "limit-pipeline-tasks.yaml")
	s.Eventually("the limit is in force", func() bool {
		return strings.Contains(s.Run("get", "concurrencylimits", "-o", "yaml"), "observedGeneration")
	})
	var pods scenario.Pods
	for _, name := range []string{"a", "b"} {
		run := pipelineRun(s, name, nil, nil)
		for i := range 4 {
			pods = append(pods, taskOf(s, run, fmt.Sprint("t", i)))
		}
	}
	s.Bind(s.Pod("no-task"), s.Pod("other-pipeline", h.Label("tekton.dev/pipeline", "other"), h.Label("tekton.dev/taskRun", "x")))
	s.Say(limited, "for tekton.dev/pipeline=release", without(pods, s.Exactly(5, pods...))...)
}

func heldTaskIsWarnedOfItsTimeout(s *scenario.Scenario) {
	run := pipelineRun(s, "run", nil, map[string]string{v1alpha1.AnnotationMaxParallelTasks: "0"})
	taskOf(s, run, "t", func(pod *v1.Pod) { pod.Spec.ActiveDeadlineSeconds = new(int64(6)) })
	s.Event("TimeoutNear", "times out at", "raise the timeout or the limit")
}

// replayArgo creates the recorded Workflow as it was while it ran, and returns a way to create its pods by node name.
func replayArgo(s *scenario.Scenario, name string) (*unstructured.Unstructured, func(node string) *v1.Pod) {
	recorded, pods := fixtures.Argo()
	workflow := s.Parse(fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {name: %s,
  annotations: {muster.dev/max-parallel-tasks: "1", muster.dev/max-concurrent-runs: "1"}}}`, name))
	workflow.Object["spec"], workflow.Object["status"] = recorded.Object["spec"], recorded.Object["status"]
	s.Must(unstructured.SetNestedField(workflow.Object, "Running", "status", "phase"))
	s.Create(workflow)
	const nodeName = "workflows.argoproj.io/node-name"
	return workflow, func(node string) *v1.Pod {
		s.T.Helper()
		was := pods[slices.IndexFunc(pods, func(pod *v1.Pod) bool { return pod.Annotations[nodeName] == recorded.GetName()+"."+node })]
		pod := &v1.Pod{Spec: *was.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Namespace, Name: strings.Replace(was.Name, recorded.GetName(), name, 1),
			Labels: map[string]string{"workflows.argoproj.io/workflow": name}, Annotations: map[string]string{nodeName: name + "." + node},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(workflow, workflow.GroupVersionKind())},
		}}
		pod.Spec.NodeName = ""
		s.Create(pod)
		return pod
	}
}

func TestRecordedArgoWorkflowRunsUnderALimitOfOne(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.Nodes(8)
	s.InstallCRD("argoproj.io", "v1alpha1", "Workflow")
	s.Start()
	workflow, node := replayArgo(s, "train.v1-first")
	helpers := scenario.Pods{node("db"), s.Pod("agent", h.Label("workflows.argoproj.io/workflow", workflow.GetName()), h.Label("workflows.argoproj.io/component", "agent"))}
	s.Bind(helpers...)
	_, nodeOfSecond := replayArgo(s, "train.v1-second")
	second := nodeOfSecond("fetch")

	for _, ready := range [][]string{
		{"fetch", "checks.lint"}, {"checks.vet", "shard(0:a.1)", "shard(1:b[2])", "shard(2:c)", "flaky(0)"}, {"flaky(1)"},
		{"publish[0].pack", "publish[0].sign"}, {"publish[1].push"}, {"onExit"},
	} {
		var pods scenario.Pods
		for _, name := range ready {
			pods = append(pods, node(name))
		}
		for i, pod := range pods {
			s.Bind(pod)
			if i == 0 {
				s.Say(limited, "max-parallel-tasks of Workflow train.v1-first", pods[1:]...)
			}
			s.Succeed(pod)
		}
	}
	s.Succeed(helpers...)
	s.Wait(second)
	s.Patch(workflow, `{"status": {"phase": "Succeeded"}}`)
	s.Bind(second)
}

func TestRunsKeepTheirOrderWhileTheirObjectsAreLookedUp(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(16)
	var pods scenario.Pods
	for i := range 12 {
		pods = append(pods, s.Pod(fmt.Sprint("task-", i), h.MaxRuns(1), h.Label("tekton.dev/pipeline", "release"), h.Label("tekton.dev/pipelineRun", fmt.Sprint("run-", i))))
	}
	s.Start()
	s.Bind(pods[0])
	s.Wait(pods[1:]...)
}
