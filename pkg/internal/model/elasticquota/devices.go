package elasticquota

import (
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// Devices is the most that a ResourceClaim can take of each class, which is how a ResourceQuota counts it too.
func Devices(claim *resourceapi.ResourceClaim) capacity.Resources {
	most := func(mode resourceapi.DeviceAllocationMode, count int64) int64 {
		if mode == resourceapi.DeviceAllocationModeAll {
			return resourceapi.AllocationResultsMaxSize
		}
		return max(1, count)
	}
	total := capacity.Resources{}
	for _, request := range claim.Spec.Devices.Requests {
		asked := capacity.Resources{}
		if exact := request.Exactly; exact != nil && !ptr.Deref(exact.AdminAccess, false) {
			asked[capacity.OfClass(exact.DeviceClassName)] = most(exact.AllocationMode, exact.Count)
		}
		for _, choice := range request.FirstAvailable {
			name := capacity.OfClass(choice.DeviceClassName)
			asked[name] = max(asked[name], most(choice.AllocationMode, choice.Count))
		}
		total.Add(asked)
	}
	return total
}

// ExtendedResource is the other name for the devices of a class, or empty.
func ExtendedResource(class *resourceapi.DeviceClass) v1.ResourceName {
	return v1.ResourceName(ptr.Deref(class.Spec.ExtendedResourceName, ""))
}
