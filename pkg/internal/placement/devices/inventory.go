// Package devices tries pods on the devices of DRA drivers, with Kubernetes' own allocator. It writes nothing, and
// signals no allocation.
package devices

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
)

// Source is what all plans share.
type Source struct {
	manager  fwk.SharedDRAManager
	pods     corelisters.PodLister
	snapshot fwk.SharedLister
	features structured.Features
	Selectors
}

// NewSource returns nil if the scheduler does without DRA. A nil Source gives a nil Inventory, in which no pod
// wants devices.
func NewSource(handle fwk.Handle) *Source {
	if handle.SharedDRAManager() == nil {
		return nil
	}
	gates := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	return &Source{
		manager: handle.SharedDRAManager(), pods: handle.SharedInformerFactory().Core().V1().Pods().Lister(), features: dynamicresources.AllocatorFeatures(gates),
		snapshot: handle.SnapshotSharedLister(), Selectors: NewSelectors(),
	}
}

// Inventory is the cluster's devices and claims, as one plan sees them. It reads them when they are first needed.
type Inventory struct {
	*Source
	// TimedOut is true once an allocation has taken too long, after which no refusal proves anything.
	TimedOut bool
	// planned holds those of the plan's pods that want devices, and named their allocated claims, which no victim frees.
	planned, named sets.Set[types.UID]

	state *structured.AllocatedState
	// local holds the slices of the pools that are on one node, and remote those of the others. home gives the former's nodes.
	local  map[string][]*resourceapi.ResourceSlice
	remote []*resourceapi.ResourceSlice
	home   map[pool]string
	// selected caches which devices on a node a resource stands for.
	selected map[onNode]selection
	claims   []*resourceapi.ResourceClaim
}

type pool struct{ driver, name string }

type onNode struct {
	node     string
	resource v1.ResourceName
}

// NewInventory starts a plan.
func (s *Source) NewInventory() *Inventory {
	if s == nil {
		return nil
	}
	return &Inventory{Source: s}
}

// Serves reports whether a DeviceClass stands behind an extended resource.
func (i *Inventory) Serves(name v1.ResourceName) bool { return i.classOf(name) != nil }

func (i *Inventory) classOf(name v1.ResourceName) *resourceapi.DeviceClass {
	if i == nil {
		return nil
	}
	// The resolver is empty where the API server has no extended resources from DRA.
	if className, implicit := strings.CutPrefix(string(name), resourceapi.ResourceDeviceClassPrefix); implicit {
		class, _ := i.manager.DeviceClasses().Get(className)
		return class
	}
	return i.manager.DeviceClassResolver().GetDeviceClass(name)
}

// Remote reports whether some devices can be reached from more than one node.
func (i *Inventory) Remote() bool { return len(i.remote) > 0 }

// load reads the devices, and which of them are allocated.
func (i *Inventory) load() (err error) {
	// Gathering fails if a claim changes meanwhile.
	const tries = 1000
	for try := 0; i.state == nil; try++ {
		if i.state, err = i.manager.ResourceClaims().GatherAllocatedState(); err != nil && try == tries {
			return fmt.Errorf("reading the allocated devices: %w", err)
		}
	}
	if i.local != nil {
		return nil
	}
	all, err := i.manager.ResourceSlices().ListWithDeviceTaintRules()
	if err != nil {
		return fmt.Errorf("listing ResourceSlices: %w", err)
	}
	i.local, i.home, i.selected = map[string][]*resourceapi.ResourceSlice{}, map[pool]string{}, map[onNode]selection{}
	for _, slice := range all {
		node := *cmp.Or(slice.Spec.NodeName, new(""))
		if earlier, found := i.home[poolOf(slice)]; found && earlier != node {
			node = ""
		}
		i.home[poolOf(slice)] = node
	}
	for _, slice := range all {
		if node := i.home[poolOf(slice)]; node == "" {
			i.remote = append(i.remote, slice)
		} else {
			i.local[node] = append(i.local[node], slice)
		}
	}
	return nil
}

func poolOf(slice *resourceapi.ResourceSlice) pool {
	return pool{slice.Spec.Driver, slice.Spec.Pool.Name}
}

// slicesOf lists every slice of each pool that may reach a node.
func (i *Inventory) slicesOf(node string) []*resourceapi.ResourceSlice {
	return slices.Concat(i.local[node], i.remote)
}

// allocatedClaims has those too that are about to be written for assumed pods, as they will then be.
func (i *Inventory) allocatedClaims() []*resourceapi.ResourceClaim {
	if i.claims != nil {
		return i.claims
	}
	all, _ := i.manager.ResourceClaims().List() // a cache
	pending := map[string]*resourceapi.ResourceClaim{}
	i.claims = []*resourceapi.ResourceClaim{}
	for _, c := range all {
		if c.Status.Allocation != nil {
			i.claims = append(i.claims, c)
		} else if allocation := i.manager.ResourceClaims().GetPendingAllocation(c.UID); allocation != nil {
			written := *c
			written.Status = resourceapi.ResourceClaimStatus{Allocation: allocation}
			pending[claim.Key(c.Namespace, c.Name)] = &written
		}
	}
	if len(pending) > 0 {
		i.addPending(pending)
	}
	return i.claims
}

func (i *Inventory) addPending(pending map[string]*resourceapi.ResourceClaim) {
	nodes, _ := i.snapshot.NodeInfos().List() // a snapshot
	for _, node := range nodes {
		for _, info := range node.GetPods() {
			pod := info.GetPod()
			for n := range pod.Spec.ResourceClaims {
				name, _, _ := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[n]) // a pod that has a node has its claims
				if c := pending[claim.Key(pod.Namespace, ptr.Deref(name, ""))]; c != nil {
					if c.Status.ReservedFor = append(c.Status.ReservedFor, claim.Consumer(pod)); len(c.Status.ReservedFor) == 1 {
						i.claims = append(i.claims, c)
					}
				}
			}
		}
	}
}
