package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// placedIndex finds the steps of a preemptor's placement on which a victim has a bearing. It holds their positions.
type placedIndex struct {
	pr     *preemptor
	byNode map[int][]int
	totals freeTotals
	// byDomain has one step of each shape, by topology key and value. A key is added when it is first needed.
	byDomain map[string]map[string][]int
	// followed picks the pods that the members' affinity and spread may count, and follows is true if any has a required
	// affinity.
	followed []labels.Selector
	follows  bool
}

func (pr *preemptor) indexPlaced() *placedIndex {
	x := &placedIndex{pr: pr, totals: pr.countFreeTotals(), byNode: map[int][]int{}, byDomain: map[string]map[string][]int{}}
	for i, st := range pr.placed {
		x.byNode[st.node] = append(x.byNode[st.node], i)
	}
	for _, p := range pr.listeners {
		x.followed = append(x.followed, p.followed()...)
		x.follows = x.follows || len(p.standIn.RequiredAffinityTerms) > 0
	}
	return x
}

// near lists, in their order, the steps on the victims' nodes, and one of each shape in the domains in which
// anti-affinity may hold against them. It lists all, and reports false, if they may matter anywhere.
func (x *placedIndex) near(unit []*victim) ([]step, bool) {
	if x.pr.devices != nil && x.pr.devices.Remote() {
		return x.pr.placed, false
	}
	positions := sets.New[int]()
	for _, v := range unit {
		// Affinity is in the same Filter as anti-affinity, and holds only if the pods are placed in their order.
		if anyMatches(x.followed, v.pod()) || len(v.repels) > 0 && x.follows {
			return x.pr.placed, false
		}
		positions.Insert(x.byNode[v.node]...)
		for _, domain := range v.repels {
			positions.Insert(x.domains(domain.key)[domain.value]...)
		}
	}
	steps := make([]step, 0, len(positions))
	for _, i := range sets.List(positions) {
		steps = append(steps, x.pr.placed[i])
	}
	return steps, true
}

func (x *placedIndex) domains(key string) map[string][]int {
	if x.byDomain[key] != nil {
		return x.byDomain[key]
	}
	byValue := map[string][]int{}
	for i, st := range x.pr.placed {
		value, labelled := x.pr.nodes[st.node].Node().Labels[key]
		if labelled && !slices.ContainsFunc(byValue[value], func(other int) bool { return x.pr.placed[other].probe == st.probe }) {
			byValue[value] = append(byValue[value], i)
		}
	}
	x.byDomain[key] = byValue
	return byValue
}
