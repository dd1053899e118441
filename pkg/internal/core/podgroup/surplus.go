package podgroup

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// A quorum can use only so many members of one shape. While a gang that does not fit has that many, one more or one
// less changes nothing of what its plan has found, and so needs no other.

// refused is the members with which a gang was found not to fit.
type refused struct {
	demand
	shapeOf func(*v1.Pod) (plan.Shape, bool)
	members map[types.UID]*alike
	byShape map[roleShape]*alike
	// partial is true if limits or a quota kept members out of the plan. One of those may take the place of one that goes.
	partial bool
	// follows is true if a member may fit only once others are placed, be they surplus.
	follows bool
}

// demand is all but the members that a plan depends on.
type demand struct {
	order plan.Order
	// quorums has that of each role, and last that of all.
	quorums []int
}

func (g *queuedPodGroup) demand() demand {
	d := demand{order: g.order()}
	for _, r := range g.roles {
		d.quorums = append(d.quorums, g.quorumOf(r))
	}
	d.quorums = append(d.quorums, g.quorum())
	return d
}

type roleShape struct {
	role *roleCount
	plan.Shape
}

// alike counts the members of one role and shape.
type alike struct {
	roleShape
	members int
}

// Surplus is a member that has come, gone or changed, for which its gang is not planned anew. That is right only if it
// has no capacity reserved, and must keep out of the same reservations as the others.
type Surplus struct {
	Key   Key
	Pod   *v1.Pod
	Waits bool
}

// Refuse takes the shapes of the members with which a gang does not fit.
func (m *Manager) Refuse(key Key, shapes plan.Shapes) {
	g := m.gangs[key]
	r := &refused{
		demand: g.demand(), shapeOf: shapes.Of, partial: len(shapes.ByPod) < g.waiting(),
		members: make(map[types.UID]*alike, len(shapes.ByPod)), byShape: map[roleShape]*alike{},
	}
	for uid, shape := range shapes.ByPod {
		mem := g.members[uid]
		r.add(uid, roleShape{mem.role, shape})
		r.follows = r.follows || podstate.Follows(mem.pod)
	}
	g.refused = r
}

func (r *refused) add(uid types.UID, shape roleShape) {
	if r.byShape[shape] == nil {
		r.byShape[shape] = &alike{roleShape: shape}
	}
	r.members[uid] = r.byShape[shape]
	r.members[uid].members++
}

// enough reports whether there are as many members of a kind, which may be nil, as any quorum can use.
func (r *refused) enough(a *alike, roles []*roleCount) bool {
	if a == nil {
		return false
	}
	usable := r.quorums[len(roles)]
	for i, role := range roles {
		if role != a.role && !r.follows {
			usable -= r.quorums[i]
		}
	}
	return a.members >= usable
}

// follow takes a member as it is now, and reports whether the refusal stands.
func (r *refused) follow(mem *member) bool {
	uid, roles := mem.pod.UID, mem.gang.roles
	was, is := r.members[uid], (*alike)(nil)
	if mem.stage.waits() {
		shape, known := r.shapeOf(mem.pod)
		if is = r.byShape[roleShape{mem.role, shape}]; !known || is != was && !r.enough(is, roles) || is == nil {
			return false
		}
	}
	if was == is {
		return true
	}
	if was != nil {
		delete(r.members, uid)
		if was.members--; r.partial || !r.enough(was, roles) {
			return false
		}
	}
	if is != nil && !r.partial {
		r.add(uid, is.roleShape)
	}
	return true
}

// stands reports whether a gang's refusal holds after a change of a member, which was at another stage before. The plan
// of a class's head may be under way, with the member as it was.
func (g *queuedPodGroup) stands(mem *member, from stage) bool {
	hasNode := func(s stage) bool { return s.placed() || s == leftover }
	if g.refused == nil || g.state != Unschedulable || g.blocked.Head || hasNode(from) || hasNode(mem.stage) || !g.hasQuorum((*headcount).waiting) {
		return false
	}
	now := g.demand()
	return now.order == g.refused.order && slices.Equal(now.quorums, g.refused.quorums) && g.refused.follow(mem)
}

// reconsiderFor has a gang planned anew for a change of one member, unless that is surplus.
func (m *Manager) reconsiderFor(mem *member, from stage, now time.Time) {
	g := mem.gang
	if !g.stands(mem, from) {
		m.reconsider(g, now)
		return
	}
	m.effects.Surplus = append(m.effects.Surplus, Surplus{Key: g.key, Pod: mem.pod, Waits: mem.stage.waits()})
	m.settle(g, now)
}
