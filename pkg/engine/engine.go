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
	// Plan reads a run's graph. It is called once for each PlanVersion.
	Plan(*unstructured.Unstructured) Plan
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
	// Name is the pod's node in the graph. Many pods may share one.
	Name string
	Role Role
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
	Pipeline   string
	// Ended is true when the run has finished or was cancelled, and Failed if it did not succeed.
	Ended, Failed bool
	// Deadline, if not zero, is when the engine gives the run up.
	Deadline time.Time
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
)
