package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// Pod is the latest version of a pod, or nil if it is gone. It must not be changed.
func (c *Cluster) Pod(uid types.UID) *v1.Pod { return c.pods[uid] }

// Pods lists the pods, by name.
func (c *Cluster) Pods() []*v1.Pod { return slices.SortedFunc(maps.Values(c.pods), podstate.Compare) }

// Create adds a copy of a pod, and returns its UID.
func (c *Cluster) Create(template *v1.Pod) types.UID {
	pod := template.DeepCopy()
	pod.UID, pod.CreationTimestamp, pod.Status.Phase = types.UID(fmt.Sprint(pod.Name, ".", c.version)), c.timestamp(), v1.PodPending
	pod.Spec.SchedulerName = cmp.Or(pod.Spec.SchedulerName, SchedulerName)
	c.store(nil, pod)
	return pod.UID
}

// Edit changes a copy of a pod and stores it, unless the pod is gone.
func (c *Cluster) Edit(uid types.UID, edit func(*v1.Pod)) {
	if old := c.pods[uid]; old != nil {
		pod := old.DeepCopy()
		edit(pod)
		c.store(old, pod)
	}
}

// Start has a bound pod run and be ready.
func (c *Cluster) Start(uid types.UID) {
	c.Edit(uid, func(pod *v1.Pod) {
		pod.Status.Phase = v1.PodRunning
		c.setCondition(pod, v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionTrue})
	})
}

// Exit ends a bound pod's containers.
func (c *Cluster) Exit(uid types.UID, phase v1.PodPhase) {
	c.Edit(uid, func(pod *v1.Pod) {
		pod.Status.Phase = phase
		c.setCondition(pod, v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionFalse})
	})
}

// Delete asks for a pod's deletion. One that runs takes all of its grace period, which is 0 unless it is set.
func (c *Cluster) Delete(uid types.UID) {
	pod := c.pods[uid]
	if pod == nil || pod.DeletionTimestamp != nil {
		return
	}
	if !occupies(pod) {
		c.Remove(uid)
		return
	}
	grace := time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
	c.Edit(uid, func(pod *v1.Pod) {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{Time: c.timestamp().Add(grace)}, pod.Spec.TerminationGracePeriodSeconds
	})
	c.After(grace, func() { c.Remove(uid) })
}

// Remove deletes a pod at once.
func (c *Cluster) Remove(uid types.UID) {
	if pod := c.pods[uid]; pod != nil {
		c.store(pod, nil)
	}
}

func (c *Cluster) timestamp() metav1.Time { return metav1.NewTime(c.Now().Truncate(time.Second)) }

func (c *Cluster) setCondition(pod *v1.Pod, condition v1.PodCondition) {
	condition.LastTransitionTime = c.timestamp()
	pod.Status.Conditions = append(slices.DeleteFunc(pod.Status.Conditions, func(old v1.PodCondition) bool { return old.Type == condition.Type }), condition)
}

func occupies(pod *v1.Pod) bool {
	return pod != nil && pod.Spec.NodeName != "" && !podstate.Finished(pod)
}

// store makes a change, and tells the watchers, Muster's handlers and kube-scheduler's.
func (c *Cluster) store(old, pod *v1.Pod) {
	uid := cmp.Or(pod, old).UID
	if pod == nil {
		delete(c.pods, uid)
	} else {
		pod.ResourceVersion, c.pods[uid] = c.nextVersion(), pod
	}
	c.listPod(old, pod)
	for _, watcher := range c.watchers {
		watcher(old, pod)
	}
	if pod == nil {
		c.admitter.Step(admission.PodDeleted{Pod: old})
	} else {
		c.reportPod(pod)
	}
	c.updateCache(old, pod)
	c.updateQueue(uid)
}

func (c *Cluster) reportPod(pod *v1.Pod) {
	if pod.Spec.SchedulerName == SchedulerName {
		c.admitter.Step(admission.PodChanged{Pod: pod})
	} else if pod.Spec.NodeName != "" {
		c.admitter.Step(admission.OtherPodChanged{Pod: pod})
	}
}

func (c *Cluster) updateCache(old, pod *v1.Pod) {
	switch {
	case occupies(old) && occupies(pod):
		if c.check(c.cache.UpdatePod(quiet, old, pod)); podstate.EndChanged(old, pod) {
			c.admitter.Step(admission.EndChanged{Node: pod.Spec.NodeName})
		}
	case occupies(pod):
		c.check(c.cache.AddPod(quiet, pod))
		delete(c.assumed, pod.UID)
		c.report(capacity.Change{Cause: capacity.PodBound, Pod: pod})
	case occupies(old):
		c.check(c.cache.RemovePod(quiet, old))
		c.again = true // kube-scheduler keeps the events that come during a pod's cycle
		c.report(capacity.End(old))
	}
	if c.nominations.update(old, pod) && !occupies(pod) {
		c.report(capacity.Change{Cause: capacity.NominationEnded})
	}
}

// report tells the Admitter of a change, and retries the pods that kube-scheduler would.
func (c *Cluster) report(change capacity.Change) {
	c.admitter.Step(admission.CapacityChanged(placement.WithFree(change, c.cache)))
	for _, uid := range sets.List(c.unschedulable) {
		if pod := c.pods[uid]; pod != nil && (change.Cause != capacity.PodBound || podstate.Follows(pod)) {
			c.enqueue(uid)
		}
	}
}
