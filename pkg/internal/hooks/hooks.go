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

	"github.com/muster-scheduler/muster/pkg/internal/desk"
)

// Plugin is what a plugin learns through the hooks.
type Plugin interface {
	// Dequeued is called when a pod has left the scheduling queue.
	Dequeued(types.UID)
	// CycleFailed is called for every failed cycle, before the pod is queued again. nominated is true if it
	// waits for victims to exit.
	CycleFailed(pod *v1.Pod, status *fwk.Status, nominated bool)
}

// Hooks are the attached hooks.
type Hooks struct {
	logger  klog.Logger
	sched   *scheduler.Scheduler
	desk    *desk.Desk
	plugins []Plugin
	rejecter
}

// Attach wraps the scheduler's parts. lead runs once, before the first cycle: by then this process has the lease
// and its caches are filled.
func Attach(ctx context.Context, sched *scheduler.Scheduler, d *desk.Desk, pace Pace, plugins []Plugin, lead func()) *Hooks {
	h := &Hooks{logger: klog.FromContext(ctx), sched: sched, desk: d, plugins: plugins}
	for _, profile := range sched.Profiles {
		h.waiting = profile // all profiles share the pods that wait in Permit
	}
	sched.Cache = &watchedCache{Cache: sched.Cache, desk: d}
	sched.SchedulingQueue = &watchedQueue{SchedulingQueue: sched.SchedulingQueue, hooks: h}
	sched.FailureHandler = h.failureHandler(sched.FailureHandler)

	var once sync.Once
	pop := sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		once.Do(lead)
		h.rejectLate()
		pace.wait()
		d.Do(func(s *desk.State, _ time.Time) { s.EndCycle() })
		entity, err := pop(logger)
		if info, ok := entity.(*framework.QueuedPodInfo); ok && info.Pod != nil {
			h.dequeued(info.Pod.UID)
		}
		return entity, err
	}
	return h
}

func (h *Hooks) dequeued(uid types.UID) {
	for _, plugin := range h.plugins {
		plugin.Dequeued(uid)
	}
}

// Wake moves pods to the active queue, if their PreEnqueue plugins agree.
func (h *Hooks) Wake(pods []*v1.Pod) {
	byUID := make(map[string]*v1.Pod, len(pods))
	for _, pod := range pods {
		byUID[string(pod.UID)] = pod
	}
	h.sched.SchedulingQueue.Activate(h.logger, byUID)
}
