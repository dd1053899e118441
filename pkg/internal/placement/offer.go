package placement

import (
	"cmp"
	"slices"
)

// offer is capacity on a node for so many pods, at the price of its first victims.
type offer struct {
	node, victims, copies int
	cost
	// spent is the preemptor's when the offer was made.
	spent int
}

// market holds, by node, its offers, the revision at which they were made, and whether it is passed over.
type market struct {
	offers [][]offer
	seen   []int
	passed []bool
}

// open forgets what it has of some nodes.
func (m *market) open(size int, nodes []int) (offers [][]offer, seen []int, passed []bool) {
	if m.offers == nil {
		*m = market{make([][]offer, size), make([]int, size), make([]bool, size)}
	}
	for _, node := range nodes {
		m.seen[node], m.passed[node] = -1, false
	}
	return m.offers, m.seen, m.passed
}

// takeCheapest reports whether it placed the gang. A pod may have needed a neighbour that was taken for a later one.
func (pr *preemptor) takeCheapest() bool {
	pr.largestFirst()
	pr.placed = pr.topology.inWholeSlices(func() []step { return pr.inRounds(nil, pr.buy) })()
	if pr.takeForMax(); !pr.enough(pr.placed) || !pr.enoughInTotal() {
		return false
	}
	pr.undo(pr.placed...)
	return pr.redoChecked(pr.placed)
}

// buy takes the best offer for a shape until it has what it wants. An offer counts on no sibling, and may be older than
// the last of them, so one that does not hold is passed over: until another pod is placed and the rest are dearer.
func (pr *preemptor) buy(p *probe, placed []step) []step {
	offers, seen, passed := pr.market.open(len(pr.nodes), p.scope)
	var firstPassed *offer
	var placedSince bool
	for left := pr.wanted(p, placed); left > 0 && pr.err == nil; {
		best := pr.bestOffer(p, left, offers, seen, passed)
		if placedSince && firstPassed != nil && (best == nil || firstPassed.comparePrice(best, left) < 0) {
			clear(passed)
			firstPassed, placedSince = nil, false
			continue
		}
		if best == nil {
			break
		}
		if best.spent != pr.spent {
			// Other victims of its teams have been taken since.
			seen[best.node] = -1
			continue
		}
		steps := pr.accept(p, best, left, seen)
		if len(steps) == 0 {
			firstPassed = cmp.Or(firstPassed, best)
			for _, node := range pr.refusedWith(p, best.node) {
				passed[node] = true
			}
		}
		placedSince = placedSince || len(steps) > 0 && len(p.dependsOn) > 0
		placed, left = append(placed, steps...), left-len(steps)
	}
	return placed
}

// accept takes an offer's victims, if a pod then fits.
func (pr *preemptor) accept(p *probe, o *offer, most int, seen []int) []step {
	var taken []*victim
	for _, v := range pr.byNode[o.node][:o.victims] {
		if !v.gone && pr.allows(v) {
			taken = append(taken, pr.take(v)...)
		}
		pr.touch(v, seen)
	}
	steps := pr.fill(p, o.node, most)
	if len(steps) == 0 {
		pr.setVictims(false, taken)
	} else if slices.ContainsFunc(taken, func(v *victim) bool { return v.team != nil }) {
		pr.spent++
	}
	return steps
}

// refusedWith lists the nodes that would refuse a shape as one has just done. For affinity and spread those are all in
// the same domains, unless victims count there.
func (pr *preemptor) refusedWith(p *probe, node int) []int {
	if pr.victimsCount || !p.awaitsSibling(node) {
		return []int{node}
	}
	return pr.inSameDomains(node)
}

// bestOffer renews the offers of the nodes that have changed since they were seen, and returns the cheapest, or nil.
func (pr *preemptor) bestOffer(p *probe, left int, offers [][]offer, seen []int, passed []bool) (best *offer) {
	for _, node := range p.scope {
		if passed[node] {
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
	return cmp.Or(o.comparePrice(other, left), cmp.Compare(other.oldest, o.oldest))
}

func (o *offer) comparePrice(other *offer, left int) int {
	// Victims per pod placed, cross-multiplied.
	perPod := func(o, per *offer) int { return o.pods * min(per.copies, left) }
	return cmp.Or(o.compareHarm(other.cost), compareBool(o.breaksGang, other.breaksGang), cmp.Compare(perPod(o, other), perPod(other, o)))
}

// offers lists what a node gives as its victims are taken, cheapest first.
func (pr *preemptor) offers(p *probe, node, most int) []offer {
	defer p.relax()()
	pr.sortByCost(pr.byNode[node])
	var offers []offer
	var tried []*victim
	for taken, had := 0, 0; had < most; taken++ {
		if copies := pr.copies(p, node, most); copies > had {
			had, offers = copies, append(offers, offer{node: node, victims: taken, copies: copies, cost: pr.costOf(tried), spent: pr.spent})
		}
		if taken == len(pr.byNode[node]) || had == 0 && barsNode(p.rejections[node]) {
			break
		}
		if v := pr.byNode[node][taken]; !v.gone && pr.mayAlsoTake(v) && pr.allows(v) {
			tried = append(tried, v)
			pr.setVictims(true, tried[len(tried)-1:])
		}
	}
	pr.setVictims(false, tried)
	return offers
}
