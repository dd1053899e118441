package sim

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// errorBackoff is kube-scheduler's first backoff.
const errorBackoff = time.Second

// assume takes a pod through Permit.
func (c *Cluster) assume(pod *v1.Pod, node string) {
	placed := *pod
	placed.Spec.NodeName = node
	c.assumed[pod.UID] = &placed
	c.check(c.cache.AssumePod(quiet, &placed))
	permit := podgroup.Permit{Granted: c.admitter.TakeQuota(pod) && c.admitter.TakeSlots(pod)}
	if _, member := subject.GangOf(pod); member && permit.Granted {
		c.inPermit.Insert(pod.UID)
		if permit = c.admitter.Permit(pod, node); permit.Timeout > 0 {
			return
		}
	}
	c.inPermit.Delete(pod.UID).Delete(permit.Release...)
	if !permit.Granted {
		c.unreserve(pod.UID)
		return
	}
	for _, uid := range append(permit.Release, pod.UID) {
		c.work = append(c.work, Work{Kind: Bind, Pod: uid})
	}
}

func (c *Cluster) reject(uid types.UID) {
	if c.inPermit.Has(uid) {
		c.inPermit.Delete(uid)
		c.work = append(c.work, Work{Kind: Unreserve, Pod: uid})
	}
}

func (c *Cluster) bind(uid types.UID) {
	binding := admission.Revoke
	if pod := c.pods[uid]; pod != nil && podstate.Waiting(pod) && c.nodes[c.assumed[uid].Spec.NodeName] != nil {
		binding = c.admitter.MayBind(c.assumed[uid])
	}
	switch binding {
	case admission.Revoke:
		c.unreserve(uid)
	case admission.AwaitRecord:
		c.work = append(c.work, Work{Kind: Bind, Pod: uid})
	case admission.Send:
		c.admitter.Sending(uid)
		if c.bindDevices(c.assumed[uid]) {
			c.setNode(uid, c.assumed[uid].Spec.NodeName)
		} else {
			c.unreserve(uid)
		}
	}
}

func (c *Cluster) setNode(uid types.UID, node string) {
	c.Edit(uid, func(pod *v1.Pod) {
		pod.Spec.NodeName, pod.Status.NominatedNodeName = node, ""
		c.setCondition(pod, v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionTrue})
	})
}

// unreserve ends the binding cycle of a pod that was rejected, or whose binding failed.
func (c *Cluster) unreserve(uid types.UID) {
	pod := c.assumed[uid]
	c.unreserveDevices(uid)
	c.admitter.Unreserve(pod)
	c.check(c.cache.ForgetPod(quiet, pod))
	c.report(capacity.Rollback(pod))
	handling := c.admitter.Failed(pod, admission.Failure{Message: "the binding failed"})
	delete(c.assumed, uid)
	if handling == admission.Gate {
		c.enqueue(uid)
		return
	}
	c.backingOff.Insert(uid)
	c.After(errorBackoff, func() {
		if c.backingOff.Has(uid) {
			c.enqueue(uid)
		}
	})
}
