package podgroup

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/room"
)

// HoldID tells one spell of holding room from all others.
type HoldID uint64

// holds is the room that is kept for a gang's members, against pods of its priority or lower, until a deadline.
type holds struct {
	id HoldID
	// spots are by member. One whose member is gone is kept for a replacement.
	spots    room.Spots
	until    time.Time
	priority int32
	// steer is true when the spots are a plan for the members to follow.
	steer bool
	// heldBack are the pods that were refused a node while this room was held.
	heldBack map[types.UID]*v1.Pod
}

func (h *holds) planned(uid types.UID) string {
	if !h.steer {
		return ""
	}
	return h.spots[uid].Node
}

func (m *Manager) setHolds(g *queuedPodGroup, h holds) {
	if len(h.spots) > 0 {
		m.endHolds(g)
		m.lastHold++
		h.id, h.heldBack = m.lastHold, map[types.UID]*v1.Pod{}
		g.holds, m.holders[h.id] = h, g
	}
}

// holdFor keeps the room of a member that did not get bound, if the gang is short without it.
func (m *Manager) holdFor(mem *member, node string, now time.Time) {
	g := mem.gang
	if g.spec == nil || g.whole || g.missing() == 0 {
		return
	}
	deadline := g.admittedAt.Add(m.timeout(g))
	if !now.Before(deadline) {
		return
	}
	spot := room.Spot{Node: node, Requests: room.Requests(mem.pod)}
	if g.holds.spots == nil {
		m.setHolds(g, holds{spots: room.Spots{mem.pod.UID: spot}, until: deadline, priority: mem.priority})
	}
	g.holds.spots[mem.pod.UID] = spot
}

// useHold gives up the room kept for a member that has a node now, or else that of a member it replaces.
func (m *Manager) useHold(mem *member) {
	g := mem.gang
	uid := mem.pod.UID
	if _, own := g.holds.spots[uid]; !own {
		for other := range g.holds.spots {
			if o := g.members[other]; o == nil || !o.stage.waits() {
				uid = other
				break
			}
		}
	}
	m.dropSpot(g, uid)
}

// DropPlan sends a member whose planned node has gone stale to an ordinary cycle.
func (m *Manager) DropPlan(uid types.UID) {
	if mem := m.members[uid]; mem != nil {
		m.dropSpot(mem.gang, uid)
	}
}

func (m *Manager) dropSpot(g *queuedPodGroup, uid types.UID) {
	delete(g.holds.spots, uid)
	if len(g.holds.spots) == 0 {
		m.endHolds(g)
	}
}

func (m *Manager) expireHolds(g *queuedPodGroup, now time.Time) {
	if !now.Before(g.holds.until) {
		m.endHolds(g)
	}
}

// endHolds frees the gang's held room, and wakes whoever it may have kept out.
func (m *Manager) endHolds(g *queuedPodGroup) {
	ended := g.holds
	if ended.id == 0 {
		return
	}
	g.holds = holds{}
	delete(m.holders, ended.id)
	for _, pod := range ended.heldBack {
		m.wake(pod)
	}
	for _, l := range m.lines {
		if slices.Contains(l.refusal.Holds, ended.id) {
			m.wakeLine(l)
		}
	}
}

// HeldFrom is the room that a pod may not take, and the holds that make it up.
func (m *Manager) HeldFrom(pod *v1.Pod) (room.Holds, []HoldID) {
	ids := m.holdsAgainst(pod)
	if len(ids) == 0 {
		return nil, nil
	}
	out := room.Holds{}
	for _, id := range ids {
		g := m.holders[id]
		for _, spot := range g.holds.spots {
			held, ok := out[spot.Node]
			if !ok {
				held = room.Held{Resources: room.Resources{}, For: g.key.String()}
				out[spot.Node] = held
			}
			held.Resources.Add(spot.Requests)
		}
	}
	return out, ids
}

func (m *Manager) holdsAgainst(pod *v1.Pod) []HoldID {
	var own *queuedPodGroup
	priority := corehelpers.PodPriority(pod)
	if mem := m.members[pod.UID]; mem != nil {
		own, priority = mem.gang, mem.gang.priority()
	}
	var ids []HoldID
	for id, g := range m.holders {
		if g != own && priority <= g.holds.priority {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func (m *Manager) anyEnded(ids []HoldID) bool {
	return slices.ContainsFunc(ids, func(id HoldID) bool { return m.holders[id] == nil })
}

// HeldBack has a pod woken when one of the holds ends, or at once if one has.
func (m *Manager) HeldBack(pod *v1.Pod, ids []HoldID) {
	if m.anyEnded(ids) {
		m.wake(pod)
		return
	}
	for _, id := range ids {
		m.holders[id].holds.heldBack[pod.UID] = pod
	}
}
