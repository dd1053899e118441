package placement

import (
	"cmp"
	"slices"
)

// offer is capacity on a node for so many pods, at the price of its first victims.
type offer struct {
	node, victims, copies int
	cost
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
	m := newMarket(pr, p)
	var firstPassed *offer
	var placedSince bool
	for left := pr.wanted(p, placed); left > 0 && pr.err == nil; {
		best := m.cheapest(left)
		if placedSince && firstPassed != nil && (best == nil || firstPassed.comparePrice(best, left) < 0) {
			m.reopen()
			firstPassed, placedSince = nil, false
			continue
		}
		if best == nil {
			break
		}
		steps := pr.accept(m, best, left)
		if len(steps) == 0 {
			firstPassed = cmp.Or(firstPassed, best)
			for _, node := range pr.refusedWith(p, best.node) {
				m.pass(node)
			}
		}
		placedSince = placedSince || len(steps) > 0 && len(p.dependsOn) > 0
		placed, left = append(placed, steps...), left-len(steps)
	}
	return placed
}

// accept takes an offer's victims, if a pod then fits.
func (pr *preemptor) accept(m *market, o *offer, most int) []step {
	var taken []*victim
	for _, v := range pr.byNode[o.node][:o.victims] {
		if !v.gone && pr.allows(v) {
			taken = append(taken, pr.take(v)...)
		}
	}
	steps := pr.fill(m.probe, o.node, most)
	if len(steps) == 0 {
		pr.setVictims(false, taken)
		return nil
	}
	m.outdate(o.node)
	for _, v := range taken {
		if m.outdate(v.node); v.gang != nil && !v.gang.broken() {
			m.shrunk.Insert(v.gang)
		}
	}
	if slices.ContainsFunc(taken, func(v *victim) bool { return v.team != nil || v.gang != nil || len(v.budgets) > 0 }) {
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
	victims := pr.byNode[node]
	sortByCost(victims)
	var offers []offer
	var tried []*victim
	var steps []step
	for taken := 0; ; taken++ {
		before, last := len(steps), taken == len(victims) || victims[taken].gone
		copies := before
		if last {
			copies += pr.copies(p, node, most-before)
		} else {
			steps = append(steps, pr.fill(p, node, most-before)...)
			copies = len(steps)
		}
		if copies > before {
			offers = append(offers, offer{node: node, victims: taken, copies: copies, cost: costOf(tried)})
		}
		if last || len(steps) == most || len(steps) == 0 && barsNode(p.rejections[node]) {
			break
		}
		if v := victims[taken]; v.mayAlsoTake() && pr.allows(v) {
			tried = append(tried, v)
			pr.suppose(true, v)
		}
	}
	pr.undo(steps...)
	for _, v := range tried {
		pr.suppose(false, v)
	}
	return offers
}
