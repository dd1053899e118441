package hooks

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/desk"
	"github.com/muster-scheduler/muster/pkg/internal/podstate"
)

// failureHandler parks the pods whose cycle Muster ended, and leaves the rest to kube-scheduler. The stock handler
// would write an Event and a condition for each, on the scheduling path and always as Unschedulable.
func (h *Hooks) failureHandler(stock scheduler.FailureHandlerFn) scheduler.FailureHandlerFn {
	return func(ctx context.Context, f framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, nominating *fwk.NominatingInfo, start time.Time) {
		nominee := info.Pod.Status.NominatedNodeName
		if nominating.Mode() == fwk.ModeOverride {
			nominee = nominating.NominatedNodeName
		}
		for _, plugin := range h.plugins {
			plugin.CycleFailed(info.Pod, status, nominee != "")
		}
		var parked bool
		h.desk.Read(func(s *desk.State, _ time.Time) { parked = s.TakeParked(info.Pod.UID) })

		current, err := f.SharedInformerFactory().Core().V1().Pods().Lister().Pods(info.Pod.Namespace).Get(info.Pod.Name)
		switch {
		case err != nil || current.UID != info.Pod.UID || podstate.Finished(current), parked && current.Spec.NodeName != "":
			h.sched.SchedulingQueue.Done(info.Pod.UID)
		case parked:
			h.park(ctx, info, current)
		default:
			stock(ctx, f, info, status, nominating, start)
		}
	}
}

func (h *Hooks) park(ctx context.Context, tried *framework.QueuedPodInfo, pod *v1.Pod) {
	queue := h.sched.SchedulingQueue
	info := tried.DeepCopy()
	info.PodInfo, _ = framework.NewPodInfo(pod) // a bad affinity term fails the pod's own PreFilter
	info.ClearRejectorPlugins()
	info.UnschedulablePlugins = sets.New(config.CoschedulingName)
	// Parking is no attempt: it neither lengthens the pod's backoff nor costs a plain pod its place.
	info.Attempts, info.UnschedulableCount = info.Attempts-1, info.UnschedulableCount-1
	if err := queue.AddUnschedulablePodIfNotPresent(h.logger, info, queue.SchedulingCycle()); err != nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Parking a pod failed")
	}
	// PreEnqueue now decides. This also makes up for a wake-up that came while the pod was in no queue.
	h.Wake([]*v1.Pod{pod})
}
