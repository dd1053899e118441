package hooks

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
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
		if errors.Is(status.AsError(), scheduler.ErrNoNodesAvailable) {
			// No plugin has run, and a gang must still be told that it does not fit. The cycle has failed either way.
			_, _ = h.queue.admitter.Begin(ctx, info.Pod)
		}
		fitError, unfit := errors.AsType[*framework.FitError](status.AsError())
		keptOut := unfit && fitError.Diagnosis.UnschedulablePlugins.Has(config.CoschedulingName)
		handling := h.queue.admitter.Failed(info.Pod, admission.Failure{Message: status.Message(), Unschedulable: status.IsRejected(), KeptOut: keptOut, Nominated: nominee != ""})
		if handling == admission.Gate {
			h.queue.gate(ctx, info.Pod)
			return
		}
		// If only the answer to its binding was lost, the stock handler would mark the pod as unscheduled.
		pod := h.Current(info.Pod)
		if pod == nil || podstate.Finished(pod) || pod.Spec.NodeName != "" && !resourcehelper.IsPodResizeDeferred(pod) {
			h.queue.Done(info.Pod.UID)
			return
		}
		if keptOut || unfit && fitError.Diagnosis.UnschedulablePlugins.Has(names.DynamicResources) {
			// Capacity beside the reservation comes with the events that this plugin asks for, and so do the devices of an
			// attempt that is rolled back, which no claim shows.
			fitError.Diagnosis.UnschedulablePlugins.Insert(names.NodeResourcesFit)
		}
		if keptOut && mayWantDevices(pod) {
			fitError.Diagnosis.UnschedulablePlugins.Insert(names.DynamicResources)
		}
		if handling == admission.Withhold {
			h.awaitNodes(ctx, info, pod, fitError)
			return
		}
		stock(ctx, f, info, status, nominating, start)
	}
}

func mayWantDevices(pod *v1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 || len(framework.NewResource(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})).ScalarResources) > 0
}

// awaitNodes does what the stock handler does, but for the condition and the Event: the plugins that refused the pod
// say when it is tried again. refusal may be nil.
func (h *Hooks) awaitNodes(ctx context.Context, tried *framework.QueuedPodInfo, pod *v1.Pod, refusal *framework.FitError) {
	info := tried.DeepCopy()
	info.ClearRejectorPlugins()
	if refusal != nil {
		info.UnschedulablePlugins, info.PendingPlugins = refusal.Diagnosis.UnschedulablePlugins, refusal.Diagnosis.PendingPlugins
	}
	info.PodInfo, _ = framework.NewPodInfo(pod) // it has been parsed for its cycle
	h.queue.DeleteNominatedPodIfExists(pod)
	if err := h.queue.AddUnschedulablePodIfNotPresent(klog.FromContext(ctx), info, h.queue.SchedulingCycle()); err != nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Queueing a pod again failed", "pod", klog.KObj(pod))
	}
}
