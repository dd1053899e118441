package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// The kinds of the transient runs.
const (
	kindPod  = "pod"
	kindGang = "gang"
)

func objectKeyOf(id subject.ID) ObjectKey {
	return ObjectKey{id.Subject.Kind, id.Namespace, id.Subject.Name}
}

// run is one run that has pods, or had them and has not ended.
type run struct {
	limit.Run
	tasks sets.Set[*task]
	// busy counts the tasks that keep a run without an object going, and idleSince is when the last ended.
	busy      int
	idleSince time.Time
	// since is the arrival of the first pod.
	since limit.Arrival
	// pinned is true when since comes from the record, which knows better than the pods' present versions.
	pinned   bool
	pipeline string
	// began is true once a pod was bound, the first of those seen at beganAt, and ended is set when the run is over.
	began   bool
	beganAt time.Time
	ended   *reason.Wait

	// inactive is true while the record's spec.active is false, and lastEnd is when the last pod finished.
	inactive bool
	lastEnd  time.Time

	// live is the run's object, and tracked is true once it has had one.
	live    *Object
	tracked bool

	maxTasks, maxRuns setting[int32]
	key               setting[string]
	taskLimit         limit.Limit
	keyLimit          *keyLimit

	path
	// applied is the state that the tasks' requests were made from.
	applied runView
	// stored is the slots in the run's record.
	stored []v1alpha1.Slot
	// written is true when the record says that the run has ended.
	written bool
}

// runView is all of a run that its tasks' requests depend on.
type runView struct {
	since                    limit.Arrival
	plan                     *Plan
	keyLimit                 *keyLimit
	limited, ended, inactive bool
	overruled                [3]bool
	problem                  string
}

func (run *run) id() subject.ID { return subject.ID{Namespace: run.Namespace, Subject: run.Subject} }
func (run *run) title() string  { return run.Subject.Kind + " " + run.Subject.Name }

func (r *Registry) run(id subject.ID) *run {
	if r.runs[id] != nil {
		return r.runs[id]
	}
	created := &run{
		Run:   limit.Run{Namespace: id.Namespace, Subject: id.Subject, Transient: id.Subject.Kind == kindPod || id.Subject.Kind == kindGang},
		tasks: sets.New[*task](), path: path{plan: noPlan, open: map[string]int{}},
	}
	created.Graph, created.taskLimit.Name = created, v1alpha1.LimitReference{Kind: v1alpha1.KindMaxParallelTasks, Name: created.title()}
	r.runs[id] = created
	if r.hasObjects(id.Subject.Kind) {
		r.object(objectKeyOf(id)).runs.Insert(created)
	}
	return created
}

// count enters a task in the run's counts.
func (run *run) count(t *task, busy, open bool) {
	run.busy += one(busy) - one(t.busy)
	run.open[t.place.task] += one(open) - one(t.open)
	if run.open[t.place.task] == 0 {
		delete(run.open, t.place.task)
	}
	t.busy, t.open = busy, open
}

func one(counts bool) int {
	if counts {
		return 1
	}
	return 0
}

// track takes in what a pod says of its run.
func (r *Registry) track(t *task, now time.Time) {
	run := t.run
	busy := !t.ended() && t.Role == engine.Worker && (!t.annotations.exempt.V || t.pod.Spec.NodeName == "")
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
	if !run.began && t.pod.Spec.NodeName != "" && run.ended == nil {
		run.began = true
		r.changed(run, false)
	}
	if t.pod.Spec.NodeName != "" {
		run.beganAt = alarm.Earliest(run.beganAt, podstate.BoundAt(t.pod))
	}
	if named := t.pod.Labels[v1alpha1.LabelPipeline]; named != "" {
		run.pipeline = named
	} else if run.pipeline == "" && !t.place.nested {
		run.pipeline = t.Pipeline
	}
	if podstate.Finished(t.pod) && podstate.EndedAt(t.pod).After(run.lastEnd) {
		run.lastEnd = podstate.EndedAt(t.pod)
	}
	run.maxTasks.fromPod(t.annotations.tasks, t.arrival)
	run.maxRuns.fromPod(t.annotations.runs, t.arrival)
	run.key.fromPod(t.annotations.key, t.arrival)

	// A daemon's successors start once it runs.
	passed := t.ended() || t.role() == engine.Helper && t.pod.Status.Phase == v1.PodRunning
	if busy != t.busy && run.maxTasks.value().Set {
		r.changed(run, false)
	}
	run.count(t, busy, !passed)
	run.advance(t, now.Add(r.config.CriticalPathHold))
}

// BeganAt is when a pod's run had its first pod bound. It is zero unless the run has started and not ended.
func (r *Registry) BeganAt(uid types.UID) time.Time {
	if t := r.pods[uid]; t != nil && t.run != nil && !t.run.Transient && t.run.began && t.run.ended == nil {
		// Of a run whose pods are gone, only its arrival is stored.
		return cmp.Or(t.run.beganAt, time.Unix(t.run.since.Second, 0))
	}
	return time.Time{}
}

// reopen starts a run anew that had ended: its name is in use again, or its engine retries it.
func (run *run) reopen() {
	run.ended, run.began, run.since, run.pinned, run.written = nil, false, limit.Arrival{}, true, false
	run.beganAt = time.Time{}
}

// settle derives the run's state from its object and its tasks, and renews the tasks' requests if that changed them.
func (r *Registry) settle(run *run, now time.Time) {
	r.readObject(run, now)
	idleUntil := r.checkIdle(run, now)
	r.applyAnnotations(run)
	if run.ended != nil {
		r.Slots.Release(&run.Run, nil)
	}
	r.runAlarms.Set(run, alarm.Earliest(idleUntil, run.expire(now)))
	r.Slots.Reconsider(&run.Run)

	view := runView{
		since: run.since, plan: run.plan, keyLimit: run.keyLimit, limited: run.maxTasks.value().Set, ended: run.ended != nil, inactive: run.inactive,
		overruled: [3]bool{run.maxTasks.overruled, run.maxRuns.overruled, run.key.overruled},
	}
	if err := run.problem(limitAnnotations{}); err != nil {
		view.problem = err.Error()
	}
	if view != run.applied {
		r.changed(run, view.ended != run.applied.ended && len(run.stored) > 0)
		run.applied = view
		for _, t := range byArrival(maps.Keys(run.tasks)) {
			r.request(t, r.sharedBuckets(t))
		}
	}
	if len(run.tasks) == 0 && (run.Transient || run.ended != nil && run.written) {
		r.forget(run)
	}
}

func (r *Registry) readObject(run *run, now time.Time) {
	if !r.hasObjects(run.Subject.Kind) {
		return
	}
	live, settled := r.find(objectKeyOf(run.id()), run.Subject.UID, run.tracked && run.ended == nil)
	if live == nil && run.tracked && settled && run.ended == nil {
		run.ended = &reason.Wait{Reason: v1alpha1.ReasonDeleted, Message: run.Subject.Kind + " was deleted"}
	}
	if live == run.live {
		return
	}
	run.live = live
	if live == nil {
		return
	}
	run.tracked, run.pipeline = true, cmp.Or(run.pipeline, live.Pipeline)
	own := readAnnotations(live.Annotations)
	run.maxTasks.fromObject(own.tasks)
	run.maxRuns.fromObject(own.runs)
	run.key.fromObject(own.key)
	switch {
	case live.Parent.Name != "":
		run.ended, run.began = &reason.Wait{Reason: v1alpha1.ReasonDeleted, Message: "counted with " + live.Parent.Name}, false
	case live.Ended && live.Failed:
		run.ended = &reason.Wait{Reason: v1alpha1.ReasonFailed, Message: run.Subject.Kind + " failed or was cancelled"}
	case live.Ended:
		run.ended = &reason.Wait{Reason: v1alpha1.ReasonSucceeded, Message: run.Subject.Kind + " succeeded"}
	case run.ended != nil:
		run.reopen()
	}
	run.setPlan(live.Plan, now.Add(r.config.CriticalPathHold))
}

// checkIdle ends a run without an object that has been idle for long enough, or returns when it will have been.
func (r *Registry) checkIdle(run *run, now time.Time) time.Time {
	if run.tracked || run.Transient || run.ended != nil || run.busy > 0 {
		run.idleSince = time.Time{}
		return time.Time{}
	}
	if run.idleSince.IsZero() {
		run.idleSince = now
	}
	if until := run.idleSince.Add(r.config.RunIdle); now.Before(until) {
		return until
	}
	run.ended = &reason.Wait{Reason: v1alpha1.ReasonIdle, Message: fmt.Sprint("the run had no pod for ", r.config.RunIdle)}
	return time.Time{}
}

func (r *Registry) forget(run *run) {
	if run.keyLimit != nil {
		r.leaveKey(run)
	}
	r.runAlarms.Set(run, time.Time{})
	delete(r.runs, run.id())
	if o := r.objects[objectKeyOf(run.id())]; o != nil {
		o.runs.Delete(run)
		r.dropIfUnused(objectKeyOf(run.id()))
	}
}
