package hooks

import (
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	internalcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	internalqueue "k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// watchedCache reports the changes that free capacity. No snapshot falls between a change and its report, so a gang
// never sees capacity before the older gangs that wait for it are awake.
type watchedCache struct {
	internalcache.Cache
	admitter *admitter.Admitter
	mu       sync.Mutex
}

func (c *watchedCache) UpdateSnapshot(logger klog.Logger, snapshot *internalcache.Snapshot) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.admitter.Step(admission.SnapshotTaken{})
	return c.Cache.UpdateSnapshot(logger, snapshot)
}

func (c *watchedCache) RemovePod(logger klog.Logger, pod *v1.Pod) error {
	defer c.watch(capacity.End(pod))()
	return c.Cache.RemovePod(logger, pod)
}

func (c *watchedCache) RemoveAssumedPod(logger klog.Logger, pod *v1.Pod) error {
	defer c.watch(capacity.Departure(pod))()
	return c.Cache.RemoveAssumedPod(logger, pod)
}

func (c *watchedCache) ForgetPod(logger klog.Logger, pod *v1.Pod) error {
	defer c.watch(capacity.Rollback(pod))()
	return c.Cache.ForgetPod(logger, pod)
}

func (c *watchedCache) UpdatePod(logger klog.Logger, old, pod *v1.Pod) error {
	if podstate.EndChanged(old, pod) {
		c.mu.Lock()
		defer c.mu.Unlock()
		defer c.admitter.Step(admission.EndChanged{Node: pod.Spec.NodeName})
	}
	return c.Cache.UpdatePod(logger, old, pod)
}

func (c *watchedCache) AddNode(logger klog.Logger, node *v1.Node) {
	defer c.watch(capacity.Change{Cause: capacity.NodeChanged, Node: node.Name})()
	c.Cache.AddNode(logger, node)
}

func (c *watchedCache) RemoveNode(logger klog.Logger, node *v1.Node) error {
	defer c.watch(capacity.Change{Cause: capacity.NodeChanged, Node: node.Name})()
	return c.Cache.RemoveNode(logger, node)
}

func (c *watchedCache) UpdateNode(logger klog.Logger, old, node *v1.Node) {
	// kube-scheduler has no event for a cordon, which helps no pod. It can end a reservation.
	if node.Spec.Unschedulable != old.Spec.Unschedulable || slices.ContainsFunc(framework.NodeSchedulingPropertiesChange(node, old), func(event fwk.ClusterEvent) bool {
		return event.ActionType&^(fwk.UpdateNodeAnnotation|fwk.UpdateNodeCondition) != 0
	}) {
		defer c.watch(capacity.Change{Cause: capacity.NodeChanged, Node: node.Name})()
	}
	c.Cache.UpdateNode(logger, old, node)
}

// watch is called before a change to a node, and what it returns is called after. The lock keeps the reports of
// one node in the order of its changes.
func (c *watchedCache) watch(change capacity.Change) func() {
	c.mu.Lock()
	return func() {
		defer c.mu.Unlock()
		c.admitter.Step(admission.CapacityChanged(placement.WithFree(change, c.Cache)))
	}
}

// watchedQueue reports the rest of the changes, from the events that kube-scheduler sends its own waiting pods.
type watchedQueue struct {
	internalqueue.SchedulingQueue
	cache *watchedCache
}

func (q *watchedQueue) MoveAllToActiveOrBackoffQueue(logger klog.Logger, event fwk.ClusterEvent, old, obj any, preCheck internalqueue.PreEnqueueCheck) {
	q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, old, obj, preCheck)
	oldPod, _ := old.(*v1.Pod)
	pod, _ := obj.(*v1.Pod)
	switch change, ok := changeOf(event, oldPod, pod); {
	case ok && change.Node != "":
		q.cache.watch(change)()
	case ok && change.Cause.OfObject():
		q.cache.admitter.Step(admission.CapacityChanged(capacity.ObjectChange(objectOf(old), objectOf(obj))))
	case ok:
		q.cache.admitter.Step(admission.CapacityChanged(change))
	}
}

// objectOf also unwraps an object whose deletion the watch has missed.
func objectOf(obj any) metav1.Object {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	object, _ := obj.(metav1.Object)
	return object
}

// changeOf translates the events that watchedCache does not report, but for telling objects apart. old and pod are set
// for a pod's event.
func changeOf(event fwk.ClusterEvent, old, pod *v1.Pod) (capacity.Change, bool) {
	switch event.Resource {
	case fwk.AssignedPod:
		switch {
		case event.ActionType == fwk.Delete:
			return capacity.Change{Cause: capacity.NominationEnded}, old != nil && old.Status.NominatedNodeName != ""
		case event.ActionType == fwk.UpdatePodScaleDown && old != nil:
			return capacity.Departure(old), true
		case event.ActionType == fwk.Add:
			return capacity.Change{Cause: capacity.PodBound, Pod: pod}, pod != nil
		default:
			return capacity.Change{Cause: capacity.NeighboursChanged}, event.ActionType == fwk.UpdatePodLabel
		}
	case fwk.Node, fwk.Pod, fwk.UnscheduledPod, fwk.TargetPod, fwk.PodGroup, fwk.CompositePodGroup:
		return capacity.Change{}, false
	default:
		return capacity.Change{Cause: capacity.OtherObjectChanged}, true
	}
}
