package placement

import (
	"cmp"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// victimGang keeps its quorum or goes whole.
type victimGang struct {
	key  types.NamespacedName
	size int
	// members lists those that may be preempted.
	members []*victim
	surplus
	roles map[string]*surplus
	// brokenRoles counts the roles that have lost more than their surplus.
	brokenRoles int
	// holds is what the members that are gone count for in their quota.
	holds plan.Amounts
	// rest and whole are worked out when they are first needed, and rest again after a member is taken or given back.
	rest  *tally
	whole *charge
}

// surplus is how many members of a gang or a role may go without the rest, and how many are gone.
type surplus struct{ allowed, gone int }

func (s *surplus) exceeded() bool { return s.gone > s.allowed }

// usedUp is false for a nil surplus, which is that of a member without a role.
func (s *surplus) usedUp() bool { return s != nil && s.gone >= s.allowed }

func newVictimGang(standing plan.Standing) *victimGang {
	return &victimGang{key: standing.Gang, size: standing.Size, surplus: surplus{allowed: standing.Surplus}, roles: map[string]*surplus{}, holds: plan.Amounts{}}
}

func (g *victimGang) add(v *victim, standing plan.Standing) {
	v.gang, g.members = g, append(g.members, v)
	if standing.Role == "" {
		return
	}
	v.role = cmp.Or(g.roles[standing.Role], &surplus{allowed: standing.RoleSurplus})
	if g.roles[standing.Role] == nil && v.role.exceeded() {
		g.brokenRoles++
	}
	g.roles[standing.Role] = v.role
}

// count takes a member as gone, or with -1 as back.
func (g *victimGang) count(v *victim, delta int) {
	if g.gone += delta; v.role == nil {
		return
	}
	before := v.role.exceeded()
	if v.role.gone += delta; v.role.exceeded() != before {
		g.brokenRoles += delta
	}
}

func (g *victimGang) broken() bool { return g.exceeded() || g.brokenRoles > 0 }

// brokenWith is for a member that is not gone.
func (g *victimGang) brokenWith(v *victim) bool { return g.broken() || g.usedUp() || v.role.usedUp() }

func (g *victimGang) breakable() bool { return len(g.members) >= g.size }

// restOf sums up the members that are not taken.
func (g *victimGang) restOf() *tally {
	if g.rest == nil {
		g.rest = newTally()
		for _, m := range g.members {
			if !m.taken() {
				g.rest.add(m)
			}
		}
	}
	return g.rest
}
