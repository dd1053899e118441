package coscheduling

import (
	"context"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// deallocate writes within the cycle, as DynamicResources does: a later cycle could otherwise bind a pod to a claim
// that is then freed.
func (p *Plugin) deallocate(ctx context.Context, claims []*resourceapi.ResourceClaim) {
	for _, c := range claims {
		freed := c.DeepCopy()
		freed.Status = resourceapi.ResourceClaimStatus{}
		freed, err := p.handle.ClientSet().ResourceV1().ResourceClaims(c.Namespace).UpdateStatus(ctx, freed, metav1.UpdateOptions{})
		if err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Deallocating failed, and the next plan tries again", "claim", klog.KObj(c))
		} else {
			_ = p.handle.SharedDRAManager().ResourceClaims().AssumeClaimAfterAPICall(freed) // it fails if the watch is ahead
		}
		p.admitter.Step(admission.CapacityChanged(capacity.ObjectChange(nil, c)))
	}
}
