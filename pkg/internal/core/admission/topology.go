package admission

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// topologyOf is what a gang asks of the topology for one of its members, or nil. The others fix its domains by the nodes
// that they have, that are reserved for them once the gang's attempt has begun, or on which they have preempted.
func (s *State) topologyOf(key podgroup.Key, member types.UID) *topology.Request {
	request := s.gangs.Topology(key)
	if r := s.reservations.Get(key); request != nil && !r.Kind.Waiting() {
		for _, uid := range r.Assignments.InOrder() {
			if uid != member && s.gangs.Waits(uid) {
				request.Placed = append(request.Placed, topology.Member{Pod: r.Assignments[uid].Pod, Node: r.Assignments[uid].Node})
			}
		}
	}
	for uid, pod := range s.awaitingVictims {
		if gang, _ := s.gangOf(pod); request != nil && gang == key && uid != member && s.gangs.Waits(uid) {
			request.Placed = append(request.Placed, topology.Member{Pod: pod, Node: pod.Status.NominatedNodeName})
		}
	}
	return request
}

// join asks where a further member is nearest to the others. It is nil if that was asked, or led nowhere last time.
func (s *State) join(now time.Time, pod *v1.Pod, g podgroup.Gang) *Request {
	if s.cycle.joined || s.refusedNearest.Has(pod.UID) {
		s.refusedNearest.Delete(pod.UID)
		return nil
	}
	return s.request(now, Join, g, s.alone(pod, g))
}

// alone asks for a plain pod, or for a further member with those whose domain it would fix.
func (s *State) alone(pod *v1.Pod, g podgroup.Gang) plan.Request {
	if asked := s.topologyOf(g.Order.Gang, pod.UID); asked.Covers(pod).Any() && s.gangs.Waits(pod.UID) {
		return s.gangs.Further(pod, asked)
	}
	return only(pod)
}

// commitJoin steers the pod to its node. If it must not go without others that found none, its cycle finds none either.
func (s *State) commitJoin(d Decision) {
	s.cycle.joined, s.cycle.nearest = true, d.Plan.Assignments[d.Pod.UID].Node
	if d.Shortfall != nil && d.Min() > 1 {
		s.cycle.refusal = "node(s) had no room for the members that must be with it: " + d.Shortfall.Why().Message
	}
}

// releaseConfined activates the members that found no node in their domains, if a change may have made those others.
func (s *State) releaseConfined(change capacity.Change) {
	switch change.Cause {
	case capacity.NodeChanged:
		s.activate(s.confined)
	case capacity.PodLeft:
		gang, _ := s.gangOf(change.Pod)
		siblings := map[types.UID]*v1.Pod{}
		for uid, pod := range s.confined {
			if own, _ := s.gangOf(pod); own == gang {
				siblings[uid] = pod
				delete(s.confined, uid)
			}
		}
		s.activate(siblings)
	default:
	}
}

// NodeRelabelled says that one of the nodes is in other domains than before.
type NodeRelabelled struct {
	Name  string
	Nodes []*v1.Node
}

func (e NodeRelabelled) apply(s *State, _ time.Time) {
	s.effects.Notices = append(s.effects.Notices, s.gangs.Splits(e.Name, e.Nodes)...)
}

// preferredOnly is the problem with its preference as a requirement. It is nil if no domain could ever take the gang.
func preferredOnly(ctx context.Context, r plan.Request, wider plan.Problem, planner plan.Planner) (plan.Problem, error) {
	strict := *r.Topology
	strict.Strict, r.Topology = true, &strict
	problem, err := planner.Prepare(r)
	if err != nil {
		return nil, err
	}
	ever, err := problem.Fit(ctx, plan.Scenario{Without: func(pod *v1.Pod) bool { return !podstate.Permanent(pod) }})
	if err != nil || ever.Outcome != plan.Fits {
		return nil, err
	}
	return preferring{problem, wider}, nil
}

// preferring is a problem that asks for the preferred level, beside the one that does not.
type preferring struct {
	plan.Problem
	wider plan.Problem
}

// Preempt finds no way if that would take more victims than a wider level does.
func (p preferring) Preempt(ctx context.Context, scenario plan.Scenario, victims plan.Victims) (plan.Result, error) {
	freed, err := p.Problem.Preempt(ctx, scenario, victims)
	if err != nil || len(freed.Preemption.Pods)+len(freed.Preemption.Gangs) == 0 {
		return freed, err
	}
	if fewest, err := p.wider.Preempt(ctx, scenario, victims); err != nil || fewest.Preemption.Leaving < freed.Preemption.Leaving {
		return plan.Result{Outcome: plan.NoFit}, err
	}
	return freed, nil
}

// declined is the shortfall, in the level that it prefers, of a gang that fits a wider one.
type declined struct{ capacity.Shortfall }

func (d declined) Why() reason.Wait {
	why := d.Shortfall.Why()
	why.Reason = v1alpha1.ReasonWaitingForTopology
	return why
}
