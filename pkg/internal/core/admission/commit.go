package admission

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/core/waitlist"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Commit carries out a decision, unless it has come too late. It returns what the pod whose cycle it is does next.
func (s *State) Commit(now time.Time, d Decision) Verdict {
	g := s.gangs.Get(d.Gang)
	d.Dropped = d.Dropped || s.outdated(d, g)
	s.effects.Decisions, s.unshieldAt = append(s.effects.Decisions, d), alarm.Earliest(s.unshieldAt, d.ShieldedUntil)
	s.claimants.Insert(d.Claimants...)
	switch {
	case d.Dropped && d.Goal != Recover && d.Goal != AwaitSlots:
		delete(s.hopeful, d.Pod.UID)
		return s.gate(d.Pod)
	case d.Dropped:
	case d.Goal == Place || d.Goal == Replace:
		return s.commitPlace(now, d, g)
	case d.Goal == Join:
		s.commitJoin(d)
	case d.Goal == Recover:
		s.reserve(reservation.ForMembers, d, d.Until)
		for _, uid := range d.Plan.Assignments.InOrder() {
			s.keepCharge(d.Gang, d.Plan.Assignments[uid].Pod)
		}
	case d.Goal == AwaitSlots:
		s.commitCheck(now, d, g)
	case d.Action == Attempt:
		s.beginAttempt(now, d)
	default:
		s.gangs.Refuse(d.Gang, d.shapes())
		s.commitWait(now, d, g)
		v := s.gate(d.Pod)
		v.Deallocate = d.Unused
		return v
	}
	return s.Begin(now, d.Pod)
}

// DropOccupants takes pods out of each list of the snapshot's that the State would keep until their deletion.
func (d *Decision) DropOccupants(gone func(*v1.Pod) bool) {
	d.Plan.Preemption.Pods = slices.DeleteFunc(d.Plan.Preemption.Pods, gone)
	d.Estimate.Overrun = slices.DeleteFunc(d.Estimate.Overrun, gone)
}

// outdated reports whether the gang, its class or the pod has changed since the request, so that it may not go on.
func (s *State) outdated(d Decision, g podgroup.Gang) bool {
	if d.Quota.Revision != s.quotas.Revision() && d.Goal != Recover && d.Goal != AwaitSlots {
		return true
	}
	switch d.Goal {
	case Start:
		return g.Revision != d.Revision || !g.State.AwaitsPlan() || d.Action == Wait && d.Shortfall == nil && !s.waitlist.Refuses(d.Class)
	case Recover:
		return g.State != podgroup.Admitted
	case AwaitSlots:
		return g.State != podgroup.Limited && !g.State.AwaitsPlan()
	default:
		return !s.runs.Knows(d.Pod.UID) || !s.runs.Slots.HasSlots(d.Pod.UID) ||
			d.Gang.Name != "" && (g.State != podgroup.Admitted || !s.gangs.MayRun(d.Gang, d.Pod.UID))
	}
}

func (s *State) beginAttempt(now time.Time, d Decision) {
	members := sets.New[types.UID]()
	for _, pod := range d.Pods() {
		if _, assigned := d.Plan.Assignments[pod.UID]; (assigned || d.Plan.Assignments == nil) && s.runs.Slots.HasSlots(pod.UID) {
			members.Insert(pod.UID)
		}
	}
	s.reservations.End(d.Gang, "its attempt begins")
	s.reserve(reservation.ForAttempt, d, s.gangs.Begin(d.Gang, podgroup.Plan{Members: members, Sequence: d.Plan.Sequence, Avoid: d.Avoided, Claims: d.Plan.Claims}, now))
	if s.promise(d.Gang, d, members.Has); d.Quota.Applies {
		s.starting[d.Gang] = startingGang{share: d.Quota.Share}
	}
	if len(d.Plan.Claims) > 0 {
		s.effects.Claims = append(s.effects.Claims, ClaimWrites{d.Gang, d.Plan.Claims})
	}
}

// commitWait puts a gang in the waitlist, with whatever it gets meanwhile.
func (s *State) commitWait(now time.Time, d Decision, g podgroup.Gang) {
	if d.Shortfall != nil && s.reservations.Get(d.Gang).Kind == reservation.ForPreemption {
		s.noteDisplaced(d.Gang, d)
	}
	switch {
	case d.Shortfall == nil:
		s.waitlist.Follow(d.waiting(g), d.Class, now)
		for _, change := range s.cycle.missed {
			s.waitlist.ReleaseUsersOfClaims(change)
		}
		return
	case d.Action == Preempt:
		s.awaitVictims(now, d, g)
		s.preempt(now, d, "gang "+d.Gang.String())
	case d.Action == Reserve:
		s.awaitRunningWork(now, d, g)
	default:
		s.reservations.End(d.Gang, "its latest plan does not reserve")
	}
	s.refuse(now, d, g)
}

func (d Decision) waiting(g podgroup.Gang) waitlist.Gang {
	gang := waiting(g)
	gang.Claims = d.Claims
	return gang
}

// commitPlace has a replacement woken with the gangs, so that none that is newer takes its capacity.
func (s *State) commitPlace(now time.Time, d Decision, g podgroup.Gang) Verdict {
	if d.Shortfall != nil && g.Lacks && !d.Quota.Blocked() {
		s.refuse(now, d, g)
	}
	s.noteDisplaced(holderOf(d.Pod), d)
	v := Verdict{Deallocate: d.Unused}
	if d.Action == Preempt {
		v = s.awaitOwnVictims(now, d)
	} else if s.claimedNode(d.Pod) != "" {
		s.reservations.End(holderOf(d.Pod), "its latest plan does not preempt")
	}
	if d.Quota.Blocked() {
		return s.gate(d.Pod)
	}
	return v
}

func (s *State) awaitOwnVictims(now time.Time, d Decision) Verdict {
	s.preempt(now, d, "pod "+d.Pod.Namespace+"/"+d.Pod.Name)
	nominee := *d.Pod
	nominee.Status.NominatedNodeName = d.Plan.Assignments[d.Pod.UID].Node
	// A nomination keeps no devices, and work within min passes a reservation until it counts as repeated.
	if s.awaitingVictims[d.Pod.UID] = &nominee; d.Quota.Applies || d.Quota.InForce && d.WantsDevices {
		s.claimRoom(now, d)
		return Verdict{AwaitsVictims: true}
	}
	s.reserveDevices(now, d)
	return Verdict{Nominated: nominee.Status.NominatedNodeName}
}

// refuse also applies what has happened since the request: the changes that the snapshot missed, and the ends of
// reservations.
func (s *State) refuse(now time.Time, d Decision, g podgroup.Gang) {
	refusal := waitlist.Refusal{Shortfall: d.Shortfall, Respects: d.Respects, TriedReserving: d.Overdue, Apart: g.Started || s.apart(d.Gang, now), Took: now.Sub(d.Now)}
	if refusal.Holds = d.Action == Reserve && s.reservations.Get(d.Gang).ID != 0; refusal.Apart {
		d.Class = waitlist.Own(d.Gang)
	}
	if q := d.Quota; q.Applies {
		contested := len(d.Claimants) > 0
		refusal.Namespace, refusal.Review = d.Gang.Namespace, func() capacity.Hint { return s.review(q, refusal.Apart, contested) }
	}
	for _, rival := range d.Ahead {
		refusal.Rivals, refusal.Usable = append(refusal.Rivals, rival.ID), d.Plan.Usable
	}
	s.waitlist.Refuse(d.waiting(g), d.Class, refusal, s.cycle.missed, now)
	for _, id := range slices.Concat(refusal.Respects, refusal.Rivals) {
		if !s.reservations.Has(id) {
			s.waitlist.ReservationEnded(id)
		}
	}
	for _, change := range s.cycle.missed {
		s.waitlist.ReleaseUsersOfClaims(change)
		s.followNode(change, now)
		s.followEnds(change, now)
	}
	if s.cycle.rechecked {
		s.recheckEnds(now)
	}
	if d.Goal == Start && d.BacksOff && !now.Before(s.reservations.Term(d.Gang).PreemptAfter) {
		s.waitlist.Consider(d.Gang, capacity.Likely, now)
	}
}

func (s *State) preempt(now time.Time, d Decision, preemptor string) {
	victims := d.Plan.Preemption
	evict := func(reclaimed bool, because string) {
		pods := slices.DeleteFunc(slices.Clone(victims.Pods), func(pod *v1.Pod) bool { return victims.Reclaimed.Has(pod.Namespace) != reclaimed })
		gangs := slices.DeleteFunc(slices.Clone(victims.Gangs), func(key podgroup.Key) bool { return victims.Reclaimed.Has(key.Namespace) != reclaimed })
		s.gangs.Preempt(pods, gangs, reason.Waitf(v1alpha1.ReasonPreempted, "preempted to make room for %s, which %s", preemptor, because), now)
	}
	evict(false, "has a higher priority")
	evict(true, reason.Reclaims)
}
