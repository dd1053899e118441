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
	labelTaskRun      = "tekton.dev/taskRun"
	labelRun          = "tekton.dev/pipelineRun"
	labelRunUID       = "tekton.dev/pipelineRunUID"
	labelPipeline     = "tekton.dev/pipeline"
	labelPipelineTask = "tekton.dev/pipelineTask"
	kind              = "PipelineRun"
)

// Adapter reads Tekton's pods and PipelineRuns.
type Adapter struct{}

var _ engine.RunReader = Adapter{}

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
	}
	// Tekton sets the pod's deadline to one and a half times the TaskRun's timeout, and to the most it can for none.
	if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil && *seconds < math.MaxInt32 {
		task.Timeout = time.Duration(*seconds) * time.Second * 2 / 3
	}
	// A TaskRun outside a pipeline may be put in a run by Muster's own label.
	return task, task.Run.Name != "" || pod.Labels[labelTaskRun] != "" && pod.Labels[v1alpha1.LabelRun] == ""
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
		Pipeline:    cmp.Or(top.Get("spec", "pipelineRef", "name").Text(), objLabels[labelPipeline]),
		ParentTask:  objLabels[labelPipelineTask],
		PlanVersion: fmt.Sprint(top.Get("status", "pipelineSpec").Exists()),
	}
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil && owner.Kind == kind {
		run.Parent = engine.Ref{Name: owner.Name, UID: owner.UID}
	}
	// The graceful ways to cancel still run the finally tasks, and end through the condition.
	run.Failed = top.Get("spec", "status").Text() == "Cancelled"
	for condition := range top.Get("status", "conditions").Items {
		if status := condition.Get("status").Text(); condition.Get("type").Text() == "Succeeded" && (status == "True" || status == "False") {
			run.Ended, run.Failed = true, status == "False"
		}
	}
	run.Ended = run.Ended || run.Failed
	timeouts := top.Get("spec", "timeouts")
	timeout, _ := time.ParseDuration(timeouts.Get("pipeline").Text())
	if started := top.Get("status", "startTime").Time(); timeout > 0 && !started.IsZero() {
		run.Deadline = started.Add(timeout)
	}
	return run
}
