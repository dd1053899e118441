package placement

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// offer is capacity on a node for so many pods, at the price of its first victims.
type offer struct {
	node, victims, copies int
	cost
}

// takeCheapest reports whether it placed the gang.
func (pr *preemptor) takeCheapest() bool {
	pr.largestFirst()
	pr.placed = pr.inRounds(pr.buy)
	return pr.enough(pr.placed) && pr.enoughInTotal()
}

// buy takes the best offer for a shape until it has what it wants. An offer counts on no sibling, and may be older than
// the last of them, so one that does not hold is passed over until another pod is placed.
func (pr *preemptor) buy(p *probe, placed []step) []step {
	offers, seen, passed := make([][]offer, len(pr.nodes)), slices.Repeat([]int{-1}, len(pr.nodes)), sets.New[int]()
	for left := pr.wanted(p, placed); left > 0 && pr.err == nil; {
		best := pr.bestOffer(p, left, offers, seen, passed)
		if best == nil {
			break
		}
		var taken []*victim
		for _, v := range pr.byNode[best.node][:best.victims] {
			taken = append(taken, pr.take(v)...)
			pr.touch(v, seen)
		}
		steps := pr.fill(p, best.node, left)
		if len(steps) == 0 {
			pr.setVictims(false, taken)
			passed.Insert(best.node)
		} else if len(p.dependsOn) > 0 {
			clear(passed)
		}
		placed, left = append(placed, steps...), left-len(steps)
	}
	return placed
}

// bestOffer renews the offers of the nodes that have changed since they were seen, and returns the cheapest, or nil.
func (pr *preemptor) bestOffer(p *probe, left int, offers [][]offer, seen []int, passed sets.Set[int]) (best *offer) {
	for _, node := range p.scope {
		if len(passed) > 0 && passed.Has(node) {
			continue
		}
		if seen[node] != pr.revisions[node] {
			offers[node] = pr.offers(p, node, left)
			seen[node] = pr.revisions[node]
		}
		for i := range offers[node] {
			if o := &offers[node][i]; best == nil || o.compare(best, left) < 0 {
				best = o
			}
		}
	}
	return best
}

// touch outdates the offers whose price a victim has changed: those of its gang's nodes and its budgets' nodes.
func (pr *preemptor) touch(v *victim, seen []int) {
	var others []*victim
	if v.gang != nil {
		others = v.gang.members
	}
	for _, budget := range v.budgets {
		others = slices.Concat(others, budget.covers)
	}
	for _, other := range others {
		seen[other.node] = -1
	}
}

func (o *offer) compare(other *offer, left int) int {
	// Victims per pod placed, cross-multiplied.
	perPod := func(o, per *offer) int { return o.pods * min(per.copies, left) }
	return cmp.Or(
		cmp.Compare(o.violations, other.violations), cmp.Compare(o.priority, other.priority), compareBool(o.breaksGang, other.breaksGang),
		cmp.Compare(perPod(o, other), perPod(other, o)), cmp.Compare(other.oldest, o.oldest))
}

// offers lists what a node gives as its victims are taken, cheapest first.
func (pr *preemptor) offers(p *probe, node, most int) []offer {
	defer p.relax()()
	pr.sortVictims(node)
	var offers []offer
	var tried []*victim
	for taken, had := 0, 0; had < most; taken++ {
		if copies := pr.copies(p, node, most); copies > had {
			had, offers = copies, append(offers, offer{node: node, victims: taken, copies: copies, cost: pr.costOf(tried)})
		}
		if taken == len(pr.byNode[node]) || had == 0 && barsNode(p.rejections[node]) {
			break
		}
		if v := pr.byNode[node][taken]; !v.gone && pr.mayAlsoTake(v) {
			tried = append(tried, v)
			pr.setGone(true, v.resident)
		}
	}
	pr.setVictims(false, tried)
	return offers
}
