package admission

import (
	"cmp"
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/waitlist"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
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
	Class waitlist.Class
	// Claims lists those of its claims and volumes that the class does not name.
	Claims []claim.Ref
	// Shortfall is why the request does not fit as things are. It is nil for one that waits with its class.
	Shortfall capacity.Shortfall
	// Plan is where the pods go, now or later. Avoided holds the nodes that an attempt does without.
	Plan    plan.Result
	Avoided sets.Set[string]
	// Ahead and Behind are the rivals whose nodes it could use. Those behind give way to a reservation.
	Ahead, Behind []Rival
	// Unused lists the pods' claims to deallocate, after which they are tried again.
	Unused []*resourceapi.ResourceClaim
	// Estimate is set when capacity is reserved for a gang to start in.
	Estimate Estimate
	// ShieldedUntil and Claimants are as in Candidates.
	ShieldedUntil time.Time
	Claimants     []types.UID
	// shapes is the Problem's, and is asked only of a gang that is to wait.
	shapes func() plan.Shapes
	// Dropped is set on the way to Commit, or by it, for a decision that came too late.
	Dropped bool
}

// Cause says why the decision is what it is.
func (d Decision) Cause() string {
	switch {
	case len(d.Ahead) > 0 && d.Shortfall != nil:
		return fmt.Sprintf("%s; gang %s is ahead of it, and has a reservation", d.Shortfall.Why().Message, d.Ahead[0].Order.Gang)
	case d.Shortfall != nil:
		return d.Shortfall.Why().Message
	case d.Goal == AwaitSlots && d.Action == Reserve:
		return "it waits for slots, and fits once running work has ended"
	case d.Goal == AwaitSlots:
		return "it waits for slots, and would not fit once running work has ended"
	case d.Goal == Place || d.Goal == Replace:
		return "its own cycle found no node"
	case d.Action == Wait:
		return "gangs that ask for the same do not fit"
	case d.Plan.Assignments != nil:
		return fmt.Sprintf("%d of %d pods fit", len(d.Plan.Assignments), len(d.Pods()))
	default:
		return "scheduling cycles are to find its nodes"
	}
}

// View is what a decision may ask of the State. Each answer is of its own moment: Commit checks that it still holds.
type View interface {
	// KnownNotToFit reports whether the gang can wait with others of its class, whose refusal stands.
	KnownNotToFit(gang podgroup.Key, class waitlist.Class) bool
	// Candidates says what pods on nodes are to a request that preempts below a priority. It leaves out those that
	// their gangs or their quotas protect.
	Candidates(r Request, pods []*v1.Pod, below int64) Candidates
	// Borrowers holds the namespaces that are above their min.
	Borrowers() sets.Set[string]
	// Ends says when pods on nodes will have left them.
	Ends(pods []*v1.Pod) Ends
}

// Decide is the whole admission decision. It changes nothing. With an error, the decision is to wait.
func Decide(ctx context.Context, r Request, view View, planner plan.Planner, policy Policy) (Decision, error) {
	d := Decision{Request: r, Action: Wait}
	problem, err := planner.Prepare(r.Request)
	if err != nil {
		return d, err
	}
	d.shapes = problem.Shapes

	// Wait without a plan, if gangs that ask for the same do not fit.
	d.Class = waitlist.Class{Request: fmt.Sprint(problem.Class(), r.AwaitsPreferred, r.Quota.Request.Holder.Namespace, r.Quota.Need), Obstacles: r.obstacles()}
	if d.Claims = problem.Claims(); r.Goal == Start && view.KnownNotToFit(r.Gang, d.Class) {
		return d, nil
	}

	// Wait if its quota holds it, unless it stays under max without lower pods of its own namespace.
	if r.Quota.Blocked() {
		d.Shortfall = overMax(r.Quota.Why)
		err = d.preempt(ctx, problem, view, policy)
		return d, err
	}

	// Ask only for the level that the gang prefers, while it waits for that and some domain could ever take it.
	wider := problem
	if r.AwaitsPreferred {
		preferred, err := preferredOnly(ctx, r.Request, wider, planner)
		if err != nil {
			return d, err
		}
		problem = cmp.Or(preferred, problem)
	}

	// Attempt if it fits.
	if r.Goal != Place && r.Goal != AwaitSlots {
		if err := d.attempt(ctx, problem); err != nil || d.Action == Attempt || r.Goal == Join {
			return d, err
		}
	}

	// Wait if it fits a wider level: a preference alone neither evicts nor reserves.
	if problem != wider && !r.HasPreempted {
		fit, err := wider.Fit(ctx, plan.Scenario{})
		if err != nil || fit.Outcome == plan.Fits {
			d.Shortfall = declined{d.Shortfall}
			return d, err
		}
		d.Shortfall = fit.Shortfall
	}

	// Give up the devices that the pods have from an earlier try, and that may tie them to the wrong nodes.
	if r.Goal != Recover && r.Goal != AwaitSlots {
		if d.Unused = problem.UnusedClaims(); len(d.Unused) > 0 {
			return d, nil
		}
	}

	// Preempt, if all of it then fits.
	if err := d.preemptOrReclaim(ctx, problem, planner, view, policy); err != nil || d.Action != Wait {
		return d, err
	}

	// Reserve, if it has waited long enough, fits once running work has ended, and no gang ahead has those nodes.
	if r.Overdue {
		err = d.reserve(ctx, problem, view, policy)
	}
	return d, err
}

// attempt plans for now. If the planner cannot tell, ordinary cycles get one try, unless the gang has a place to lose.
func (d *Decision) attempt(ctx context.Context, problem plan.Problem) error {
	fit, scenario, err := firstFit(ctx, problem, d.scenarios())
	switch {
	case err != nil:
	case d.Goal != Replace && (fit.Outcome == plan.Fits || fit.Outcome == plan.Unknown && !d.Insist && !d.Overdue && !d.AwaitsPreferred):
		d.Action, d.Plan, d.Avoided = Attempt, fit, scenario.Avoid
	default:
		d.Shortfall = fit.Shortfall
	}
	return err
}

// preemptOrReclaim plans with only those members that stay within min, if others of the gang's quorums would not.
func (d *Decision) preemptOrReclaim(ctx context.Context, problem plan.Problem, planner plan.Planner, view View, policy Policy) (err error) {
	if reclaimers := d.Quota.Reclaimers; reclaimers != nil && len(view.Borrowers()) > 0 {
		narrower := d.Request.Request
		narrower.PodSets = reclaimers.PodSets
		if problem, err = planner.Prepare(narrower); err != nil {
			return err
		}
	}
	return d.preempt(ctx, problem, view, policy)
}

// preempt also looks with no victim left, since the devices of earlier ones are freed some time after they have gone.
func (d *Decision) preempt(ctx context.Context, problem plan.Problem, view View, policy Policy) error {
	c, hope := policy.Victims(d.Request, problem, view)
	d.Shortfall, d.ShieldedUntil, d.Claimants = hope.beside(d.Shortfall), c.ShieldedUntil, c.Claimants
	if len(c.Victims) == 0 && (!d.HasPreempted || d.Quota.Blocked()) {
		return nil
	}
	freed, err := problem.Preempt(ctx, plan.Scenario{}, c.Victims)
	switch {
	case err != nil || freed.Outcome != plan.Fits:
	case freed.Preemption.Leaving > 0 || d.Quota.Blocked():
		d.Action, d.Plan = Preempt, freed
	case d.Goal == Start:
		// That search may find a way in which nobody has to go.
		d.Action, d.Plan, d.Shortfall = Attempt, freed, nil
	}
	return err
}

// reserve takes the nodes on which the gang fits first, if the pods' ends tell that, and else those likely to drain first.
func (d *Decision) reserve(ctx context.Context, problem plan.Problem, view View, policy Policy) (err error) {
	occupants := problem.Occupants(func(pod *v1.Pod) bool { return !d.Own.Has(pod.UID) })
	ends := view.Ends(occupants)
	if d.Plan, _, err = firstFit(ctx, problem, policy.WaitsOut(d.Request, ends.Known)); err != nil {
		return err
	}
	if d.Ahead, d.Behind = policy.Rivals(d.Order, d.Rivals, d.Plan.Usable); len(d.Ahead) > 0 {
		return nil
	}
	if d.Plan.Outcome != plan.Fits {
		d.Shortfall = policy.hopeOfWaiting(d.Request).beside(d.Shortfall)
		return nil
	}
	if d.Goal == Start && policy.BackfillWindow > 0 {
		err = d.estimate(ctx, problem, occupants, ends, policy.BackfillWindow)
	}
	if err == nil {
		d.Action = Reserve
	}
	return err
}

// firstFit plans in one scenario after another, and returns the first in which the pods fit, or else the last.
func firstFit(ctx context.Context, problem plan.Problem, scenarios []plan.Scenario) (result plan.Result, scenario plan.Scenario, err error) {
	for _, scenario = range scenarios {
		if result, err = problem.Fit(ctx, scenario); err != nil || result.Outcome == plan.Fits {
			break
		}
	}
	return result, scenario, err
}
