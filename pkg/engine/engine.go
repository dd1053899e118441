// Package engine is the interface between Muster and a pipeline engine. To add an engine, implement Adapter and pass
// it to scheduler.NewCommand.
package engine

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Adapter reads one engine's pods and runs. Its methods must be quick, must not change their arguments, and must
// bear any input.
type Adapter interface {
	// Kind is the kind of the engine's runs, as RunRecords show it.
	Kind() string
	// Task reads a pod, and reports false if it is not the engine's.
	Task(*v1.Pod) (Task, bool)
}

// RunReader is an Adapter whose runs are API objects. Without it, a run ends when it has been idle for a time.
type RunReader interface {
	Adapter
	// Resource is where the runs are. It need not be installed.
	Resource() schema.GroupVersionResource
	// Run reads a run. It is called for every change of the object.
	Run(*unstructured.Unstructured) Run
	// Plan reads a run's graph. It is called once for each PlanVersion of a run that has a pod of Muster's.
	Plan(*unstructured.Unstructured) Plan
}

// Canceller is a RunReader whose runs a concurrency policy can cancel. Without it, every policy acts as Queue.
type Canceller interface {
	RunReader
	// Cancel gives the path of the field that cancels a run, and its value. A graceful cancellation lets the run clean up.
	Cancel(graceful bool) (field []string, value string)
}

// TemplateReader is a RunReader whose runs are made from templates that do not pass their annotations on.
type TemplateReader interface {
	RunReader
	// Templates lists what a run is made from. An earlier one's annotation wins, and the run's own wins over all.
	Templates(*unstructured.Unstructured) []Template
}

// Template is an object in the run's namespace, or in none if ClusterScoped. If Name is empty it is a part of the run's
// own object, and Annotations are its annotations.
type Template struct {
	Resource      schema.GroupVersionResource
	Name          string
	ClusterScoped bool
	Annotations   map[string]string
}

// Ref names a run in a pod's namespace. UID may be empty.
type Ref struct {
	Name string
	UID  types.UID
}

// Role is what a pod is to its run.
type Role int

// The roles.
const (
	// Worker does a task, and takes slots.
	Worker Role = iota
	// Helper runs beside the tasks for as long as they need it. It waits for its run's turn, and takes no task slot.
	Helper
	// Outsider serves the engine before or after the run. No limit applies to it.
	Outsider
)

// Task is what a pod says of itself.
type Task struct {
	// Run is empty for a pod that is in no run.
	Run Ref
	// Pipeline names what the run is an instance of, if the pod knows.
	Pipeline string
	// PipelineLabel, if not empty, is the key of a label that should name the pipeline, and has the run's name instead.
	// Limit objects then see the pipeline of the run's object in it.
	PipelineLabel string
	// Name is the pod's node in the graph. Many pods may share one.
	Name string
	// Instance, if not empty, tells the pod from others of that Name, such as its matrix's or its retries.
	Instance string
	Role     Role
	// Cleanup is true for a task that runs however the others end, such as a finally task or an exit handler.
	Cleanup bool
	// Done is true when the work has ended, even if the pod has not.
	Done bool
	// Timeout, if not zero, is how long after its creation the engine gives the pod up, scheduled or not.
	Timeout time.Duration
}

// Run is what a run's object says.
type Run struct {
	// Parent is set for a nested run, and ParentTask is then its node in the parent's graph.
	Parent     Ref
	ParentTask string
	// Cleanup is true for a nested run that is a Cleanup task of its parent.
	Cleanup  bool
	Pipeline string
	// Inline is true when Pipeline is only the run's own name, which no other run shares.
	Inline bool
	// Provisional is true while the engine may have created pods, and has yet to save the run's annotations.
	Provisional bool
	// Propagates is true when the engine copies the run's labels and annotations to its pods.
	Propagates bool
	// Stopping is true when the run was told to start no more tasks but its clean-up.
	Stopping bool
	// Ended is true when the run has finished or was cancelled, and Failed if it did not succeed.
	Ended, Failed bool
	// Deadline, if not zero, is when the engine gives the run up, and TasksDeadline when it gives up all but the Cleanup
	// tasks. Only CleanupDeadline applies to those.
	Deadline, TasksDeadline, CleanupDeadline time.Time
	// PlanVersion changes whenever Plan would give another answer.
	PlanVersion string
}

// Plan is the shape of a run.
type Plan struct {
	// Nodes is the graph, or empty if there is none.
	Nodes []Node
	// Pending is true when the engine is about to write the graph.
	Pending bool
	// Problem, if not empty, says why there can be no graph.
	Problem string
	// IsHelper, if set, finds helpers whose pods do not show it.
	IsHelper func(task string) bool
	// Timeout, if set, gives the Task.Timeout that a pod does not show.
	Timeout func(task string) time.Duration
	// Pods, if set, says how many a task has, as far as the run spells out its matrix or loop. It is at most MaxNodes.
	Pods func(task string) int
}

// Node is a task of a graph.
type Node struct {
	Name string
	// After names the nodes that must end first. Repeated and unknown names are ignored.
	After []string
	// Barrier is true for a node that has no pod and takes no time. It joins m nodes to n with m + n edges.
	Barrier bool
}

// The largest graph that is ordered. A larger one goes in order of arrival.
const (
	MaxNodes = 20_000
	MaxEdges = 2_000_000
	// MaxDepth is how deep templates may call one another.
	MaxDepth = 100
)
