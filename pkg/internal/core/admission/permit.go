package admission

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
)

// TakeSlots is the last word on the limits of a pod's latest version, once it has a node. It ends the cycle if they refuse.
func (s *State) TakeSlots(now time.Time, pod *v1.Pod) bool {
	return !s.mayBeLimited(pod) || s.runs.Follows(pod) && s.runs.Slots.Take(pod.UID, now) || !s.gate(pod).Gated
}

// Quorum lists the members that would be released if the pod were permitted, itself included.
func (s *State) Quorum(pod *v1.Pod) []*v1.Pod { return append(s.gangs.Completes(pod.UID), pod) }

// Permit is the last word on a member's quorum, once it has a node. gone holds those of Quorum that no longer wait:
// the caller may know of a deletion that has not reached the State.
func (s *State) Permit(now time.Time, pod *v1.Pod, node string, gone sets.Set[types.UID]) (permit podgroup.Permit) {
	others := s.gangs.Completes(pod.UID)
	switch key, _ := s.gangOf(pod); {
	case gone.Has(pod.UID):
	case slices.ContainsFunc(others, s.runs.Slots.OverLimit):
		// TakeSlots has asked only the pod's own limits, which need not be those of the other members.
		for _, member := range others {
			s.runs.Slots.Unreserve(member.UID)
		}
		s.gangs.Abandon(key, now)
	default:
		permit = s.gangs.Permit(key, pod.UID, node, gone, now)
	}
	if !permit.Granted && permit.Timeout == 0 {
		s.gate(pod)
	}
	return permit
}

// Binding is what becomes of a pod that has passed Permit.
type Binding int

// The answers of MayBind.
const (
	// Send must be followed by the binding.
	Send Binding = iota
	// AwaitRecord is for a pod whose run has a slot that is not stored yet, or that backfills and is not stored to.
	AwaitRecord
	// Revoke ends the cycle of a pod that may no longer start, as when its run is cancelled.
	Revoke
)

// MayBind is asked just before the binding of a pod, which has its node.
func (s *State) MayBind(now time.Time, pod *v1.Pod) Binding {
	switch {
	case s.runs.Slots.Revoked(pod.UID):
		s.gate(pod)
		return Revoke
	case s.markBackfilled(now, pod) || s.runs.Unstored(pod.UID):
		return AwaitRecord
	default:
		s.runs.Slots.Sending(pod.UID)
		return Send
	}
}

// Unreserve is called when a pod gives up its node. A repeated call changes nothing.
func (s *State) Unreserve(now time.Time, pod *v1.Pod) {
	if s.gangs.Unreserve(pod.UID, now) {
		s.gate(pod)
	}
	s.quotas.Unreserve(pod.UID)
	s.settle(now)
	s.runs.Slots.Unreserve(pod.UID)
}

// TakeQuota is the last word on the quota of a pod that has a node. It ends the cycle if that refuses.
// The pod and its claims can be ahead of the events.
func (s *State) TakeQuota(now time.Time, pod *v1.Pod, claims []*resourceapi.ResourceClaim) bool {
	s.quotas.SetClaimsOf(pod)
	for _, own := range claims {
		s.quotas.SetClaim(types.NamespacedName{Namespace: own.Namespace, Name: own.Name}, elasticquota.Devices(own))
	}
	if s.underQuota(pod) && !s.quotas.Knows(pod.UID) {
		return !s.gate(pod).Gated
	}
	if s.underQuota(pod) {
		if why := s.quotas.Refuses(pod); why.Reason != "" {
			key, _ := s.gangOf(pod)
			s.gangs.MemberFailed(key, pod.UID, why, false, now)
			return !s.gate(pod).Gated
		}
		s.reservations.End(holderOf(pod), "its pod has a node")
	}
	s.quotas.Assume(pod.UID)
	s.teams.leave(pod)
	return true
}

// Sending is called just before the binding of a pod that has passed TakeQuota.
func (s *State) Sending(uid types.UID) { s.quotas.Sending(uid) }
