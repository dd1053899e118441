package pipeline

import (
	"cmp"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// counts are those of a run's tasks, or what one task adds to them.
type counts struct {
	// busy counts those that keep a run without an object going, and open those whose successors must wait.
	busy, open int
	// unended counts all that have not ended, and onNodes the bound ones among them.
	unended, onNodes int
}

// count replaces what a task adds to its run's counts.
func (run *run) count(t *task, c counts) {
	sum, old := &run.counts, t.counts
	sum.busy, sum.unended, sum.onNodes = sum.busy+c.busy-old.busy, sum.unended+c.unended-old.unended, sum.onNodes+c.onNodes-old.onNodes
	if run.open[t.place.task] += c.open - old.open; run.open[t.place.task] == 0 {
		delete(run.open, t.place.task)
	}
	t.counts = c
}

func one(counts bool) int {
	if counts {
		return 1
	}
	return 0
}

// track takes in what a pod says of its run.
func (r *Registry) track(t *task, now time.Time) {
	run, bound := t.run, t.pod.Spec.NodeName != ""
	busy := !t.ended() && t.Role == engine.Worker && (!t.annotations.exempt.V || !bound)
	if busy && run.ended != nil && !run.tracked {
		run.reopen()
	}
	if first := run.since == (limit.Arrival{}); first || !run.pinned && t.arrival.Compare(run.since) < 0 {
		run.since = t.arrival
		r.changed(run, first && podstate.Waiting(t.pod) && (t.annotations.any() || len(r.shared) > 0))
	}
	if !run.began && podstate.Told(t.pod).Reason != "" {
		r.changed(run, false)
	}
	if bound && !t.cleanup() {
		if !run.began && (run.ended == nil || !t.ended()) {
			run.began = true
			r.changed(run, false)
		}
		run.beganAt = alarm.Earliest(run.beganAt, podstate.BoundAt(t.pod))
	}
	if podstate.Finished(t.pod) && podstate.EndedAt(t.pod).After(run.lastEnd) {
		run.lastEnd = podstate.EndedAt(t.pod)
	}
	run.takePipeline(t)
	run.fromPod(t.annotations, t.arrival)

	// A daemon's successors start once it runs.
	passed := t.ended() || t.role() == engine.Helper && t.pod.Status.Phase == v1.PodRunning
	if one(busy) != t.counts.busy && run.maxTasks.value().Set {
		r.changed(run, false)
	}
	run.count(t, counts{busy: one(busy), open: one(!passed), unended: one(!t.ended()), onNodes: one(bound && !t.ended())})
	run.advance(t, now.Add(r.config.CriticalPathHold))
}

func (run *run) takePipeline(t *task) {
	switch labelled := t.pod.Labels[v1alpha1.LabelPipeline]; {
	case labelled != "":
		run.pipeline, run.named = labelled, true
	case run.named || t.place.nested || t.Pipeline == "":
	case t.PipelineLabel == "":
		run.pipeline, run.named = t.Pipeline, true
	default:
		run.pipeline = cmp.Or(run.pipeline, t.Pipeline)
	}
}

// BeganAt is when a pod's run had its first pod bound. It is zero unless the run has started and not ended.
func (r *Registry) BeganAt(uid types.UID) time.Time {
	if t := r.pods[uid]; t != nil && t.run != nil && !t.run.Transient && t.run.began && t.run.ended == nil {
		// Of a run whose pods are gone, only its arrival is stored.
		return cmp.Or(t.run.beganAt, time.Unix(t.run.since.Second, 0))
	}
	return time.Time{}
}
