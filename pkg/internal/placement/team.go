package placement

import (
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// victimTeam is the victims in one namespace that has a quota.
type victimTeam struct {
	*plan.Allowance
	members []*victim
	// gone is what those that are taken hold.
	gone plan.Amounts
}

func (pr *preemptor) joinTeam(v *victim, standing plan.Standing) {
	if standing.Allowance == nil {
		return
	}
	if pr.teams[standing.Allowance] == nil {
		pr.teams[standing.Allowance] = &victimTeam{Allowance: standing.Allowance, gone: plan.Amounts{}}
	}
	v.team, v.holds, v.outranked, v.reclaimable = pr.teams[standing.Allowance], standing.Holds, standing.Outranked, standing.Reclaimable
	if v.team.members = append(v.team.members, v); v.team.Own {
		pr.ownTeam = v.team
	}
	if v.reclaimable {
		v.borrowed, v.task = v.team.Borrowed, standing.Task
	}
}

// findLacks works out what the pods lack on each node that has something to reclaim. It must come before any victim is taken.
func (pr *preemptor) findLacks() {
	for node, victims := range pr.byNode {
		if !slices.ContainsFunc(victims, func(v *victim) bool { return v.reclaimable }) {
			continue
		}
		held, wanted := capacity.Resources{}, capacity.Resources{}
		for _, v := range victims {
			held.Add(capacity.Requests(v.pod()))
		}
		free := func(name v1.ResourceName) int64 {
			return max(0, freeOf(pr.view(node), name)-pr.reserved[pr.name(node)].Resources[name])
		}
		for _, p := range pr.shapes {
			copies := int64(len(p.pods))
			for name, amount := range p.requests {
				if most := (free(name) + held[name]) / amount; most > 0 {
					copies = min(copies, most)
				}
			}
			for name, amount := range p.requests {
				wanted.Add(capacity.Resources{name: min(amount, math.MaxInt64/copies) * copies})
			}
		}
		for name, amount := range wanted {
			if _, inTotal := pr.MinResources[name]; amount <= free(name) && !inTotal {
				pr.sufficient[onNode{node, name}] = true
			}
		}
	}
}

type onNode struct {
	node int
	name v1.ResourceName
}

// lets reports whether a pod, or a whole gang, may go after the other victims of its team, which hold gone.
func (l *candidates) lets(unit []*victim, gone plan.Amounts) bool {
	team, holds, outranked, reclaimable := unit[0].team, plan.Amounts{}, true, true
	for _, v := range unit {
		holds.Add(v.holds, 1)
		outranked, reclaimable = outranked && v.outranked, reclaimable && v.reclaimable
	}
	return outranked && team.LetsPreempt(holds, gone) || reclaimable && team.LetsReclaim(holds, gone, func(name v1.ResourceName) bool {
		return slices.ContainsFunc(unit, func(v *victim) bool { return !l.sufficient[onNode{v.node, name}] })
	})
}

// goneBeside is what a team's victims hold, without some.
func (t *victimTeam) goneBeside(unit []*victim, gone plan.Amounts) plan.Amounts {
	gone = maps.Clone(gone)
	for _, v := range unit {
		if v.gone {
			gone.Add(v.holds, -1)
		}
	}
	return gone
}

// allows reports whether a victim's quota lets it go next, with its gang if that would lose its quorum.
func (l *candidates) allows(v *victim) bool {
	if v.team == nil {
		return true
	}
	unit := []*victim{v}
	if v.gang != nil && v.gang.brokenWith(v) {
		unit = v.gang.members
	}
	return l.lets(unit, v.team.goneBeside(unit, v.team.gone))
}

// withinAllowances reports whether there is an order in which the quotas let all the victims go that are taken. Any that
// may be the last can be set aside, since that makes it no harder for the rest.
func (l *candidates) withinAllowances() bool {
	if len(l.teams) == 0 {
		return true
	}
	gone := map[*victimTeam]plan.Amounts{}
	units := slices.DeleteFunc(l.units(), func(unit []*victim) bool { return unit[0].team == nil })
	for before := 0; len(units) != before; {
		before = len(units)
		units = slices.DeleteFunc(units, func(unit []*victim) bool {
			team := unit[0].team
			if gone[team] == nil {
				gone[team] = team.gone
			}
			rest := team.goneBeside(unit, gone[team])
			last := l.lets(unit, rest)
			if last {
				gone[team] = rest
			}
			return last
		})
	}
	return len(units) == 0
}

// underMax reports whether the victims in the pods' own namespace leave them room under its max.
func (l *candidates) underMax() bool { return l.ownTeam == nil || l.ownTeam.UnderMax(l.ownTeam.gone) }

// takeForMax takes the cheapest of those until they do.
func (pr *preemptor) takeForMax() {
	if pr.underMax() {
		return
	}
	pr.sortByCost(pr.ownTeam.members)
	for _, v := range pr.ownTeam.members {
		for name, over := range pr.ownTeam.OverMax {
			if v.holds[name] > 0 && pr.ownTeam.gone[name] < over {
				pr.take(v)
			}
		}
	}
}
