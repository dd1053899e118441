// Package placement finds out whether a whole gang fits and where, before anything is reserved.
//
// It runs the profile's real Filter and Score plugins on copies of the nodes that it changes. It tries the
// likely placements first, then what arithmetic can prove, and last a search of all of them, within a budget.
package placement

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
	"github.com/muster-scheduler/muster/pkg/internal/placement/devices"
	"github.com/muster-scheduler/muster/pkg/internal/placement/volumes"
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
	// unknownFilters holds the profiles that have one from outside kube-scheduler and Muster.
	unknownFilters sets.Set[string]
	// devices and volumes hold each profile's, if it has the stock plugin for them.
	devices map[string]*devices.Source
	volumes map[string]*volumes.Source
	// tree is that of the last plan with a topology.
	tree *topology.Tree
	// indices counts from 0. Trials share it.
	indices []int
}

// NewPlanner returns a Planner for the scheduler's profiles.
func NewPlanner(profiles map[string]framework.Framework, percentageOfNodesToScore int32) *Planner {
	p := &Planner{
		profiles: profiles, percentage: percentageOfNodesToScore, filters: map[string]sets.Set[string]{}, unknownFilters: sets.New[string](),
		devices: map[string]*devices.Source{}, volumes: map[string]*volumes.Source{},
	}
	for name, profile := range profiles {
		if p.filtersWith(profile, names.DynamicResources) {
			p.devices[name] = devices.NewSource(profile)
		}
		if p.filtersWith(profile, names.VolumeBinding) {
			p.volumes[name] = volumes.NewSource(profile)
		}
		if anyUnknown(p.filters[profile.ProfileName()]) {
			p.unknownFilters.Insert(name)
		}
	}
	return p
}

// problem is a request sorted into shapes.
type problem struct {
	plan.Request
	planner *Planner
	pods    []*v1.Pod
	nodes   []fwk.NodeInfo
	// byLabel is what nodesBy has worked out.
	byLabel map[string]map[string][]int
	shapes  []*shape
	demands demands
	// watched holds the label keys that tell shapes apart.
	watched sets.Set[string]
	// interest is worked out when a shortfall first needs it.
	interest func() interest
	// inventory is nil for a profile without DRA.
	inventory *devices.Inventory
	// tree is nil unless the topology covers a pod.
	tree      *topology.Tree
	groupSets groupSets
}

// Prepare sorts a request into shapes. It runs no plugin.
func (p *Planner) Prepare(request plan.Request) (plan.Problem, error) {
	pods := request.Pods()
	lister := p.profiles[pods[0].Spec.SchedulerName].SnapshotSharedLister().NodeInfos()
	nodes, err := lister.List()
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	repelling, err := lister.HavePodsWithRequiredAntiAffinityList()
	if err != nil {
		return nil, fmt.Errorf("listing nodes with anti-affinity: %w", err)
	}
	watched := watchedLabels(pods, repelling, request.Reserved)
	prepared := &problem{Request: request, planner: p, pods: pods, nodes: nodes, byLabel: map[string]map[string][]int{}, watched: watched}
	prepared.interest = sync.OnceValue(prepared.findInterest)
	prepared.inventory = p.devices[pods[0].Spec.SchedulerName].NewInventory()
	prepared.demands = demands{prepared.inventory.Demands(pods), p.volumes[pods[0].Spec.SchedulerName].Demands(pods, request.TakenVolumes)}
	for i := range request.PodSets {
		shapes, err := prepared.shapesOf(i, watched)
		if err != nil {
			return nil, err
		}
		prepared.shapes = append(prepared.shapes, shapes...)
	}
	prepared.findReach()
	if slices.ContainsFunc(prepared.shapes, func(s *shape) bool { return s.cover.Any() }) {
		prepared.tree = p.treeOf(request.Topology.Levels, nodes)
		prepared.sortIntoGroups()
	}
	return prepared, nil
}

// Class implements plan.Problem.
func (p *problem) Class() string {
	var class strings.Builder
	fmt.Fprint(&class, p.minimums(), capacity.FromList(p.MinResources))
	for _, s := range p.shapes {
		fmt.Fprintf(&class, " %d:%dx%x", s.set, len(s.pods), s.signature)
	}
	if p.tree != nil {
		fmt.Fprint(&class, p.Topology.Constraint, p.groupSets.describe(p.tree))
	}
	return class.String()
}

// UnusedClaims implements plan.Problem.
func (p *problem) UnusedClaims() []*resourceapi.ResourceClaim {
	if len(p.demands.devices) == 0 {
		return nil
	}
	return p.inventory.Unused()
}

// Fit implements plan.Problem.
func (p *problem) Fit(ctx context.Context, scenario plan.Scenario) (plan.Result, error) {
	if len(p.nodes) == 0 {
		return plan.Result{Outcome: plan.NoFit, Shortfall: capacity.Unproven{Reason: v1alpha1.ReasonUnschedulable, Message: "the cluster has no nodes"}}, nil
	}
	if lack := p.lackOfClaims(); lack != nil {
		return plan.Result{Outcome: plan.NoFit, Shortfall: lack}, nil
	}
	t, err := newTrial(ctx, p, scenario)
	if err != nil {
		return plan.Result{}, err
	}
	var result plan.Result
	switch {
	case p.Min() == 0:
		result = plan.Result{Outcome: plan.Fits, Headroom: t.headroomBeyond(p.pods)}
	case scenario.Without != nil:
		if result = t.fitOnceDrained(); result.Outcome != plan.Fits && t.err == nil {
			return p.fitBesideNeighbours(ctx, scenario, result)
		}
	default:
		result = t.fitNow()
		p.planner.offset = (p.planner.offset + t.shapes[0].scanned) % len(p.nodes)
	}
	return result, t.err
}

func (t *trial) solveNow() ([]step, plan.Outcome) {
	if t.topology != nil {
		return t.solveByDomain()
	}
	return t.solve(t.greedy, nil)
}

func (t *trial) fitNow() plan.Result {
	if lack := t.lackOfMinResources(t.all); lack != nil {
		return plan.Result{Outcome: plan.NoFit, Shortfall: lack}
	}
	placed, outcome := t.solveNow()
	switch {
	case t.devices != nil && t.devices.TimedOut:
		return plan.Result{Outcome: plan.Unknown, Shortfall: timedOut{}}
	case outcome != plan.Fits && t.topology != nil:
		return plan.Result{Outcome: outcome, Shortfall: t.shortfallByDomain()}
	case outcome != plan.Fits:
		return plan.Result{Outcome: outcome, Shortfall: t.shortfall(placed)}
	}
	result := t.result(placed)
	if !t.steerable(len(result.Claims) > 0) {
		result.Assignments, result.Sequence = nil, nil
	}
	return result
}

// steerable is false where ordinary cycles know more than the plan: of an extender, or of what each member prefers
// once its siblings are placed. They do not find their way through required terms, to the plan's claims, to each set's
// minimum or to a domain. For those two the plan therefore gets every other try even with an extender.
func (t *trial) steerable(writesClaims bool) bool {
	needsPlan := len(t.PodSets) > 1 || t.topology != nil
	if slices.ContainsFunc(t.shapes, func(p *probe) bool { return len(p.framework.Extenders()) > 0 }) {
		return needsPlan && t.Rollbacks%2 == 0
	}
	return t.Insist || t.ordered || writesClaims || needsPlan ||
		!slices.ContainsFunc(t.shapes, func(p *probe) bool { return PrefersNeighbours(p.pod) })
}

func (t *trial) result(placed []step) plan.Result {
	result := plan.Result{Outcome: plan.Fits, Assignments: make(capacity.Assignments, len(placed)), Headroom: t.headroom(placed)}
	pods := t.podsOf(placed)
	for i, st := range placed {
		pod, node, requests := pods[i], t.nodes[st.node].Node(), st.probe.requests
		if st.probe.devices != nil {
			requests = capacity.Requests(pod)
			requests.Add(t.devices.ToHold(st.standIn.GetPod().UID, node))
		}
		result.Assignments[pod.UID] = capacity.Assignment{Node: node.Name, Requests: requests, Pod: pod, NodeLabels: node.Labels, Step: i}
	}
	result.Claims = t.writes(placed, pods)
	if t.ordered {
		result.Sequence = result.Assignments.InOrder()
	}
	return result
}

// podsOf says which pod takes each step.
func (t *trial) podsOf(placed []step) []*v1.Pod {
	if t.topology != nil {
		return t.topology.byPosition(placed)
	}
	next, pods := map[*probe]int{}, make([]*v1.Pod, len(placed))
	for i, st := range placed {
		pods[i] = st.probe.pods[next[st.probe]]
		next[st.probe]++
	}
	return pods
}

// upTo lists the indices of so many nodes. The list must not be changed.
func (p *Planner) upTo(nodes int) []int {
	for len(p.indices) < nodes {
		p.indices = append(p.indices, len(p.indices))
	}
	return p.indices[:nodes:nodes]
}

// treeOf keeps the last tree for as long as it is true.
func (p *Planner) treeOf(levels topology.Levels, infos []fwk.NodeInfo) *topology.Tree {
	nodes := make([]*v1.Node, len(infos))
	for i, info := range infos {
		nodes[i] = info.Node()
	}
	if !p.tree.Matches(levels, nodes) {
		p.tree = topology.NewTree(levels, nodes)
	}
	return p.tree
}
