package admission

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// Action is what is done about a request.
type Action string

// The actions, from best to worst.
const (
	// Attempt gives the pods their cycles, and reserves the planned capacity for them.
	Attempt Action = "Attempt"
	// Preempt evicts victims, and reserves what they free.
	Preempt Action = "Preempt"
	// Reserve keeps newer work from the capacity that running work will free.
	Reserve Action = "Reserve"
	// Wait takes nothing.
	Wait Action = "Wait"
)

// Decision is the answer to a request.
type Decision struct {
	Request
	Action Action
	// Class is shared by the requests that fit or do not fit alike.
	Class string
	// Shortfall is why the request does not fit as things are. It is nil for one that waits with its class.
	Shortfall capacity.Shortfall
	// Plan is where the pods go, now or later. Avoided holds the nodes that an attempt does without.
	Plan    plan.Result
	Avoided sets.Set[string]
}

// Cause says why the decision is what it is.
func (d Decision) Cause() string {
	switch {
	case d.Shortfall != nil:
		return d.Shortfall.Why().Message
	case d.Goal == Place:
		return "its own cycle found no node"
	case d.Action == Wait:
		return "gangs that ask for the same do not fit"
	case d.Plan.Outcome == plan.Fits:
		return fmt.Sprintf("%d of %d pods fit", len(d.Plan.Assignments), len(d.Pods()))
	default:
		return "only scheduling cycles can tell where it fits"
	}
}

// View is what a decision may ask of the State. Each answer is of its own moment: Commit checks that it still holds.
type View interface {
	// KnownNotToFit reports whether the gang can wait with others of its class, whose refusal stands.
	KnownNotToFit(gang podgroup.Key, class string) bool
	// Standings says what pods on nodes are to a preemptor. It leaves out those that their gangs protect.
	Standings(pods []*v1.Pod, preemptor podgroup.Key) plan.Victims
}

// Decide is the whole admission decision. It changes nothing. With an error, the decision is to wait.
func Decide(ctx context.Context, r Request, view View, planner plan.Planner, policy Policy) (Decision, error) {
	d := Decision{Request: r, Action: Wait}
	problem, err := planner.Prepare(r.Request)
	if err != nil {
		return d, err
	}

	// Wait without a plan, if gangs that ask for the same do not fit.
	d.Class = fmt.Sprint(problem.Class(), r.Respects)
	if r.Goal == Start && view.KnownNotToFit(r.Gang, d.Class) {
		return d, nil
	}

	// Attempt if it fits, or if only ordinary cycles can tell. A single pod has just had such a cycle.
	fit, scenario, err := fitAvoiding(ctx, problem, r)
	if err != nil {
		return d, err
	}
	if fit.Outcome != plan.NoFit && r.Goal != Place {
		d.Action, d.Plan, d.Avoided = Attempt, fit, scenario.Avoid
		return d, nil
	}
	d.Shortfall = fit.Shortfall

	// Preempt, if all of it then fits.
	if candidates := policy.Victims(r, problem); len(candidates) > 0 {
		d.Shortfall = alsoHope(d.Shortfall, policy.preemptsBelow(r))
		freed, err := problem.Preempt(ctx, plan.Scenario{Reserved: r.Reserved}, view.Standings(candidates, r.Gang))
		if err != nil {
			return d, err
		}
		if freed.Outcome == plan.Fits && (r.Goal == Start || freed.Preemption.Leaving > 0) {
			d.Action, d.Plan = Preempt, freed
			return d, nil
		}
	}

	// Reserve, if it has waited long enough and fits once running work has ended. What is reserved for others is not
	// in its way: Commit settles who goes first.
	if r.Overdue {
		drained, err := problem.Fit(ctx, plan.Scenario{Without: policy.WaitsOut(r)})
		if err != nil {
			return d, err
		}
		d.Plan = drained
		if drained.Outcome == plan.Fits {
			d.Action = Reserve
			return d, nil
		}
		d.Shortfall = alsoHope(d.Shortfall, policy.waitsOutBelow(r))
	}
	return d, nil
}

// fitAvoiding plans without the first of the request's sets of nodes that it can do without, or else on all nodes.
func fitAvoiding(ctx context.Context, problem plan.Problem, r Request) (result plan.Result, scenario plan.Scenario, err error) {
	for _, nodes := range append(slices.Clip(r.Avoid), nil) {
		scenario = plan.Scenario{Avoid: nodes, Reserved: r.Reserved}
		if result, err = problem.Fit(ctx, scenario); err != nil || result.Outcome != plan.NoFit {
			break
		}
	}
	return result, scenario, err
}
