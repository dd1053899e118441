package podgroup

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/role"
)

// roleGroup is the members of a gang that have one of the roles in min-per-role.
type roleGroup struct {
	role.Minimum
	headcount
	// owners counts those that wait or are placed.
	owners map[types.UID]int
}

// count takes a nil role too.
func (r *roleGroup) count(mem *member, delta int) {
	if r == nil {
		return
	}
	r.add(mem, delta)
	if mem.stage.waits() || mem.stage.placed() {
		adjust(r.owners, mem.owner, delta)
	}
}

func (g *queuedPodGroup) setRoles(minimums role.Minimums) {
	if slices.Equal(minimums, g.minimums) {
		return
	}
	g.minimums, g.roles = minimums, nil
	for _, minimum := range minimums {
		g.roles = append(g.roles, &roleGroup{Minimum: minimum, owners: map[types.UID]int{}})
	}
	for _, mem := range g.members {
		mem.role = g.roleOf(mem)
		mem.role.count(mem, +1)
	}
}

func (g *queuedPodGroup) roleOf(mem *member) *roleGroup {
	if i := g.minimums.Of(mem.pod); i >= 0 {
		return g.roles[i]
	}
	return nil
}

// creditedRole names the role of a member that has ended, or is empty. Its annotation may have been the only one.
func (mem *member) creditedRole() string {
	if mem.role != nil {
		return mem.role.Name
	}
	own, _ := role.Read(mem.pod.Annotations) // one that cannot be read names no role
	if i := own.Of(mem.pod); i >= 0 && mem.gang.roles == nil {
		return own[i].Name
	}
	return ""
}

// neededOf is needed for one role.
func (g *queuedPodGroup) neededOf(r *roleGroup) int {
	need := r.Min - g.credit.byRole[r.Name]
	for owner := range r.owners {
		need -= g.jobs[owner].FailedIndexes
	}
	return max(0, need)
}

// quorumOf is quorum for one role.
func (g *queuedPodGroup) quorumOf(r *roleGroup) int {
	need := r.Min
	if g.continues() {
		need = g.neededOf(r)
	}
	return max(0, need-r.createdWithNode-g.standIns(func(mem *member) bool { return mem.role == r }))
}

// shortBy is how many members the roles lack together, of those that have counts.
func (g *queuedPodGroup) shortBy(need func(*roleGroup) int, have func(*headcount) int) (members int) {
	for _, r := range g.roles {
		members += max(0, need(r)-have(&r.headcount))
	}
	return members
}

func nobody(*headcount) int { return 0 }

// hasQuorum reports whether the members that have counts are one, in all and by role.
func (g *queuedPodGroup) hasQuorum(have func(*headcount) int) bool {
	return have(&g.headcount) >= g.quorum() && g.shortBy(g.quorumOf, have) == 0
}

// lacks is how many of some members are lacking, from a total and from what each role needs.
func (g *queuedPodGroup) lacks(total int, have func(*headcount) int) int {
	return max(total-have(&g.headcount), g.shortBy(g.neededOf, have))
}

// Replaces reports whether an admitted gang lacks a member such as the given one.
func (m *Manager) Replaces(uid types.UID) bool {
	mem := m.members[uid]
	if mem == nil || mem.gang.state != Admitted {
		return false
	}
	g := mem.gang
	return g.missing() > g.shortBy(g.neededOf, (*headcount).placed) || mem.role != nil && mem.role.placed() < g.neededOf(mem.role)
}

// missingRoles says which roles have too few members, or is empty.
func (g *queuedPodGroup) missingRoles() string {
	var short []string
	for _, r := range g.roles {
		if need := g.quorumOf(r); r.waiting() < need {
			short = append(short, fmt.Sprintf("%d of %d %s", r.waiting(), need, r.Name))
		}
	}
	if len(short) == 0 {
		return ""
	}
	names := sets.New[string]()
	for _, mem := range g.at(stage.waits) {
		if mem.role != nil {
			names.Insert(mem.role.Name)
		} else if own := role.Names(mem.pod); len(own) > 0 {
			names.Insert(own[0])
		}
	}
	if len(names) == 0 {
		return strings.Join(short, " and ") + " exist; the members have no role"
	}
	return strings.Join(short, " and ") + " exist; the members have the roles " + strings.Join(sets.List(names), ", ")
}
