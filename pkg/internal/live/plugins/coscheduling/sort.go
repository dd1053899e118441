package coscheduling

import (
	"cmp"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// sortKey is a pod's place in the queue.
type sortKey struct {
	podgroup.Order
	// weight puts a gang's hardest members first, and arrival keeps plain pods of one second in order.
	weight  float64
	arrival int64
	name    string
}

func (a sortKey) compare(b sortKey) int {
	if c := a.Compare(b.Order); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.arrival, b.arrival), cmp.Compare(a.name, b.name))
}

// sortKeys holds the key of each member in a heap. A key is set as the pod enters and dropped after it has left,
// so it never changes in between. Its lock is a leaf.
type sortKeys struct {
	mu    sync.RWMutex
	byUID map[types.UID]sortKey
}

func (k *sortKeys) set(pod *v1.Pod, order podgroup.Order) {
	key := sortKey{Order: order, weight: capacity.Requests(pod).Weight(), name: pod.Name}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byUID == nil {
		k.byUID = map[types.UID]sortKey{}
	}
	k.byUID[pod.UID] = key
}

func (k *sortKeys) drop(uid types.UID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.byUID, uid)
}

// of is an entity's key. That of a plain pod or a native group comes from fields that change only outside the heaps.
func (k *sortKeys) of(entity fwk.QueuedEntityInfo) sortKey {
	queued := entity.GetTimestamp()
	key := sortKey{Order: podgroup.Order{Priority: entity.GetPriority(), Timestamp: queued.UnixMicro()}, arrival: queued.UnixNano()}
	single, ok := entity.(interface{ GetPodInfo() fwk.PodInfo })
	if !ok {
		return key
	}
	pod := single.GetPodInfo().GetPod()
	if stored, member := k.byUID[pod.UID]; member {
		return stored
	}
	// After a restart the queue's own time is that of the restart, and every gang would go first.
	if entity.GetAttempts() == 0 {
		key.Timestamp = pod.CreationTimestamp.UnixMicro()
	}
	key.name = pod.Name
	return key
}

// Less orders the queue. It changes nothing.
func (p *Plugin) Less(a, b fwk.QueuedEntityInfo) bool {
	p.keys.mu.RLock()
	defer p.keys.mu.RUnlock()
	return p.keys.of(a).compare(p.keys.of(b)) < 0
}

// Dequeued implements hooks.Plugin.
func (p *Plugin) Dequeued(uid types.UID) { p.keys.drop(uid) }
