package placement

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// together finds the topology in which members must meet, and those members: the shapes that have a required affinity
// there, and those that it may match. Of several topologies it takes the one with most domains.
func (t *trial) together() (shapes []*probe, domains map[string][]int) {
	var key string
	for _, p := range t.shapes {
		for _, term := range p.standIn.RequiredAffinityTerms {
			if !slices.Contains(p.dependsOn, names.InterPodAffinity) || term.TopologyKey == key {
				continue
			}
			if own := t.nodesBy(term.TopologyKey); len(own) > len(domains) {
				key, domains = term.TopologyKey, own
			}
		}
	}
	for _, p := range t.shapes {
		if slices.ContainsFunc(t.shapes, func(follower *probe) bool {
			return slices.ContainsFunc(follower.standIn.RequiredAffinityTerms, func(term fwk.AffinityTerm) bool {
				return term.TopologyKey == key && (follower == p || mayMatch(term, p.pod))
			})
		}) {
			shapes = append(shapes, p)
		}
	}
	return shapes, domains
}

func (p *problem) nodesBy(key string) map[string][]int {
	if p.byLabel[key] != nil {
		return p.byLabel[key]
	}
	domains := map[string][]int{}
	p.byLabel[key] = domains
	for node, info := range p.nodes {
		if value, labelled := info.Node().Labels[key]; labelled {
			domains[value] = append(domains[value], node)
		}
	}
	return domains
}

// inSameDomains lists the nodes that the members' affinity and spread cannot tell from the given one.
func (t *trial) inSameDomains(node int) []int {
	if t.sameDomains == nil {
		keys, byDomains := t.topologyKeys(), map[string][]int{}
		for other, info := range t.nodes {
			var values []string
			for _, key := range keys {
				values = append(values, info.Node().Labels[key])
			}
			// The keys of the profile's own constraints are not known.
			if len(keys) == 0 {
				values = []string{t.name(other)}
			}
			domains := strings.Join(values, " ")
			byDomains[domains] = append(byDomains[domains], other)
		}
		t.sameDomains = make([][]int, len(t.nodes))
		for _, nodes := range byDomains {
			for _, other := range nodes {
				t.sameDomains[other] = nodes
			}
		}
	}
	return t.sameDomains[node]
}

// domains confines the members that must meet to one domain after another, and yields its nodes. It passes over those
// in which they cannot fit, by the capacity that was last counted.
func (t *trial) domains(yield func([]int) bool) {
	shapes, domains := t.together()
	if sharers, own := t.sharing(); len(own) > len(domains) {
		shapes, domains = sharers, own
	}
	for _, p := range shapes {
		defer func(scope []int) { p.scope = scope }(p.scope)
	}
	for _, value := range slices.Sorted(maps.Keys(domains)) {
		for _, p := range shapes {
			p.scope = slices.DeleteFunc(slices.Clone(domains[value]), func(node int) bool { return !t.topology.inScope(p, node) })
		}
		if t.err != nil || t.mayFit(shapes, domains[value]) && !yield(domains[value]) {
			return
		}
	}
}

// needsOneDomain reports whether the members that must meet can only all be in one domain. They must have the same
// terms, which lead only to themselves or only to one other member.
func (t *trial) needsOneDomain() bool {
	shapes, _ := t.together()
	var terms []v1.PodAffinityTerm
	var follower *probe
	leaders := 0
	for _, p := range shapes {
		switch own := fwk.GetPodAffinityTerms(p.pod.Spec.Affinity); {
		case len(own) == 0:
			leaders += len(p.pods)
		case follower == nil || equality.Semantic.DeepEqual(own, terms):
			follower, terms = p, own
		default:
			return false
		}
	}
	if follower == nil || len(terms) > 1 {
		return false
	}
	term := follower.standIn.RequiredAffinityTerms[0]
	selfMatching := slices.ContainsFunc(shapes, func(p *probe) bool { return len(p.standIn.RequiredAffinityTerms) > 0 && mayMatch(term, p.pod) })
	return (leaders == 0 || leaders == 1 && !selfMatching && t.Min() == len(t.pods)) && !slices.ContainsFunc(t.all, func(node int) bool {
		return slices.ContainsFunc(t.view(node).GetPods(), func(pod fwk.PodInfo) bool { return mayMatch(term, pod.GetPod()) })
	})
}

// attraction returns a test for the live pods that a member's required affinity may match, or nil if none has any.
func (p *problem) attraction() func(*v1.Pod) bool {
	var terms []fwk.AffinityTerm
	for _, s := range p.shapes {
		own, _ := fwk.GetAffinityTerms(s.pods[0], fwk.GetPodAffinityTerms(s.pods[0].Spec.Affinity))
		terms = append(terms, own...)
	}
	if len(terms) == 0 {
		return nil
	}
	return func(pod *v1.Pod) bool {
		return pod.DeletionTimestamp == nil && slices.ContainsFunc(terms, func(term fwk.AffinityTerm) bool { return mayMatch(term, pod) })
	}
}
