package sim

import (
	"cmp"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// queue is kube-scheduler's, without its backoff for pods that found no node. A gated pod is in no part of it.
type queue struct {
	active *btree.BTree[*queued]
	byUID  map[types.UID]*queued
	// unschedulable holds the pods that found no node, and backingOff those whose cycle had an error.
	unschedulable, backingOff sets.Set[types.UID]
	// tried holds the pods that have failed a cycle, and so queue by when they return.
	tried sets.Set[types.UID]
	// inFlight is the pod whose cycle it is, and again is true if it was activated meanwhile.
	inFlight types.UID
	again    bool
	// latest is the pod of the last cycle. One that is activated as a cycle begins can pass the head of the queue.
	latest   types.UID
	arrivals int64
}

type queued struct {
	plan.SortKey
	uid types.UID
}

func newQueue() queue {
	const degree = 16
	return queue{
		active: btree.New(degree, func(a, b *queued) bool { return cmp.Or(a.Compare(b.SortKey), cmp.Compare(a.uid, b.uid)) < 0 }),
		byUID:  map[types.UID]*queued{}, unschedulable: sets.New[types.UID](), backingOff: sets.New[types.UID](), tried: sets.New[types.UID](),
	}
}

// enqueue makes a pod active, if it waits for a cycle and is not gated.
func (c *Cluster) enqueue(uid types.UID) {
	pod := c.pods[uid]
	c.again = c.again || uid == c.inFlight
	if pod == nil || !podstate.Waiting(pod) || c.byUID[uid] != nil || c.assumed[uid] != nil || uid == c.inFlight {
		return
	}
	c.dequeue(uid)
	if pod.Spec.SchedulerName == SchedulerName && c.admitter.Gates(pod) {
		return
	}
	order, _ := c.admitter.MayRun(pod)
	entry := &queued{plan.MemberKey(pod, order), uid}
	if !order.IsComplete() {
		c.arrivals++
		entry.SortKey = plan.SortKey{Order: plan.Order{Share: order.Share, Priority: corehelpers.PodPriority(pod), Timestamp: pod.CreationTimestamp.UnixMicro()}, Arrival: c.arrivals}
		if c.tried.Has(uid) {
			entry.Timestamp = c.Now().UnixMicro()
		}
	}
	c.byUID[uid] = entry
	c.active.ReplaceOrInsert(entry)
}

func (q *queue) dequeue(uid types.UID) {
	if entry := q.byUID[uid]; entry != nil {
		q.active.Delete(entry)
		delete(q.byUID, uid)
	}
	q.unschedulable.Delete(uid)
	q.backingOff.Delete(uid)
}

// updateQueue follows a change of a pod.
func (c *Cluster) updateQueue(uid types.UID) {
	switch pod := c.pods[uid]; {
	case pod == nil || !podstate.Waiting(pod):
		c.dequeue(uid)
		c.tried.Delete(uid)
		c.reject(uid)
	case !c.unschedulable.Has(uid) && !c.backingOff.Has(uid) && uid != c.inFlight:
		c.enqueue(uid)
	}
}
