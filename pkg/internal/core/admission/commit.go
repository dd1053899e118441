package admission

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/core/waitlist"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Commit carries out a decision, unless its gang has changed since it was asked for. It returns what the pod whose
// cycle it is does next.
func (s *State) Commit(now time.Time, d Decision) Verdict {
	g := s.gangs.Get(d.Gang)
	if d.Goal == Start && (g.Revision != d.Revision || !g.State.AwaitsPlan()) {
		return s.gate(d.Pod)
	}
	s.effects.Decisions = append(s.effects.Decisions, d)
	switch {
	case d.Goal == Place:
		return s.commitPlace(now, d, g)
	case d.Goal == Recover:
		if g.State == podgroup.Admitted {
			s.reserve(reservation.ForMembers, d, d.Until)
		}
	case d.Action == Attempt:
		s.beginAttempt(now, d)
	default:
		s.commitWait(now, d, g)
		return s.gate(d.Pod)
	}
	return s.Begin(now, d.Pod)
}

func (s *State) beginAttempt(now time.Time, d Decision) {
	members := sets.New[types.UID]()
	for _, pod := range d.Pods() {
		if _, assigned := d.Plan.Assignments[pod.UID]; (assigned || d.Plan.Outcome == plan.Unknown) && s.runs.Slots.HasSlots(pod.UID) {
			members.Insert(pod.UID)
		}
	}
	s.reservations.End(d.Gang, "its attempt begins")
	s.reserve(reservation.ForAttempt, d, s.gangs.Begin(d.Gang, members, d.Avoided, len(s.reservations.All()) > 0, now))
}

// commitWait puts a gang in the waitlist, with whatever it gets meanwhile.
func (s *State) commitWait(now time.Time, d Decision, g podgroup.Gang) {
	switch {
	case d.Shortfall == nil:
		s.waitlist.Follow(waiting(g), d.Class)
		return
	case d.Action == Preempt:
		s.awaitVictims(now, d, g)
		s.preempt(now, d, "gang "+d.Gang.String())
	default:
		d.Respects = slices.Concat(d.Respects, s.awaitRunningWork(now, d, g))
	}
	s.refuse(now, d, g)
}

// commitPlace has a replacement woken with the gangs, so that none that is newer takes its capacity.
func (s *State) commitPlace(now time.Time, d Decision, g podgroup.Gang) Verdict {
	if d.Shortfall != nil && g.Lacks {
		s.refuse(now, d, g)
	}
	if d.Action != Preempt {
		return Verdict{}
	}
	s.preempt(now, d, "pod "+d.Pod.Namespace+"/"+d.Pod.Name)
	return Verdict{Nominated: d.Plan.Assignments[d.Pod.UID].Node}
}

// refuse also applies what has happened since the request: the changes that the snapshot missed, and the ends of
// reservations.
func (s *State) refuse(now time.Time, d Decision, g podgroup.Gang) {
	if g.Started || s.apart(d.Gang, now) {
		d.Class = d.Gang.String()
	}
	s.waitlist.Refuse(waiting(g), d.Class, waitlist.Refusal{Shortfall: d.Shortfall, Respects: d.Respects, TriedReserving: d.Overdue}, s.cycle.missed, now)
	for _, id := range d.Respects {
		if !s.reservations.Has(id) {
			s.waitlist.ReservationEnded(id)
		}
	}
}

func (s *State) preempt(now time.Time, d Decision, preemptor string) {
	cause := reason.Waitf(v1alpha1.ReasonPreempted, "preempted to make room for %s, which has a higher priority", preemptor)
	s.gangs.Preempt(d.Plan.Preemption.Pods, d.Plan.Preemption.Gangs, cause, now)
}
