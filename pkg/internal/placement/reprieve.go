package placement

import (
	"slices"

	schedutil "k8s.io/kubernetes/pkg/scheduler/util"
)

// enoughInTotal checks the quota's max, and minResources, of which the placed pods are a part.
func (pr *preemptor) enoughInTotal() bool {
	if len(pr.MinResources) == 0 || !pr.underMax() {
		return pr.underMax()
	}
	pr.undo(pr.placed...)
	defer pr.redo(pr.placed...)
	return pr.lackOfMinResources(pr.poolOf(pr.placed)) == nil
}

// reprieve gives back whom the placement can do without, the dearest first.
func (pr *preemptor) reprieve() {
	index := pr.indexPlaced()
	for _, unit := range pr.units() {
		if gang := unit[0].gang; !pr.keepsPlacement(index, unit) && gang != nil && gang.broken() && gang.allowed > 0 {
			pr.keepQuorum(index, gang)
		}
	}
}

// keepQuorum lets a gang go on, if no more than its surplus is in the way.
func (pr *preemptor) keepQuorum(index *placedIndex, gang *victimGang) {
	for _, v := range gang.members {
		pr.keepsPlacement(index, []*victim{v})
	}
	if gang.broken() {
		pr.setVictims(true, gang.members)
	}
}

// keepsPlacement puts victims back on their nodes if every pod then still fits where it is, and reports whether it did.
func (pr *preemptor) keepsPlacement(index *placedIndex, unit []*victim) bool {
	if slices.ContainsFunc(unit, func(v *victim) bool { return pr.crowdsOut(index, v) }) {
		return false
	}
	affected, near := index.near(unit)
	if near {
		for _, p := range pr.listeners {
			defer p.relax()()
		}
	}
	// A node keeps its ports as a set, so the pods make way first.
	pr.undo(affected...)
	pr.setVictims(false, unit)
	if pr.underMax() && index.totals.recount(pr.trial, unit) {
		if pr.redoChecked(affected) {
			return true
		}
		// A pod that did not fit has got no devices.
		pr.undo(affected...)
	}
	pr.setVictims(true, unit)
	index.totals.recount(pr.trial, unit)
	pr.redo(affected...)
	return false
}

// crowdsOut reports whether a victim alone leaves no room for the last pod on its node, as is so for most. It cannot tell
// of one with ports or devices, which a pod that stays placed may have now.
func (pr *preemptor) crowdsOut(index *placedIndex, v *victim) bool {
	steps := index.byNode[v.node]
	if len(steps) == 0 || len(schedutil.GetHostPorts(v.pod())) > 0 || pr.devices.Held(v.pod().UID) > 0 {
		return false
	}
	last := pr.placed[steps[len(steps)-1]]
	if last.probe.devices != nil || last.probe.volumes.Competes() {
		return false // it may get others than it has
	}
	defer last.probe.relax()()
	pr.undo(last)
	pr.setGone(false, v.resident)
	fits := pr.fits(last.probe, last.node)
	pr.setGone(true, v.resident)
	pr.redo(last)
	return !fits
}

// keepsPlacementBesideEnded is keepsPlacement for the devices of the pods that have left.
func (pr *preemptor) keepsPlacementBesideEnded() bool {
	pr.undo(pr.placed...)
	pr.freeEnded(pr.ended, false)
	if pr.redoChecked(pr.placed) && pr.enoughInTotal() {
		return true
	}
	pr.undo(pr.placed...)
	pr.freeEnded(pr.ended, true)
	pr.redo(pr.placed...)
	return false
}

// redoChecked places all the pods again, and reports whether each fitted at its turn.
func (t *trial) redoChecked(placed []step) bool {
	fits := true
	for _, st := range placed {
		fits = fits && t.fits(st.probe, st.node)
		t.redo(st)
	}
	return fits
}

// reprieveByMoving gives back whom any other placement can do without. Each try looks at every node, so it is for
// plans in which the search's budget covers them all.
func (pr *preemptor) reprieveByMoving() {
	const runsPerNode = 10
	for again := true; again; {
		units := pr.units()
		if len(units)*len(pr.nodes)*runsPerNode > pr.budget {
			return
		}
		again = slices.ContainsFunc(units, pr.movesAside)
	}
}

func (pr *preemptor) movesAside(unit []*victim) bool {
	pr.undo(pr.placed...)
	pr.setVictims(false, unit)
	// Most victims are needed, which arithmetic shows at less cost.
	var placed []step
	if pr.countCapacity(); pr.underMax() && pr.mayFit(pr.shapes, pr.all) {
		placed = pr.solveInAll(anyNode, nil)
	}
	if placed == nil {
		pr.setVictims(true, unit)
		pr.redo(pr.placed...)
		return false
	}
	pr.placed = placed
	pr.reprieve()
	return true
}
