package admission

import (
	"time"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// MayRun reports whether a pod's gang lets it into the queue, and at which place. A plain pod has no more than a Share, unless its run is promoted.
func (s *State) MayRun(pod *v1.Pod) (plan.Order, bool) {
	key, member := s.gangOf(pod)
	var order plan.Order
	switch {
	case member && (!s.open || !s.gangs.MayRun(key, pod.UID)):
		return s.gangs.Get(key).Order, false
	case member:
		r := s.reservations.Get(key)
		order = s.gangs.Get(key).Order
		order.Unplanned = r.Kind == reservation.ForAttempt && r.Assignments[pod.UID].Node == ""
	case s.runs.Promotion(pod.UID) > 0:
		order = s.ownOrder(pod)
	}
	order.Share = s.enter(pod)
	return order, true
}

// ownOrder is the place of a pod that is in no gang.
func (s *State) ownOrder(pod *v1.Pod) plan.Order {
	return plan.Order{Priority: corehelpers.PodPriority(pod), Promotion: s.runs.Promotion(pod.UID), Timestamp: pod.CreationTimestamp.UnixMicro()}
}

// AskForSlots reports whether a pod's limits let it into the queue. If not, it asks for its slots and is activated
// once it has them. asked is true if that may have had effects.
func (s *State) AskForSlots(now time.Time, pod *v1.Pod) (has, asked bool) {
	switch {
	case !s.mayBeLimited(pod):
		return true, false
	case !s.open || !s.runs.Follows(pod):
		return false, false
	case s.runs.Slots.HasSlots(pod.UID):
		return true, false
	default:
		if has = s.runs.Slots.Ask(pod.UID, now); !has {
			s.passOver(now, pod)
		}
		return has, true
	}
}

// passOver keeps a gang from waiting for a member that has no slots, unless its limits hold the whole gang.
func (s *State) passOver(now time.Time, pod *v1.Pod) {
	if key, member := s.gangOf(pod); member && s.runs.Slots.Blocks(key).Reason == "" {
		s.gangs.PassOver(key, pod.UID, now)
	}
}

// mayBeLimited is false for a pod of a native group, which kube-scheduler places as a whole.
func (s *State) mayBeLimited(pod *v1.Pod) bool {
	return pod.Spec.SchedulingGroup == nil && s.config.LimitProfiles.Has(pod.Spec.SchedulerName)
}

// KeepSlots repeats AskForSlots in a pod's cycle, which it ends if the pod lost its slots in the queue.
func (s *State) KeepSlots(now time.Time, pod *v1.Pod) bool {
	has, _ := s.AskForSlots(now, pod)
	return has || !s.gate(pod).Gated
}
