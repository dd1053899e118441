package pipeline

import (
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// deadline is when the engine gives the task up, or zero.
func (t *task) deadline() time.Time {
	var first time.Time
	after := func(timeout time.Duration) {
		if timeout > 0 {
			first = alarm.Earliest(first, t.pod.CreationTimestamp.Add(timeout))
		}
	}
	after(t.Timeout)
	if t.run == nil || t.run.live == nil {
		return first
	}
	if t.run.plan.Timeout != nil && !t.place.nested {
		after(t.run.plan.Timeout(t.Name))
	}
	if t.cleanup() {
		return alarm.Earliest(first, t.run.live.CleanupDeadline)
	}
	return alarm.Earliest(first, t.run.live.Deadline, t.run.live.TasksDeadline)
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
