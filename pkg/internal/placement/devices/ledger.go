package devices

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// Ledger is which devices are allocated in one trial. It is not safe for concurrent use. A nil Ledger is for pods that
// want no devices, and follows nothing.
type Ledger struct {
	*Inventory
	ctx   context.Context
	state structured.AllocatedState
	// revisions counts the changes to each node's devices, and under "" those that concern many nodes.
	revisions map[string]int
	answers   map[question]answer
	// placed holds what the trial's pods have, and uses what they have of the claims that they name together.
	placed map[types.UID]*Allocation
	uses   map[types.UID]use
	// added counts the devices that the trial has taken, less those that it has freed, by node and driver.
	added map[onNode]int64
	// reserved lists each consumer's claims, and gone holds the consumers that the trial does without.
	reserved map[types.UID][]*resourceapi.ResourceClaim
	gone     sets.Set[types.UID]
}

type use struct {
	users  int
	result *resourceapi.AllocationResult
}

func (u use) resultOr(c *resourceapi.ResourceClaim) *resourceapi.AllocationResult {
	if u.result != nil {
		return u.result
	}
	return c.Status.Allocation
}

// NewLedger starts a trial from the devices that are allocated now, or about to be.
func (i *Inventory) NewLedger(ctx context.Context) (*Ledger, error) {
	if err := i.load(); err != nil {
		return nil, err
	}
	return &Ledger{
		Inventory: i, ctx: ctx, revisions: map[string]int{}, answers: map[question]answer{}, placed: map[types.UID]*Allocation{},
		uses: map[types.UID]use{}, added: map[onNode]int64{}, gone: sets.New[types.UID](),
		state: structured.AllocatedState{
			AllocatedDevices: i.state.AllocatedDevices.Clone(), AllocatedSharedDeviceIDs: i.state.AllocatedSharedDeviceIDs.Clone(), AggregatedCapacity: i.state.AggregatedCapacity.Clone(),
		},
	}, nil
}

// StateKey is where a trial's cycle state has its Ledger, for Score plugins.
const StateKey fwk.StateKey = "muster.dev/devices"

// Clone implements fwk.StateData. A trial's state is not cloned.
func (l *Ledger) Clone() fwk.StateData { return l }

// Added is how many more of a driver's devices on a node are allocated in the trial than in the cluster.
func (l *Ledger) Added(node, driver string) int64 {
	if l == nil {
		return 0
	}
	return l.added[onNode{node, v1.ResourceName(driver)}]
}

func idOf(device resourceapi.DeviceRequestAllocationResult) structured.DeviceID {
	return structured.MakeDeviceID(device.Driver, device.Pool, device.Device)
}

// set takes the devices of one claim, or frees them.
func (l *Ledger) set(result *resourceapi.AllocationResult, taken bool) {
	for _, device := range result.Devices.Results {
		id, node := idOf(device), l.home[pool{device.Driver, device.Pool}]
		share, consumed := structured.MakeSharedDeviceID(id, device.ShareID), structured.NewDeviceConsumedCapacity(id, device.ConsumedCapacity)
		l.revisions[node]++
		switch shared := device.ShareID != nil && l.features.ConsumableCapacity; {
		case ptr.Deref(device.AdminAccess, false):
		case shared && taken:
			l.state.AllocatedSharedDeviceIDs.Insert(share)
			l.state.AggregatedCapacity.Insert(consumed)
		case shared:
			l.state.AllocatedSharedDeviceIDs.Delete(share)
			l.state.AggregatedCapacity.Remove(consumed)
		case taken:
			l.state.AllocatedDevices.Insert(id)
			l.added[onNode{node, v1.ResourceName(device.Driver)}]++
		default:
			l.state.AllocatedDevices.Delete(id)
			l.added[onNode{node, v1.ResourceName(device.Driver)}]--
		}
	}
}

// Place gives a pod of the trial its devices on a node, if it fits there.
func (l *Ledger) Place(pod types.UID, d *Demand, node *v1.Node) {
	a, _ := l.Fit(d, node)
	if a == nil {
		return
	}
	l.placed[pod] = a
	for n := range a.results {
		if l.set(&a.results[n], true); n < a.shared {
			l.uses[a.claims[n].UID] = use{result: &a.results[n]}
		}
	}
	l.use(d, +1)
}

// use counts a pod in or out of the claims that it names with others. The last one frees what the trial allocated.
func (l *Ledger) use(d *Demand, delta int) {
	for _, c := range slices.Concat(d.allocated, d.shared) {
		u := l.uses[c.UID]
		if u.users += delta; u.users == 0 && u.result != nil {
			l.set(u.result, false)
			u.result = nil
		}
		l.uses[c.UID] = u
		l.revisions[""]++
	}
}

// Remove frees the devices of a placed pod, or the claims of a bound one that no other pod is left to use.
func (l *Ledger) Remove(pod types.UID) {
	if l == nil {
		return
	}
	if a := l.placed[pod]; a != nil {
		delete(l.placed, pod)
		for n := a.shared; n < len(a.results); n++ {
			l.set(&a.results[n], false)
		}
		l.use(a.demand, -1)
		return
	}
	if claims := l.claimsOf(pod); len(claims) > 0 && !l.gone.Has(pod) {
		l.gone.Insert(pod)
		l.setUnused(claims, false)
	}
}

// Restore undoes Remove for a bound pod.
func (l *Ledger) Restore(pod types.UID) {
	if l != nil && l.gone.Has(pod) {
		l.setUnused(l.claimsOf(pod), true)
		l.gone.Delete(pod)
	}
}

func (l *Ledger) setUnused(claims []*resourceapi.ResourceClaim, taken bool) {
	for _, c := range claims {
		if l.named.Has(c.UID) {
			l.revisions[""]++
		} else if l.consumers(c) == 0 {
			l.set(c.Status.Allocation, taken)
		}
	}
}

// consumers counts those of a claim that stay, beside the plan's own.
func (l *Ledger) consumers(c *resourceapi.ResourceClaim) (left int) {
	for _, consumer := range c.Status.ReservedFor {
		if !l.gone.Has(consumer.UID) && !l.planned.Has(consumer.UID) {
			left++
		}
	}
	return left
}

func (l *Ledger) claimsOf(pod types.UID) []*resourceapi.ResourceClaim {
	if l.reserved == nil {
		l.reserved = map[types.UID][]*resourceapi.ResourceClaim{}
		for _, c := range l.allocatedClaims() {
			for _, consumer := range c.Status.ReservedFor {
				l.reserved[consumer.UID] = append(l.reserved[consumer.UID], c)
			}
		}
	}
	return l.reserved[pod]
}

// Held counts the devices of the claims that are reserved for a pod.
func (l *Ledger) Held(pod types.UID) (count int) {
	if l == nil {
		return 0
	}
	for _, c := range l.claimsOf(pod) {
		count += len(c.Status.Allocation.Devices.Results)
	}
	return count
}

// Ended lists the pods that have ended or are gone, and whose claims the claim controller has yet to free.
func (l *Ledger) Ended() (pods []types.UID) {
	if l == nil {
		return nil
	}
	for _, c := range l.allocatedClaims() {
		for _, consumer := range c.Status.ReservedFor {
			pod, err := l.pods.Pods(c.Namespace).Get(consumer.Name)
			if consumer.APIGroup == "" && consumer.Resource == string(v1.ResourcePods) && (err != nil || pod.UID != consumer.UID || podstate.Finished(pod)) {
				pods = append(pods, consumer.UID)
			}
		}
	}
	return pods
}

// Writes lists the shared claims that the trial has allocated, each reserved for those of the pods that name it.
func (l *Ledger) Writes(pods []*v1.Pod, demands map[types.UID]*Demand) (writes []claim.Write) {
	byUID := map[types.UID]*resourceapi.ResourceClaim{}
	for _, pod := range pods {
		for n := 0; demands[pod.UID].Shares() && n < len(demands[pod.UID].shared); n++ {
			c := demands[pod.UID].shared[n]
			if byUID[c.UID] == nil {
				byUID[c.UID] = c.DeepCopy()
				byUID[c.UID].Status.Allocation = l.uses[c.UID].result
				writes = append(writes, claim.Write{Devices: byUID[c.UID]})
			}
			byUID[c.UID].Status.ReservedFor = append(byUID[c.UID].Status.ReservedFor, claim.Consumer(pod))
		}
	}
	return writes
}
