// Package capacity is the vocabulary of capacity: amounts of resources, what is reserved, and changes to it.
package capacity

import (
	"cmp"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Resources are amounts in the scheduler's units: millicores for cpu, whole units for the rest.
type Resources map[v1.ResourceName]int64

// AllDevices, in a reservation, stands for every device that DRA drivers have on the node.
const AllDevices v1.ResourceName = "resource.k8s.io/devices"

// OfClass is Kubernetes' name for the devices of a class, as an extended resource.
func OfClass(class string) v1.ResourceName {
	return v1.ResourceName(resourceapi.ResourceDeviceClassPrefix + class)
}

// Requests is what a pod takes on its node, one of the node's pods included.
func Requests(pod *v1.Pod) Resources {
	requests := FromList(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
	requests[v1.ResourcePods] = 1
	return requests
}

// FromList converts quantities. It leaves out those that are not positive, and caps the huge.
func FromList(list v1.ResourceList) Resources {
	out := make(Resources, len(list)+1)
	for name, quantity := range list {
		scale, unit := resource.Scale(0), 1.0
		if name == v1.ResourceCPU {
			scale, unit = resource.Milli, 1000
		}
		switch {
		case quantity.Sign() <= 0:
		case quantity.AsApproximateFloat64()*unit >= math.MaxInt64/2:
			out[name] = math.MaxInt64 / 2
		default:
			out[name] = quantity.ScaledValue(scale)
		}
	}
	return out
}

// List converts back to quantities.
func (r Resources) List() v1.ResourceList {
	list := make(v1.ResourceList, len(r))
	for name, amount := range r {
		list[name] = *quantity(name, amount)
	}
	return list
}

// Format writes an amount of a resource as users write it.
func Format(name v1.ResourceName, amount int64) string { return quantity(name, amount).String() }

func quantity(name v1.ResourceName, amount int64) *resource.Quantity {
	switch {
	case name == v1.ResourceCPU:
		return resource.NewMilliQuantity(amount, resource.DecimalSI)
	case amount%(1<<20) == 0:
		return resource.NewQuantity(amount, resource.BinarySI)
	default:
		return resource.NewQuantity(amount, resource.DecimalSI)
	}
}

// IsGPU reports whether a resource is some vendor's whole GPUs, such as nvidia.com/gpu.
func IsGPU(name v1.ResourceName) bool {
	return path.Base(string(name)) == "gpu" && !strings.HasPrefix(string(name), resourceapi.ResourceDeviceClassPrefix)
}

// GPUs counts those of all vendors.
func (r Resources) GPUs() (count int64) {
	for name, amount := range r {
		if IsGPU(name) {
			count += amount
		}
	}
	return count
}

// Add adds other to r. A sum too large for an int64 stays at the largest.
func (r Resources) Add(other Resources) {
	for name, amount := range other {
		if r[name] > 0 && amount > math.MaxInt64-r[name] {
			r[name] = math.MaxInt64
		} else {
			r[name] += amount
		}
	}
}

// Weight ranks pods by how hard they are to place: devices first, then cores, then memory.
func (r Resources) Weight() float64 {
	var weight float64
	for name, amount := range r {
		switch name {
		case v1.ResourcePods:
		case v1.ResourceCPU:
			weight += float64(amount)
		case v1.ResourceMemory, v1.ResourceEphemeralStorage:
			weight += float64(amount) / (4 << 20)
		default:
			weight += float64(min(amount, 1024)) * 1e6
		}
	}
	return weight
}

// Assignment is a pod's capacity on a node.
type Assignment struct {
	Node     string
	Requests Resources
	// Pod and NodeLabels tell what else than amounts would keep the pod out. The labels may be unknown.
	Pod        *v1.Pod
	NodeLabels map[string]string
	// Step is its place in the plan.
	Step int
}

// Assignments is capacity for pods, by UID.
type Assignments map[types.UID]Assignment

// InOrder lists the pods as the plan placed them.
func (a Assignments) InOrder() []types.UID {
	return slices.SortedFunc(maps.Keys(a), func(x, y types.UID) int { return cmp.Or(cmp.Compare(a[x].Step, a[y].Step), cmp.Compare(x, y)) })
}

// ReservationID tells one reservation from all others.
type ReservationID uint64

// Reserved is the capacity on one node that is kept from a pod, and for whom.
type Reserved struct {
	Resources Resources
	For       string
	// Members has the assignments for which more than amounts may matter, by their gang.
	Members []Member
}

// Member is an assignment in a gang's reservation.
type Member struct {
	Assignment
	Of string
}

// Reservations is the capacity kept from a pod, by node.
type Reservations map[string]Reserved

// Take removes up to other from r, and returns what r lacked. A resource that reaches 0 is dropped.
func (r Resources) Take(other Resources) Resources {
	lacked := Resources{}
	for name, amount := range other {
		if amount > r[name] {
			lacked[name] = amount - r[name]
		}
		r[name] -= amount
		if r[name] <= 0 {
			delete(r, name)
		}
	}
	return lacked
}

// ByNode is capacity that is for no pod in particular, by node.
type ByNode map[string]Resources

// Add adds resources on a node.
func (s ByNode) Add(node string, resources Resources) {
	if len(resources) > 0 && s[node] == nil {
		s[node] = Resources{}
	}
	s[node].Add(resources)
}

// Take removes a pod's share, from its own node first.
func (s ByNode) Take(node string, requests Resources) {
	if lacked := s.takeFrom(node, requests); len(lacked) > 0 {
		for _, other := range slices.Sorted(maps.Keys(s)) {
			lacked = s.takeFrom(other, lacked)
		}
	}
}

func (s ByNode) takeFrom(node string, requests Resources) (lacked Resources) {
	if s[node] == nil {
		return requests
	}
	if lacked = s[node].Take(requests); len(s[node]) == 0 {
		delete(s, node)
	}
	return lacked
}
