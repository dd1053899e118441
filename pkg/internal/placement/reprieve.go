package placement

import "slices"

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
	for _, unit := range pr.units() {
		if gang := unit[0].gang; !pr.keepsPlacement(unit) && gang != nil && gang.broken() && gang.surplus > 0 {
			pr.keepQuorum(gang)
		}
	}
}

// keepQuorum lets a gang go on, if no more than its surplus is in the way.
func (pr *preemptor) keepQuorum(gang *victimGang) {
	for _, v := range gang.members {
		pr.keepsPlacement([]*victim{v})
	}
	if gang.broken() {
		pr.setVictims(true, gang.members)
	}
}

// keepsPlacement puts victims back on their nodes if every pod then still fits where it is, and reports whether it did.
func (pr *preemptor) keepsPlacement(unit []*victim) bool {
	// A pod that no term counts, and that has none, matters only on its node and only to the other Filters.
	local := (pr.devices == nil || !pr.devices.Remote()) && !slices.ContainsFunc(unit, func(v *victim) bool {
		return len(v.GetRequiredAntiAffinityTerms()) > 0 || anyMatches(pr.counted, v.pod())
	})
	affected := pr.placed
	if local {
		affected = nil
		for _, st := range pr.placed {
			if slices.ContainsFunc(unit, func(v *victim) bool { return v.node == st.node }) {
				affected = append(affected, st)
			}
		}
		for _, p := range pr.shapes {
			defer p.relax()()
		}
	}
	// A node keeps its ports as a set, so the pods make way first.
	pr.undo(affected...)
	pr.setVictims(false, unit)
	fits := pr.redoChecked(affected) && pr.enoughInTotal()
	if !fits {
		// A pod that did not fit has got no devices.
		pr.undo(affected...)
		pr.setVictims(true, unit)
		pr.redo(affected...)
	}
	return fits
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
