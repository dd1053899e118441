package coscheduling

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// sortKeys holds the key of each pod in a heap that is in a gang, in a promoted run or under a quota. A key is set as the pod enters and dropped after it has left,
// so it never changes in between. Its lock is a leaf.
type sortKeys struct {
	mu    sync.RWMutex
	byUID map[types.UID]plan.SortKey
}

func (k *sortKeys) set(pod *v1.Pod, order plan.Order) {
	key := plan.MemberKey(pod, order)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byUID == nil {
		k.byUID = map[types.UID]plan.SortKey{}
	}
	k.byUID[pod.UID] = key
}

func (k *sortKeys) drop(uid types.UID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.byUID, uid)
}

// of is an entity's key. That of a plain pod or a native group comes from fields that change only outside the heaps.
func (k *sortKeys) of(entity fwk.QueuedEntityInfo) plan.SortKey {
	queued := entity.GetTimestamp()
	key := plan.SortKey{Order: plan.Order{Priority: entity.GetPriority(), Timestamp: queued.UnixMicro()}, Arrival: queued.UnixNano()}
	single, ok := entity.(interface{ GetPodInfo() fwk.PodInfo })
	if !ok {
		return key
	}
	pod := single.GetPodInfo().GetPod()
	stored := k.byUID[pod.UID]
	if stored.IsComplete() {
		return stored
	}
	key.Share = stored.Share
	// After a restart the queue's own time is that of the restart, and every gang would go first.
	if entity.GetAttempts() == 0 {
		key.Timestamp = pod.CreationTimestamp.UnixMicro()
	}
	key.Name = pod.Name
	return key
}

// Less orders the queue. It changes nothing.
func (p *Plugin) Less(a, b fwk.QueuedEntityInfo) bool {
	p.keys.mu.RLock()
	defer p.keys.mu.RUnlock()
	return p.keys.of(a).Compare(p.keys.of(b)) < 0
}

// Dequeued must be called when a pod has left the queue.
func (p *Plugin) Dequeued(uid types.UID) { p.keys.drop(uid) }
