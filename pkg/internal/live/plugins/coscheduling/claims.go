package coscheduling

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/claims"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// deallocate writes within the cycle, as DynamicResources does: a later cycle could otherwise bind a pod to a claim
// that is then freed.
func (p *Plugin) deallocate(ctx context.Context, unused []*resourceapi.ResourceClaim) {
	for _, c := range unused {
		freed := c.DeepCopy()
		freed.Status = resourceapi.ResourceClaimStatus{}
		freed, err := p.handle.ClientSet().ResourceV1().ResourceClaims(c.Namespace).UpdateStatus(ctx, freed, metav1.UpdateOptions{})
		if err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Deallocating failed, and the next plan tries again", "claim", klog.KObj(c))
		} else {
			claims.Assume(p.handle.SharedDRAManager().ResourceClaims(), freed)
		}
		p.admitter.Step(admission.CapacityChanged(capacity.ObjectChange(nil, c)))
	}
}

const pendingKey fwk.StateKey = Name + "/pending"

func (p *Plugin) usesClaims(pod *v1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 && p.stockDRA[pod.Spec.SchedulerName] != nil
}

// keepAllocations takes the pod's pending allocations over from DynamicResources, whose rollback frees too much.
func (p *Plugin) keepAllocations(state fwk.CycleState, pod *v1.Pod) error {
	if !p.usesClaims(pod) {
		return nil
	}
	pending := claims.Pending{}
	state.Write(pendingKey, pending)
	return pending.Keep(p.handle.SharedDRAManager().ResourceClaims(), pod)
}

func (p *Plugin) releaseAllocations(state fwk.CycleState) {
	if pending, err := state.Read(pendingKey); err == nil {
		pending.(claims.Pending).Release(p.handle.SharedDRAManager().ResourceClaims())
	}
}

// PreBindPreFlight implements fwk.PreBindPlugin.
func (p *Plugin) PreBindPreFlight(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	if !p.usesClaims(pod) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	return &fwk.PreBindPreFlightResult{}, nil
}

// PreBind reads the pod's claims live. DynamicResources writes nothing for one that its cache shows as reserved, and that
// cache may not have heard that a failed binding gave the reservation up.
func (p *Plugin) PreBind(ctx context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) *fwk.Status {
	for i := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil {
			return fwk.AsStatus(err)
		} else if name == nil {
			continue
		}
		c, err := p.handle.ClientSet().ResourceV1().ResourceClaims(pod.Namespace).Get(ctx, *name, metav1.GetOptions{})
		if err != nil {
			return fwk.AsStatus(fmt.Errorf("reading ResourceClaim %s: %w", *name, err))
		}
		if !resourceclaim.IsReservedForPod(pod, c, true) {
			claims.Assume(p.handle.SharedDRAManager().ResourceClaims(), c)
			return fwk.AsStatus(fmt.Errorf("the pod has lost its reservation in ResourceClaim %s", *name))
		}
	}
	return nil
}
