package placement

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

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

// guarded returns the victims with the team's allowance Guarded.
func (t *victimTeam) guarded(victims plan.Victims) plan.Victims {
	victims, allowance := maps.Clone(victims), t.Guarded()
	for uid, standing := range victims {
		if standing.Allowance == t.Allowance {
			standing.Allowance = allowance
			victims[uid] = standing
		}
	}
	return victims
}

// charge is what a pod, or a whole gang, is to its quota.
type charge struct {
	team                   *victimTeam
	holds, spares          plan.Amounts
	outranked, reclaimable bool
	// lacks reports whether the preemptor lacks a resource on any of its nodes.
	lacks func(v1.ResourceName) bool
}

func (l *candidates) chargeOf(v *victim) *charge {
	return &charge{v.team, v.holds, nil, v.outranked, v.reclaimable, func(name v1.ResourceName) bool { return !l.sufficient[onNode{v.node, name}] }}
}

func (l *candidates) chargeOfGang(g *victimGang) *charge {
	if g.whole != nil {
		return g.whole
	}
	g.whole = &charge{team: g.members[0].team, holds: plan.Amounts{}, spares: plan.Amounts{}, outranked: true, reclaimable: true}
	for _, v := range g.members {
		g.whole.holds.Add(v.holds, 1)
		g.whole.outranked, g.whole.reclaimable = g.whole.outranked && v.outranked, g.whole.reclaimable && v.reclaimable
	}
	for name := range g.whole.holds {
		if g.whole.team.LeavesQuorums {
			g.whole.spares[name] = g.inSpares(name)
		}
	}
	lacks := map[v1.ResourceName]bool{}
	g.whole.lacks = func(name v1.ResourceName) bool {
		if _, known := lacks[name]; !known {
			lacks[name] = slices.ContainsFunc(g.members, func(v *victim) bool { return !l.sufficient[onNode{v.node, name}] })
		}
		return lacks[name]
	}
	return g.whole
}

// inSpares is the most of a resource that a gang can do without, and keep its quorum and its roles.
func (g *victimGang) inSpares(name v1.ResourceName) (amount float64) {
	left, ofRole := g.allowed, map[*surplus]int{}
	for _, v := range slices.SortedFunc(slices.Values(g.members), func(a, b *victim) int { return cmp.Compare(b.holds[name], a.holds[name]) }) {
		if left > 0 && (v.role == nil || ofRole[v.role] < v.role.allowed) {
			amount, left = amount+v.holds[name], left-1
			ofRole[v.role]++
		}
	}
	return amount
}

// mayFollow reports whether it may go after the other victims of its team, which hold gone.
func (c *charge) mayFollow(gone plan.Amounts) bool {
	return c.outranked && c.team.LetsPreempt(c.holds, gone) || c.reclaimable && c.team.LetsReclaim(c.holds, c.spares, gone, c.lacks)
}

func without(all, part plan.Amounts) plan.Amounts {
	all = maps.Clone(all)
	all.Add(part, -1)
	return all
}

// allows reports whether the quota of a victim that is not gone lets it go next, with its gang if that would lose its quorum.
func (l *candidates) allows(v *victim) bool {
	switch {
	case v.team == nil:
		return true
	case v.gang != nil && v.gang.brokenWith(v):
		return l.chargeOfGang(v.gang).mayFollow(without(v.team.gone, v.gang.holds))
	default:
		return l.chargeOf(v).mayFollow(v.team.gone)
	}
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
			own, held := l.chargeOf(unit[0]), unit[0].holds
			if gang := unit[0].gang; len(unit) > 1 {
				own, held = l.chargeOfGang(gang), gang.holds
			}
			rest := without(gone[team], held)
			last := own.mayFollow(rest)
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
	sortByCost(pr.ownTeam.members)
	for _, v := range pr.ownTeam.members {
		for name, over := range pr.ownTeam.OverMax {
			if v.holds[name] > 0 && pr.ownTeam.gone[name] < over {
				pr.take(v)
			}
		}
	}
}
