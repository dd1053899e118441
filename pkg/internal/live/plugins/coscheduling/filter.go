package coscheduling

import (
	"cmp"
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

const verdictKey fwk.StateKey = Name

// verdictOf is what PreFilter was told.
func verdictOf(state fwk.CycleState) *admitter.Filter {
	if data, err := state.Read(verdictKey); err == nil {
		return data.(*admitter.Filter)
	}
	return &admitter.Filter{}
}

// PreFilter has the gang decided if this member is the first of it, and steers the member to its planned node.
func (p *Plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if placement.IsTrial(state) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	v, err := p.admitter.Begin(ctx, pod)
	filter, filterErr := admitter.NewFilter(ctx, p.planner, pod, v)
	state.Write(verdictKey, filter)
	p.deallocate(ctx, v.Deallocate)
	switch {
	case err != nil || filterErr != nil:
		return nil, fwk.AsStatus(cmp.Or(err, filterErr))
	case v.Gated:
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, gated)
	case v.Node != "":
		return &fwk.PreFilterResult{NodeNames: sets.New(v.Node)}, nil
	case len(v.Reserved)+len(v.Avoid) > 0, v.Topology != nil:
		return nil, nil
	default:
		return nil, fwk.NewStatus(fwk.Skip)
	}
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (p *Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter keeps a member to its plan, which a nominated node would otherwise bypass, or to its domain, and any pod out of reserved capacity.
func (p *Plugin) Filter(_ context.Context, state fwk.CycleState, _ *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	return verdictOf(state).Check(node)
}
