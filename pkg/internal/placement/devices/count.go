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

// selection is the devices that a resource stands for on a node: those of a class, or of a driver.
type selection struct {
	ids sets.Set[structured.DeviceID]
	// shareable is true if one can serve many claims, and unlike if for that or another cause not any one is as good as
	// any other. failed is true if the class's selectors could not be evaluated.
	shareable, unlike, failed bool
}

func (l *Ledger) selectionOf(node *v1.Node, name v1.ResourceName) selection {
	s, found := l.selected[onNode{node.Name, name}]
	if found {
		return s
	}
	class := l.classOf(name)
	s.ids = sets.New[structured.DeviceID]()
	for _, slice := range l.slicesOf(node.Name) {
		spec := &slice.Spec
		for n := 0; n < len(spec.Devices) && (class != nil || spec.Driver == string(name) || name == capacity.AllDevices); n++ {
			device := &spec.Devices[n]
			reached, _ := structured.NodeMatches(l.features, node, ptr.Deref(cmp.Or(spec.NodeName, device.NodeName), ""),
				ptr.Deref(cmp.Or(spec.AllNodes, device.AllNodes), false), cmp.Or(spec.NodeSelector, device.NodeSelector))
			if reached && class != nil {
				var err error
				reached, err = l.Selects(l.ctx, class.Spec.Selectors, spec.Driver, device)
				s.failed = s.failed || err != nil
			}
			if reached {
				s.ids.Insert(structured.MakeDeviceID(spec.Driver, spec.Pool.Name, device.Name))
				s.shareable = s.shareable || ptr.Deref(device.AllowMultipleAllocations, false)
				s.unlike = s.unlike || s.shareable || len(device.ConsumesCounters)+len(device.Taints) > 0
			}
		}
	}
	l.selected[onNode{node.Name, name}] = s
	return s
}

// Free is how many claims for one device of a class or a driver a node can still serve, at most. counted is false for
// a resource that the node does not have from DRA.
func (l *Ledger) Free(node *v1.Node, name v1.ResourceName) (free int64, counted bool) {
	if l == nil || name == capacity.AllDevices || hasPlugin(node, name) {
		return 0, l != nil && name == capacity.AllDevices
	}
	s := l.selectionOf(node, name)
	if s.shareable && l.Serves(name) {
		return math.MaxInt32, true
	}
	for id := range s.ids {
		if !l.state.AllocatedDevices.Has(id) {
			free++
		}
	}
	return free, len(s.ids) > 0 || l.Serves(name)
}

// CountedAs is the one name of a resource on a node: that of its class if the node has it from DRA.
func (l *Ledger) CountedAs(node *v1.Node, name v1.ResourceName) (as v1.ResourceName, class string) {
	if l == nil || hasPlugin(node, name) || !l.Serves(name) {
		return name, ""
	}
	class = l.classOf(name).Name
	return capacity.OfClass(class), class
}

// Takes is how many of the devices that Free counts an allocation would take.
func (l *Ledger) Takes(a *Allocation, node *v1.Node, name v1.ResourceName) (count int64) {
	for n := 0; a != nil && n < len(a.results); n++ {
		for _, device := range a.results[n].Devices.Results {
			if !ptr.Deref(device.AdminAccess, false) && l.selectionOf(node, name).ids.Has(idOf(device)) {
				count++
			}
		}
	}
	return count
}

// Countable reports whether the number of free devices tells all about a node to pods that want those of one class.
func (l *Ledger) Countable(node *v1.Node, class string) bool {
	return !l.Remote() && !l.selectionOf(node, capacity.OfClass(class)).unlike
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
			case countsOnly(c.Spec.Devices) && !l.selectionOf(node, capacity.OfClass(request.Exactly.DeviceClassName)).unlike:
				held[capacity.OfClass(request.Exactly.DeviceClassName)]++
			default:
				held[driver] = int64(len(l.selectionOf(node, driver).ids))
			}
		}
	}
	return held
}
