package placement

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
	"github.com/muster-scheduler/muster/pkg/internal/placement/devices"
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
	standIn   *framework.PodInfo
	spare     []fwk.PodInfo
	framework framework.Framework
	state     fwk.CycleState
	exclusion Exclusion
	// allowed is the nodes that PreFilter left, and refused is set if it left none.
	allowed *fwk.PreFilterResult
	refused *fwk.Status
	// dependsOn names the Filters for which placing a sibling can make a node feasible.
	dependsOn []string
	spread    spreadState
	// listens is true if its Filters keep a count of the pods on other nodes.
	listens bool
	// counted lists resources that the Filters are known to count, and shortOf is a refusal for the lack of one.
	counted []v1.ResourceName
	shortOf *fwk.Status
	// scope lists the nodes to try, and placed counts the pods that have one.
	scope  []int
	placed int

	// scanned counts the nodes of the scope looked at, feasible holds those that may take another pod, and later those
	// that may once a sibling is placed. rejections says why nodes were refused.
	scanned         int
	feasible, later scoredNodes
	rejections      map[int]*fwk.Status
	// hidden holds the changes that may undo a refusal which a later one of the same node has replaced.
	hidden capacity.Causes
	// full lists the nodes that the scan has passed over.
	full []int
	// capacity, once counted, is for each node at least how many of the pods it takes.
	capacity []int
	// home is the domain that its scope is, and room what the domains take. Both are set with a topology.
	home *topology.Domain
	room *room
}

func (t *trial) newProbe(s *shape, repelled bool) *probe {
	p := &probe{
		shape: s, pod: s.pods[0], framework: t.planner.profiles[s.pods[0].Spec.SchedulerName], scope: t.reachable(s),
		state: framework.NewCycleState(), exclusion: newExclusion(s.pods[0], t.reservedAgainst(s), t.devices, s.devices), rejections: map[int]*fwk.Status{},
	}
	p.standIn, _ = framework.NewPodInfo(p.pod) // a term that does not parse fails PreFilter
	p.standIn.CalculateResource()              // so that each copy has it
	if repelled && len(p.standIn.RequiredAntiAffinityTerms)+len(p.standIn.RequiredAffinityTerms) == 0 {
		p.pod = withIdleTerm(p.pod)
	}
	if problem := s.claimProblem(); problem.Message != "" {
		p.refused = fwk.NewStatus(fwk.UnschedulableAndUnresolvable, problem.Message)
		return p
	}
	p.state.Write(trialKey, trialMarker{})
	// DynamicResources sees only the devices that are really allocated, so the trial's ledger stands in for it.
	withoutClaims := *p.pod
	withoutClaims.Spec.ResourceClaims = nil
	allowed, status, _ := p.framework.RunPreFilterPlugins(t.ctx, p.state, &withoutClaims)
	p.allowed = allowed
	if !t.succeeded(status) {
		p.refused = status
		return p
	}
	if t.devices != nil {
		p.state.GetSkipFilterPlugins().Insert(names.DynamicResources)
		p.state.Write(devices.StateKey, t.devices)
	}
	if len(p.standIn.RequiredAffinityTerms) > 0 && t.planner.filtersWith(p.framework, names.InterPodAffinity) {
		p.dependsOn = append(p.dependsOn, names.InterPodAffinity)
	}
	if !p.state.GetSkipFilterPlugins().Has(names.PodTopologySpread) && t.planner.filtersWith(p.framework, names.PodTopologySpread) {
		var err error
		p.dependsOn = append(p.dependsOn, names.PodTopologySpread)
		p.spread, err = readSpreadState(p.state)
		t.succeeded(fwk.AsStatus(err))
	}
	return p
}

// withIdleTerm adds an anti-affinity that matches nothing. Without any term the plugin would skip the pod, and so not
// see that a sibling repels it.
func withIdleTerm(pod *v1.Pod) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity, &v1.Affinity{})
	pod.Spec.Affinity.PodAntiAffinity = cmp.Or(pod.Spec.Affinity.PodAntiAffinity, &v1.PodAntiAffinity{})
	pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution = []v1.PodAffinityTerm{{TopologyKey: v1.LabelHostname}}
	return pod
}

// relax skips the Filters that a sibling could satisfy, until the returned function is called, so that what fits is an
// upper bound. The plugins hear of no change meanwhile, so each must be undone before then.
func (p *probe) relax() (restore func()) {
	if len(p.dependsOn) == 0 {
		return func() {}
	}
	skip := p.state.GetSkipFilterPlugins().Insert(p.dependsOn...)
	return func() { skip.Delete(p.dependsOn...) }
}

// awaitsSibling reports whether a node's last refusal is one that a sibling elsewhere could undo.
func (p *probe) awaitsSibling(node int) bool {
	return p.rejections[node] != nil && slices.Contains(p.dependsOn, p.rejections[node].Plugin())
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
	case !p.reaches(node):
		return false
	case t.Avoid.Has(t.name(node)):
		status = Avoided()
	case !t.topology.allows(p, node):
		// Where only the siblings' places are in the way, the node is not to blame.
		if status = p.groups.check(t.topology.Tree, t.nodes[node].Node(), t.topology.Host(node)); status == nil {
			return false
		}
	case !p.allowed.AllNodes() && !p.allowed.NodeNames.Has(t.name(node)):
		status = notAllowed
	default:
		info := t.view(node)
		status = t.filter(p, node)
		if status.IsSuccess() {
			status = t.fitsClaims(p, info.Node())
		}
		if status.IsSuccess() {
			status = p.exclusion.Check(info)
		}
	}
	if t.succeeded(status) {
		return true
	}
	if earlier := p.rejections[node]; earlier != nil {
		p.hidden = p.hidden.With(causesOf(earlier)...)
	}
	p.rejections[node] = status
	return false
}

// WantsDevices reports whether the pod of an ordinary cycle has claims, or extended resources that DRA serves.
func WantsDevices(state fwk.CycleState) bool {
	_, err := state.Read(names.DynamicResources)
	return err == nil && !state.GetSkipFilterPlugins().Has(names.DynamicResources)
}
