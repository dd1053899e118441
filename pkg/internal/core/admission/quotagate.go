package admission

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// single reports whether a pod is charged on its own, as a plain pod and a further member are.
func (s *State) single(pod *v1.Pod) bool {
	key, member := s.gangOf(pod)
	return !member || s.gangs.Get(key).State == podgroup.Admitted
}

// awaitsQuota reports whether a pod's cycle asks its quota. That of a member in an attempt has its answer already.
func (s *State) awaitsQuota(pod *v1.Pod) bool {
	if !s.underQuota(pod) {
		return false
	}
	key, _ := s.gangOf(pod)
	return s.single(pod) || s.gangs.Get(key).State.AwaitsPlan()
}

// awaitingGrant is a pod that waits only for its grant.
func (s *State) awaitingGrant(pod *v1.Pod) *queuedPod {
	if key, member := s.gangOf(pod); member {
		return &queuedPod{pod: pod, order: s.gangs.Get(key).Order}
	}
	return &queuedPod{pod: pod, order: s.ownOrder(pod)}
}

// assessed is a single pod, as it stands with its quota.
func (s *State) assessed(pod *v1.Pod) *queuedPod {
	p := s.awaitingGrant(pod)
	p.request = s.quotaRequest(holderOf(pod), pod)
	p.assessment = s.quotas.Assess(p.request)
	return p
}

// hold keeps a single pod out of the queue until its quota has room.
func (s *State) hold(p *queuedPod) {
	p.shape = s.quotas.Shape(p.request, p.pod)
	s.teams.addGated(p)
	s.effects.Explain = append(s.effects.Explain, p.pod)
}

// stops reports whether an assessment keeps a single pod from having a cycle, in which it could preempt.
func (s *State) stops(pod *v1.Pod, a quota.Assessment) bool {
	return a.Blocked() && (!a.MayPreempt || s.hopeful[pod.UID] != nil)
}

// AskForQuota reports whether a pod's quota lets it into the queue. If not, it is activated when that changes. A gang
// that has not started is let in, to be decided as a whole. asked is true if that may have had effects.
func (s *State) AskForQuota(now time.Time, pod *v1.Pod) (within, asked bool) {
	p := s.teams.gated[pod.UID]
	switch key, _ := s.gangOf(pod); {
	case !s.underQuota(pod) || !podstate.Waiting(pod):
		return true, false
	case !s.open || !s.quotas.Knows(pod.UID):
		return false, false
	case !s.single(pod):
		within = p == nil || p.assessment.Blocked() || !s.gangs.Get(key).State.AwaitsPlan()
		return within, !within && s.waitlist.NotQueued(key)
	case p == nil:
		if p = s.assessed(pod); !s.stops(pod, p.assessment) {
			return true, false
		}
		s.hold(p)
	}
	if p.assessment.Blocked() {
		s.giveSlotsBack(now, pod)
	}
	return false, true
}

// giveSlotsBack is for a pod that max holds. One that waits for its victims keeps them.
func (s *State) giveSlotsBack(now time.Time, pod *v1.Pod) {
	outcome := limit.Erred
	if s.reservations.Get(holderOf(pod)).ID != 0 {
		outcome = limit.Preempting
	}
	s.runs.Slots.NoNode(pod.UID, outcome, now)
}

// enter notes the Share with which a pod enters the queue.
func (s *State) enter(pod *v1.Pod) plan.Share {
	share := s.shareOf(pod)
	if delete(s.teams.entered, pod.UID); share != (plan.Share{}) && s.quotas.Knows(pod.UID) && podstate.Waiting(pod) {
		s.teams.entered[pod.UID] = share
	}
	return share
}

// Stale is asked of each pod that has left the queue. If its Share has got worse there, it is gated instead of having a
// cycle, and enters again later. Either way, the waitlist no longer waits for its gang.
func (s *State) Stale(pod *v1.Pod) bool {
	s.cycle.gang, _ = s.gangOf(pod)
	if !s.awaitsQuota(pod) || !s.quotas.Knows(pod.UID) || s.teams.gated[pod.UID] != nil {
		return false
	}
	if (plan.Order{Share: s.shareOf(pod)}).Compare(plan.Order{Share: s.teams.entered[pod.UID]}) <= 0 {
		return false
	}
	s.teams.addGated(s.awaitingGrant(pod))
	s.teams.due.Insert(pod.Namespace)
	return true
}

// checkQuota begins a pod's cycle. It reports false, with the verdict, if the quota has ended that.
func (s *State) checkQuota(now time.Time, pod *v1.Pod) (_ Verdict, within bool) {
	if s.cycle.quotaChecked || !s.awaitsQuota(pod) {
		return Verdict{}, true
	}
	s.cycle.quotaChecked = true
	if within, _ := s.AskForQuota(now, pod); !within {
		return s.gate(pod), false
	}
	if s.single(pod) && s.assessed(pod).assessment.Blocked() {
		key, _ := s.gangOf(pod)
		return s.placeAlone(now, pod, s.gangs.Get(key), false), false
	}
	return Verdict{}, true
}
