package coscheduling

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

const cycleKey fwk.StateKey = Name

// cycle is what PreFilter decided. It does not change afterwards.
type cycle struct {
	parked bool
	// refusal is set when this cycle's plan found that the gang does not fit.
	refusal *refusal
	// node is the planned node, if there is one.
	node     string
	avoid    sets.Set[string]
	held     capacity.Reservations
	requests capacity.Resources
}

func (c *cycle) Clone() fwk.StateData { return c }

func cycleOf(state fwk.CycleState) *cycle {
	if data, err := state.Read(cycleKey); err == nil {
		return data.(*cycle)
	}
	return &cycle{}
}

// PreFilter plans the gang if this member is the first of it, and steers the member to its planned node.
func (p *Plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if placement.IsTrial(state) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	p.keepRoomAfterCrash(ctx)

	c := &cycle{}
	if key, member := subject.GangOf(pod); member {
		turn, err := p.takeTurn(ctx, key, pod, c)
		if err != nil {
			return nil, fwk.AsStatus(err)
		}
		c.parked, c.node, c.avoid = turn.Action != podgroup.Place, turn.Node, turn.Avoid
	}
	p.desk.Read(func(s *admitter.State, _ time.Time) {
		if c.parked {
			s.Park(pod.UID)
		} else {
			c.held, s.CycleHolds = s.HeldFrom(pod)
		}
	})
	if len(c.held) > 0 {
		c.requests = capacity.Requests(pod)
	}
	state.Write(cycleKey, c)
	switch {
	case c.parked:
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, parked)
	case c.node != "":
		return &fwk.PreFilterResult{NodeNames: sets.New(c.node)}, nil
	case len(c.held)+len(c.avoid) > 0:
		return nil, nil
	default:
		return nil, fwk.NewStatus(fwk.Skip)
	}
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (p *Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter keeps a member to its plan, which a nominated node would otherwise bypass, and any pod out of held room.
func (p *Plugin) Filter(_ context.Context, state fwk.CycleState, _ *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	c := cycleOf(state)
	if c.node != "" && c.node != node.Node().Name {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were not in the gang's plan")
	}
	if c.avoid.Has(node.Node().Name) {
		return placement.Avoided
	}
	return placement.RespectReservations(c.held, c.requests, node)
}
