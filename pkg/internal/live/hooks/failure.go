package hooks

import (
	"context"
	"time"

	resourcehelper "k8s.io/component-helpers/resource"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// failureHandler gates the pods whose cycle Muster ended, and leaves the rest to kube-scheduler. The stock handler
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
		var gated bool
		h.desk.Read(func(s *admitter.State, _ time.Time) { gated = s.TakeParked(info.Pod.UID) })

		current, err := h.queue.pods.Pods(info.Pod.Namespace).Get(info.Pod.Name)
		switch {
		case gated:
			h.queue.gate(ctx, info.Pod)
		case err != nil || current.UID != info.Pod.UID || podstate.Finished(current),
			// Only the answer to its binding was lost. The stock handler would mark the pod as unscheduled.
			current.Spec.NodeName != "" && !resourcehelper.IsPodResizeDeferred(current):
			h.queue.Done(info.Pod.UID)
		default:
			stock(ctx, f, info, status, nominating, start)
		}
	}
}
