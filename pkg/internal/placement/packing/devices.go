package packing

import (
	"cmp"
	"context"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"
)

// drivers is what DRA drivers have on each node, and what a pod asks of them.
type drivers struct {
	// byNode holds each driver's share, without a request.
	byNode  map[string]map[string]share
	demands []demand
	// ranked is true if one of the pod's claims lists alternatives in order of preference.
	ranked bool
}

// demand is a number of devices of one class.
type demand struct {
	drivers []string
	count   int64
	// resource is set if the pod asks for them as an extended resource, which a node may serve without DRA.
	resource v1.ResourceName
}

// asked is how many of a driver's devices the pod would take on a node.
func (d *drivers) asked(driver string, allocatable map[v1.ResourceName]int64) (count int64) {
	for _, demand := range d.demands {
		if slices.Contains(demand.drivers, driver) && allocatable[demand.resource] == 0 {
			count += min(demand.count, math.MaxInt32)
		}
	}
	return count
}

func (p *Plugin) readDevices(ctx context.Context, pod *v1.Pod, requests v1.ResourceList, feasible []fwk.NodeInfo) (d drivers, err error) {
	if p.dra == nil {
		return d, nil
	}
	all, err := p.dra.ResourceSlices().ListWithDeviceTaintRules()
	local := slices.DeleteFunc(slices.Clone(all), func(s *resourceapi.ResourceSlice) bool {
		return s.Spec.NodeName == nil || len(s.Spec.Devices) == 0 || p.ignored.Has(v1.ResourceName(s.Spec.Driver))
	})
	if err != nil || len(local) == 0 {
		return d, err
	}
	if d.byNode, err = p.countDevices(local); err != nil {
		return d, err
	}
	// Only a class's selectors tell its drivers, and they are slow. A node that the pod fits has what it asks for.
	const sampled = 8
	sample := sets.New[string]()
	for _, node := range feasible[:min(len(feasible), sampled)] {
		sample.Insert(node.Node().Name)
	}
	local = slices.DeleteFunc(local, func(s *resourceapi.ResourceSlice) bool { return !sample.Has(*s.Spec.NodeName) })
	add := func(class *resourceapi.DeviceClass, count int64, resource v1.ResourceName) {
		if drivers := p.driversOf(ctx, class, local); len(drivers) > 0 && count > 0 {
			d.demands = append(d.demands, demand{drivers, count, resource})
		}
	}
	for name, amount := range requests {
		if resolver := p.dra.DeviceClassResolver(); resolver != nil && !p.ignored.Has(name) {
			add(resolver.GetDeviceClass(name), amount.Value(), name)
		}
	}
	for _, request := range p.unallocatedRequests(pod) {
		if request.Exactly == nil {
			d.ranked = d.ranked || len(request.FirstAvailable) > 0
			continue
		}
		class, _ := p.dra.DeviceClasses().Get(request.Exactly.DeviceClassName) // without it the pod fits no node
		if request.Exactly.AllocationMode == resourceapi.DeviceAllocationModeAll {
			add(class, math.MaxInt32, "")
		} else {
			add(class, max(1, request.Exactly.Count), "")
		}
	}
	return d, nil
}

// unallocatedRequests passes over a claim that cannot be read, with which the pod fits no node.
func (p *Plugin) unallocatedRequests(pod *v1.Pod) (requests []resourceapi.DeviceRequest) {
	for i := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil || name == nil {
			continue
		}
		if claim, err := p.dra.ResourceClaims().Get(pod.Namespace, *name); err == nil && claim.Status.Allocation == nil {
			requests = append(requests, claim.Spec.Devices.Requests...)
		}
	}
	return requests
}

// countDevices goes by the claims, since the tracker's own set of devices fails on a concurrent change.
func (p *Plugin) countDevices(local []*resourceapi.ResourceSlice) (map[string]map[string]share, error) {
	type pool struct{ driver, name string }
	claims, err := p.dra.ResourceClaims().List()
	inUse := map[pool]sets.Set[string]{}
	for _, claim := range claims {
		allocation := cmp.Or(claim.Status.Allocation, p.dra.ResourceClaims().GetPendingAllocation(claim.UID), &resourceapi.AllocationResult{})
		for _, result := range allocation.Devices.Results {
			if key := (pool{result.Driver, result.Pool}); !ptr.Deref(result.AdminAccess, false) {
				if inUse[key] == nil {
					inUse[key] = sets.New[string]()
				}
				inUse[key].Insert(result.Device)
			}
		}
	}
	byNode := map[string]map[string]share{}
	for _, slice := range local {
		node, spec := *slice.Spec.NodeName, &slice.Spec
		if byNode[node] == nil {
			byNode[node] = map[string]share{}
		}
		sum := byNode[node][spec.Driver]
		for i := range spec.Devices {
			if sum.allocatable++; inUse[pool{spec.Driver, spec.Pool.Name}].Has(spec.Devices[i].Name) {
				sum.used++
			}
		}
		byNode[node][spec.Driver] = sum
	}
	return byNode, err
}

// driversOf lists the drivers of those slices that serve a class, which may be nil.
func (p *Plugin) driversOf(ctx context.Context, class *resourceapi.DeviceClass, local []*resourceapi.ResourceSlice) (drivers []string) {
	for i := 0; class != nil && i < len(local); i++ {
		spec := &local[i].Spec
		if slices.Contains(drivers, spec.Driver) {
			continue
		}
		if slices.ContainsFunc(spec.Devices, func(device resourceapi.Device) bool {
			selected, _ := p.selectors.Selects(ctx, class.Spec.Selectors, spec.Driver, &device) // the Filter reports a selector that fails
			return selected
		}) {
			drivers = append(drivers, spec.Driver)
		}
	}
	return drivers
}
