package podgroup

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// HoldID tells one spell of holding room from all others.
type HoldID uint64

type holdKind int

const (
	// forMembers is the room of an admitted gang's missing members, and forPlan that of an attempt, which its
	// members are steered to.
	forMembers holdKind = iota
	forPlan
	forPreemption
	// againstStarvation yields to older pods, and to what running work needs in order to end.
	againstStarvation
)

// waiting is true for the kinds that are for a gang which does not fit yet.
func (k holdKind) waiting() bool { return k == forPreemption || k == againstStarvation }

// holds is the room that is kept for a gang, against pods of its priority or lower, until a deadline.
type holds struct {
	id   HoldID
	kind holdKind
	// assignments are by member. One whose member is gone is kept for a replacement.
	assignments capacity.Assignments
	// spare is what minResources keeps for a driver's later pods.
	spare    capacity.ByNode
	until    time.Time
	priority int32
	// heldBack are the pods that were refused a node while this room was held.
	heldBack map[types.UID]*v1.Pod
}

func (h *holds) planned(uid types.UID) string {
	if h.kind != forPlan {
		return ""
	}
	return h.assignments[uid].Node
}

func (h *holds) byNode() capacity.ByNode {
	total := capacity.ByNode{}
	for _, spot := range h.assignments {
		total.Add(spot.Node, spot.Requests)
	}
	for node, resources := range h.spare {
		total.Add(node, resources)
	}
	return total
}

func (h *holds) nodes() []string { return slices.Sorted(maps.Keys(h.byNode())) }

// setHolds replaces the gang's holds. If they keep the same room, nobody is woken.
func (m *Manager) setHolds(g *queuedPodGroup, h holds) {
	if old := &g.holds; old.id != 0 && old.kind == h.kind && maps.EqualFunc(old.byNode(), h.byNode(), maps.Equal) {
		old.assignments, old.spare, old.until = h.assignments, h.spare, h.until
		return
	}
	m.endHolds(g)
	if len(h.assignments)+len(h.spare) > 0 {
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
	spot := capacity.Assignment{Node: node, Requests: capacity.Requests(mem.pod)}
	if g.holds.assignments == nil {
		m.setHolds(g, holds{assignments: capacity.Assignments{mem.pod.UID: spot}, spare: g.holds.spare, until: deadline, priority: mem.priority})
	}
	g.holds.assignments[mem.pod.UID] = spot
}

// useHold gives up the room kept for a member that has a node now: its own, or that of a member it replaces, or its
// share of the spare.
func (m *Manager) useHold(mem *member, node string) {
	g := mem.gang
	if g.holds.id == 0 {
		return
	}
	uid := mem.pod.UID
	_, found := g.holds.assignments[uid]
	if !found {
		uid, found = g.replaced(node)
	}
	if !found && g.admitted && len(g.holds.spare) > 0 {
		g.holds.spare.Take(node, capacity.Requests(mem.pod))
		// The pod may have gone elsewhere, and left held room free.
		m.renewHolds(g)
	}
	m.dropSpot(g, uid)
}

// replaced finds the spot of a member that no longer waits. One on the replacement's own node comes first: freeing
// another would open a sibling's room to newcomers.
func (g *queuedPodGroup) replaced(node string) (uid types.UID, found bool) {
	for _, other := range slices.Sorted(maps.Keys(g.holds.assignments)) {
		if o := g.members[other]; o != nil && o.stage.waits() {
			continue
		}
		if g.holds.assignments[other].Node == node {
			return other, true
		}
		uid, found = other, true
	}
	return uid, found
}

func (m *Manager) renewHolds(g *queuedPodGroup) {
	h := g.holds
	m.endHolds(g)
	m.setHolds(g, h)
}

// DropPlan sends a member whose planned node has gone stale to an ordinary cycle.
func (m *Manager) DropPlan(uid types.UID) {
	if mem := m.members[uid]; mem != nil {
		m.dropSpot(mem.gang, uid)
	}
}

func (m *Manager) dropSpot(g *queuedPodGroup, uid types.UID) {
	delete(g.holds.assignments, uid)
	if len(g.holds.assignments)+len(g.holds.spare) == 0 {
		m.endHolds(g)
	}
}

func (m *Manager) expireHolds(g *queuedPodGroup, now time.Time) {
	if kind := g.holds.kind; g.holds.id != 0 && !now.Before(g.holds.until) {
		m.endHolds(g)
		if kind.waiting() {
			m.reconsider(g, now)
		}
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
	for _, pod := range slices.SortedFunc(maps.Values(ended.heldBack), podstate.Compare) {
		m.wake(pod)
	}
	for _, l := range m.sortedLines {
		if slices.Contains(l.refusal.Holds, ended.id) {
			m.wakeLine(l)
		}
	}
}

// HeldFrom is the room that a pod may not take, and the holds that make it up. inStartedRun is true for a pod of a
// pipeline run that is under way.
func (m *Manager) HeldFrom(pod *v1.Pod, inStartedRun bool) (capacity.Reservations, []HoldID) {
	ids := m.holdsAgainst(pod, inStartedRun)
	if len(ids) == 0 {
		return nil, nil
	}
	out := capacity.Reservations{}
	for _, id := range ids {
		g := m.holders[id]
		for node, resources := range g.holds.byNode() {
			if held, ok := out[node]; ok {
				held.Resources.Add(resources)
			} else {
				out[node] = capacity.Reserved{Resources: resources, For: g.key.String()}
			}
		}
	}
	return out, ids
}

func (m *Manager) holdsAgainst(pod *v1.Pod, underWay bool) []HoldID {
	var own *queuedPodGroup
	order := plan.Order{Priority: corehelpers.PodPriority(pod), Timestamp: pod.CreationTimestamp.UnixMicro()}
	if mem := m.members[pod.UID]; mem != nil {
		own, order, underWay = mem.gang, mem.gang.order(), underWay || mem.gang.admitted
	}
	var ids []HoldID
	for id, g := range m.holders {
		older := plan.Order{Timestamp: order.Timestamp, Gang: order.Gang}.Compare(plan.Order{Timestamp: g.timestamp.UnixMicro(), Gang: g.key}) < 0
		if g != own && order.Priority <= g.holds.priority && (g.holds.kind != againstStarvation || !older && !underWay) {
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
