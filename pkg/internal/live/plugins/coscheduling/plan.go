package coscheduling

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// takeTurn asks what a member should do, and makes the gang's plan if that is the answer.
func (p *Plugin) takeTurn(ctx context.Context, key podgroup.Key, pod *v1.Pod, c *cycle) (podgroup.Turn, error) {
	var turn podgroup.Turn
	ask := func(s *admitter.State, now time.Time) { turn = s.Gangs.Turn(key, pod.UID, now) }
	p.desk.Read(ask)
	if turn.Action != podgroup.MakePlan {
		return turn, nil
	}
	var err error
	if c.refusal, err = p.plan(ctx, key, pod, turn.Demand); err != nil {
		return turn, fmt.Errorf("planning gang %s: %w", key, err)
	}
	p.desk.Read(func(s *admitter.State, now time.Time) {
		if s.Gangs.StateOf(key) == podgroup.Placing {
			ask(s, now)
		}
	})
	return turn, nil
}

// prepare sets a demand against the room that is held from its gang.
func (p *Plugin) prepare(pod *v1.Pod, demand podgroup.Demand) (*placement.Problem, []podgroup.HoldID, error) {
	request := placement.Request{Pods: demand.Pods, Need: demand.Need, MinResources: demand.MinResources, Insist: demand.Retry, Avoid: demand.Avoid}
	var holds []podgroup.HoldID
	p.desk.Read(func(s *admitter.State, _ time.Time) { request.Reserved, holds = s.HeldFrom(pod) })
	problem, err := p.planner.Prepare(request)
	return problem, holds, err
}

// plan begins the gang's attempt, or parks it behind others of its class, or returns a refusal for PostFilter.
func (p *Plugin) plan(ctx context.Context, key podgroup.Key, pod *v1.Pod, demand podgroup.Demand) (*refusal, error) {
	problem, holds, err := p.prepare(pod, demand)
	if err != nil {
		return nil, err
	}
	class := fmt.Sprint(problem.Class(), holds)
	var followed bool
	p.desk.Do(func(s *admitter.State, now time.Time) { followed = s.Gangs.Follow(key, class, now) })
	if followed {
		return nil, nil
	}
	result, err := problem.Solve(ctx)
	if err != nil {
		return nil, err
	}
	klog.FromContext(ctx).V(3).Info("Planned a gang", "gang", key, "need", demand.Need, "placed", len(result.Assignments), "refused", result.Shortfall != nil)
	if lack := result.Shortfall; lack != nil {
		return &refusal{Refusal: podgroup.Refusal{Shortfall: lack, Holds: holds}, problem: problem, shortfall: lack, class: class, demand: demand}, nil
	}
	p.desk.Do(func(s *admitter.State, now time.Time) {
		s.Gangs.Begin(key, podgroup.Plan{Assignments: result.Assignments, Headroom: result.Headroom, Avoid: result.Avoided}, now)
	})
	return nil, nil
}

// awaitRoom has a replacement that fits nowhere woken with the gangs, so that none newer takes its room.
func (p *Plugin) awaitRoom(ctx context.Context, key podgroup.Key, pod *v1.Pod) {
	result, holds := p.solve(ctx, podgroup.Demand{Pods: []*v1.Pod{pod}, Need: 1})
	if result.Shortfall != nil {
		p.desk.Do(func(s *admitter.State, now time.Time) {
			s.Gangs.Refuse(key, key.String(), podgroup.Refusal{Shortfall: result.Shortfall, Holds: holds}, s.Missed(), now)
		})
	}
}

// solve makes a plan that no cycle depends on. On an error it has neither places nor a shortfall.
func (p *Plugin) solve(ctx context.Context, demand podgroup.Demand) (placement.Result, []podgroup.HoldID) {
	problem, holds, err := p.prepare(demand.Pods[0], demand)
	var result placement.Result
	if err == nil {
		result, err = problem.Solve(ctx)
	}
	if err != nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Planning for a gang's missing members failed", "pod", klog.KObj(demand.Pods[0]))
		return placement.Result{}, nil
	}
	return result, holds
}
