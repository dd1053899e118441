package podgroup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/role"
)

// roleCount is the members of a gang that have one of the roles in min-per-role.
type roleCount struct {
	role.Minimum
	headcount
	// owners counts the members of each, and has an entry too for those of earlier ones that are still Jobs of the gang.
	owners map[types.UID]int
}

// count takes a nil role too.
func (r *roleCount) count(mem *member, delta int) {
	if r == nil {
		return
	}
	r.add(mem, delta)
	if mem.stage == ignored {
		return
	}
	r.owners[mem.owner] += delta
	if _, isJob := mem.gang.jobs[mem.owner]; r.owners[mem.owner] == 0 && !isJob {
		delete(r.owners, mem.owner)
	}
}

func (g *queuedPodGroup) setRoles(minimums role.Minimums) {
	if slices.Equal(minimums, g.minimums) {
		return
	}
	g.minimums, g.roles, g.otherRoles = minimums, nil, map[string]int{}
	for _, minimum := range minimums {
		g.roles = append(g.roles, &roleCount{Minimum: minimum, owners: map[types.UID]int{}})
	}
	for _, mem := range g.members {
		mem.role, mem.otherRole = g.roleOf(mem)
		g.countRole(mem, +1)
	}
}

// roleOf finds a member's role among the gang's, or else the name of the one that it has in their place.
func (g *queuedPodGroup) roleOf(mem *member) (listed *roleCount, other string) {
	if len(g.roles) == 0 {
		return nil, ""
	}
	if i := g.minimums.Of(mem.pod); i >= 0 {
		return g.roles[i], ""
	}
	return nil, cmp.Or(role.Names(mem.pod)...)
}

func (g *queuedPodGroup) countRole(mem *member, delta int) {
	mem.role.count(mem, delta)
	if mem.otherRole != "" && mem.stage.waits() {
		adjust(g.otherRoles, mem.otherRole, delta)
	}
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

// forgetJob is for one that is gone.
func (g *queuedPodGroup) forgetJob(uid types.UID) {
	for _, r := range g.roles {
		if r.owners[uid] == 0 {
			delete(r.owners, uid)
		}
	}
}

// neededOf is needed for one role.
func (g *queuedPodGroup) neededOf(r *roleCount) int {
	need, byJobs, allJobs := r.Min-g.credit.byRole[r.Name], 0, len(r.owners) > 0
	for owner := range r.owners {
		job, known := g.jobs[owner]
		need, byJobs, allJobs = need-job.FailedIndexes, byJobs+job.Needs(g.credit.byOwner[owner]), allJobs && known
	}
	if allJobs && g.credit.complete {
		need = min(need, byJobs)
	}
	return max(0, need)
}

// startsAnew reports whether the members that wait are new work, as after a JobSet's restart, to which no role's credit goes.
func (g *queuedPodGroup) startsAnew() bool {
	return !g.continues() || g.newcomers() > 0 && g.needed()+g.newcomers() >= g.spec.MinMember
}

// quorumOf is quorum for one role.
func (g *queuedPodGroup) quorumOf(r *roleCount) int {
	need := r.Min
	if !g.startsAnew() {
		need = g.neededOf(r)
	}
	return max(0, need-r.createdWithNode-g.leftovers(func(mem *member) bool { return mem.role == r }))
}

// shortBy is how many members the roles lack together, of those that have counts.
func (g *queuedPodGroup) shortBy(need func(*roleCount) int, have func(*headcount) int) (members int) {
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
	names := sets.KeySet(g.otherRoles)
	for _, r := range g.roles {
		if r.waiting() > 0 {
			names.Insert(r.Name)
		}
	}
	if len(names) == 0 {
		return strings.Join(short, " and ") + " exist; the members have no role"
	}
	return strings.Join(short, " and ") + " exist; the members have the roles " + strings.Join(sets.List(names), ", ")
}
