package placement

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// cost is the price of some victims, in the order in which it counts.
type cost struct {
	// borrowed is the least among them, and task is true if any is one. Both are zero unless they are reclaimed.
	borrowed   float64
	task       bool
	violations int
	// priority is the highest among them, and lower than any for none.
	priority   int64
	breaksGang bool
	pods       int
	// oldest is when the first of them was bound: evicting younger pods loses less work.
	oldest int64
}

var noCost = cost{borrowed: math.Inf(1), priority: math.MinInt64, oldest: math.MaxInt64}

func (a cost) compare(b cost) int {
	return cmp.Or(a.compareHarm(b), compareBool(a.breaksGang, b.breaksGang), cmp.Compare(a.pods, b.pods), cmp.Compare(b.oldest, a.oldest))
}

// compareHarm is by who the victims are, and not how many.
func (a cost) compareHarm(b cost) int {
	return cmp.Or(cmp.Compare(b.borrowed, a.borrowed), compareBool(a.task, b.task), cmp.Compare(a.violations, b.violations), cmp.Compare(a.priority, b.priority))
}

// plus leaves the violations and the gangs as they are.
func (a cost) plus(b cost) cost {
	a.borrowed, a.task, a.priority = min(a.borrowed, b.borrowed), a.task || b.task, max(a.priority, b.priority)
	a.pods, a.oldest = a.pods+b.pods, min(a.oldest, b.oldest)
	return a
}

// tally adds victims up, at a cost that does not depend on the size of their gangs and budgets.
type tally struct {
	cost
	budgets map[*budget]disruptions
}

// disruptions counts a tally's victims under one budget, and those of them that are not taken yet.
type disruptions struct{ all, further int }

func newTally() *tally { return &tally{cost: noCost} }

func (t *tally) add(v *victim) {
	t.cost = t.plus(cost{borrowed: v.borrowed, task: v.task, priority: int64(v.priority), pods: 1, oldest: v.boundAt})
	own := disruptions{all: 1}
	if !v.taken() {
		own.further = 1
	}
	for _, b := range v.budgets {
		t.disrupt(b, own)
	}
}

func (t *tally) join(other *tally) {
	t.cost = t.plus(other.cost)
	for b, own := range other.budgets {
		t.disrupt(b, own)
	}
}

// disrupt keeps the violations current.
func (t *tally) disrupt(b *budget, added disruptions) {
	if t.budgets == nil {
		t.budgets = map[*budget]disruptions{}
	}
	violations := func(d disruptions) int { return min(d.all, max(0, b.taken+d.further-b.allowed)) }
	before := t.budgets[b]
	after := disruptions{before.all + added.all, before.further + added.further}
	t.budgets[b], t.violations = after, t.violations+violations(after)-violations(before)
}

// costOf prices victims that their gangs count as gone, with the rest of each gang that they break.
func costOf(victims []*victim) cost {
	t := newTally()
	var broken sets.Set[*victimGang]
	for _, v := range victims {
		breaks := v.gang != nil && v.gang.broken()
		if breaks && !broken.Has(v.gang) {
			if broken == nil {
				broken = sets.New[*victimGang]()
			}
			broken.Insert(v.gang)
			t.join(v.gang.restOf())
		}
		if !breaks || v.taken() {
			t.add(v)
		}
	}
	t.breaksGang = len(broken) > 0
	return t.cost
}

// sortByCost puts the cheapest victims first, and of equal ones those that free most. Those that are gone come last.
func sortByCost(victims []*victim) {
	for i, v := range victims {
		switch {
		case v.gone:
		case v.gang == nil:
			v.alone = costOf(victims[i : i+1])
		default:
			v.gang.count(v, +1)
			v.alone = costOf(victims[i : i+1])
			v.gang.count(v, -1)
		}
	}
	slices.SortFunc(victims, func(a, b *victim) int {
		x, y := a.alone, b.alone
		if order := cmp.Or(compareBool(a.gone, b.gone), x.compareHarm(y), compareBool(x.breaksGang, y.breaksGang), cmp.Compare(b.weight, a.weight), cmp.Compare(y.oldest, x.oldest)); order != 0 {
			return order
		}
		return cmp.Compare(a.pod().Name, b.pod().Name)
	})
}

// units lists the victims taken, the dearest first: each broken gang as one, and the others alone.
func (l *candidates) units() [][]*victim {
	var units [][]*victim
	for i, v := range l.inPlay {
		unit := l.inPlay[i : i+1 : i+1]
		if v.gone && v.gang != nil && v.gang.broken() {
			unit = v.gang.members
		}
		if v.gone && unit[0] == v {
			units, v.alone = append(units, unit), costOf(unit)
		}
	}
	slices.SortStableFunc(units, func(a, b []*victim) int {
		x, y := a[0].alone, b[0].alone
		return cmp.Or(y.compareHarm(x), cmp.Compare(y.pods, x.pods), cmp.Compare(a[0].weight, b[0].weight))
	})
	return units
}
