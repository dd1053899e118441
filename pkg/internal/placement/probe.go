package placement

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/apis/config"
)

const trialKey fwk.StateKey = "muster.dev/trial"

type trialMarker struct{}

func (m trialMarker) Clone() fwk.StateData { return m }

// IsTrial reports whether a cycle state belongs to a plan, in which Muster's own plugins must skip.
func IsTrial(state fwk.CycleState) bool {
	_, err := state.Read(trialKey)
	return err == nil
}

// probe tries one shape on nodes.
type probe struct {
	*shape
	pod       *v1.Pod
	framework framework.Framework
	state     fwk.CycleState
	// allowed is the nodes that PreFilter left, and refused is set if it left none.
	allowed *fwk.PreFilterResult
	refused *fwk.Status

	// dependent is true when placing a sibling can make a node feasible. The Filters concerned are skipped, so
	// that what is counted is an upper bound, and no guide to where the pods go.
	dependent bool
	suspended []string
	// prefers is true when placing a sibling changes other nodes' scores.
	prefers bool
	// tracksSiblings is true when the state is told of each sibling placed, for anti-affinity.
	tracksSiblings bool

	// scanned counts the nodes looked at, feasible holds those that may take another pod, and rejections says
	// why the others did not.
	scanned    int
	feasible   scoredNodes
	rejections map[int]*fwk.Status
	// capacity, once counted, is how many of the pods each node takes if no other shape is placed.
	capacity map[int]int
}

func (t *trial) newProbe(s *shape) *probe {
	p := &probe{
		shape: s, pod: s.pods[0], framework: t.planner.profiles[s.pods[0].Spec.SchedulerName],
		state: framework.NewCycleState(), prefers: prefersNeighbours(s.pods[0]), rejections: map[int]*fwk.Status{},
	}
	p.state.Write(trialKey, trialMarker{})
	allowed, status, _ := p.framework.RunPreFilterPlugins(t.ctx, p.state, p.pod)
	p.allowed = allowed
	if !t.succeeded(status) {
		p.refused = status
		return p
	}
	skip := p.state.GetSkipFilterPlugins()
	if len(fwk.GetPodAffinityTerms(p.pod.Spec.Affinity)) > 0 {
		p.suspended = append(p.suspended, names.InterPodAffinity)
	}
	if !skip.Has(names.PodTopologySpread) && t.planner.filtersWith(p.framework, names.PodTopologySpread) {
		p.suspended = append(p.suspended, names.PodTopologySpread)
	}
	p.dependent = len(p.suspended) > 0
	skip.Insert(p.suspended...)
	// Over two topologies that cross, the greedy count is not the most that fit, and so proves nothing.
	topologies := sets.New[string]()
	for _, term := range fwk.GetPodAntiAffinityTerms(p.pod.Spec.Affinity) {
		topologies.Insert(term.TopologyKey)
	}
	p.tracksSiblings = len(topologies) == 1 && !skip.Has(names.InterPodAffinity)
	p.prefers = p.prefers || len(topologies) > 1
	return p
}

// filtersWith reports whether a profile has a Filter plugin.
func (p *Planner) filtersWith(f framework.Framework, plugin string) bool {
	if p.filters[f.ProfileName()] == nil {
		enabled := sets.New[string]()
		for _, entry := range f.ListPlugins().Filter.Enabled {
			enabled.Insert(entry.Name)
		}
		p.filters[f.ProfileName()] = enabled
	}
	return p.filters[f.ProfileName()].Has(plugin)
}

// Avoided refuses a node that a retry does without. The framework writes to a status, so each is new.
func Avoided() *fwk.Status {
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) had a member that did not get ready").WithPlugin(config.CoschedulingName)
}

var notAllowed = fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) didn't match Pod's node affinity or volumes")

// fits runs the Filters for one more pod of the shape on a node, and notes the reason if they refuse.
func (t *trial) fits(p *probe, node int) bool {
	var status *fwk.Status
	switch {
	case p.refused != nil:
		status = p.refused
	case t.Avoid.Has(t.name(node)):
		status = Avoided()
	case !p.allowed.AllNodes() && !p.allowed.NodeNames.Has(t.name(node)):
		status = notAllowed
	default:
		info := t.view(node)
		status = p.framework.RunFilterPlugins(t.ctx, p.state, p.pod, info)
		if status.IsSuccess() {
			status = RespectReservations(t.Reserved, p.requests, info)
		}
	}
	if t.succeeded(status) {
		return true
	}
	p.rejections[node] = status
	return false
}
