package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// contender is a run's part in the concurrency policies.
type contender struct {
	// joined is true once the run's policy has been applied, and affected lists the runs that this did something to. It is
	// stored only after their decisions, so after a crash the run joins again and repeats any that was lost.
	joined   bool
	affected []*run
	// joiner is the run whose joining last affected this one.
	joiner *run
	// supersededBy is the run that supersedes it if the slot that it was just granted does not start it.
	supersededBy *run
	// awaitedBy lists the older runs that join only once that slot has started it, or is given back.
	awaitedBy []*run
	// cancellation is the decision to cancel it, and cancellationStored is true once its record has that.
	cancellation       *v1alpha1.Cancellation
	cancellationStored bool
	// cannotCancel, if not empty, says why the scheduler cannot cancel it.
	cannotCancel string
	// refused is true once the API server has refused that, so that each newcomer does not try again.
	refused bool
}

// effectivePolicy is the policy that is applied when the run joins. ignored, if not empty, says why that is Queue.
func (run *run) effectivePolicy() (policy v1alpha1.ConcurrencyPolicy, ignored string) {
	policy = run.policy.value().V
	switch {
	case !cancels(policy):
		return v1alpha1.PolicyQueue, ""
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

func cancels(policy v1alpha1.ConcurrencyPolicy) bool {
	return policy != "" && policy != v1alpha1.PolicyQueue
}

func actsAsQueue(policy v1alpha1.ConcurrencyPolicy, cause string) string {
	return fmt.Sprintf("%s %s acts as Queue, because %s", v1alpha1.AnnotationConcurrencyPolicy, policy, cause)
}

// yields reports whether another run may cancel this one.
func (run *run) yields() bool {
	policy := run.policy.value().V
	return run.live != nil && run.policy.overruled && !run.refused && (policy == v1alpha1.PolicyKeepLatest || policy == v1alpha1.PolicyCancelRunning)
}

// yieldsTo reports whether a newcomer's policy may cancel this run. One that joins late, or again after a crash, has no say
// over the runs that are newer.
func (run *run) yieldsTo(newcomer *run) bool { return run.yields() && run.compareAge(newcomer) <= 0 }

// stopping reports whether the run is to start nothing more but its clean-up.
func (run *run) stopping() bool {
	return run.cancellation != nil || run.live != nil && run.live.Stopping
}

// inLine reports whether the run holds its run slot or wants one. One that has joined stays while it has no pod, as
// before a retry: it would otherwise come back, and start before the run that was to supersede it.
func (run *run) inLine() bool {
	return run.keyLimit != nil && run.ended == nil && !run.stopping() && run.known && run.applied.problem == "" &&
		(run.joined || run.holdsKey() || run.hasWaitingTask())
}

func (run *run) hasWaitingTask() bool {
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
// reports whether there were any.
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
			waiting := slices.DeleteFunc(lineAt(newcomer), (*run).holdsKey)
			if newer := newcomer.awaitedNewer(waiting); newer != nil {
				newer.awaitedBy = append(newer.awaitedBy, newcomer)
				continue
			}
			r.keepLatest(newcomer, waiting, now)
		case v1alpha1.PolicyCancelRunning:
			r.cancelRunning(newcomer, now)
		case v1alpha1.PolicySkipNew:
			r.skipNew(newcomer, now)
		default:
			continue
		}
		newcomer.joined = true
		r.changed(newcomer, true)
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
// on, and must not deploy after it. waiting is the line, oldest first, without the runs that hold the key.
func (r *Registry) keepLatest(newcomer *run, waiting []*run, now time.Time) {
	if newcomer.holdsKey() {
		return
	}
	var newest *run
	for _, other := range slices.Backward(waiting) {
		granted := other != newcomer && other.grantedKey()
		if newest == nil && !granted {
			newest = other
		} else if newest != nil && other.yieldsTo(newcomer) {
			other.joiner, newcomer.affected = newcomer, append(newcomer.affected, other)
			if granted {
				other.supersededBy = newest
			} else {
				r.supersede(other, newest, now)
			}
		}
	}
}

// awaitedNewer is a newer run whose slot may yet not start it, if it depends on that whether this one is the newest to wait.
func (run *run) awaitedNewer(waiting []*run) (newer *run) {
	for _, other := range waiting {
		switch {
		case run.holdsKey() || other.compareAge(run) <= 0:
		case other.grantedKey():
			newer = other
		default:
			return nil
		}
	}
	return newer
}

// resumeJoining has the runs that await one try again.
func (r *Registry) resumeJoining(awaited *run) {
	for _, older := range awaited.awaitedBy {
		r.considerJoining(older)
	}
	awaited.awaitedBy = nil
}

// followSlots is called when a run has taken or given back its slots.
func (r *Registry) followSlots(run *run, now time.Time) {
	r.resumeJoining(run)
	newer := run.supersededBy
	if newer == nil || run.grantedKey() && !run.holdsKey() {
		return
	}
	if run.supersededBy = nil; !run.holdsKey() && run.inLine() && run.yields() && newer.inLine() && run.keyLimit.maximum() > 0 {
		r.supersede(run, newer, now)
	}
	r.release(run)
}

func (r *Registry) cancelRunning(newcomer *run, now time.Time) {
	line := lineAt(newcomer)
	for _, other := range line[:max(0, len(line)-newcomer.keyLimit.maximum())] {
		if other.yieldsTo(newcomer) {
			other.joiner, newcomer.affected = newcomer, append(newcomer.affected, other)
			r.supersede(other, line[len(line)-1], now)
		}
	}
}

// skipNew counts a slot as taken that an earlier run of this policy could take at once, if only it had a node, so that a
// burst adds no more runs than there are slots.
func (r *Registry) skipNew(newcomer *run, now time.Time) {
	var ahead []*run
	for other := range newcomer.keyLimit.runs {
		claims := other.policy.value().V == v1alpha1.PolicySkipNew && !other.inactive && other.maxTasks.value().Or(1) > 0
		if other != newcomer && (other.holdsKey() || other.grantedKey() && !r.joining.Has(other) ||
			claims && other.compareArrival(newcomer) < 0 && other.inLine() && other.hasWaitingTask()) {
			ahead = append(ahead, other)
		}
	}
	if newcomer.began || newcomer.holdsKey() || len(ahead) < newcomer.keyLimit.maximum() {
		return
	}
	first := slices.MinFunc(ahead, func(a, b *run) int { return cmp.Or(one(b.grantedKey())-one(a.grantedKey()), a.compareArrival(b)) })
	r.cancel(newcomer, v1alpha1.ReasonSkipped, fmt.Sprintf("skipped, because %s was ahead and no slot was free", first.title()), now)
}

func (r *Registry) supersede(run, newer *run, now time.Time) {
	r.cancel(run, v1alpha1.ReasonSuperseded, "superseded by "+newer.title(), now)
}
