package coscheduling

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"

	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// PostFilter reports a pod that found no node. It ends the chain unless the pod is left to kube-scheduler's preemption.
func (p *Plugin) PostFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, statuses fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	var cause reason.Wait
	if _, member := subject.GangOf(pod); member && !verdictOf(state).Gated && verdictOf(state).Node == "" {
		nodes, err := p.handle.SnapshotSharedLister().NodeInfos().List()
		if err != nil {
			return nil, fwk.AsStatus(err)
		}
		cause = placement.Explain(pod, nodes, statuses, verdictOf(state).Reserved)
	}
	switch v, err := p.admitter.NoNode(ctx, pod, cause, placement.WantsDevices(state)); {
	case err != nil:
		return nil, fwk.AsStatus(err)
	case v.Gated:
		// The chain ends here, and this step frees a claim that an earlier cycle has left in the pod's way.
		if stock := p.stockDRA[pod.Spec.SchedulerName]; stock != nil && placement.WantsDevices(state) {
			stock.PostFilter(ctx, state, pod, statuses)
		}
		return framework.NewPostFilterResultWithNominatedNode(""), fwk.NewStatus(fwk.UnschedulableAndUnresolvable, gated)
	case len(v.Deallocate) > 0:
		p.deallocate(ctx, v.Deallocate)
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "its unused ResourceClaims are deallocated")
	case v.AwaitsVictims:
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod waits for its victims to exit")
	case v.Nominated != "":
		return framework.NewPostFilterResultWithNominatedNode(v.Nominated), nil
	default:
		return nil, fwk.NewStatus(fwk.Unschedulable)
	}
}

// guardVictims keeps a profile's DefaultPreemption off the members of gangs, which it would take one by one, and off the
// pods under a quota. Only the list of PreEnqueue plugins leads to its instance. It reports whether that was found.
func (p *Plugin) guardVictims(profile framework.Framework) bool {
	for _, plugin := range profile.PreEnqueuePlugins() {
		if stock, ok := plugin.(*defaultpreemption.DefaultPreemption); ok {
			stock.IsEligiblePod = func(_ fwk.NodeInfo, victim preemption.Victim, preemptor *v1.Pod) bool {
				return !slices.ContainsFunc(victim.Pods(), func(pod fwk.PodInfo) bool { return p.admitter.Protects(pod.GetPod(), preemptor) })
			}
			return true
		}
	}
	return false
}
