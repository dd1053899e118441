package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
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
	tasks  sets.Set[*task]
	counts counts
	// idleSince is when the last busy task ended.
	idleSince time.Time
	// since is the arrival of the first pod.
	since limit.Arrival
	// pinned is true when since comes from the record, which knows better than the pods' present versions.
	pinned bool
	// named is true when pipeline comes from a pod, which can know better than the object.
	pipeline string
	named    bool
	// began is true once a pod was bound that does not clean up, the first at beganAt, and ended is set when the run is over.
	began   bool
	beganAt time.Time
	ended   *reason.Wait

	// inactive and promotion are from the record's spec, and lastEnd is when the last pod finished.
	inactive  bool
	promotion int64
	lastEnd   time.Time

	// live is the run's object, and tracked is true once it has had one.
	live    *Object
	tracked bool

	settings
	taskLimit limit.Limit
	keyLimit  *keyLimit

	reading
	contender
	path
	// warned lists the reasons of the warnings that it has had.
	warned []string
	// applied is the state that the tasks' requests were made from.
	applied runView
	// stored is the slots in the run's record.
	stored []v1alpha1.Slot
	// written is true when the record says that the run has ended.
	written bool
}

// runView is all of a run that its tasks' requests depend on.
type runView struct {
	since                                            limit.Arrival
	promotion                                        int64
	plan                                             *Plan
	keyLimit                                         *keyLimit
	cancellation                                     *v1alpha1.Cancellation
	limited, began, ended, inactive, known, stopping bool
	overruled                                        [4]bool
	pipeline, problem                                string
}

func (run *run) view() runView {
	view := runView{
		since: run.since, promotion: run.promotion, plan: run.plan, keyLimit: run.keyLimit, cancellation: run.cancellation, pipeline: run.pipeline,
		limited: run.maxTasks.value().Set, began: run.began, ended: run.ended != nil, inactive: run.inactive, known: run.known, stopping: run.stopping(),
		overruled: [4]bool{run.maxTasks.overruled, run.maxRuns.overruled, run.key.overruled, run.policy.overruled},
	}
	if err := run.problem(limitAnnotations{}, run.hasPipeline()); err != nil {
		view.problem = err.Error()
	}
	return view
}

// hasPipeline is false for a run of an inline pipeline that is known only by the run's own name.
func (run *run) hasPipeline() bool {
	return run.pipeline != "" && (run.named || run.pipeline != run.Subject.Name || run.live != nil && !run.live.Inline)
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

// reopen starts a run anew that had ended: its name is in use again, or its engine retries it.
func (run *run) reopen() {
	run.ended, run.began, run.since, run.pinned, run.written = nil, false, limit.Arrival{}, true, false
	run.beganAt, run.contender = time.Time{}, contender{cannotCancel: run.cannotCancel}
}

// settle derives the run's state from its object and its tasks, and renews the tasks' requests if that changed them.
func (r *Registry) settle(run *run, now time.Time) {
	r.readObject(run)
	idleUntil := r.checkIdle(run, now)
	r.applyAnnotations(run)
	r.Slots.SetEnded(&run.Run, run.ended != nil)
	r.runAlarms.Set(run, alarm.Earliest(idleUntil, run.expire(now)))
	r.Slots.Reconsider(&run.Run)

	if view, old := run.view(), run.applied; view != old {
		// Its arrival is its place in a line, and decides which run is newer.
		r.changed(run, view.ended != old.ended && len(run.stored) > 0 || view.keyLimit != old.keyLimit && view.keyLimit != nil)
		run.applied = view
		for _, t := range byArrival(maps.Keys(run.tasks)) {
			r.request(t, r.sharedBuckets(t))
		}
	}
	r.considerJoining(run)
	r.warn(run)
	if len(run.tasks) == 0 && (run.Transient || run.ended != nil && run.written) {
		r.forget(run)
	}
}

func (r *Registry) readObject(run *run) {
	if !r.hasObjects(run.Subject.Kind) {
		run.known = true
		return
	}
	live, settled := r.find(objectKeyOf(run.id()), run.Subject.UID, run.tracked && run.ended == nil)
	if live == nil && run.tracked && settled && run.ended == nil {
		run.fail(v1alpha1.ReasonDeleted, " was deleted")
	}
	changed := live != run.live
	if run.live = live; changed && live != nil {
		run.follow(live)
	}
	r.askForDetails(run)
	run.known = run.ended != nil || live == nil && settled || live != nil && run.version != "" && !live.Provisional
}

// follow takes a new version of the run's object.
func (run *run) follow(live *Object) {
	if run.tracked = true; !run.named {
		run.pipeline = cmp.Or(live.Pipeline, run.pipeline)
	}
	run.fromObject(readAnnotations(live.Annotations))
	switch {
	case live.Parent.Name != "":
		run.ended, run.began = &reason.Wait{Reason: v1alpha1.ReasonDeleted, Message: "counted with " + live.Parent.Name}, false
	case live.Ended && live.Failed:
		run.fail(v1alpha1.ReasonFailed, " failed or was cancelled")
	case live.Ended:
		run.ended = &reason.Wait{Reason: v1alpha1.ReasonSucceeded, Message: run.Subject.Kind + " succeeded"}
	case run.ended != nil:
		run.reopen()
	}
}

// fail ends a run that has not succeeded. If a policy cancelled it, that is the cause.
func (run *run) fail(why, what string) {
	run.ended = &reason.Wait{Reason: why, Message: run.Subject.Kind + what}
	if c := run.cancellation; c != nil {
		run.ended = &reason.Wait{Reason: c.Reason, Message: c.Message}
	}
}

// checkIdle ends a run without an object that has been idle for long enough, or returns when it will have been.
func (r *Registry) checkIdle(run *run, now time.Time) time.Time {
	if run.tracked || run.Transient || run.ended != nil || run.counts.busy > 0 {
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
	r.unread.Delete(run)
	r.joining.Delete(run)
	delete(r.runs, run.id())
	if o := r.objects[objectKeyOf(run.id())]; o != nil {
		o.runs.Delete(run)
		r.dropIfUnused(objectKeyOf(run.id()))
	}
}
