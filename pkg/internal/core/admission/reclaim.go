package admission

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// systemPriority is the least of the system priority classes, which no min protects from, and which are never reclaimed.
const systemPriority = 2_000_000_000

// Candidates are the pods that a request may evict.
type Candidates struct {
	plan.Victims
	// ShieldedUntil is when the first of those that were left out for their short runtime may be reclaimed, or zero.
	ShieldedUntil time.Time
	// Protected is true if some were left out, or may be taken only in part.
	Protected bool
	// Claimants are pods of other namespaces, for whose sake the request's own are protected.
	Claimants []types.UID
}

// Candidates is for View. The pods are those below a priority, and those of the namespaces to reclaim from.
func (s *State) Candidates(r Request, pods []*v1.Pod, below int64) Candidates {
	c := Candidates{Victims: s.gangs.Standings(pods, r.Gang)}
	if c.Protected = len(c.Victims) < len(pods); !r.Quota.InForce {
		return c
	}
	request, allowances := r.Quota.Request, map[string]*plan.Allowance{}
	request.Holder.Namespace = r.Pod.Namespace
	ownVictims := false
	for _, pod := range pods {
		victim, found := c.Victims[pod.UID]
		if !found || victim.Leaving {
			continue
		}
		if _, known := allowances[pod.Namespace]; !known {
			allowances[pod.Namespace] = s.quotas.Allowance(pod.Namespace, request, r.Quota.Reclaims, s.stageOf)
		}
		victim.Outranked = int64(corehelpers.PodPriority(pod)) < below
		if a := allowances[pod.Namespace]; a != nil && (a.Own && r.Quota.Blocked() || below < systemPriority || !victim.Outranked) {
			victim.Allowance, victim.Holds = a, s.quotas.Holds(pod.UID)
			victim.Reclaimable = len(a.Claimed) > 0 && s.underQuota(pod) && corehelpers.PodPriority(pod) < systemPriority &&
				!c.shields(s.shieldedUntil(pod, r.Now), r.Now)
			_, victim.Task = s.runs.RunOf(pod.UID)
			c.Protected, ownVictims = c.Protected || !a.Own || len(a.Guaranteed) > 0, ownVictims || a.Own
		}
		if c.Victims[pod.UID] = victim; !victim.Outranked && !victim.Reclaimable {
			delete(c.Victims, pod.UID)
		}
	}
	if ownVictims {
		s.contest(&c, allowances[r.Pod.Namespace], r.Pod.Namespace)
	}
	if r.Quota.Blocked() && !ownVictims && s.quotas.StaysOverMax(request, s.stageOf) {
		c.Victims = nil
	}
	return c
}

// contest notes in its own allowance what a request would borrow, and another namespace would then reclaim.
func (s *State) contest(c *Candidates, own *plan.Allowance, namespace string) {
	own.Contested = plan.Amounts{}
	for name, over := range own.Borrows {
		for pod := range s.quotas.Owed(name, namespace) {
			if s.mayReclaim(pod) {
				own.Contested[name], c.Claimants, c.Protected = over, append(c.Claimants, pod.UID), true
				break
			}
		}
	}
}

// mayReclaim is true of a waiting pod that reclaims once it has its turn and its slots.
func (s *State) mayReclaim(pod *v1.Pod) bool {
	_, member := s.gangOf(pod)
	spare := member && s.single(pod) && !s.gangs.Replaces(pod.UID)
	return !spare && lowestPriority([]*v1.Pod{pod}) != nobody && s.shareOf(pod).WithinMin
}

// dropClaimants forgets those that no longer may reclaim, and reports whether there were any.
func (s *State) dropClaimants() bool {
	before := len(s.claimants)
	for uid := range s.claimants {
		if pod := s.quotas.WaitingPod(uid); pod == nil || !s.mayReclaim(pod) {
			s.claimants.Delete(uid)
		}
	}
	return len(s.claimants) < before
}

func (c *Candidates) shields(until, now time.Time) bool {
	if now.Before(until) {
		c.ShieldedUntil = alarm.Earliest(c.ShieldedUntil, until)
	}
	return now.Before(until)
}

func (s *State) stageOf(pod *v1.Pod) quota.Stage {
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

// Borrowers is for View.
func (s *State) Borrowers() sets.Set[string] { return s.quotas.Borrowers() }
