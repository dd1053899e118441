package placement

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// solve looks for a quorum: by a method that is quick and likely, on all nodes and then in each domain, and last by
// search. With a price it takes the cheapest of the method's placements, and else the first. It leaves a quorum placed.
// Otherwise it leaves nothing placed, and returns the most that the method could.
func (t *trial) solve(method func() []step, price func([]step) int) ([]step, plan.Outcome) {
	best := method()
	if t.enough(best) && (price == nil || !t.ordered) {
		return best, plan.Fits
	}
	t.undo(best...)
	if !t.ordered && t.greedyIsBest() {
		t.shapes[0].countSteps(best, len(t.nodes))
		return best, plan.NoFit
	}
	t.countCapacity()
	if !t.mayFit(t.shapes, t.all) {
		return best, plan.NoFit
	}
	t.hindered = t.ordered
	domains := 0
	for range t.domains {
		placed := method()
		t.undo(placed...)
		if domains++; t.enough(placed) && (!t.enough(best) || price(placed) < price(best)) || !t.enough(best) && len(placed) > len(best) {
			best = placed
		}
		if t.enough(best) && price == nil {
			break
		}
	}
	switch {
	case t.enough(best):
		t.redo(best...)
		return best, plan.Fits
	case t.greedyIsBest(), domains == 0 && t.needsOneDomain():
		return best, plan.NoFit
	}
	for _, method := range []func() []step{t.asBefore, t.easiestFirst} {
		placed := method()
		if t.enough(placed) {
			return placed, plan.Fits
		}
		t.undo(placed...)
	}
	placed, outcome := t.search()
	if outcome == plan.Fits {
		return placed, outcome
	}
	return best, outcome
}

// greedyIsBest reports whether placing pods until none fits, in each domain, places the most. That is so for one shape
// whose rules do not cross: beside those by host name it has one at most.
func (t *trial) greedyIsBest() bool {
	if len(t.shapes) > 1 || t.shapes[0].slices != nil {
		return false
	}
	p := t.shapes[0]
	rules := len(p.standIn.RequiredAffinityTerms)
	if p.shares() {
		rules++
	}
	if slices.Contains(p.dependsOn, names.PodTopologySpread) {
		// Without a constraint of its own, it has those of the profile.
		rules += cmp.Or(len(hardSpread(p.pod)), 2)
	}
	for _, term := range p.standIn.RequiredAntiAffinityTerms {
		if term.TopologyKey != v1.LabelHostname {
			rules++
		}
	}
	return rules <= 1
}

// asBefore repeats what still holds of the earlier plan, which may have been hard to find.
func (t *trial) asBefore() (placed []step) {
	if len(t.Earlier) == 0 {
		return nil
	}
	nodes, probes := map[string]int{}, map[types.UID]*probe{}
	for node := range t.nodes {
		nodes[t.name(node)] = node
	}
	for _, p := range t.shapes {
		for _, pod := range p.pods {
			probes[pod.UID] = p
		}
	}
	for _, uid := range t.Earlier.InOrder() {
		if node, found := nodes[t.Earlier[uid].Node]; found && probes[uid] != nil && t.topology.inScope(probes[uid], node) {
			placed = append(placed, t.fill(probes[uid], node, 1)...)
		}
	}
	return placed
}

// easiestFirst packs the easy shapes first, for a gang whose quorum was crowded out by its surplus members.
func (t *trial) easiestFirst() (placed []step) {
	for _, p := range slices.Backward(t.shapes) {
		for node, most := range p.capacity {
			placed = append(placed, t.fill(p, node, min(most, p.left()))...)
		}
	}
	return placed
}

// copies counts how many more pods of a shape a node takes, up to most.
func (t *trial) copies(p *probe, node, most int) int {
	if most == 0 || !t.fits(p, node) {
		return 0
	}
	most = min(most, t.atMost(p, node))
	// The last one need not be placed to be counted.
	var steps []step
	for len(steps)+1 < most {
		if steps = append(steps, t.place(p, node)); !t.fits(p, node) {
			most = len(steps)
		}
	}
	t.discard(steps)
	return most
}

func (t *trial) fill(p *probe, node, most int) []step {
	var steps []step
	for len(steps) < most && t.fits(p, node) {
		steps = append(steps, t.place(p, node))
	}
	return steps
}
