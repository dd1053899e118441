package admission

import (
	"math"
	"time"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// Policy says who gives way to whom. It does not pick the next gang: kube-scheduler's queue does.
type Policy struct {
	// ReserveAfter is how long a gang waits before capacity is reserved for it, and ReserveFor how long that lasts.
	ReserveAfter, ReserveFor time.Duration
}

// MayUse reports whether a pod with the given place may take reserved capacity. underWay is true if its gang or run has
// started. A reservation against starvation yields to older pods, and to what running work needs in order to end.
func (Policy) MayUse(order plan.Order, underWay bool, r *reservation.Reservation) bool {
	if order.Gang == r.Order.Gang || order.Priority > r.Order.Priority {
		return true
	}
	order.Priority = r.Order.Priority
	return r.Kind == reservation.AgainstStarvation && (underWay || order.Compare(r.Order) < 0)
}

// overdueAt is from when a waiting gang may have a reservation against starvation, or zero if that is turned off.
func (p Policy) overdueAt(order plan.Order, term reservation.Term, now time.Time) time.Time {
	if p.ReserveAfter == 0 || p.ReserveFor == 0 {
		return time.Time{}
	}
	at := time.UnixMicro(order.Timestamp).Add(p.ReserveAfter)
	if !now.Before(term.Starvation) && p.lapsesUntil(term).After(at) {
		return p.lapsesUntil(term)
	}
	return at
}

// lapsesUntil gives other work its turn: a reservation that has run its time lapses for as long.
func (p Policy) lapsesUntil(term reservation.Term) time.Time {
	return term.Starvation.Add(p.ReserveFor)
}

// Victims lists the pods that may be preempted for a request.
func (p Policy) Victims(r Request, problem plan.Problem) []*v1.Pod {
	below := p.preemptsBelow(r)
	if below == nobody || !problem.MayPreempt() {
		return nil
	}
	return problem.Occupants(func(pod *v1.Pod) bool { return int64(corehelpers.PodPriority(pod)) < below })
}

// nobody and anybody are the priorities that no pod, and every pod, is below.
const nobody, anybody int64 = math.MinInt32, math.MaxInt32 + 1

// preemptsBelow is the priority below which the pods may preempt together, which is their lowest. A single pod is left
// to kube-scheduler's own preemption unless a gang is among its candidates.
func (Policy) preemptsBelow(r Request) int64 {
	below := anybody
	for _, pod := range r.Pods() {
		if pod.Spec.PreemptionPolicy != nil && *pod.Spec.PreemptionPolicy == v1.PreemptNever {
			return nobody
		}
		below = min(below, int64(corehelpers.PodPriority(pod)))
	}
	if r.Goal == Recover || r.Goal == Place && r.LowestMember >= below {
		return nobody
	}
	return below
}

// WaitsOut picks the pods whose end an overdue gang may wait for with a reservation.
func (p Policy) WaitsOut(r Request) func(*v1.Pod) bool {
	below := p.waitsOutBelow(r)
	return func(pod *v1.Pod) bool { return pod.DeletionTimestamp != nil || gives(capacity.OccupantOf(pod), below) }
}

// waitsOutBelow has no bound once the gang has a reservation: each pod that outranks it would otherwise end that, and
// let the rest in.
func (Policy) waitsOutBelow(r Request) int64 {
	if r.Reserving {
		return anybody
	}
	return int64(r.Order.Priority) + 1
}

// gives reports whether a plan has counted on a pod's capacity, if it does on that of work below a priority.
func gives(o capacity.Occupant, below int64) bool { return !o.Permanent && int64(o.Priority) < below }

// hopeful is the shortfall of a gang that also plans without the work below a priority, to preempt it or to wait it
// out. A new node may let that succeed, and so may the departure of any other pod.
type hopeful struct {
	capacity.Shortfall
	below int64
}

func alsoHope(shortfall capacity.Shortfall, below int64) capacity.Shortfall {
	if shortfall == nil {
		return nil
	}
	return hopeful{shortfall, below}
}

func (h hopeful) Observe(change capacity.Change) capacity.Hint {
	hint := h.Shortfall.Observe(change)
	if change.Cause == capacity.NodeChanged || change.Cause == capacity.PodLeft && !gives(change.Left, h.below) && h.Concerns(change.Node) {
		return max(hint, capacity.Possible)
	}
	return hint
}
