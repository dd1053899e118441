package admission

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
)

// TakeSlots is the last word on a pod's limits, once it has a node. It ends the cycle if they refuse.
func (s *State) TakeSlots(now time.Time, pod *v1.Pod) bool {
	return s.runs.Slots.Take(pod.UID, now) || !s.gate(pod).Gated
}

// Quorum lists the members that would be released if the pod were permitted, itself included.
func (s *State) Quorum(pod *v1.Pod) []*v1.Pod { return append(s.gangs.Completes(pod.UID), pod) }

// Permit is the last word on a member's quorum, once it has a node. gone holds those of Quorum that no longer wait:
// the caller may know of a deletion that has not reached the State.
func (s *State) Permit(now time.Time, pod *v1.Pod, node string, gone sets.Set[types.UID]) (permit podgroup.Permit) {
	if key, _ := s.gangOf(pod); !gone.Has(pod.UID) {
		permit = s.gangs.Permit(key, pod.UID, node, gone, now)
	}
	if !permit.Granted && permit.Timeout == 0 {
		s.gate(pod)
	}
	return permit
}

// MayBind reports whether the slots of a pod's run are stored. If so, the caller must send the binding.
func (s *State) MayBind(pod *v1.Pod) bool {
	if s.runs.Unstored(pod.UID) {
		return false
	}
	s.runs.Slots.Sending(pod.UID)
	return true
}

// Unreserve is called when a pod gives up its node. A repeated call changes nothing.
func (s *State) Unreserve(now time.Time, pod *v1.Pod) {
	if s.gangs.Unreserve(pod.UID, now) {
		s.gate(pod)
	}
	s.settle(now)
	s.runs.Slots.Unreserve(pod.UID)
}
