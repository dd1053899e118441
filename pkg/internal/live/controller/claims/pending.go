package claims

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	fwk "k8s.io/kube-scheduler/framework"
)

// maxConsumers is how many pods can share a claim.
const maxConsumers = resourceapi.ResourceClaimReservedForMaxSize

// signal has a claim's devices count as allocated until that is removed by force.
//
// kube-scheduler counts the sharers of a pending allocation. When a binding fails, DynamicResources takes one off each of the
// pod's claims, whoever signalled it. With the last one it also forgets a stored allocation that the watch has not shown yet.
// Either frees devices that are taken, so the allocation gets a spare sharer for each binding that can fail at once.
func signal(tracker fwk.ResourceClaimTracker, allocated *resourceapi.ResourceClaim, sharers int) error {
	for range sharers {
		if err := tracker.SignalClaimPendingAllocation(allocated.UID, allocated); err != nil {
			return err
		}
	}
	return nil
}

// Pending holds the allocations that DynamicResources has signalled for one pod, by the UIDs of their claims.
type Pending map[types.UID]*resourceapi.AllocationResult

// Clone implements fwk.StateData.
func (p Pending) Clone() fwk.StateData { return p }

// Keep is called after Reserve. What that has signalled then stays pending until the pod's PreBind has stored it, or until Release.
func (p Pending) Keep(tracker fwk.ResourceClaimTracker, pod *v1.Pod) error {
	for i := range pod.Spec.ResourceClaims {
		name, generated, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil {
			return err
		} else if name == nil {
			continue
		}
		c, err := tracker.Get(pod.Namespace, *name)
		if err != nil {
			return err
		} else if c.Status.Allocation != nil {
			continue
		}
		allocated := *c
		if allocated.Status.Allocation = tracker.GetPendingAllocation(c.UID); allocated.Status.Allocation == nil {
			return fmt.Errorf("ResourceClaim %s has lost its allocation", c.Name)
		}
		sharers := maxConsumers
		if generated {
			sharers = 1
		}
		p[c.UID] = allocated.Status.Allocation
		if err := signal(tracker, &allocated, sharers); err != nil {
			return err
		}
	}
	return nil
}

// Release is called when the pod's binding has failed. It leaves alone what has since been signalled for another pod.
func (p Pending) Release(tracker fwk.ResourceClaimTracker) {
	for uid, allocation := range p {
		if tracker.GetPendingAllocation(uid) == allocation {
			tracker.MaybeRemoveClaimPendingAllocation(uid, true)
		}
	}
}
