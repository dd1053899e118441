// Package coscheduling is the Coscheduling plugin: it turns the framework's extension points into calls
// of the Admitter, and its verdicts into statuses.
package coscheduling

import (
	"context"
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// Name is the plugin's name in a scheduler config.
const Name = config.CoschedulingName

// Plugin serves every profile that enables it.
type Plugin struct {
	admitter *admitter.Admitter
	keys     sortKeys
	// handle is any profile's: they share the snapshot and the waiting pods.
	handle  fwk.Handle
	planner *placement.Planner
	// stockDRA holds the DynamicResources of each profile that has one.
	stockDRA map[string]fwk.PostFilterPlugin
}

var (
	_ fwk.QueueSortPlugin   = (*Plugin)(nil)
	_ fwk.PreEnqueuePlugin  = (*Plugin)(nil)
	_ fwk.EnqueueExtensions = (*Plugin)(nil)
	_ fwk.SignPlugin        = (*Plugin)(nil)
	_ fwk.PreFilterPlugin   = (*Plugin)(nil)
	_ fwk.FilterPlugin      = (*Plugin)(nil)
	_ fwk.PostFilterPlugin  = (*Plugin)(nil)
	_ fwk.ReservePlugin     = (*Plugin)(nil)
	_ fwk.PreBindPlugin     = (*Plugin)(nil)
	_ fwk.PermitPlugin      = (*Plugin)(nil)
)

// New returns the plugin. It is of no use until Connect.
func New(a *admitter.Admitter) *Plugin { return &Plugin{admitter: a} }

// Connect gives the plugin the profiles, which exist only after every plugin does.
func (p *Plugin) Connect(profiles map[string]framework.Framework, planner *placement.Planner) error {
	p.planner, p.stockDRA = planner, map[string]fwk.PostFilterPlugin{}
	for name, profile := range profiles {
		p.handle = profile
		for _, plugin := range profile.EnqueueExtensions() {
			if stock, ok := plugin.(*dynamicresources.DynamicResources); ok {
				p.stockDRA[name] = stock
			}
		}
		if placement.Preempts(profile) && !p.guardVictims(profile) {
			return fmt.Errorf("profile %s preempts, and its DefaultPreemption is not among its preEnqueue plugins, so it cannot be kept from breaking gangs", profile.ProfileName())
		}
	}
	return nil
}

// Name implements fwk.Plugin.
func (p *Plugin) Name() string { return Name }

const gated = "the pod waits with its gang"

// PreEnqueue gates a queued pod whose gang may no longer run, and fixes the other members' sort key. It stands in
// for DynamicResources there, which would keep a gang from saying which claim it lacks.
func (p *Plugin) PreEnqueue(_ context.Context, pod *v1.Pod) *fwk.Status {
	_, member := subject.GangOf(pod)
	switch order, mayRun := p.admitter.MayRun(pod); {
	case !member && claim.Ungenerated(pod):
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod waits for its ResourceClaims to be created")
	case !mayRun:
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, gated)
	case order == plan.Order{}:
		p.keys.drop(pod.UID)
	default:
		p.keys.set(pod, order)
	}
	return nil
}

// EventsToRegister asks for a pod's own edits only. The Admitter activates gated pods for everything else, so that an
// event costs nothing for each pod that it does not concern.
func (p *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.Update}, QueueingHintFn: IsSchedulableAfterMetadataChange},
	}, nil
}

// IsSchedulableAfterMetadataChange requeues a pod whose labels, annotations, deadline or claims changed.
func IsSchedulableAfterMetadataChange(_ klog.Logger, _ *v1.Pod, oldObj, newObj any) (fwk.QueueingHint, error) {
	old, pod, err := util.As[*v1.Pod](oldObj, newObj)
	if err != nil || old == nil || !maps.Equal(old.Labels, pod.Labels) || !maps.Equal(old.Annotations, pod.Annotations) || podstate.EndChanged(old, pod) ||
		claim.Ungenerated(old) != claim.Ungenerated(pod) {
		return fwk.Queue, err
	}
	return fwk.QueueSkip, nil
}

// SignPod lets plain pods be batched, but not members, whose node a plan chooses.
func (p *Plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	if _, member := subject.GangOf(pod); member {
		return nil, fwk.NewStatus(fwk.Unschedulable, "members of a gang are planned together")
	}
	return nil, nil
}
