package hooks

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	internalcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	internalqueue "k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/desk"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
	"github.com/muster-scheduler/muster/pkg/internal/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/room"
)

// watchedCache reports the changes that free room. No snapshot falls between a change and its report, so a gang
// never sees room before the older gangs that wait for it are awake.
type watchedCache struct {
	internalcache.Cache
	desk *desk.Desk
	mu   sync.Mutex
}

func (c *watchedCache) UpdateSnapshot(logger klog.Logger, snapshot *internalcache.Snapshot) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.desk.Read(func(s *desk.State, _ time.Time) { s.BeginCycle() })
	return c.Cache.UpdateSnapshot(logger, snapshot)
}

func (c *watchedCache) RemovePod(logger klog.Logger, pod *v1.Pod) error {
	defer c.watch(departure(room.PodLeft, pod))()
	return c.Cache.RemovePod(logger, pod)
}

func (c *watchedCache) RemoveAssumedPod(logger klog.Logger, pod *v1.Pod) error {
	defer c.watch(departure(room.PodLeft, pod))()
	return c.Cache.RemoveAssumedPod(logger, pod)
}

func (c *watchedCache) ForgetPod(logger klog.Logger, pod *v1.Pod) error {
	cause := room.PodLeft
	if _, member := podgroup.KeyOf(pod); member {
		cause = room.RolledBack
	}
	defer c.watch(departure(cause, pod))()
	return c.Cache.ForgetPod(logger, pod)
}

func (c *watchedCache) AddNode(logger klog.Logger, node *v1.Node) {
	defer c.watch(room.Change{Cause: room.NodeChanged, Node: node.Name})()
	c.Cache.AddNode(logger, node)
}

func (c *watchedCache) UpdateNode(logger klog.Logger, old, node *v1.Node) {
	for _, event := range framework.NodeSchedulingPropertiesChange(node, old) {
		if event.ActionType&^(fwk.UpdateNodeAnnotation|fwk.UpdateNodeCondition) != 0 {
			defer c.watch(room.Change{Cause: room.NodeChanged, Node: node.Name})()
			break
		}
	}
	c.Cache.UpdateNode(logger, old, node)
}

func departure(cause room.Cause, pod *v1.Pod) room.Change {
	return room.Change{Cause: cause, Node: pod.Spec.NodeName, Departure: placement.Departure(pod)}
}

// watch is called before a change to a node, and what it returns is called after.
func (c *watchedCache) watch(change room.Change) func() {
	c.mu.Lock()
	return func() {
		defer c.mu.Unlock()
		report(c.desk, c.Cache, change)
	}
}

func report(d *desk.Desk, cache internalcache.Cache, change room.Change) {
	d.Do(func(s *desk.State, now time.Time) {
		if change.Node != "" && s.WatchesRoom() {
			if info, err := cache.GetNode(change.Node); err == nil && info.Node() != nil {
				change.Free = placement.Free(info)
			}
		}
		s.RoomChanged(change, now)
	})
}

// watchedQueue reports the rest of the changes, from the events that kube-scheduler sends its own waiting pods.
type watchedQueue struct {
	internalqueue.SchedulingQueue
	desk  *desk.Desk
	cache internalcache.Cache
}

func (q *watchedQueue) MoveAllToActiveOrBackoffQueue(logger klog.Logger, event fwk.ClusterEvent, old, obj any, preCheck internalqueue.PreEnqueueCheck) {
	q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, old, obj, preCheck)
	pod, _ := old.(*v1.Pod)
	if cause, node, ok := causeOf(event, pod); ok {
		report(q.desk, q.cache, room.Change{Cause: cause, Node: node})
	}
}

// causeOf translates the events that watchedCache does not report. old is the pod before a pod's event.
func causeOf(event fwk.ClusterEvent, old *v1.Pod) (cause room.Cause, node string, ok bool) {
	switch event.Resource {
	case fwk.AssignedPod:
		switch {
		case event.ActionType == fwk.Delete:
			return room.NominationEnded, "", old != nil && old.Status.NominatedNodeName != ""
		case event.ActionType == fwk.UpdatePodScaleDown && old != nil:
			return room.PodLeft, old.Spec.NodeName, true
		default:
			return room.NeighboursChanged, "", event.ActionType == fwk.Add || event.ActionType == fwk.UpdatePodLabel
		}
	case fwk.Node:
		return room.NeighboursChanged, "", event.ActionType == fwk.Delete
	case fwk.Pod, fwk.UnscheduledPod, fwk.TargetPod, fwk.PodGroup, fwk.CompositePodGroup:
		return 0, "", false
	default:
		return room.ClaimsChanged, "", true
	}
}
