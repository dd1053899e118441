package devices

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// Patience is how long one allocation may take. No pod is scheduled meanwhile.
const Patience = time.Second

// Allocation is the devices that one pod would get on a node.
type Allocation struct {
	demand *Demand
	// claims and results match. The shared claims that no sibling has allocated come first, and count as many as shared.
	claims  []*resourceapi.ResourceClaim
	results []resourceapi.AllocationResult
	shared  int
}

// Preference is higher the earlier in their lists the alternatives stand that the pod gets.
func (a *Allocation) Preference() (sum int64) {
	for n := 0; a != nil && n < len(a.claims); n++ {
		for _, request := range a.claims[n].Spec.Devices.Requests {
			if place := slices.IndexFunc(request.FirstAvailable, func(alternative resourceapi.DeviceSubRequest) bool {
				return gets(a.results[n], resourceclaim.CreateSubRequestRef(request.Name, alternative.Name)) > 0
			}); place >= 0 {
				sum += int64(resourceapi.FirstAvailableDeviceRequestMaxSize - place)
			}
		}
	}
	return sum
}

func gets(result resourceapi.AllocationResult, request string) (count int64) {
	for _, device := range result.Devices.Results {
		if device.Request == request {
			count++
		}
	}
	return count
}

func refusal(reasons ...string) *fwk.Status {
	return fwk.NewStatus(fwk.Unschedulable, reasons...).WithPlugin(names.DynamicResources)
}

// answer is the last one for a demand on a node, which stands until a revision changes.
type answer struct {
	local, remote int
	allocation    *Allocation
	status        *fwk.Status
}

type question struct {
	demand *Demand
	node   string
}

// Fit finds devices for one more pod on a node, or says why there are none. It takes none.
func (l *Ledger) Fit(d *Demand, node *v1.Node) (*Allocation, *fwk.Status) {
	if d == nil {
		return nil, nil
	}
	a, found := l.answers[question{d, node.Name}]
	if !found || a.local != l.revisions[node.Name] || a.remote != l.revisions[""] {
		a = answer{local: l.revisions[node.Name], remote: l.revisions[""]}
		a.allocation, a.status = l.fit(d, node)
		l.answers[question{d, node.Name}] = a
	}
	return a.allocation, a.status
}

func (l *Ledger) fit(d *Demand, node *v1.Node) (*Allocation, *fwk.Status) {
	a := &Allocation{demand: d}
	for _, c := range slices.Concat(d.allocated, d.shared) {
		use := l.uses[c.UID]
		switch result := use.resultOr(c); {
		case result == nil:
			a.claims = append(a.claims, c)
		case !reaches(result, node):
			return nil, refusal("node(s) could not reach the devices of ResourceClaim " + c.Name)
		case use.users+l.consumers(c) >= resourceapi.ResourceClaimReservedForMaxSize:
			return nil, refusal(fmt.Sprintf("ResourceClaim %s takes at most %d pods", c.Name, resourceapi.ResourceClaimReservedForMaxSize))
		}
	}
	a.shared = len(a.claims)
	for _, own := range d.Own {
		a.claims = append(a.claims, newClaim(own.Name, own.Spec))
	}
	wanted := d.Requests()
	if spec := d.extendedOn(node, wanted); len(spec.Requests) > 0 {
		a.claims = append(a.claims, newClaim("for extended resources", spec))
	}
	if len(a.claims) == 0 {
		return a, nil
	}
	if short := l.shortOf(node, wanted); len(short) > 0 {
		return nil, refusal(short...)
	}
	var status *fwk.Status
	if a.results, status = l.allocate(l.state, node, a.claims); status != nil {
		return nil, status
	}
	return a, nil
}

func reaches(result *resourceapi.AllocationResult, node *v1.Node) bool {
	if result.NodeSelector == nil {
		return true
	}
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(result.NodeSelector).Match(node) // one that does not parse matches none
	return matches
}

func newClaim(name string, spec resourceapi.DeviceClaim) *resourceapi.ResourceClaim {
	return &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourceapi.ResourceClaimSpec{Devices: spec}}
}

// extendedOn asks for what kube-scheduler's own claim for the extended resources would, and adds that to wanted.
func (d *Demand) extendedOn(node *v1.Node, wanted capacity.Resources) (spec resourceapi.DeviceClaim) {
	for n, e := range d.Extended {
		if !hasPlugin(node, e.Resource) {
			wanted[e.Resource] += e.Count
			spec.Requests = append(spec.Requests, resourceapi.DeviceRequest{
				Name: "request-" + strconv.Itoa(n), Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: e.Class, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: e.Count},
			})
		}
	}
	return spec
}

// hasPlugin reports whether a node has a resource from a device plugin.
func hasPlugin(node *v1.Node, name v1.ResourceName) bool {
	allocatable := node.Status.Allocatable[name]
	return allocatable.Sign() > 0
}

// shortOf refuses by counting, in NodeResourcesFit's words. The allocator would try every choice of too few devices.
func (l *Ledger) shortOf(node *v1.Node, wanted capacity.Resources) (reasons []string) {
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if free, counted := l.Free(node, name); counted && wanted[name] > free && !l.selectionOf(node, name).failed {
			reasons = append(reasons, "Insufficient "+string(name))
		}
	}
	return reasons
}

func (l *Ledger) allocate(state structured.AllocatedState, node *v1.Node, claims []*resourceapi.ResourceClaim) ([]resourceapi.AllocationResult, *fwk.Status) {
	if l.TimedOut {
		return nil, refusal("the search for devices timed out")
	}
	ctx, cancel := context.WithTimeout(l.ctx, Patience)
	defer cancel()
	// An allocator keeps counters from its state, so none is used twice.
	allocator, err := structured.NewAllocator(ctx, l.features, state, l.manager.DeviceClasses(), l.slicesOf(node.Name), l.compiled)
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	switch results, err := allocator.Allocate(ctx, node, claims); {
	case errors.Is(err, context.DeadlineExceeded):
		l.TimedOut = true
		return nil, refusal("the search for devices timed out")
	case err != nil:
		return nil, refusal(err.Error())
	case len(results) != len(claims):
		return nil, refusal("node(s) had no free devices that satisfy claim " + claims[0].Name)
	default:
		return results, nil
	}
}

// Reach is equal for the nodes that could use the same devices for a demand's shared claims, were all devices free. It
// reports false for a node that has none.
func (l *Ledger) Reach(d *Demand, node *v1.Node) (reach string, ok bool) {
	results, status := l.allocate(structured.AllocatedState{}, node, d.shared)
	for _, result := range results {
		reach += result.NodeSelector.String()
	}
	return reach, status == nil
}
