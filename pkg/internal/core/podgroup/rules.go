package podgroup

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/role"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// rules are what the annotations of a gang's PodGroup or workload, or else of its members, say of topology and roles.
type rules struct {
	// carried counts the annotations of the members that have not ended, and reread is true once that has other values.
	carried annotation.Members
	reread  bool

	topology topology.Constraint
	minimums role.Minimums
	// roles has an entry for each of the minimums.
	roles []*roleCount
	// otherRoles counts, by what their labels call them, the waiting members that have none of those.
	otherRoles map[string]int
	// awaitsPreferred is true while the gang declines anything wider than it prefers.
	awaitsPreferred bool
	// warnedOfSplit is true once its members were found in several domains, until the last of them has gone.
	warnedOfSplit bool
}

// carry enters a member's annotations, or with nil takes them out.
func (r *rules) carry(mem *member, annotations map[string]string) {
	added := r.carried.Add(annotations, +1)
	r.reread = r.carried.Add(mem.annotations, -1) || added || r.reread
	mem.annotations = annotations
}

// readRules reports whether they have changed.
func (m *Manager) readRules(g *queuedPodGroup) (changed bool) {
	if g.reread = false; g.given == nil {
		g.spec, g.topology = nil, topology.Constraint{}
		g.setRoles(nil)
		return true
	}
	annotations, err := g.carried.Under(g.given.Annotations)
	constraint, topologyErr := m.config.Levels.Read(annotations)
	minimums, rolesErr := role.Read(annotations)
	spec := *g.given
	if err = cmp.Or(err, topologyErr, rolesErr); err != nil {
		spec.Problem = cmp.Or(spec.Problem, err.Error())
	}
	spec.MinMember = max(spec.MinMember, minimums.Sum())
	changed = g.spec == nil || spec.Problem != g.spec.Problem || constraint != g.topology || !slices.Equal(minimums, g.minimums)
	g.spec, g.topology = &spec, constraint
	g.setRoles(minimums)
	return changed
}

// followRules has the gang planned anew if its members' annotations have come to say something else.
func (m *Manager) followRules(g *queuedPodGroup, now time.Time) {
	if g.reread && g.given != nil && m.readRules(g) {
		m.abandonAttempt(g)
		m.reconsider(g, now)
	}
}
