package admission

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// MayRun reports whether a pod's gang lets it into the queue, and at which place. A plain pod has no place here.
func (s *State) MayRun(pod *v1.Pod) (plan.Order, bool) {
	key, member := s.gangOf(pod)
	if !member {
		return plan.Order{}, true
	}
	return s.gangs.Get(key).Order, s.open && s.gangs.MayRun(key, pod.UID)
}

// AskForSlots reports whether a pod's limits let it into the queue. If not, it asks for its slots and is activated
// once it has them. asked is true if that may have had effects.
func (s *State) AskForSlots(now time.Time, pod *v1.Pod) (has, asked bool) {
	switch {
	case pod.Spec.SchedulingGroup != nil || !s.config.LimitProfiles.Has(pod.Spec.SchedulerName):
		return true, false
	case !s.open || !s.runs.Knows(pod.UID):
		return false, false
	case s.runs.Slots.HasSlots(pod.UID):
		return true, false
	default:
		return s.runs.Slots.Ask(pod.UID, now), true
	}
}

// KeepSlots repeats AskForSlots in a pod's cycle, which it ends if the pod lost its slots in the queue.
func (s *State) KeepSlots(now time.Time, pod *v1.Pod) bool {
	return s.runs.Slots.Ask(pod.UID, now) || !s.gate(pod).Gated
}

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
