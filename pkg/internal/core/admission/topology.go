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
// that they have, or that are reserved for them once the gang's attempt has begun.
func (s *State) topologyOf(key podgroup.Key, member types.UID) *topology.Request {
	request := s.gangs.Topology(key)
	if r := s.reservations.Get(key); request != nil && !r.Kind.Waiting() {
		for _, uid := range r.Assignments.InOrder() {
			if uid != member && s.gangs.Waits(uid) {
				request.Placed = append(request.Placed, topology.Member{Pod: r.Assignments[uid].Pod, Node: r.Assignments[uid].Node})
			}
		}
	}
	return request
}

// join asks where a further member is nearest to the others. It is nil if that was asked, or led nowhere last time.
func (s *State) join(now time.Time, pod *v1.Pod, g podgroup.Gang) *Request {
	if s.cycle.joined || s.unsteered.Has(pod.UID) {
		s.unsteered.Delete(pod.UID)
		return nil
	}
	return s.request(now, Join, g, only(pod))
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
func preferredOnly(ctx context.Context, r plan.Request, planner plan.Planner) (plan.Problem, error) {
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
	return problem, nil
}

// declined is the shortfall, in the level that it prefers, of a gang that fits a wider one.
type declined struct{ capacity.Shortfall }

func (d declined) Why() reason.Wait {
	why := d.Shortfall.Why()
	why.Reason = v1alpha1.ReasonWaitingForTopology
	return why
}
