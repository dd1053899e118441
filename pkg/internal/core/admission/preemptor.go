package admission

import (
	"cmp"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// claimRoom keeps its room and its charge for a single pod that has preempted under a quota, or for devices beside one. A nomination
// would not keep out a victim of higher priority that comes back.
func (s *State) claimRoom(now time.Time, d Decision) {
	holder, order := holderOf(d.Pod), s.ownOrder(d.Pod)
	order.Gang, order.WithinMin = holder, d.Quota.WithinMin
	term := s.config.Policy.afterPreemption(s.reservations.Term(holder), d.Plan.Preemption, time.Minute, s.unyielding(now, d.Pod), now)
	s.reservations.SetTerm(holder, term)
	s.sync(holder, now)
	if !now.Before(term.Preemption) {
		return
	}
	s.reservations.Set(reservation.Reservation{
		Kind: reservation.ForMembers, Order: order, Until: term.Preemption, Repeated: term.Repeated(),
		Assignments: capacity.Assignments{d.Pod.UID: d.Plan.Assignments[d.Pod.UID]},
	})
	s.promise(holder, d, func(uid types.UID) bool { return uid == d.Pod.UID })
	s.effects.Nominate = append(s.effects.Nominate, d.Pod)
}

// endPreemption is for a member whose gang no longer runs. Otherwise the gang's next plan could not use the room.
func (s *State) endPreemption(member *v1.Pod) {
	delete(s.awaitingVictims, member.UID)
	s.reservations.End(holderOf(member), "its gang no longer runs")
}

// claimedNode is where a single pod has room kept by claimRoom, if anywhere.
func (s *State) claimedNode(pod *v1.Pod) string {
	return s.reservations.Get(holderOf(pod)).Assignments[pod.UID].Node
}

// keepCharge is for a member that has lost its node, and for which that is kept.
func (s *State) keepCharge(key podgroup.Key, pod *v1.Pod) {
	if s.underQuota(pod) {
		s.quotas.Promise(key, []*v1.Pod{pod})
	}
}

// whyQuota says what a single pod waits for, if its quota holds it or it has preempted under one.
func (s *State) whyQuota(uid types.UID) (why reason.Wait) {
	if p := s.teams.gated[uid]; p != nil {
		why = p.assessment.Why
	}
	if pod := s.awaitingVictims[uid]; pod != nil && s.claimedNode(pod) != "" {
		// It is not gated while it looks for victims again, and max may hold it all the same.
		why = cmp.Or(why, s.assessed(pod).assessment.Why, reason.Waitf(v1alpha1.ReasonUnschedulable, "no node has room for it yet"))
		why.Message += awaitsVictims
	}
	return why
}
