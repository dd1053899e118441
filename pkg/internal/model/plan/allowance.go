package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Amounts are in the scheduler's units. They have fractions, since pods that share a claim each count for a part of it.
type Amounts map[v1.ResourceName]float64

// rounding is how far such parts may be from adding up.
const rounding = 1e-6

// Add adds other so many times.
func (a Amounts) Add(other Amounts, times float64) {
	for name, amount := range other {
		a[name] += amount * times
	}
}

// Allowance is what one preemptor may take from one namespace that has a quota, all victims together.
type Allowance struct {
	// Own is true for the preemptor's own namespace, in which less is Guaranteed against it. The victims there must free OverMax,
	// for the preemptor to stay under max.
	Own     bool
	OverMax Amounts
	// Borrows is how far the preemptor would take its own namespace above each min that is not 0, once the pods that are
	// leaving have gone. Contested is the part of it that another namespace waits for within its min.
	Borrows   Amounts
	Contested Amounts
	// Excess is the use above min of each named resource, without the pods that are leaving. It is negative below min.
	// Guaranteed holds the resources that min names.
	Excess     Amounts
	Guaranteed sets.Set[v1.ResourceName]
	// Borrowed is as in Share. The namespace that borrows most loses first.
	Borrowed float64
	// Claimed lists the resources that the preemptor may take back.
	Claimed []v1.ResourceName
	// ProtectsWithinMin is true when the preemptor itself borrows a resource that its min does not name. It then leaves
	// alone what is within min, which could take that back in turn.
	ProtectsWithinMin bool
	// LeavesQuorums is true if the namespace's min names that resource. A gang is then judged without its spares, since
	// its quorum could come back within min and reclaim.
	LeavesQuorums bool
}

// UnderMax reports whether victims that hold so much are enough for OverMax.
func (a *Allowance) UnderMax(gone Amounts) bool {
	for name, over := range a.OverMax {
		if gone[name] < over-rounding {
			return false
		}
	}
	return true
}

// Wastes reports whether victims that hold so much would give up room within min for a preemptor that still borrows. It
// would be reclaimed at once, and they could do the same to the claimant.
func (a *Allowance) Wastes(gone Amounts) bool {
	for name, over := range a.Contested {
		if gone[name] > max(0, a.Excess[name])+rounding && gone[name] < over-rounding {
			return true
		}
	}
	return false
}

// Guarded returns an allowance under which the victims leave the namespace its min of what is Contested.
func (a *Allowance) Guarded() *Allowance {
	guarded := *a
	guarded.Contested, guarded.Guaranteed = nil, a.Guaranteed.Union(sets.KeySet(a.Contested))
	return &guarded
}

// LetsPreempt reports whether a pod or a whole gang may go for its lower priority, after victims that hold gone.
func (a *Allowance) LetsPreempt(holds, gone Amounts) bool {
	for name := range a.Guaranteed {
		if holds[name] > 0 && a.Excess[name]-gone[name]-holds[name] < -rounding {
			return false
		}
	}
	return true
}

// LetsReclaim reports whether a pod or a whole gang may be taken back, after victims that hold gone. lacks says whether
// the preemptor lacks a resource where the victim is. spares is the part of holds that LeavesQuorums sets aside.
func (a *Allowance) LetsReclaim(holds, spares, gone Amounts, lacks func(v1.ResourceName) bool) bool {
	borrows := func(name v1.ResourceName) bool { return holds[name] > 0 && a.Excess[name]-gone[name] > rounding }
	guaranteed, above := false, false
	for name := range a.Guaranteed {
		if holds[name] > 0 {
			guaranteed, above = true, above || a.Excess[name]-gone[name]-spares[name] > rounding
		}
	}
	if a.ProtectsWithinMin && guaranteed && !above {
		return false
	}
	return slices.ContainsFunc(a.Claimed, func(name v1.ResourceName) bool { return borrows(name) && lacks(name) })
}
