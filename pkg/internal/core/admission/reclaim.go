package admission

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// systemPriority is the least of the system priority classes, which no min protects from, and which are never reclaimed.
const systemPriority = 2_000_000_000

// Single pods look for victims again no sooner than retryPause, or pausePerPlan for each of them, since each costs a plan.
const retryPause, pausePerPlan = time.Second, 20 * time.Millisecond

// Candidates are the pods that a request may evict.
type Candidates struct {
	plan.Victims
	// ShieldedUntil is when the first of those that were left out for their short runtime may be reclaimed, or zero.
	ShieldedUntil time.Time
	// Protected is true if some were left out, or may be taken only in part.
	Protected bool
}

// Candidates is for View. The pods are those below a priority, and those of the namespaces to reclaim from.
func (s *State) Candidates(r Request, pods []*v1.Pod, below int64) Candidates {
	c := Candidates{Victims: s.gangs.Standings(pods, r.Gang)}
	if c.Protected = len(c.Victims) < len(pods); !r.Quota.InForce {
		return c
	}
	demand, allowances := r.Quota.Demand, map[string]*plan.Allowance{}
	demand.Holder.Namespace = r.Pod.Namespace
	paying := false
	for _, pod := range pods {
		victim, found := c.Victims[pod.UID]
		if !found || victim.Leaving {
			continue
		}
		if _, known := allowances[pod.Namespace]; !known {
			allowances[pod.Namespace] = s.quotas.Allowance(pod.Namespace, demand, r.Quota.Reclaims, s.tenure)
		}
		victim.Outranked = int64(corehelpers.PodPriority(pod)) < below
		if a := allowances[pod.Namespace]; a != nil && (a.Own || below < systemPriority || !victim.Outranked) {
			victim.Allowance, victim.Holds = a, s.quotas.Holds(pod.UID)
			victim.Reclaimable = len(a.Claimed) > 0 && s.underQuota(pod) && corehelpers.PodPriority(pod) < systemPriority &&
				!c.shields(s.shieldedUntil(pod, r.Now), r.Now)
			_, victim.Task = s.runs.RunOf(pod.UID)
			c.Protected, paying = c.Protected || !a.Own, paying || a.Own
		}
		if c.Victims[pod.UID] = victim; !victim.Outranked && !victim.Reclaimable {
			delete(c.Victims, pod.UID)
		}
	}
	if r.Quota.Held() && !paying && s.quotas.Owes(demand, s.tenure) {
		c.Victims = nil
	}
	return c
}

func (c *Candidates) shields(until, now time.Time) bool {
	if now.Before(until) {
		c.ShieldedUntil = alarm.Earliest(c.ShieldedUntil, until)
	}
	return now.Before(until)
}

func (s *State) tenure(pod *v1.Pod) quota.Tenure {
	switch {
	case s.gangs.Leaving(pod):
		return quota.Leaving
	case s.gangs.Waits(pod.UID):
		return quota.Tentative
	default:
		return quota.Staying
	}
}

// shieldedUntil is from when a pod may be reclaimed.
func (s *State) shieldedUntil(pod *v1.Pod, now time.Time) time.Time {
	if s.config.Policy.MinRuntime == 0 {
		return time.Time{}
	}
	admitted := podstate.BoundAt(pod)
	if key, _ := s.gangOf(pod); s.gangs.IsMember(pod.UID) && !s.gangs.Get(key).AdmittedAt.IsZero() {
		admitted = s.gangs.Get(key).AdmittedAt
	} else if s.runs.Unbound(pod.UID) {
		admitted = now
	}
	return admitted.Add(s.config.Policy.MinRuntime)
}

// moreVictims is for a pod that may now be preempted or reclaimed.
func (s *State) moreVictims(now time.Time) {
	change := capacity.Change{Cause: capacity.MoreVictims}
	if s.cycle.hasSnapshot {
		s.cycle.missed = append(s.cycle.missed, change)
	}
	s.waitlist.Observe(change, now)
	s.retrySoon(now)
}

// retrySoon has the hopeful pods look for victims again.
func (s *State) retrySoon(now time.Time) {
	if len(s.hopeful) > 0 && s.retryAt.IsZero() {
		s.retryAt = now.Add(max(retryPause, time.Duration(len(s.hopeful))*pausePerPlan))
	}
}

// followHeld takes a change that may let a pod that max holds fit, once it has preempted. kube-scheduler wakes the others.
func (s *State) followHeld(change capacity.Change, now time.Time) {
	if len(s.lines.held) > 0 && change.Cause != capacity.NeighboursChanged {
		s.retrySoon(now)
	}
}

func (s *State) tickQuotas(now time.Time) {
	for _, namespace := range s.lines.turnEnds.Due(now) {
		s.lines.nextTurn(namespace)
	}
	if !s.unshieldAt.IsZero() && !now.Before(s.unshieldAt) {
		s.unshieldAt, s.retryAt = time.Time{}, now
		s.moreVictims(now)
	}
	if !s.retryAt.IsZero() && !now.Before(s.retryAt) {
		s.retryAt = time.Time{}
		for _, pod := range s.hopeful {
			s.lines.due.Insert(pod.Namespace)
		}
		s.activate(s.hopeful)
	}
}

// claimRoom keeps its room and its charge for a single pod that has preempted under a quota. A nomination would not
// keep out a victim of higher priority that comes back.
func (s *State) claimRoom(now time.Time, d Decision) {
	holder, order, victims := holderOf(d.Pod), s.ownOrder(d.Pod), d.Plan.Preemption
	order.Gang, order.WithinMin = holder, d.Quota.WithinMin
	until := s.reservations.Get(holder).Until
	if until.IsZero() || len(victims.Pods)+len(victims.Gangs) > 0 {
		until = now.Add(victims.Grace + time.Minute)
	}
	s.reservations.Set(reservation.Reservation{
		Kind: reservation.ForMembers, Order: order, Until: until, OwnVictims: d.hasOwnVictims(),
		Assignments: capacity.Assignments{d.Pod.UID: d.Plan.Assignments[d.Pod.UID]},
	})
	s.promise(holder, d, func(uid types.UID) bool { return uid == d.Pod.UID })
	s.effects.Nominate = append(s.effects.Nominate, d.Pod)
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
