// Package hooks attaches Muster to the parts of kube-scheduler that no plugin can reach: its cache, its queue and
// its handling of a failed cycle.
package hooks

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// Options are what the hooks need beside the scheduler.
type Options struct {
	Admitter *admitter.Admitter
	Pace     *client.Pace
	// Dequeued is called when a pod has left the scheduling queue.
	Dequeued func(types.UID)
	// Lead runs once, before the first cycle: by then this process has the lease and its caches are filled.
	Lead func()
}

// Hooks are the attached hooks.
type Hooks struct {
	queue *gatingQueue
	cache *watchedCache
	rejecter
}

// Attach wraps the scheduler's parts.
func Attach(ctx context.Context, sched *scheduler.Scheduler, o Options) *Hooks {
	cache := &watchedCache{Cache: sched.Cache, admitter: o.Admitter}
	h := &Hooks{cache: cache, queue: &gatingQueue{
		SchedulingQueue: &watchedQueue{SchedulingQueue: sched.SchedulingQueue, cache: cache},
		logger:          klog.FromContext(ctx), admitter: o.Admitter, dequeued: o.Dequeued, gated: map[types.UID]*v1.Pod{},
	}}
	for _, profile := range sched.Profiles {
		// All profiles share the informers, and the pods that wait in Permit.
		h.waiting, h.queue.pods = profile, profile.SharedInformerFactory().Core().V1().Pods().Lister()
	}
	sched.Cache, sched.SchedulingQueue, sched.FailureHandler = cache, h.queue, h.failureHandler(sched.FailureHandler)

	lead, pop := sync.OnceFunc(o.Lead), sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		lead()
		h.rejectLate()
		o.Pace.Wait()
		for {
			o.Admitter.Step(admission.NextCycle{})
			entity, err := pop(logger)
			info, single := entity.(*framework.QueuedPodInfo)
			if !single || info.Pod == nil {
				return entity, err
			}
			if o.Dequeued(info.Pod.UID); !o.Admitter.Stale(info.Pod) {
				return entity, err
			}
			h.queue.gate(ctx, info.Pod)
		}
	}
	return h
}

// Activate moves pods to the active queue, unless they are still gated.
func (h *Hooks) Activate(pods []*v1.Pod) { h.queue.activate(pods) }

// Deallocated tells the waiting pods and gangs of an allocation that is given up before the API server had it.
func (h *Hooks) Deallocated(planned *resourceapi.ResourceClaim) {
	freed := &resourceapi.ResourceClaim{ObjectMeta: planned.ObjectMeta, Spec: planned.Spec}
	h.queue.MoveAllToActiveOrBackoffQueue(h.queue.logger, fwk.ClusterEvent{Resource: fwk.ResourceClaim, ActionType: fwk.Update}, planned, freed, nil)
}

// Current is the informer's version of a pod, or nil if it is gone.
func (h *Hooks) Current(pod *v1.Pod) *v1.Pod { return h.queue.current(pod) }

// Free implements admission.Nodes.
func (h *Hooks) Free(node string) capacity.Resources { return placement.Free(h.cache, node) }

// InPermit reports whether a pod waits in Permit.
func (h *Hooks) InPermit(uid types.UID) bool { return h.waiting.GetWaitingPod(uid) != nil }
