package placement

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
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
	m.accepted(o, taken)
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

// offers lists what a node gives as its victims are taken, cheapest first, for as long as more may be a better deal.
func (pr *preemptor) offers(p *probe, node, most int) []offer {
	defer p.relax()()
	victims := pr.byNode[node]
	sortByCost(victims)
	if gone := slices.IndexFunc(victims, func(v *victim) bool { return v.gone }); gone >= 0 {
		victims = victims[:gone]
	}
	var offers []offer
	var tried []*victim
	var steps []step
	for taken, had := 0, 0; ; taken++ {
		// The pods stay placed for the next victim's sake. None follows the last, and none improves on an offer for free.
		copies := had
		if taken == len(victims) || len(tried) == 0 {
			copies += pr.copies(p, node, most-had)
		} else {
			steps = append(steps, pr.fill(p, node, most-had)...)
			copies = len(steps)
		}
		if copies > had {
			had, offers = copies, append(offers, offer{node: node, victims: taken, copies: copies, cost: costOf(tried)})
			if taken == len(victims) || had == most || len(tried) == 0 || !pr.mayImprove(p, offers, len(tried), victims[taken:]) {
				break
			}
		}
		if taken == len(victims) || had == 0 && barsNode(p.rejections[node]) {
			break
		}
		if v := victims[taken]; v.mayAlsoTake() && pr.allows(v) {
			tried = append(tried, v)
			pr.suppose(true, v)
		}
	}
	pr.discard(steps)
	for _, v := range tried {
		pr.suppose(false, v)
	}
	return offers
}

// mayImprove is false if no further victims on a node can give a better offer than it has. They do no less harm, so they
// would have to be fewer for each pod. The last offer's pods are placed, after so many victims.
func (pr *preemptor) mayImprove(p *probe, offers []offer, tried int, rest []*victim) bool {
	first, last := &offers[0], &offers[len(offers)-1]
	if cmp.Or(first.compareHarm(last.cost), compareBool(first.breaksGang, last.breaksGang)) < 0 {
		return false
	}
	return !slices.ContainsFunc(p.counted, func(name v1.ResourceName) bool {
		largest := int64(1)
		for _, v := range rest {
			largest = max(largest, amountOf(v.CalculateResource().Resource, name))
		}
		free := freeOf(pr.view(last.node), name)
		for further := 1; further <= len(rest); further++ {
			copies := float64(last.copies) + math.Floor((float64(free)+float64(further)*float64(largest))/float64(p.requests[name]))
			if float64(last.pods)*copies > float64(max(last.pods, tried+further)*last.copies) {
				return false
			}
		}
		return true
	})
}
