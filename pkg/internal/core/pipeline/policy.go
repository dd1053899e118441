package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// contender is a run's part in the concurrency policies.
type contender struct {
	// joined is true once the run's policy has been applied. After a restart the runs join again, in the order of their
	// arrival, which repeats any decision that was lost.
	joined bool
	// outdatedBy is the run that supersedes it if the slot that it was just granted does not start it.
	outdatedBy *run
	// cancellation is the decision to cancel it, and cancellationStored is true once its record has that.
	cancellation       *v1alpha1.Cancellation
	cancellationStored bool
	// cannotCancel, if not empty, says why the scheduler cannot cancel it.
	cannotCancel string
}

// effectivePolicy is the policy that is applied when the run joins. ignored, if not empty, says why that is Queue.
func (run *run) effectivePolicy() (policy v1alpha1.ConcurrencyPolicy, ignored string) {
	policy = run.policy.value().Or(v1alpha1.PolicyQueue)
	switch {
	case policy == v1alpha1.PolicyQueue:
		return policy, ""
	case run.live == nil:
		ignored = noObject
	case !run.policy.overruled:
		ignored = "it is only on pods; put it on the " + run.Subject.Kind
	case unexpanded(run.key.value().V):
		ignored = "its key is not expanded"
	case run.cannotCancel != "":
		ignored = run.cannotCancel
	default:
		return policy, ""
	}
	return v1alpha1.PolicyQueue, actsAsQueue(policy, ignored)
}

func actsAsQueue(policy v1alpha1.ConcurrencyPolicy, cause string) string {
	return fmt.Sprintf("%s %s acts as Queue, because %s", v1alpha1.AnnotationConcurrencyPolicy, policy, cause)
}

// yields reports whether another run may cancel this one.
func (run *run) yields() bool {
	policy := run.policy.value().V
	return run.live != nil && run.policy.overruled && (policy == v1alpha1.PolicyKeepLatest || policy == v1alpha1.PolicyCancelRunning)
}

// stopping reports whether the run is to start nothing more but its clean-up.
func (run *run) stopping() bool {
	return run.cancellation != nil || run.live != nil && run.live.Stopping
}

// inLine reports whether the run holds its run slot or wants one.
func (run *run) inLine() bool {
	if run.keyLimit == nil || run.ended != nil || run.stopping() || !run.known || run.applied.problem != "" {
		return false
	}
	if run.Holds() {
		return true
	}
	for t := range run.tasks {
		if podstate.Waiting(t.pod) && !t.cleanup() && !t.annotations.exempt.V && run.problemFor(t) == nil {
			return true
		}
	}
	return false
}

func (r *Registry) considerJoining(run *run) {
	if run.joined || run.keyLimit == nil || run.keyLimit.maximum() == 0 {
		return
	}
	if policy, _ := run.effectivePolicy(); policy != v1alpha1.PolicyQueue && run.inLine() {
		r.joining.Insert(run)
	}
}

func (run *run) compareArrival(other *run) int {
	return cmp.Or(run.since.Compare(other.since), run.Compare(&other.Run))
}

// compareAge is negative for the older run. One without an object is as old as its first pod.
func (run *run) compareAge(other *run) int {
	return cmp.Or(cmp.Compare(run.created(), other.created()), run.compareArrival(other))
}

func (run *run) created() int64 {
	if run.live != nil {
		return run.live.Created
	}
	return run.since.Second
}

// applyPolicies has the new runs join their lines, one by one. It is called once the free slots are granted, and
// reports whether any run has joined.
func (r *Registry) applyPolicies(now time.Time) bool {
	if len(r.joining) == 0 {
		return false
	}
	for _, newcomer := range slices.SortedFunc(maps.Keys(r.joining), (*run).compareArrival) {
		r.joining.Delete(newcomer)
		if newcomer.joined || !newcomer.inLine() || newcomer.keyLimit.maximum() == 0 {
			continue
		}
		switch policy, _ := newcomer.effectivePolicy(); policy {
		case v1alpha1.PolicyKeepLatest:
			r.keepLatest(newcomer, now)
		case v1alpha1.PolicyCancelRunning:
			r.cancelRunning(newcomer, now)
		case v1alpha1.PolicySkipNew:
			r.skipNew(newcomer, now)
		default:
			continue
		}
		newcomer.joined = true
	}
	return true
}

// lineAt lists, oldest first, the runs that were in the line when a newcomer joined it, with the newcomer.
func lineAt(newcomer *run) []*run {
	var line []*run
	for other := range newcomer.keyLimit.runs {
		if (other.joined || other.compareArrival(newcomer) <= 0) && other.inLine() {
			line = append(line, other)
		}
	}
	slices.SortFunc(line, (*run).compareAge)
	return line
}

// keepLatest counts the newcomer as waiting even if it was just granted a slot: a run that found no node has passed that
// on, and must not deploy after it.
func (r *Registry) keepLatest(newcomer *run, now time.Time) {
	if newcomer.Holds() {
		return
	}
	var newest *run
	for _, other := range slices.Backward(slices.DeleteFunc(lineAt(newcomer), (*run).Holds)) {
		switch granted := other != newcomer && len(other.Slots()) > 0; {
		case newest == nil && !granted:
			newest = other
		case newest == nil || !other.yields():
		case granted:
			other.outdatedBy = newest
		default:
			r.supersede(other, newest, now)
		}
	}
}

// followSlots is called when a run has taken or given back its slots.
func (r *Registry) followSlots(run *run, now time.Time) {
	newer := run.outdatedBy
	if newer == nil || len(run.Slots()) > 0 && !run.Holds() {
		return
	}
	if run.outdatedBy = nil; !run.Holds() && run.inLine() && run.yields() && newer.inLine() && run.keyLimit.maximum() > 0 {
		r.supersede(run, newer, now)
	}
}

func (r *Registry) cancelRunning(newcomer *run, now time.Time) {
	line := lineAt(newcomer)
	for _, other := range line[:max(0, len(line)-newcomer.keyLimit.maximum())] {
		if other.yields() {
			r.supersede(other, line[len(line)-1], now)
		}
	}
}

// skipNew counts a slot as taken that an earlier run could take at once, if only it had a node.
func (r *Registry) skipNew(newcomer *run, now time.Time) {
	var ahead []*run
	for other := range newcomer.keyLimit.runs {
		paused := other.inactive || other.maxTasks.value().Or(1) == 0
		if other != newcomer && (other.Holds() || len(other.Slots()) > 0 && !r.joining.Has(other) ||
			!paused && other.compareArrival(newcomer) < 0 && other.inLine()) {
			ahead = append(ahead, other)
		}
	}
	if newcomer.Holds() || len(ahead) < newcomer.keyLimit.maximum() {
		r.changed(newcomer, true)
		return
	}
	first := slices.MinFunc(ahead, func(a, b *run) int { return cmp.Or(len(b.Slots())-len(a.Slots()), a.compareArrival(b)) })
	r.cancel(newcomer, v1alpha1.ReasonSkipped, fmt.Sprintf("skipped, because %s was ahead and no slot was free", first.title()), now)
}

func (r *Registry) supersede(run, newer *run, now time.Time) {
	r.cancel(run, v1alpha1.ReasonSuperseded, "superseded by "+newer.title(), now)
}

func (r *Registry) cancel(run *run, why, message string, now time.Time) {
	run.cancellation, run.cancellationStored = &v1alpha1.Cancellation{Reason: why, Message: message, Graceful: run.Holds()}, false
	r.changed(run, true)
	r.settle(run, now)
}

// storedCancellation takes what the run's record holds. Only then may the run's object be changed.
func (r *Registry) storedCancellation(run *run, stored *v1alpha1.Cancellation) {
	if run.cancellation != nil && !run.cancellationStored && ptr.Equal(run.cancellation, stored) {
		run.cancellationStored = true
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
		run.cancellation, run.cancellationStored, run.cannotCancel, run.joined = nil, false, cause, true
		r.changed(run, true)
		r.settle(run, now)
	}
}
