package pipeline

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/dag"
)

// path is a run's way through its graph.
type path struct {
	plan     *Plan
	progress *dag.Progress
	// open counts each task's pods that have not ended.
	open map[string]int
	// graphDue is until when slots are kept for a graph that the engine is about to write.
	graphDue time.Time
}

// setPlan starts over on a new graph. Tasks that are ready now are expected until the given time.
func (run *run) setPlan(plan *Plan, until time.Time) {
	if plan == nil || plan == run.plan {
		return
	}
	run.plan, run.progress, run.graphDue = plan, nil, time.Time{}
	if plan.Pending {
		run.graphDue = until
	}
	if plan.Graph != nil {
		run.progress = dag.NewProgress(plan.Graph, until)
		for t := range run.tasks {
			run.advance(t, until)
		}
	}
}

// advance notes a task's pod. A failed one makes nothing ready: it is retried, or its successors are skipped.
func (run *run) advance(t *task, until time.Time) {
	if run.progress == nil {
		return
	}
	run.progress.Seen(t.place.task)
	if run.open[t.place.task] == 0 && t.pod.Spec.NodeName != "" && t.pod.Status.Phase != v1.PodFailed {
		run.progress.Ended(t.place.task, until)
	}
}

// expire stops waiting for what is overdue, and returns when to look again.
func (run *run) expire(now time.Time) time.Time {
	run.Note = ""
	if run.plan.Problem != "" && !run.plan.Pending && !run.Transient {
		run.Note = "; tasks go in order of arrival, because " + run.plan.Problem
	}
	if !now.Before(run.graphDue) {
		run.graphDue = time.Time{}
	}
	if run.progress == nil {
		return run.graphDue
	}
	return run.progress.Expire(now)
}

// Ahead implements limit.Graph.
func (run *run) Ahead(remaining int) int {
	switch {
	case !run.graphDue.IsZero():
		return engine.MaxNodes
	case run.progress == nil || run.ended != nil:
		return 0
	default:
		return run.progress.Ahead(max(remaining, 1))
	}
}

// Plan is a run's graph, ready for use.
type Plan struct {
	// Graph is nil if there is none to use, and Problem then says why.
	Graph    *dag.Graph
	Problem  string
	Pending  bool
	IsHelper func(task string) bool
	Timeout  func(task string) time.Duration
}

// NewPlan ranks an engine's graph.
func NewPlan(plan engine.Plan) *Plan {
	out := &Plan{Problem: plan.Problem, Pending: plan.Pending, IsHelper: plan.IsHelper, Timeout: plan.Timeout}
	if out.Problem == "" {
		var err error
		if out.Graph, err = dag.New(plan.Nodes); err != nil {
			out.Problem = err.Error()
		}
	}
	return out
}

var noPlan = NewPlan(engine.Plan{})
