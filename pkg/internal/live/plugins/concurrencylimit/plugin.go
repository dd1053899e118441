// Package concurrencylimit is the ConcurrencyLimit plugin: it turns the framework's extension points into calls
// of the Admitter. Permit has the last word; PreEnqueue and PreFilter only save work.
package concurrencylimit

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// Name is the plugin's name in a scheduler config.
const Name = config.ConcurrencyLimitName

// storeTimeout is how long a binding waits for its run's slot to be stored.
const storeTimeout = 30 * time.Second

// Plugin serves every profile that enables it.
type Plugin struct{ admitter *admitter.Admitter }

var (
	_ fwk.PreEnqueuePlugin  = (*Plugin)(nil)
	_ fwk.EnqueueExtensions = (*Plugin)(nil)
	_ fwk.SignPlugin        = (*Plugin)(nil)
	_ fwk.PreFilterPlugin   = (*Plugin)(nil)
	_ fwk.ReservePlugin     = (*Plugin)(nil)
	_ fwk.PermitPlugin      = (*Plugin)(nil)
	_ fwk.PreBindPlugin     = (*Plugin)(nil)
)

// New returns the plugin.
func New(a *admitter.Admitter) *Plugin { return &Plugin{admitter: a} }

// Name implements fwk.Plugin.
func (p *Plugin) Name() string { return Name }

func noSlot() *fwk.Status {
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod waits for a slot")
}

// PreEnqueue gates a queued pod that has given its slots back, until it has its slots again.
func (p *Plugin) PreEnqueue(_ context.Context, pod *v1.Pod) *fwk.Status {
	if !p.admitter.AskForSlots(pod) {
		return noSlot()
	}
	return nil
}

// EventsToRegister asks for none: the Admitter activates each pod when it has its slots.
func (p *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return nil, nil
}

// SignPod lets any pod be batched, since a limit has no say in the node.
func (p *Plugin) SignPod(context.Context, *v1.Pod) ([]fwk.SignFragment, *fwk.Status) { return nil, nil }

// PreFilter repeats PreEnqueue's check for a pod that was in the queue when it lost its slots.
func (p *Plugin) PreFilter(_ context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if !placement.IsTrial(state) && !p.admitter.KeepSlots(pod) {
		return nil, noSlot()
	}
	return nil, fwk.NewStatus(fwk.Skip)
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (p *Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Permit takes the slots or refuses. A pod never waits here, where it would pin a node.
func (p *Plugin) Permit(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) (*fwk.Status, time.Duration) {
	if !p.admitter.TakeSlots(pod) {
		return noSlot(), 0
	}
	return nil, 0
}

// Reserve does nothing: it is also called for tentative placements.
func (p *Plugin) Reserve(context.Context, fwk.CycleState, *v1.Pod, string) *fwk.Status { return nil }

// Unreserve frees the slots, unless the binding may have happened.
func (p *Plugin) Unreserve(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) {
	p.admitter.Unreserve(pod)
}

// PreBindPreFlight implements fwk.PreBindPlugin.
func (p *Plugin) PreBindPreFlight(context.Context, fwk.CycleState, *v1.Pod, string) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	return &fwk.PreBindPreFlightResult{}, nil
}

// PreBind lets the binding go once the run's slots are stored, unless the run was cancelled meanwhile.
func (p *Plugin) PreBind(ctx context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) *fwk.Status {
	var binding admission.Binding
	stored := func(context.Context) (bool, error) {
		binding = p.admitter.MayBind(pod)
		return binding != admission.AwaitRecord, nil
	}
	if err := wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, storeTimeout, true, stored); err != nil {
		return fwk.AsStatus(fmt.Errorf("storing the run's slot, or that the pod backfills, in its RunRecord: %w", err))
	}
	if binding == admission.Revoke {
		return noSlot()
	}
	return nil
}
