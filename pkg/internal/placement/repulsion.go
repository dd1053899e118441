package placement

import (
	"maps"
	"slices"

	fwk "k8s.io/kube-scheduler/framework"
)

// labelValue is a topology key and one of its domains.
type labelValue struct{ key, value string }

// repelledIn lists the domains in which required anti-affinity may keep a pod on a node and a member apart.
func (t *trial) repelledIn(r *resident) (domains []labelValue) {
	add := func(term fwk.AffinityTerm) {
		if value, labelled := t.nodes[r.node].Node().Labels[term.TopologyKey]; labelled && !slices.Contains(domains, labelValue{term.TopologyKey, value}) {
			domains = append(domains, labelValue{term.TopologyKey, value})
		}
	}
	for _, p := range t.listeners {
		for _, term := range r.GetRequiredAntiAffinityTerms() {
			if mayMatch(term, p.pod) {
				add(term)
			}
		}
		for _, term := range p.standIn.RequiredAntiAffinityTerms {
			if mayMatch(term, r.pod()) {
				add(term)
			}
		}
	}
	return domains
}

// repellers counts, by domain and node, the victims that are not gone and may keep members out of the domain.
type repellers map[labelValue]map[int]int

func countRepellers(victims []*victim) repellers {
	r := repellers{}
	for _, v := range victims {
		for i := 0; i < len(v.repels) && !v.gone; i++ {
			if r[v.repels[i]] == nil {
				r[v.repels[i]] = map[int]int{}
			}
			r[v.repels[i]][v.node]++
		}
	}
	return r
}

// remove lists the nodes that a victim was the last to keep members from, but for victims of their own.
func (r repellers) remove(v *victim, p *problem) (opened []int) {
	for _, domain := range v.repels {
		byNode := r[domain]
		if byNode[v.node] == 0 {
			continue
		}
		if byNode[v.node]--; byNode[v.node] > 0 {
			continue
		}
		switch delete(byNode, v.node); len(byNode) {
		case 0:
			opened = append(opened, p.nodesBy(domain.key)[domain.value]...)
		case 1:
			opened = slices.AppendSeq(opened, maps.Keys(byNode))
		}
	}
	return opened
}
