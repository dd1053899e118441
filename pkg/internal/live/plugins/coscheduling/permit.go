package coscheduling

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// permitMargin keeps a member's own timeout behind the gang's deadline, so that none times out alone.
const permitMargin = 30 * time.Second

// Permit has a member wait until a quorum has nodes, and then releases them all.
func (p *Plugin) Permit(_ context.Context, state fwk.CycleState, pod *v1.Pod, node string) (*fwk.Status, time.Duration) {
	if err := p.keepAllocations(state, pod); err != nil {
		return fwk.AsStatus(err), 0
	}
	if _, member := subject.GangOf(pod); !member {
		return nil, 0
	}
	switch permit := p.admitter.Permit(pod, node); {
	case permit.Granted:
		for _, uid := range permit.Release {
			if sibling := p.handle.GetWaitingPod(uid); sibling != nil {
				sibling.Allow(Name)
			}
		}
		return nil, 0
	case permit.Timeout > 0:
		return fwk.NewStatus(fwk.Wait), permit.Timeout + permitMargin
	default:
		return fwk.NewStatus(fwk.Unschedulable, gated), 0
	}
}

// Reserve does nothing: a member counts from Permit on, when every other plugin has agreed.
func (p *Plugin) Reserve(context.Context, fwk.CycleState, *v1.Pod, string) *fwk.Status { return nil }

// Unreserve tells the gang that a member has lost its node.
func (p *Plugin) Unreserve(_ context.Context, state fwk.CycleState, pod *v1.Pod, _ string) {
	p.releaseAllocations(state)
	p.admitter.Unreserve(pod)
}
