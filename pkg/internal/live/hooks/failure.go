package hooks

import (
	"context"
	"errors"
	"time"

	resourcehelper "k8s.io/component-helpers/resource"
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
		if h.queue.admitter.Failed(info.Pod, admission.Failure{Message: status.Message(), KeptOut: keptOut, Nominated: nominee != ""}) {
			h.queue.gate(ctx, info.Pod)
			return
		}
		// If only the answer to its binding was lost, the stock handler would mark the pod as unscheduled.
		if pod := h.Current(info.Pod); pod == nil || podstate.Finished(pod) || pod.Spec.NodeName != "" && !resourcehelper.IsPodResizeDeferred(pod) {
			h.queue.Done(info.Pod.UID)
			return
		}
		if keptOut {
			// Capacity beside the reservation comes with the events that this plugin asks for.
			fitError.Diagnosis.UnschedulablePlugins.Insert(names.NodeResourcesFit)
		}
		stock(ctx, f, info, status, nominating, start)
	}
}
