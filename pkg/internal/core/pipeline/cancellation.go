package pipeline

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

func (r *Registry) cancel(run *run, why, message string, now time.Time) {
	run.cancellation, run.cancellationStored = &v1alpha1.Cancellation{Reason: why, Message: message, Graceful: run.began || run.Holds()}, false
	r.changed(run, true)
	r.settle(run, now)
}

// storedCancellation takes what the run's record holds. Only then may the run's object be changed.
func (r *Registry) storedCancellation(run *run, stored *v1alpha1.Cancellation) {
	if run.cancellation != nil && !run.cancellationStored && ptr.Equal(run.cancellation, stored) {
		run.cancellationStored = true
		r.release(run)
		if run.ended == nil {
			r.effects.Cancel = append(r.effects.Cancel, run.id())
		}
	}
}

// Cancellation is the stored decision to cancel a run, or nil if none is left to carry out.
func (r *Registry) Cancellation(id subject.ID) *v1alpha1.Cancellation {
	if run := r.runs[id]; run != nil && run.cancellationStored && run.ended == nil {
		return run.cancellation
	}
	return nil
}

// CancelRefused withdraws a decision that the API server will not carry out. The run keeps its place.
func (r *Registry) CancelRefused(id subject.ID, cause string, now time.Time) {
	if r.Cancellation(id) != nil {
		run := r.runs[id]
		run.cancellation, run.cancellationStored, run.cannotCancel, run.joined, run.refused = nil, false, cause, true, true
		r.changed(run, true)
		r.settle(run, now)
	}
}

// joinedForGood reports whether all that the run's joining decided is stored.
func (run *run) joinedForGood() bool {
	run.affected = slices.DeleteFunc(run.affected, settled)
	return run.joined && run.ended == nil && len(run.affected) == 0
}

// settled is false while a decision about the run is open, or not stored.
func settled(run *run) bool {
	return run.ended != nil || run.supersededBy == nil && (run.cancellation == nil || run.cancellationStored)
}

// release lets the joining of the run that affected this one be stored.
func (r *Registry) release(run *run) {
	if run.joiner != nil && settled(run) {
		r.changed(run.joiner, false)
		run.joiner = nil
	}
}
