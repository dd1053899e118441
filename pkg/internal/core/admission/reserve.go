package admission

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// unyielding lists the reservations that do not give way to a pod, however soon it ends.
func (s *State) unyielding(now time.Time, pod *v1.Pod) []*reservation.Reservation {
	all := s.reservations.All()
	if len(all) == 0 {
		return nil
	}
	order := s.ownOrder(pod)
	run, _ := s.runs.RunOf(pod.UID)
	began := s.began(run, s.runs.BeganAt(pod.UID))
	if key, member := s.gangOf(pod); member {
		g := s.gangs.Get(key)
		if order = g.Order; g.Started {
			began = alarm.Earliest(began, s.began(g.ID, g.AdmittedAt))
		}
		if !s.gangs.Waits(pod.UID) {
			order.Priority = corehelpers.PodPriority(pod) // it stands in for a member
		}
	}
	own := holderOf(pod)
	term := s.reservations.Term(own)
	if !now.Before(term.Preemption) {
		term = s.reservations.Term(order.Gang)
	}
	order.WithinMin = s.shareOf(pod).WithinMin
	return slices.DeleteFunc(all, func(r *reservation.Reservation) bool {
		return r.Order.Gang == own || r.Kind == reservation.AgainstStarvation && term.Passes(r, now) ||
			s.config.Policy.MayUse(order, began, r, pod.Namespace, s.quotas.Has(r.Order.Gang.Namespace))
	})
}

// reservedAgainst lists the reservations that a pod must keep out of in this cycle, and notes those that are lent to it.
func (s *State) reservedAgainst(now time.Time, pod *v1.Pod) []*reservation.Reservation {
	all := s.unyielding(now, pod)
	delete(s.lentTo, pod.UID)
	if !slices.ContainsFunc(all, lends) {
		return all
	}
	against := unlent(all, s.endOf(pod, now).At)
	if len(against) < len(all) {
		s.lentTo[pod.UID] = slices.DeleteFunc(all, func(r *reservation.Reservation) bool { return slices.Contains(against, r) })
	}
	return against
}

// against lists the reservations that any of a gang's pods must keep out of, and those that all must. Members that end at
// different times are sorted into those that may use the most, which it returns too, and the rest.
func (s *State) against(now time.Time, pods []*v1.Pod) (most, least []*reservation.Reservation, backfill sets.Set[types.UID]) {
	all := s.unyielding(now, pods[0])
	if !slices.ContainsFunc(all, lends) {
		return all, all, nil
	}
	counts := make([]int, len(pods))
	least, backfill = all, sets.New[types.UID]()
	for i, pod := range pods {
		own := unlent(all, s.endOf(pod, now).At)
		if counts[i] = len(own); len(own) > len(most) {
			most = own
		}
		if len(own) < len(least) {
			least = own
		}
	}
	for i, pod := range pods {
		if counts[i] == len(least) && len(least) < len(most) {
			backfill.Insert(pod.UID)
		}
	}
	return most, least, backfill
}

// setReserved gives a request the capacity that its pods may not take.
func (s *State) setReserved(r *Request) {
	pods := r.Pods()
	most, least, backfill := s.against(r.Now, pods)
	exclusive := len(most) > 0 && slices.ContainsFunc(pods, podstate.Exclusive)
	r.Reserved, r.Respects = reservation.Combine(most, exclusive), reservation.IDs(most)
	if len(backfill) > 0 {
		r.Backfill, r.Unlent, r.RespectsUnlent = backfill, reservation.Combine(least, exclusive), reservation.IDs(least)
	}
}

func (s *State) reserve(kind reservation.Kind, d Decision, until time.Time) {
	repeated := kind == reservation.ForPreemption && s.reservations.Term(d.Gang).Repeated()
	s.reservations.Set(reservation.Reservation{Kind: kind, Order: d.Order, Until: until, Assignments: d.Plan.Assignments, Headroom: d.Plan.Headroom, Repeated: repeated})
}

// awaitVictims reserves what preemption frees, until the victims have had their grace and the gang its attempt. Victims
// that outstay that time get the gang no second reservation.
func (s *State) awaitVictims(now time.Time, d Decision, g podgroup.Gang) {
	term := s.config.Policy.afterPreemption(s.reservations.Term(d.Gang), d.Plan.Preemption, max(g.Timeout, time.Minute), s.unyielding(now, d.Pods()[0]), now)
	s.setTerm(g, term)
	if now.Before(term.Preemption) {
		s.reserve(reservation.ForPreemption, d, term.Preemption)
		s.promise(d.Gang, d, func(uid types.UID) bool { return d.Plan.Assignments[uid].Node != "" })
	}
}

// noteDisplaced is called for a decision about a holder that may have room reserved by preemption. It notes the loss of that room, or of
// its place within min. Preemptors could otherwise take it from one another in a circle for as long as their victims exit, since
// priority counts within a team and min between teams, and each one's charge can make a borrower of another.
func (s *State) noteDisplaced(holder types.NamespacedName, d Decision) {
	r := s.reservations.Get(holder)
	keepsRoom, keepsMin := d.Action == Preempt && r.KeptBy(d.Plan.Assignments), d.Quota.WithinMin || !r.Order.WithinMin
	if len(r.Assignments) > 0 && (!keepsRoom || !keepsMin) {
		term := s.reservations.Term(holder)
		term.Displaced = true
		s.reservations.SetTerm(holder, term) // no record has it, so none is written
	}
}

// setTerm has it stored at once, if it has changed.
func (s *State) setTerm(g podgroup.Gang, term reservation.Term) {
	if term != s.reservations.Term(g.Order.Gang) {
		s.reservations.SetTerm(g.Order.Gang, term)
		s.effects.Records = append(s.effects.Records, subject.Change{ID: g.ID, Durable: true})
	}
}

// starvationTerm starts the term in which an overdue gang may have capacity or slots reserved, unless one runs.
func (s *State) starvationTerm(now time.Time, g podgroup.Gang) {
	term := s.reservations.Term(g.Order.Gang)
	if !now.Before(term.Starvation) {
		term.Since, term.Starvation = now, now.Add(s.config.Policy.ReserveFor)
		s.setTerm(g, term)
	}
}

// awaitRunningWork reserves against starvation, in the place of the gangs behind it.
func (s *State) awaitRunningWork(now time.Time, d Decision, g podgroup.Gang) {
	s.starvationTerm(now, g)
	old, term, startsAt := s.reservations.Get(d.Gang).StartsAt, s.reservations.Term(d.Gang), d.Estimate.StartsAt
	if !old.IsZero() && startsAt.After(old) && startsAt.Sub(old) <= estimateSlack {
		startsAt = old
	}
	term.Starvation = s.config.Policy.lastsUntil(term, startsAt, now)
	s.setTerm(g, term)
	s.reservations.Set(reservation.Reservation{
		Kind: reservation.AgainstStarvation, Order: d.Order, Since: term.Since, Until: term.Starvation, StartsAt: startsAt,
		Assignments: d.Plan.Assignments, Headroom: d.Plan.Headroom,
	})
	s.commitEstimate(now, d, g, old)
	for _, rival := range d.Behind {
		if key := rival.Order.Gang; s.reservations.Has(rival.ID) {
			term := s.reservations.Term(key)
			term.Since, term.Starvation = time.Time{}, time.Time{}
			s.reservations.SetTerm(key, term)
			s.reservations.End(key, "gang "+d.Gang.String()+" goes first")
			s.gangs.Reconsider(key, now)
		}
	}
}

// apart reports whether a gang's reservation, its lapse or a backoff sets it apart from others that ask for the same.
func (s *State) apart(key podgroup.Key, now time.Time) bool {
	term := s.reservations.Term(key)
	return s.reservations.Get(key).ID != 0 || now.Before(s.config.Policy.lapsesUntil(term)) || now.Before(term.PreemptAfter)
}

// syncReservation ends a reservation that the gang no longer waits for, and has the gang planned once it is overdue. One
// that needs slots as well keeps its capacity while it waits for them, or it would lose each in turn.
func (s *State) syncReservation(g podgroup.Gang, now time.Time) {
	key := g.Order.Gang
	overtaken := g.State == podgroup.Limited && s.runs.Slots.Overtaken(key)
	if kind := s.reservations.Get(key).Kind; kind.Waiting() && !g.State.AwaitsPlan() && (!overtaken || kind != reservation.AgainstStarvation) {
		s.reservations.End(key, "the gang is "+string(g.State))
	}
	s.syncEstimate(g)
	if g.Started {
		s.reservations.SetTerm(key, reservation.Term{})
	}
	term := s.reservations.Term(key)
	if now.Before(term.PreemptAfter) || term.PreemptAfter.IsZero() {
		s.mayPreempt.Set(key, term.PreemptAfter)
	}
	var at time.Time
	if g.State == podgroup.Unschedulable || overtaken {
		at = s.config.Policy.overdueAt(g.Order, term, now)
	}
	overdue := !at.IsZero() && !now.Before(at)
	if overdue {
		s.waitlist.Overdue(key)
		at = time.Time{}
	}
	s.overdue.Set(key, alarm.Earliest(at, s.syncOvertaken(g, overdue && overtaken, now)))
}

// followNode has the gangs planned again whose reservation may have lost a node: it has changed, or has a pod that the
// plan did not count on.
func (s *State) followNode(change capacity.Change, now time.Time) {
	for _, r := range s.reservations.All() {
		switch {
		case !r.Kind.Waiting():
		case change.Cause == capacity.NodeChanged && r.Covers(change.Node):
			s.waitlist.Consider(r.Order.Gang, capacity.Likely, now)
		case change.Cause == capacity.PodBound && r.MayBeHinderedBy(change.Pod) && (r.Kind == reservation.ForPreemption || podstate.Permanent(change.Pod)):
			s.waitlist.Consider(r.Order.Gang, capacity.Possible, now)
		}
	}
}

const awaitsVictims = "; it has preempted pods, and waits for them to exit"

// describe adds to an unschedulable gang's message what is done for it.
func (s *State) describe(key podgroup.Key, now time.Time) (text string) {
	switch r := s.reservations.Get(key); r.Kind {
	case reservation.ForPreemption:
		return awaitsVictims
	case reservation.AgainstStarvation:
		// An end that follows the estimate stays out of the message, since each change is a write for every member.
		if text = fmt.Sprintf("; room on %d nodes is held for it", r.NodeCount()); r.Until.Sub(r.Since) <= s.config.Policy.ReserveFor {
			text += " until " + r.Until.UTC().Format(time.RFC3339)
		}
	default:
	}
	if term := s.reservations.Term(key); now.Before(term.PreemptAfter) {
		text += fmt.Sprintf("; preemption %d did not start it, and it may preempt again at %s", term.Preemptions, term.PreemptAfter.UTC().Format(time.RFC3339))
	}
	return text
}
