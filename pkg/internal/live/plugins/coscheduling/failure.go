package coscheduling

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// PostFilter handles a member that found no node, which may roll the attempt back. For a gang that has not
// started it preempts for all members or none, and ends the chain.
func (p *Plugin) PostFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, statuses fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	key, member := subject.GangOf(pod)
	if !member {
		return p.preemptAlone(ctx, pod)
	}
	c := cycleOf(state)
	if c.refusal != nil {
		if err := p.makeRoom(ctx, key, c.refusal); err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Making room for a gang failed", "gang", key)
		}
	}
	var cause podgroup.Failure
	if !c.parked && c.node == "" {
		nodes, err := p.handle.SnapshotSharedLister().NodeInfos().List()
		if err != nil {
			return nil, fwk.AsStatus(err)
		}
		cause = podgroup.Failure{NoRoom: true, Message: fmt.Sprintf("%s found no node, %s", pod.Name, placement.Explain(nodes, statuses))}
	}
	var alone, lacks bool
	p.desk.Do(func(s *admitter.State, now time.Time) {
		switch {
		case s.IsParked(pod.UID):
		case c.node != "":
			s.Gangs.DropPlan(pod.UID)
		case s.Gangs.StateOf(key) == podgroup.Admitted:
			alone, lacks = true, s.Gangs.Lacks(key)
			return
		default:
			s.Gangs.MemberFailed(key, pod.UID, cause, placement.MayFollow(pod), now)
		}
		s.Park(pod.UID)
	})
	if !alone {
		return framework.NewPostFilterResultWithNominatedNode(""), fwk.NewStatus(fwk.UnschedulableAndUnresolvable, parked)
	}
	if lacks {
		p.awaitRoom(ctx, key, pod)
	}
	return p.preemptAlone(ctx, pod)
}

// CycleFailed handles the failures that PostFilter does not see: errors, and refusals by Reserve or Permit plugins.
func (p *Plugin) CycleFailed(pod *v1.Pod, status *fwk.Status, _ bool) {
	key, member := subject.GangOf(pod)
	var fitError *framework.FitError
	heldBack := errors.As(status.AsError(), &fitError) && fitError.Diagnosis.UnschedulablePlugins.Has(Name)
	if !member && !heldBack {
		return
	}
	p.desk.Do(func(s *admitter.State, now time.Time) {
		switch {
		case s.IsParked(pod.UID):
		case member && s.Gangs.StateOf(key) != podgroup.Admitted:
			memberStumbled(s, key, pod, status, now)
		case heldBack:
			// Room beside the hold comes with the events that this plugin asks for.
			fitError.Diagnosis.UnschedulablePlugins.Insert(names.NodeResourcesFit)
			s.Gangs.HeldBack(pod, s.CycleHolds)
		}
	})
}

func memberStumbled(s *admitter.State, key podgroup.Key, pod *v1.Pod, status *fwk.Status, now time.Time) {
	cause := podgroup.Failure{Message: fmt.Sprintf("member %s: %s", pod.Name, status.Message())}
	switch {
	case s.Gangs.MemberFailed(key, pod.UID, cause, false, now):
	case errors.Is(status.AsError(), scheduler.ErrNoNodesAvailable):
		if s.Gangs.Turn(key, pod.UID, now).Action == podgroup.MakePlan {
			s.Gangs.Refuse(key, "no nodes", podgroup.Refusal{Shortfall: capacity.Unproven("the cluster has no nodes"), TriedReserving: true}, s.Missed(), now)
		}
		s.Park(pod.UID)
	default:
		s.Gangs.ExplainFailure(pod.UID, status.Message())
		s.Gangs.PassTurn(key, now)
	}
}
