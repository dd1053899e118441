package admission

import (
	"maps"
	"math"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// Policy says who gives way to whom. It does not pick the next gang: kube-scheduler's queue does.
type Policy struct {
	// ReserveAfter is how long a gang waits before capacity is reserved for it, and ReserveFor how long that lasts.
	ReserveAfter, ReserveFor time.Duration
	// BackfillWindow is how far ahead the start of a gang with such a reservation is estimated.
	BackfillWindow time.Duration
	// MinRuntime is how long after its admission a gang is not reclaimed.
	MinRuntime time.Duration
}

// MayUse reports whether a pod with the given place may take reserved capacity. began is when its gang or run started,
// or zero. A reservation against starvation yields to older pods, and to what work that ran before it needs in order to
// end. Later work can start beside it without end, and so gets no such right.
// namespace is the pod's, and underQuota is true if the reservation's has a quota.
func (Policy) MayUse(order plan.Order, began time.Time, r *reservation.Reservation, namespace string, underQuota bool) bool {
	starving := r.Kind == reservation.AgainstStarvation
	// Work within min passes a borrower's preemption only once, or chains of victims would keep it evicting for ever.
	firm := r.Repeated || r.Kind == reservation.ForAttempt
	switch own := namespace == r.Order.Gang.Namespace; {
	case order.Gang == r.Order.Gang:
		return true
	case max(order.Priority, r.Order.Priority) >= systemPriority, own && (!starving || order.Priority > r.Order.Priority):
		// Only priority counts, or the victims would come back within their min and take the room.
		order.WithinMin = r.Order.WithinMin
	case underQuota && !starving:
		// Priority does not count: the room may have been freed where it could not have preempted, or by evicting it.
		return order.WithinMin && !r.Order.WithinMin && !firm
	case firm:
		order.WithinMin = r.Order.WithinMin
	}
	rank := plan.Order{Share: order.Share, Priority: order.Priority}.Compare(plan.Order{Share: r.Order.Share, Priority: r.Order.Priority})
	if rank > 0 {
		order.Priority, order.Promotion = r.Order.Priority, 0
	}
	ranBefore := !began.IsZero() && !began.After(r.Since)
	return rank < 0 || starving && (ranBefore || order.Compare(r.Order) < 0)
}

// lastsUntil is the end of a term if the gang is to start at the given time, which is zero if it is not known.
func (p Policy) lastsUntil(term reservation.Term, startsAt, now time.Time) time.Time {
	if startsAt.IsZero() {
		return alarm.Earliest(term.Starvation, now.Add(p.ReserveFor))
	}
	return alarm.Earliest(startsAt, term.Since.Add(p.BackfillWindow)).Add(p.ReserveFor)
}

// Rivals sorts the reservations on nodes that a gang could use into those of gangs ahead of it, and the others.
func (Policy) Rivals(order plan.Order, rivals []Rival, usable sets.Set[string]) (ahead, behind []Rival) {
	for _, rival := range rivals {
		switch {
		case !usable.HasAny(rival.Nodes...):
		case rival.aheadOf(order):
			ahead = append(ahead, rival)
		default:
			behind = append(behind, rival)
		}
	}
	return ahead, behind
}

// overdueAt is from when a waiting gang may have a reservation against starvation, or zero if that is turned off.
// One that is promoted need not wait.
func (p Policy) overdueAt(order plan.Order, term reservation.Term, now time.Time) time.Time {
	if p.ReserveAfter == 0 || p.ReserveFor == 0 {
		return time.Time{}
	}
	at := time.UnixMicro(order.Timestamp)
	if order.Promotion == 0 {
		at = at.Add(p.ReserveAfter)
	}
	if !now.Before(term.Starvation) && p.lapsesUntil(term).After(at) {
		return p.lapsesUntil(term)
	}
	return at
}

// lapsesUntil gives other work its turn: a reservation that has run its time lapses for as long.
func (p Policy) lapsesUntil(term reservation.Term) time.Time {
	return term.Starvation.Add(p.ReserveFor)
}

// Victims says who may be preempted for a request, and what could change that. While a gang's preemption backs off,
// it may only wait for those that are leaving.
func (p Policy) Victims(r Request, problem plan.Problem, view View) (Candidates, *hope) {
	below := p.preemptsBelow(r)
	if below == nobody || !problem.MayPreempt() {
		return Candidates{}, nil
	}
	var borrowers sets.Set[string]
	if r.Quota.Reclaims {
		borrowers = view.Borrowers().Delete(r.Pod.Namespace)
	}
	pods := problem.Occupants(func(pod *v1.Pod) bool {
		// A namespace stops borrowing while the last victims of a reclaim are still to go.
		mayLeave := r.Quota.Reclaims && pod.DeletionTimestamp != nil || r.Quota.Applies && r.HasPreempted
		return int64(corehelpers.PodPriority(pod)) < below || borrowers.Has(pod.Namespace) || mayLeave
	})
	if len(pods) == 0 {
		return Candidates{}, &hope{below: below, preempts: true, protected: r.Quota.Reclaims}
	}
	c := view.Candidates(r, pods, below)
	maps.DeleteFunc(c.Victims, func(_ types.UID, victim plan.Standing) bool { return r.BacksOff && !victim.Leaving })
	return c, &hope{below: below, preempts: true, armed: true, protected: c.Protected || r.Quota.Reclaims}
}

// afterPreemption is a term once its holder waits for victims. It lasts for their grace, and then for an attempt.
func (p Policy) afterPreemption(term reservation.Term, victims plan.Preemption, attempt time.Duration, respected []*reservation.Reservation, now time.Time) reservation.Term {
	evicts := len(victims.Pods)+len(victims.Gangs) > 0
	if evicts || term.Preemption.IsZero() {
		term.Preemption, term.Respected = now.Add(victims.Grace+attempt), reservation.LatestHold(respected)
	}
	if evicts {
		term.Preemptions = max(term.Preemptions, term.Preemptions+1) // stays at the largest int32
		term.PreemptAfter = now.Add(p.preemptionBackoff(term.Preemptions))
	}
	return term
}

// preemptionBackoff is the wait after a gang's nth preemption since it last started.
func (Policy) preemptionBackoff(n int32) time.Duration {
	const most = 4
	return 10 * time.Second << (2 * (min(n, most) - 1))
}

// nobody and anybody are the priorities that no pod, and every pod, is below.
const nobody, anybody int64 = math.MinInt32, math.MaxInt32 + 1

// preemptsBelow is the priority below which the pods may preempt together, which is their lowest. A single pod is left
// to kube-scheduler's own preemption unless it wants devices, has a topology or reclaims, or LowestMember is below it.
func (Policy) preemptsBelow(r Request) int64 {
	below := lowestPriority(r.Pods())
	leftToStock := r.Goal != Start && !r.WantsDevices && r.Topology == nil && !r.Quota.Reclaims && r.LowestMember >= below
	if r.Goal == Recover || r.Goal == AwaitSlots || leftToStock || r.Quota.Blocked() && !r.Quota.MayPreempt {
		return nobody
	}
	return below
}

// lowestPriority is nobody if one of the pods may not preempt.
func lowestPriority(pods []*v1.Pod) int64 {
	below := anybody
	for _, pod := range pods {
		if pod.Spec.PreemptionPolicy != nil && *pod.Spec.PreemptionPolicy == v1.PreemptNever {
			return nobody
		}
		below = min(below, int64(corehelpers.PodPriority(pod)))
	}
	return below
}

// WaitsOut lists the scenarios in which an overdue gang may reserve, in the order to try them. One that has a
// reservation keeps clear of the work that outranks it or was let in beside it: it would otherwise wait for ever newer pods.
// What it has lent its capacity to is no such work. If it cannot keep clear, it stays, and waits for what came into its room.
func (p Policy) WaitsOut(r Request, known map[types.UID]time.Time) []plan.Scenario {
	below := p.waitsOutBelow(r)
	ends := func(pod *v1.Pod) bool {
		return pod.DeletionTimestamp != nil || gives(pod, below) && !r.Own.Has(pod.UID)
	}
	var held []string
	for _, rival := range r.Rivals {
		if rival.aheadOf(r.Order) {
			held = append(held, rival.Nodes...)
		}
	}
	allEnds := plan.Scenario{Without: ends, Ends: known, ListsUsable: true, Held: held}
	if r.ReservingSince.IsZero() {
		return []plan.Scenario{allEnds}
	}
	keepsClear := allEnds
	keepsClear.Without = func(pod *v1.Pod) bool {
		end, timed := known[pod.UID]
		inTime := podstate.BoundAt(pod).Before(r.ReservingSince) || timed && end.Before(r.ReservingUntil)
		return pod.DeletionTimestamp != nil || ends(pod) && gives(pod, int64(r.Order.Priority)+1) && inTime
	}
	allEnds.AsBefore = true
	return []plan.Scenario{keepsClear, allEnds}
}

// waitsOutBelow has no bound once the gang has a reservation: each pod that outranks it would otherwise end that, and
// let the rest in.
func (Policy) waitsOutBelow(r Request) int64 {
	if !r.ReservingSince.IsZero() {
		return anybody
	}
	return int64(r.Order.Priority) + 1
}

func (p Policy) hopeOfWaiting(r Request) *hope { return &hope{below: p.waitsOutBelow(r), armed: true} }

// gives reports whether a plan has counted on a pod's capacity, if it does on that of work below a priority.
func gives(pod *v1.Pod, below int64) bool {
	return !podstate.Permanent(pod) && int64(corehelpers.PodPriority(pod)) < below
}
