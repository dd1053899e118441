package admission

import (
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// reservedAgainst is the capacity that a pod may not take, and the reservations that make it up.
func (s *State) reservedAgainst(pod *v1.Pod) (capacity.Reservations, []capacity.ReservationID) {
	all := s.reservations.All()
	if len(all) == 0 {
		return nil, nil
	}
	order, underWay := plan.Order{Priority: corehelpers.PodPriority(pod), Timestamp: pod.CreationTimestamp.UnixMicro()}, s.runs.UnderWay(pod.UID)
	if key, member := s.gangOf(pod); member {
		g := s.gangs.Get(key)
		order, underWay = g.Order, underWay || g.Started
		if !s.gangs.Waits(pod.UID) {
			order.Priority = corehelpers.PodPriority(pod) // it stands in for a member
		}
	}
	return reservation.Combine(slices.DeleteFunc(all, func(r *reservation.Reservation) bool { return s.config.Policy.MayUse(order, underWay, r) }))
}

func (s *State) reserve(kind reservation.Kind, d Decision, until time.Time) {
	s.reservations.Set(reservation.Reservation{Kind: kind, Order: d.Order, Until: until, Assignments: d.Plan.Assignments, Headroom: d.Plan.Headroom})
}

// awaitVictims reserves what preemption frees, until the victims have had their grace and the gang its attempt. Victims
// that outstay that time get the gang no second reservation.
func (s *State) awaitVictims(now time.Time, d Decision, g podgroup.Gang) {
	term, victims := s.reservations.Term(d.Gang), d.Plan.Preemption
	if len(victims.Pods)+len(victims.Gangs) > 0 || term.Preemption.IsZero() {
		term.Preemption = now.Add(victims.Grace + max(g.Timeout, time.Minute))
		s.reservations.SetTerm(d.Gang, term)
	}
	if now.Before(term.Preemption) {
		s.reserve(reservation.ForPreemption, d, term.Preemption)
	}
}

// awaitRunningWork reserves against starvation, unless a gang ahead has a reservation on nodes that this one could use.
// It returns those. The reservations of gangs behind it give way.
func (s *State) awaitRunningWork(now time.Time, d Decision, g podgroup.Gang) (ahead []capacity.ReservationID) {
	rivals := slices.DeleteFunc(s.reservations.All(), func(r *reservation.Reservation) bool {
		return r.Order.Gang == d.Gang || r.Kind != reservation.AgainstStarvation || !r.Overlaps(d.Plan.Usable)
	})
	for _, r := range rivals {
		if r.Order.Compare(d.Order) < 0 {
			ahead = append(ahead, r.ID)
		}
	}
	if d.Action != Reserve || len(ahead) > 0 {
		s.reservations.End(d.Gang, "its latest plan does not reserve")
		return ahead
	}
	term := s.reservations.Term(d.Gang)
	if !now.Before(term.Starvation) {
		term.Starvation = now.Add(s.config.Policy.ReserveFor)
		s.reservations.SetTerm(d.Gang, term)
		s.effects.Records = append(s.effects.Records, subject.Change{ID: g.ID, Durable: true})
	}
	s.reserve(reservation.AgainstStarvation, d, term.Starvation)
	for _, r := range rivals {
		s.reservations.SetTerm(r.Order.Gang, reservation.Term{Preemption: s.reservations.Term(r.Order.Gang).Preemption})
		s.reservations.End(r.Order.Gang, "gang "+d.Gang.String()+" goes first")
		s.gangs.Reconsider(r.Order.Gang, now)
	}
	return nil
}

// apart reports whether a gang's reservation, or its lapse, sets it apart from others that ask for the same.
func (s *State) apart(key podgroup.Key, now time.Time) bool {
	return s.reservations.Get(key).ID != 0 || now.Before(s.config.Policy.lapsesUntil(s.reservations.Term(key)))
}

// syncReservation ends a reservation that the gang no longer waits for, and has the gang planned once it is overdue.
func (s *State) syncReservation(g podgroup.Gang, now time.Time) {
	key := g.Order.Gang
	if s.reservations.Get(key).Kind.Waiting() && !g.State.AwaitsPlan() {
		s.reservations.End(key, "the gang is "+string(g.State))
	}
	if g.Started {
		s.reservations.SetTerm(key, reservation.Term{})
	}
	var at time.Time
	if g.State == podgroup.Unschedulable {
		at = s.config.Policy.overdueAt(g.Order, s.reservations.Term(key), now)
	}
	if !at.IsZero() && !now.Before(at) {
		s.waitlist.Overdue(key)
		at = time.Time{}
	}
	s.overdue.Set(key, at)
}

// followMove keeps the capacity of a node that was lost. For one that was taken it gives up the member's own, or that of
// a member it replaces, or its share of the headroom.
func (s *State) followMove(move podgroup.Move) {
	key, uid := move.Order.Gang, move.Pod.UID
	r := s.reservations.Get(key)
	_, assigned := r.Assignments[uid]
	switch {
	case !move.KeepUntil.IsZero():
		s.reservations.Keep(move.Order, uid, capacity.Assignment{Node: move.Node, Requests: capacity.Requests(move.Pod)}, move.KeepUntil)
	case assigned:
		s.reservations.Release(key, uid)
	case r.ID != 0:
		if replaced := s.replaced(r, move.Node); replaced != "" {
			s.reservations.Release(key, replaced)
		} else if move.Further {
			s.reservations.UseHeadroom(key, move.Node, capacity.Requests(move.Pod))
		}
	}
}

// replaced finds an assigned member that no longer waits. One on the replacement's own node comes first: freeing
// another would open a sibling's capacity to newcomers.
func (s *State) replaced(r *reservation.Reservation, node string) (found types.UID) {
	for _, uid := range slices.Sorted(maps.Keys(r.Assignments)) {
		if !s.gangs.Waits(uid) && (found == "" || r.Assignments[found].Node != node) {
			found = uid
		}
	}
	return found
}

// describe adds to an unschedulable gang's message what is reserved for it.
func describe(r *reservation.Reservation) string {
	switch r.Kind {
	case reservation.ForPreemption:
		return "; it has preempted pods, and waits for them to exit"
	case reservation.AgainstStarvation:
		return fmt.Sprintf("; room on %d nodes is held for it until %s", r.NodeCount(), r.Until.UTC().Format(time.RFC3339))
	default:
		return ""
	}
}
