// Package capacityscheduling is the CapacityScheduling plugin: it has the Admitter charge pods to their ElasticQuotas.
// Permit has the last word on max. The order, the plans and the victims are Coscheduling's, which it needs beside it.
package capacityscheduling

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
)

// Name is the plugin's name in a scheduler config.
const Name = config.CapacitySchedulingName

// Plugin serves every profile that enables it.
type Plugin struct{ admitter *admitter.Admitter }

var (
	_ fwk.PreEnqueuePlugin  = (*Plugin)(nil)
	_ fwk.EnqueueExtensions = (*Plugin)(nil)
	_ fwk.PermitPlugin      = (*Plugin)(nil)
	_ fwk.PreBindPlugin     = (*Plugin)(nil)
)

// New returns the plugin.
func New(a *admitter.Admitter) *Plugin { return &Plugin{admitter: a} }

// Name implements fwk.Plugin.
func (p *Plugin) Name() string { return Name }

func held() *fwk.Status {
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod waits for its quota")
}

// PreEnqueue gates a queued pod that its quota has come to hold.
func (p *Plugin) PreEnqueue(_ context.Context, pod *v1.Pod) *fwk.Status {
	if !p.admitter.AskForQuota(pod) {
		return held()
	}
	return nil
}

// EventsToRegister asks for none: the Admitter activates each pod when its quota has room.
func (p *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return nil, nil
}

// Permit charges the pod or refuses. Coscheduling's Unreserve takes the charge back.
func (p *Plugin) Permit(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) (*fwk.Status, time.Duration) {
	if !p.admitter.TakeQuota(pod) {
		return held(), 0
	}
	return nil, 0
}

// PreBindPreFlight implements fwk.PreBindPlugin.
func (p *Plugin) PreBindPreFlight(context.Context, fwk.CycleState, *v1.Pod, string) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	return &fwk.PreBindPreFlightResult{}, nil
}

// PreBind has the charge kept from here on, until it is known whether the binding happened.
func (p *Plugin) PreBind(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) *fwk.Status {
	p.admitter.Sending(pod.UID)
	return nil
}
