// Package placement finds out whether a whole gang fits and where, before anything is reserved.
//
// It runs the profile's real Filter and Score plugins on copies of the nodes that it changes. It refuses a gang
// only on proof. Where it can neither place a gang nor prove that it does not fit, ordinary cycles decide.
package placement

import (
	"context"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// Planner plans against the scheduler's snapshot, and so only within a scheduling cycle.
type Planner struct {
	profiles map[string]framework.Framework
	// percentage is the configuration's percentageOfNodesToScore.
	percentage int32
	// offset is where the next scan of the nodes starts, so that all get their turn.
	offset int
	// filters holds the names of each profile's Filter plugins.
	filters map[string]sets.Set[string]
}

// NewPlanner returns a Planner for the scheduler's profiles.
func NewPlanner(profiles map[string]framework.Framework, percentageOfNodesToScore int32) *Planner {
	return &Planner{profiles: profiles, percentage: percentageOfNodesToScore, filters: map[string]sets.Set[string]{}}
}

// Request is a gang to place.
type Request struct {
	Pods []*v1.Pod
	// Need is how many of the pods must fit.
	Need int
	// MinResources must be free in the cluster as a whole.
	MinResources v1.ResourceList
	// Reserved is room that the gang may not take.
	Reserved capacity.Reservations
	// Insist asks for places even if that overrides preferred affinity or spread.
	Insist bool
	// Avoid lists sets of nodes to do without if the gang then fits, in the order to try them.
	Avoid []sets.Set[string]
}

// Result is a plan, a refusal, or neither: then only ordinary cycles can tell.
type Result struct {
	Assignments capacity.Assignments
	Shortfall   *Shortfall
	// Headroom is room for what minResources asks beyond the pods.
	Headroom capacity.ByNode
	// Avoided holds the nodes that the gang does without.
	Avoided sets.Set[string]
}

// Problem is a request sorted into shapes.
type Problem struct {
	Request
	planner *Planner
	nodes   []fwk.NodeInfo
	shapes  []*shape
}

// Prepare sorts a request into shapes. It runs no plugin.
func (p *Planner) Prepare(request Request) (*Problem, error) {
	lister := p.profiles[request.Pods[0].Spec.SchedulerName].SnapshotSharedLister().NodeInfos()
	nodes, err := lister.List()
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	repelling, err := lister.HavePodsWithRequiredAntiAffinityList()
	if err != nil {
		return nil, fmt.Errorf("listing nodes with anti-affinity: %w", err)
	}
	shapes, err := shapesOf(request.Pods, repelling)
	if err != nil {
		return nil, err
	}
	return &Problem{Request: request, planner: p, nodes: nodes, shapes: shapes}, nil
}

// Class is equal for two problems that fit or do not fit alike, given the same held room.
func (p *Problem) Class() string {
	var class strings.Builder
	fmt.Fprintf(&class, "%d %v", p.Need, capacity.FromList(p.MinResources))
	for _, s := range p.shapes {
		fmt.Fprintf(&class, " %dx%x", len(s.pods), s.signature)
	}
	return class.String()
}

// Solve plans the gang in the cluster as it is.
func (p *Problem) Solve(ctx context.Context) (Result, error) {
	for _, nodes := range p.Avoid {
		t := newTrial(ctx, p)
		t.avoid = nodes
		if result := t.solve(); result.Shortfall == nil {
			result.Avoided = nodes
			return result, t.err
		}
	}
	t := newTrial(ctx, p)
	result := t.solve()
	if len(p.nodes) > 0 {
		p.planner.offset = (p.planner.offset + t.shapes[0].scanned) % len(p.nodes)
	}
	return result, t.err
}

func (t *trial) solve() Result {
	if lack := t.lackOfMinResources(); lack != nil {
		return Result{Shortfall: lack}
	}
	placed := t.greedy()
	if len(placed) < t.Need {
		fit := len(placed)
		var proven bool
		placed, proven = t.exhaustiveSearch(placed)
		if proven {
			return Result{Shortfall: t.shortfall(fit)}
		}
	}
	switch {
	case len(placed) < t.Need:
		return Result{}
	case !t.steerable():
		return Result{Headroom: t.headroom(placed)}
	default:
		return Result{Assignments: t.assignments(placed), Headroom: t.headroom(placed)}
	}
}

func (t *trial) steerable() bool {
	for _, s := range t.shapes {
		if s.dependent || s.prefers && !t.Insist || len(s.framework.Extenders()) > 0 {
			return false
		}
	}
	return true
}

func (t *trial) assignments(placed []step) capacity.Assignments {
	assignments := make(capacity.Assignments, len(placed))
	next := map[*probe]int{}
	for _, st := range placed {
		assignments[st.probe.pods[next[st.probe]].UID] = capacity.Assignment{Node: t.name(st.node), Requests: st.probe.requests}
		next[st.probe]++
	}
	return assignments
}
