package admission

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// holderOf is the name under which a single pod has a reservation. No gang has such a name.
func holderOf(pod *v1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: "pod/" + pod.Name}
}

// reserveDevices keeps for a single pod the devices that its victims free. Its nomination keeps only the rest.
func (s *State) reserveDevices(now time.Time, d Decision) {
	assignment, order := d.Plan.Assignments[d.Pod.UID], s.ownOrder(d.Pod)
	devices := capacity.Resources{}
	devices.Add(assignment.Requests)
	devices.Take(capacity.Requests(d.Pod))
	order.Gang = holderOf(d.Pod)
	if len(devices) > 0 {
		s.reservations.Set(reservation.Reservation{
			Kind: reservation.ForMembers, Order: order, Until: now.Add(d.Plan.Preemption.Grace + time.Minute), Headroom: capacity.ByNode{assignment.Node: devices},
		})
	}
}

// toKeep is the capacity of a member that has lost its node. Which devices it had there is not known any more.
func toKeep(pod *v1.Pod) capacity.Resources {
	requests := capacity.Requests(pod)
	if len(pod.Spec.ResourceClaims) > 0 {
		requests[capacity.AllDevices] = 1
	}
	return requests
}
