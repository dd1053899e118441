package devices

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// members is the devices that a resource stands for on a node: those of a class, or of a driver.
type members struct {
	ids sets.Set[structured.DeviceID]
	// shareable is true if one can serve many claims, and unlike if for that or another cause not any one is as good as
	// any other. failed is true if the class's selectors could not be evaluated.
	shareable, unlike, failed bool
}

func (l *Ledger) membersOf(node *v1.Node, name v1.ResourceName) members {
	m, found := l.members[onNode{node.Name, name}]
	if found {
		return m
	}
	class := l.classOf(name)
	m.ids = sets.New[structured.DeviceID]()
	for _, slice := range l.slicesOf(node.Name) {
		spec := &slice.Spec
		for n := 0; n < len(spec.Devices) && (class != nil || spec.Driver == string(name) || name == capacity.AllDevices); n++ {
			device := &spec.Devices[n]
			reached, _ := structured.NodeMatches(l.features, node, ptr.Deref(cmp.Or(spec.NodeName, device.NodeName), ""),
				ptr.Deref(cmp.Or(spec.AllNodes, device.AllNodes), false), cmp.Or(spec.NodeSelector, device.NodeSelector))
			if reached && class != nil {
				var err error
				reached, err = l.Selects(l.ctx, class.Spec.Selectors, spec.Driver, device)
				m.failed = m.failed || err != nil
			}
			if reached {
				m.ids.Insert(structured.MakeDeviceID(spec.Driver, spec.Pool.Name, device.Name))
				m.shareable = m.shareable || ptr.Deref(device.AllowMultipleAllocations, false)
				m.unlike = m.unlike || m.shareable || len(device.ConsumesCounters)+len(device.Taints) > 0
			}
		}
	}
	l.members[onNode{node.Name, name}] = m
	return m
}

// Free is how many claims for one device of a class or a driver a node can still serve, at most. counted is false for
// a resource that the node does not have from DRA.
func (l *Ledger) Free(node *v1.Node, name v1.ResourceName) (free int64, counted bool) {
	if l == nil || name == capacity.AllDevices || hasPlugin(node, name) {
		return 0, l != nil && name == capacity.AllDevices
	}
	m := l.membersOf(node, name)
	if m.shareable && l.Serves(name) {
		return math.MaxInt32, true
	}
	for id := range m.ids {
		if !l.state.AllocatedDevices.Has(id) {
			free++
		}
	}
	return free, len(m.ids) > 0 || l.Serves(name)
}

// Takes is how many of the devices that Free counts an allocation would take.
func (l *Ledger) Takes(a *Allocation, node *v1.Node, name v1.ResourceName) (count int64) {
	for n := 0; a != nil && n < len(a.results); n++ {
		for _, device := range a.results[n].Devices.Results {
			if !ptr.Deref(device.AdminAccess, false) && l.membersOf(node, name).ids.Has(idOf(device)) {
				count++
			}
		}
	}
	return count
}

// Countable reports whether the number of free devices tells all about a node to pods that want those of one class.
func (l *Ledger) Countable(node *v1.Node, class string) bool {
	return !l.Remote() && !l.membersOf(node, ResourceOf(class)).unlike
}

// ToHold is what must be kept from others on a placed pod's node, so that it finds its devices there. That is so many of
// each class if any would do, and else all that their drivers have.
func (l *Ledger) ToHold(pod types.UID, node *v1.Node) capacity.Resources {
	held := capacity.Resources{}
	if l == nil || l.placed[pod] == nil {
		return held
	}
	a := l.placed[pod]
	for n, c := range a.claims {
		for _, device := range a.results[n].Devices.Results {
			request := c.Spec.Devices.Requests[slices.IndexFunc(c.Spec.Devices.Requests, func(request resourceapi.DeviceRequest) bool {
				return request.Name == resourceclaim.BaseRequestRef(device.Request)
			})]
			switch driver := v1.ResourceName(device.Driver); {
			case ptr.Deref(device.AdminAccess, false):
			case countsOnly(c.Spec.Devices) && !l.membersOf(node, ResourceOf(request.Exactly.DeviceClassName)).unlike:
				held[ResourceOf(request.Exactly.DeviceClassName)]++
			default:
				held[driver] = int64(len(l.membersOf(node, driver).ids))
			}
		}
	}
	return held
}
