// Package hooks attaches Muster to the parts of kube-scheduler that no plugin can reach: its cache, its queue and
// its handling of a failed cycle.
package hooks

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
)

// Plugin is what a plugin learns through the hooks.
type Plugin interface {
	// Gates reports whether the plugin keeps a pod out of the queue. Whoever ends that must wake the pod.
	Gates(*v1.Pod) bool
	// Dequeued is called when a pod has left the scheduling queue.
	Dequeued(types.UID)
	// CycleFailed is called for every failed cycle, before the pod is queued again. nominated is true if it
	// waits for victims to exit.
	CycleFailed(pod *v1.Pod, status *fwk.Status, nominated bool)
}

// Hooks are the attached hooks.
type Hooks struct {
	queue   *gatingQueue
	desk    *admitter.Admitter
	plugins []Plugin
	rejecter
}

// Attach wraps the scheduler's parts. lead runs once, before the first cycle: by then this process has the lease
// and its caches are filled.
func Attach(ctx context.Context, sched *scheduler.Scheduler, d *admitter.Admitter, pace *client.Pace, plugins []Plugin, lead func()) *Hooks {
	sched.Cache = &watchedCache{Cache: sched.Cache, desk: d}
	h := &Hooks{desk: d, plugins: plugins, queue: &gatingQueue{
		SchedulingQueue: &watchedQueue{SchedulingQueue: sched.SchedulingQueue, desk: d, cache: sched.Cache},
		logger:          klog.FromContext(ctx), plugins: map[string][]Plugin{}, gated: map[types.UID]*v1.Pod{},
	}}
	for name, profile := range sched.Profiles {
		// All profiles share the informers, and the pods that wait in Permit.
		h.waiting, h.queue.pods = profile, profile.SharedInformerFactory().Core().V1().Pods().Lister()
		for _, plugin := range profile.PreEnqueuePlugins() {
			if ours, ok := plugin.(Plugin); ok {
				h.queue.plugins[name] = append(h.queue.plugins[name], ours)
			}
		}
	}
	sched.SchedulingQueue, sched.FailureHandler = h.queue, h.failureHandler(sched.FailureHandler)

	var once sync.Once
	pop := sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		once.Do(lead)
		h.rejectLate()
		pace.Wait()
		d.Do(func(s *admitter.State, _ time.Time) { s.EndCycle() })
		entity, err := pop(logger)
		if info, ok := entity.(*framework.QueuedPodInfo); ok && info.Pod != nil {
			h.queue.dequeued(info.Pod)
		}
		return entity, err
	}
	return h
}

// Wake moves pods to the active queue, unless a plugin still holds them.
func (h *Hooks) Wake(pods []*v1.Pod) { h.queue.wake(pods) }
