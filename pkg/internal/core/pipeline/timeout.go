package pipeline

import (
	"cmp"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Deadline is when its engine stops a pod of any scheduler, or zero.
func (r *Registry) Deadline(pod *v1.Pod) time.Time {
	if t := r.pods[pod.UID]; t != nil {
		return t.stopsAt()
	}
	task, kind := Identify(r.config.Engines, pod)
	var live *Object
	if o := r.objects[ObjectKey{kind, pod.Namespace, task.Run.Name}]; o != nil && o.live != nil && cmp.Or(task.Run.UID, o.live.UID) == o.live.UID {
		live = o.live
	}
	return stopsAt(pod, task.Timeout, task.Cleanup, live)
}

// Deadlines are those of a run's object, for a caller that wants to know when they change.
func (r *Registry) Deadlines(key ObjectKey) (deadlines [3]time.Time) {
	if o := r.objects[key]; o != nil && o.live != nil {
		return [...]time.Time{o.live.Deadline, o.live.TasksDeadline, o.live.CleanupDeadline}
	}
	return deadlines
}

func (t *task) stopsAt() time.Time {
	var live *Object
	if t.run != nil {
		live = t.run.live
	}
	return stopsAt(t.pod, t.Timeout, t.cleanup(), live)
}

// stopsAt takes the task's own timeout and its run's object, if it has them.
func stopsAt(pod *v1.Pod, timeout time.Duration, cleanup bool, run *Object) (own time.Time) {
	if timeout > 0 {
		own = pod.CreationTimestamp.Add(timeout)
	}
	switch {
	case run == nil:
		return own
	case cleanup:
		return alarm.Earliest(own, run.CleanupDeadline)
	default:
		return alarm.Earliest(own, run.Deadline, run.TasksDeadline)
	}
}

// deadline is when the engine gives up a task that still waits, or zero.
func (t *task) deadline() time.Time {
	if t.run == nil || t.run.plan.Timeout == nil || t.place.nested {
		return t.stopsAt()
	}
	return alarm.Earliest(t.stopsAt(), stopsAt(t.pod, t.run.plan.Timeout(t.Name), false, nil))
}

// warnAt is when a task that is still gated has used three quarters of its time, or zero.
func (t *task) warnAt() time.Time {
	deadline := t.deadline()
	if deadline.IsZero() || t.warned || !podstate.Waiting(t.pod) {
		return time.Time{}
	}
	return deadline.Add(-deadline.Sub(t.pod.CreationTimestamp.Time) / 4)
}

func (r *Registry) warnOfTimeout(t *task) {
	if r.Slots.HasSlots(t.pod.UID) || t.run != nil && t.run.whyOver(t).Reason != "" {
		return
	}
	t.warned = true
	r.effects.Warnings = append(r.effects.Warnings, Warning{Pod: t.pod, Wait: reason.Waitf(v1alpha1.ReasonTimeoutNear,
		"this task still waits for a slot and times out at %s, since waiting counts against its timeout; raise the timeout or the limit",
		t.deadline().UTC().Format(time.RFC3339))})
}
