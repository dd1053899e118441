// Package tekton adapts Tekton Pipelines.
package tekton

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/engine/internal/tree"
)

const (
	labelRun          = "tekton.dev/pipelineRun"
	labelRunUID       = "tekton.dev/pipelineRunUID"
	labelPipeline     = "tekton.dev/pipeline"
	labelPipelineTask = "tekton.dev/pipelineTask"
	labelMemberOf     = "tekton.dev/memberOf"
	kind              = "PipelineRun"
)

// LabelTaskRun names the TaskRun of a pod.
const LabelTaskRun = "tekton.dev/taskRun"

// Adapter reads Tekton's pods and PipelineRuns.
type Adapter struct{}

var _ engine.Canceller = Adapter{}

// Kind implements engine.Adapter.
func (Adapter) Kind() string { return kind }

// Resource implements engine.RunReader.
func (Adapter) Resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "tekton.dev", Version: "v1", Resource: "pipelineruns"}
}

// Task implements engine.Adapter.
func (Adapter) Task(pod *v1.Pod) (engine.Task, bool) {
	if pod.Labels["app.kubernetes.io/component"] == "affinity-assistant" {
		return engine.Task{Role: engine.Outsider}, true
	}
	task := engine.Task{
		Run:      engine.Ref{Name: pod.Labels[labelRun], UID: types.UID(pod.Labels[labelRunUID])},
		Pipeline: pod.Labels[labelPipeline], Name: pod.Labels[labelPipelineTask], Done: stepsEnded(pod),
		Cleanup: pod.Labels[labelMemberOf] == "finally",
	}
	// A pod is named after its TaskRun, which is RUN-TASK or RUN-TASK-N, and ends in -pod or -pod-retryN.
	if rest, found := strings.CutPrefix(pod.Name, task.Run.Name+"-"); found {
		task.Instance = strings.TrimSuffix(rest, "-pod")
	}
	if task.Pipeline != "" && task.Pipeline == task.Run.Name {
		task.PipelineLabel = labelPipeline
	}
	// Tekton sets the pod's deadline to one and a half times the TaskRun's timeout, and to the most it can for none.
	if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil && *seconds < math.MaxInt32 {
		task.Timeout = time.Duration(*seconds) * time.Second * 2 / 3
	}
	// A TaskRun outside a pipeline may be put in a run by Muster's own label.
	return task, task.Run.Name != "" || pod.Labels[LabelTaskRun] != "" && pod.Labels[v1alpha1.LabelRun] == ""
}

// stepsEnded is how Tekton itself tells that a task is over: a sidecar may keep the pod running.
func stepsEnded(pod *v1.Pod) bool {
	steps := 0
	for i := range pod.Spec.Containers {
		if strings.HasPrefix(pod.Spec.Containers[i].Name, "step-") {
			steps++
		}
	}
	ended := 0
	for i := range pod.Status.ContainerStatuses {
		if c := &pod.Status.ContainerStatuses[i]; strings.HasPrefix(c.Name, "step-") && c.State.Terminated != nil {
			ended++
		}
	}
	return steps > 0 && ended >= steps
}

// Run implements engine.RunReader.
func (Adapter) Run(obj *unstructured.Unstructured) engine.Run {
	top, objLabels := tree.Of(obj), obj.GetLabels()
	run := engine.Run{
		ParentTask: objLabels[labelPipelineTask], Cleanup: objLabels[labelMemberOf] == "finally", Propagates: true,
		PlanVersion: fmt.Sprint(top.Get("status", "pipelineSpec").Exists()),
	}
	run.Pipeline, run.Inline = pipelineOf(obj)
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil && owner.Kind == kind {
		run.Parent = engine.Ref{Name: owner.Name, UID: owner.UID}
	}
	// The graceful ways to cancel end through the condition. StoppedRunFinally lets the tasks that exist run, too.
	told := top.Get("spec", "status").Text()
	run.Failed, run.Stopping = told == cancelled, told == cancelled || told == cancelledRunFinally
	for condition := range top.Get("status", "conditions").Items {
		if status := condition.Get("status").Text(); condition.Get("type").Text() == "Succeeded" && (status == "True" || status == "False") {
			run.Ended, run.Failed = true, status == "False"
		}
	}
	run.Ended = run.Ended || run.Failed
	readDeadlines(top, &run)
	return run
}

// pipelineOf names an inline pipeline after the run's generateName, as Tekton's label does only in its later versions.
func pipelineOf(obj *unstructured.Unstructured) (name string, inline bool) {
	ref, label := tree.Of(obj).Get("spec", "pipelineRef"), obj.GetLabels()[labelPipeline]
	if ref.Exists() || label != "" && label != obj.GetName() {
		return cmp.Or(ref.Get("name").Text(), label), false
	}
	generated := strings.TrimRight(fmt.Sprintf("%.63s", obj.GetGenerateName()), "-.")
	return cmp.Or(generated, obj.GetName()), generated == ""
}

// readDeadlines follows Tekton: without a timeout of their own, the tasks get what finally leaves of the pipeline's.
func readDeadlines(top tree.Node, run *engine.Run) {
	timeouts, started := top.Get("spec", "timeouts"), top.Get("status", "startTime").Time()
	whole, tasks, finally := timeouts.Get("pipeline").Duration(), timeouts.Get("tasks").Duration(), timeouts.Get("finally").Duration()
	if !timeouts.Get("tasks").Exists() && finally > 0 {
		tasks = whole - finally
	}
	after := func(start time.Time, timeout time.Duration) time.Time {
		if start.IsZero() || timeout <= 0 {
			return time.Time{}
		}
		return start.Add(timeout)
	}
	run.Deadline, run.TasksDeadline = after(started, whole), after(started, tasks)
	run.CleanupDeadline = after(top.Get("status", "finallyStartTime").Time(), finally)
	if run.CleanupDeadline.IsZero() || !run.Deadline.IsZero() && run.Deadline.Before(run.CleanupDeadline) {
		run.CleanupDeadline = run.Deadline
	}
}

// The values of spec.status that cancel a run.
const cancelled, cancelledRunFinally = "Cancelled", "CancelledRunFinally"

// Cancel implements engine.Canceller.
func (Adapter) Cancel(graceful bool) (field []string, value string) {
	if graceful {
		return []string{"spec", "status"}, cancelledRunFinally
	}
	return []string{"spec", "status"}, cancelled
}
