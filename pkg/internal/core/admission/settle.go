package admission

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/core/waitlist"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// settle passes each part's changes to the others, in a fixed order, until none has more. Slots are given out only
// once the gangs are at rest.
func (s *State) settle(now time.Time) {
	for s.passGangs(now) || s.passReservations(now) || s.passQuotas(now) || s.passWaitlist(now) || s.passSlots(now) {
		continue
	}
}

// passGangs and the others report whether they had anything to pass on.
func (s *State) passGangs(now time.Time) bool {
	e, out := s.gangs.Drain(), &s.effects
	out.Activate, out.Reject, out.Evict = append(out.Activate, e.Activate...), append(out.Reject, e.Reject...), append(out.Evict, e.Evict...)
	if e.MoreVictims {
		s.moreVictims(now)
	}
	out.Explain = append(out.Explain, e.Explain...)
	for _, surplus := range e.Surplus {
		s.checkSurplus(surplus, now)
	}
	for _, move := range e.Moves {
		s.followMove(move)
	}
	for _, key := range e.Ended {
		s.reservations.End(key, "its attempt is over")
	}
	for _, r := range e.Rollbacks {
		if g := s.gangs.Get(r.Key); g.Revision == r.Revision {
			all := reservation.IDs(s.reservations.All())
			s.waitlist.RefuseAttempt(waiting(g), waitlist.Refusal{Shortfall: capacity.Unproven(r.Cause), Respects: all, TriedReserving: true}, r.Count, r.Retry, now)
		}
	}
	for _, member := range e.NoLongerAdmitted {
		s.endPreemption(member)
	}
	for _, change := range e.Changed {
		s.sync(change.Key, now)
		if n := len(out.Gangs); n == 0 || out.Gangs[n-1] != change.Key {
			out.Gangs = append(out.Gangs, change.Key)
		}
		if change.Subject.UID != "" {
			out.Records = append(out.Records, change.Change)
		}
	}
	return len(e.Changed) > 0 || e.MoreVictims
}

func (s *State) passReservations(now time.Time) bool {
	e, out := s.reservations.Drain(), &s.effects
	out.Activate, out.Reservations = append(out.Activate, e.Activate...), append(out.Reservations, e.Changes...)
	for _, change := range e.Changes {
		if change.Cause != "" {
			s.waitlist.ReservationEnded(change.ID)
		}
		if change.Kind == reservation.ForPreemption || change.Kind == reservation.ForMembers && change.Cause != "" {
			for _, uid := range slices.Sorted(maps.Keys(change.Assignments)) {
				out.Nominate = append(out.Nominate, change.Assignments[uid].Pod)
			}
		}
		if change.Cause != "" && change.Kind != reservation.ForAttempt {
			s.retrySoon(now)
		}
		if id := s.gangs.Get(change.Order.Gang).ID; change.Kind != reservation.ForAttempt && id.Subject.UID != "" {
			out.Records = append(out.Records, subject.Change{ID: id})
		}
		s.sync(change.Order.Gang, now)
	}
	return len(e.Changes) > 0
}

func (s *State) passWaitlist(now time.Time) bool {
	if s.waitlist.Due() {
		s.waitlist.Wake(&present{State: s, now: now}, now)
	}
	e := s.waitlist.Drain()
	for _, key := range slices.Concat(e.Changed, e.Heads) {
		s.sync(key, now)
	}
	for _, key := range e.Heads {
		s.gangs.Wake(key)
	}
	return len(e.Changed)+len(e.Heads) > 0
}

func (s *State) passSlots(now time.Time) bool {
	for _, key := range s.runs.Slots.NewGangs() {
		s.runs.Slots.SetGang(key, s.slotNeed(s.gangs.Get(key), now))
	}
	e, out := s.runs.Drain(now), &s.effects
	out.Activate, out.Explain, out.Verify = append(out.Activate, e.Activate...), append(out.Explain, e.Explain...), append(out.Verify, e.Verify...)
	out.Records, out.Limits = append(out.Records, e.Records...), append(out.Limits, e.Limits...)
	out.Warnings, out.Lookup, out.Cancel = append(out.Warnings, e.Warnings...), append(out.Lookup, e.Lookup...), append(out.Cancel, e.Cancel...)
	for _, key := range e.Gangs {
		s.sync(key, now)
	}
	return len(e.Gangs) > 0
}

// sync brings what each part knows of one gang in line with the others.
func (s *State) sync(key podgroup.Key, now time.Time) {
	g := s.gangs.Get(key)
	s.waitlist.Update(waiting(g))
	s.syncReservation(g, now)
	s.syncQuota(g)
	blocked := podgroup.Blocked{Slots: s.runs.Slots.Blocks(key)}
	if blocked.Capacity, blocked.Head = s.waitlist.Place(key); blocked.Capacity.Reason != "" {
		blocked.Capacity.Message += s.describe(key, now)
	}
	s.gangs.SetBlocked(key, blocked, now)
	s.runs.Slots.SetGang(key, s.slotNeed(g, now))
}

func waiting(g podgroup.Gang) waitlist.Gang {
	return waitlist.Gang{Order: g.Order, Revision: g.Revision, Started: g.Started, Ready: g.State.AwaitsPlan() || g.State == podgroup.Admitted}
}
