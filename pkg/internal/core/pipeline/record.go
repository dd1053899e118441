package pipeline

import (
	"iter"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Restore takes up a run that an earlier process stored. The limit objects must be known. The pods may be
// only if the record is finished.
func (r *Registry) Restore(record *v1alpha1.RunRecord, now time.Time) {
	stored := record.Status.Run
	if stored == nil {
		return
	}
	run := r.run(subject.Of(record))
	run.pipeline, run.tracked, run.stored, run.pinned = stored.Pipeline, stored.HasObject, stored.Slots, true
	run.began, run.inactive, run.named = stored.Began, !record.IsActive(), stored.Pipeline != "" && stored.Pipeline != run.Subject.Name
	run.joined, run.cancellation, run.promotion = stored.Joined, stored.Cancellation, record.Spec.Promotion
	if meta.IsStatusConditionTrue(record.Status.Conditions, v1alpha1.ConditionPolicyIgnored) {
		run.warned = []string{v1alpha1.ReasonPolicyIgnored}
	}
	if at := record.Status.QueueTimestamp; at != nil {
		run.since = limit.Arrival{Second: at.Unix(), Version: stored.Arrival}
	}
	if record.Status.Phase == v1alpha1.PhaseFinished {
		run.ended = &reason.Wait{Reason: record.Status.Reason, Message: record.Status.Message}
	}
	run.fromRecord(stored)
	// The object and the pods are newer than the record, also if they came first.
	run.live = nil
	r.settle(run, now)
	// A slot is stored before the first binding, and began only after it. The pods of a run that has ended no longer tell.
	run.began = run.began || run.ended != nil && len(stored.Slots) > 0
	for _, t := range byArrival(maps.Keys(run.tasks)) {
		r.sync(t, now)
	}
	r.storedCancellation(run, stored.Cancellation)
	// The pods of a run that has ended take its slots again, if they have yet to stop.
	if run.ended != nil {
		return
	}
	for _, slot := range stored.Slots {
		if l := r.limitByID(slot.Limit); l != nil {
			r.Slots.Restore(&run.Run, limit.BucketKey{Limit: l, Group: slot.Key})
		}
	}
}

func (r *Registry) limitByID(id string) *limit.Limit {
	if k := r.keys[id]; k != nil {
		return &k.Limit
	}
	if key, ok := SharedKey(id); ok && r.shared[key] != nil && r.shared[key].ID == id {
		return &r.shared[key].Limit
	}
	return nil
}

// slots leaves out a grant that no pod has used yet: restored after a crash, it would be kept though no node fits.
func (run *run) slots() (slots []v1alpha1.Slot) {
	if !run.Holds() {
		return nil
	}
	for _, bucket := range run.Slots() {
		slots = append(slots, v1alpha1.Slot{Limit: bucket.Limit.ID, Key: bucket.Group})
	}
	return slots
}

// Describe fills in the status of a run's record, and reports whether the run is known.
func (r *Registry) Describe(id subject.ID, status *v1alpha1.RunRecordStatus, now time.Time) bool {
	run := r.runs[id]
	status.QueuePosition, status.Priority = 0, 0
	if run == nil {
		if status.Run != nil {
			status.Run.Slots = nil
		}
		if status.Phase != v1alpha1.PhaseFinished {
			reason.Finish(status, v1alpha1.ReasonDeleted, id.Subject.Kind+" is gone", now)
		}
		return false
	}
	status.QueueTimestamp = &metav1.MicroTime{Time: time.Unix(run.since.Second, 0)}
	status.Run = &v1alpha1.RunStatus{
		Pipeline: run.pipeline, HasObject: run.tracked, Began: run.began, Arrival: run.since.Version, Slots: run.slots(), ConcurrencyKey: run.key.value().V,
		ConcurrencyPolicy: run.policy.value().V, Cancellation: run.cancellation.DeepCopy(),
		Joined: run.joinedForGood(),
	}
	if value := run.mostRuns(); value.Set {
		status.Run.MaxConcurrentRuns = &value.V
	}
	if value := run.maxTasks.value(); value.Set {
		status.Run.MaxParallelTasks, status.Run.TasksInUse, status.Run.TasksWaiting = &value.V, int32(run.taskLimit.InUse()), int32(run.Waiting())
	}
	if run.ended != nil {
		reason.Finish(status, run.ended.Reason, run.ended.Message, now)
		return run.recorded()
	}
	phase, order := v1alpha1.PhaseWaiting, reason.Wait{Reason: v1alpha1.ReasonLongestPath, Message: "tasks go by longest remaining path"}
	if run.began {
		phase = v1alpha1.PhaseRunning
	}
	if run.plan.Graph == nil {
		order = reason.Waitf(v1alpha1.ReasonArrivalOrder, "tasks go in order of arrival, because %s", run.plan.Problem)
	}
	switch position, priority := run.Position(); {
	case run.cancellation != nil:
		reason.Report(status, phase, reason.Wait{Reason: run.cancellation.Reason, Message: run.cancellation.Message})
	case run.inactive:
		reason.Report(status, v1alpha1.PhaseParked, run.whyParked())
	default:
		status.QueuePosition, status.Priority = int32(position), priority
		reason.Report(status, phase, r.why(run))
	}
	if ignored := run.ignoredPolicy(); ignored.Reason != "" {
		reason.SetCondition(status, v1alpha1.ConditionPolicyIgnored, true, ignored, now)
	} else if run.known {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionPolicyIgnored)
	}
	reason.SetCondition(status, v1alpha1.ConditionCriticalPath, run.plan.Graph != nil, order, now)
	return run.recorded()
}

// TransientStatus is what the record of a pod or gang that is in no run would say of its annotations, if it had one. The
// pods are unfinished, and oldest first. It is nil if they have no limit.
func TransientStatus(pods []*v1.Pod) *v1alpha1.RunStatus {
	var s settings
	status := &v1alpha1.RunStatus{}
	for i, pod := range pods {
		s.fromPod(readAnnotations(pod.Annotations), limit.Arrival{Version: int64(i + 1)})
		if status.Pipeline = pod.Labels[v1alpha1.LabelPipeline]; pod.Spec.NodeName == "" {
			status.TasksWaiting++
		} else {
			status.Began, status.TasksInUse = true, status.TasksInUse+1
		}
	}
	if value := s.mostRuns(); value.Set {
		status.MaxConcurrentRuns = &value.V
	}
	if value := s.maxTasks.value(); value.Set {
		status.MaxParallelTasks = &value.V
	}
	if status.ConcurrencyKey = s.key.value().V; status.MaxConcurrentRuns == nil && status.MaxParallelTasks == nil && status.ConcurrencyKey == "" {
		return nil
	}
	return status
}

// recorded is false for a run that a pod was only thought to be in, until its object showed that it is nested.
func (run *run) recorded() bool {
	for t := range run.tasks {
		if t.place.settled || podstate.Finished(t.pod) || len(run.Slots()) > 0 {
			return true
		}
	}
	return len(run.tasks) == 0 && run.began
}

// why is what the run's foremost waiting pod waits for.
func (r *Registry) why(run *run) reason.Wait {
	wait := run.Why()
	if wait.Reason != "" {
		return wait
	}
	var first *task
	for t := range run.tasks {
		own := r.Slots.Why(t.pod.UID)
		if own.Reason == "" && !run.began && podstate.Waiting(t.pod) {
			own = podstate.Told(t.pod)
		}
		if own.Reason != "" && (first == nil || t.compare(first) < 0) {
			first, wait = t, own
		}
	}
	return wait.Parsed()
}

// Stored says that a status from Describe is what the record holds now, or that there is to be no record.
func (r *Registry) Stored(id subject.ID, status *v1alpha1.RunRecordStatus, now time.Time) {
	run := r.runs[id]
	if run == nil || status.Run == nil {
		return
	}
	run.stored, run.written = status.Run.Slots, status.Phase == v1alpha1.PhaseFinished
	r.storedCancellation(run, status.Run.Cancellation)
	if len(run.tasks) == 0 {
		r.settle(run, now)
	}
}

// Unstored reports whether a pod's run holds a slot that its record lacks, and that a crash would so lose.
func (r *Registry) Unstored(uid types.UID) bool {
	t := r.pods[uid]
	return t != nil && t.run != nil && !t.run.Transient &&
		slices.ContainsFunc(t.run.slots(), func(slot v1alpha1.Slot) bool { return !slices.Contains(t.run.stored, slot) })
}

// SetRecord takes a record's spec. A parked run keeps its run slots, and starts no further pod.
func (r *Registry) SetRecord(record *v1alpha1.RunRecord, now time.Time) {
	run := r.runs[subject.Of(record)]
	if run == nil || run.inactive != record.IsActive() && run.promotion == record.Spec.Promotion {
		return
	}
	// Room that is held for a gang may no longer keep its pods out.
	if record.Spec.Promotion > run.promotion {
		for _, t := range byArrival(maps.Keys(run.tasks)) {
			if podstate.Waiting(t.pod) {
				r.effects.Activate = append(r.effects.Activate, t.pod)
			}
		}
	}
	run.inactive, run.promotion = !record.IsActive(), record.Spec.Promotion
	r.settle(run, now)
}

// Promotion is that of a pod's run, or 0.
func (r *Registry) Promotion(uid types.UID) int64 {
	if t := r.pods[uid]; t != nil && t.run != nil {
		return t.run.promotion
	}
	return 0
}

func (run *run) whyParked() reason.Wait {
	return reason.Waitf(v1alpha1.ReasonDeactivated, "%s is parked; set spec.active to true in its RunRecord to resume it", run.title())
}

// ChargeOf says which run a pod's usage is charged to. inRun is true, and the charge empty, while that is unsettled.
func (r *Registry) ChargeOf(uid types.UID) (charge usage.Charge, inRun bool) {
	t := r.pods[uid]
	if t == nil || t.run == nil || t.run.Transient {
		return charge, false
	}
	if t.place.settled || podstate.Finished(t.pod) {
		charge = usage.Charge{Payer: t.run.id(), Task: t.place.task, Guessed: r.hasObjects(t.kind) && t.run.live == nil}
	}
	return charge, true
}

// PresumeEnded ends a run without an object that has no pod left to finish and no unfinished record. Until its finished
// one is read, it would otherwise keep its limits in force and its place in line.
func (r *Registry) PresumeEnded(id subject.ID, now time.Time) {
	if run := r.runs[id]; run.counts.unended == 0 && !run.tracked && run.ended == nil {
		run.ended = &reason.Wait{Reason: v1alpha1.ReasonIdle, Message: "the run's pods have ended"}
		r.settle(run, now)
	}
}

// Runs lists those that may have a record, by name.
func (r *Registry) Runs() (ids []subject.ID) {
	for _, run := range slices.SortedFunc(maps.Values(r.runs), func(a, b *run) int { return a.Compare(&b.Run) }) {
		if !run.Transient {
			ids = append(ids, run.id())
		}
	}
	return ids
}

// Has reports whether a run is known, and whether any of its tasks has yet to end.
func (r *Registry) Has(id subject.ID) (known, unfinished bool) {
	run := r.runs[id]
	return run != nil, run != nil && run.counts.unended > 0
}

// PodsUnder lists the pods whose run depends on an object.
func (r *Registry) PodsUnder(key ObjectKey) iter.Seq[types.UID] {
	return func(yield func(types.UID) bool) {
		if o := r.objects[key]; o != nil {
			for t := range o.tasks {
				if !yield(t.pod.UID) {
					return
				}
			}
		}
	}
}

// LastEnd is when the last of a run's pods finished, or zero.
func (r *Registry) LastEnd(id subject.ID) time.Time {
	if run := r.runs[id]; run != nil {
		return run.lastEnd
	}
	return time.Time{}
}
