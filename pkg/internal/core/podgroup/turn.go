package podgroup

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Action is what a member does with its scheduling cycle.
type Action int

// The actions.
const (
	// Park gives the cycle up. The member is woken when that is worth it.
	Park Action = iota
	// MakePlan plans the whole gang, and answers with Begin or Refuse.
	MakePlan
	// Place looks for the member's own node.
	Place
)

// Turn tells a member what to do with its scheduling cycle.
type Turn struct {
	Action Action
	// Node, for Place, is the planned node. It is empty for an ordinary cycle.
	Node string
	// Avoid, for Place, holds the nodes not to use.
	Avoid sets.Set[string]
	// Demand is set for MakePlan.
	Demand Demand
}

// Demand is what a plan must find room for.
type Demand struct {
	Pods []*v1.Pod
	// Need is how many of the pods must fit.
	Need int
	// MinResources must be free in the cluster as a whole.
	MinResources v1.ResourceList
	// Retry is true when the last attempt failed.
	Retry bool
	// Reserve is true when the gang has waited long enough to have room held, which work up to Outlasts will free.
	Reserve  bool
	Outlasts int32
	// Avoid lists sets of nodes to do without if the gang then fits, in the order to try them.
	Avoid []sets.Set[string]
}

// NextCycle is called before each pod is taken from the queue: whoever was woken until now is in it.
func (m *Manager) NextCycle() { m.firstWoken = nil }

// Turn is called as a member's scheduling cycle begins.
func (m *Manager) Turn(key Key, uid types.UID, now time.Time) Turn {
	if !m.MayRun(key, uid) {
		return Turn{Action: Park}
	}
	mem := m.members[uid]
	g := mem.gang
	if g.state == Placing {
		return Turn{Action: Place, Node: g.holds.planned(uid), Avoid: g.attempt.avoid}
	}
	if g.state == Admitted {
		return Turn{Action: Place, Node: g.holds.planned(uid)}
	}
	// Room that came after this member left the queue belongs to the older gang that it woke.
	if m.firstWoken != nil && m.firstWoken.Compare(g.order()) < 0 {
		return Turn{Action: Park}
	}
	g.scout = mem
	g.planned = g.revision
	demand := g.demand()
	demand.Reserve, demand.Outlasts = m.mayReserve(g, now), g.outlasts(now)
	demand.Pods = slices.DeleteFunc(demand.Pods, func(pod *v1.Pod) bool { return !m.hasSlots(pod.UID) })
	if len(demand.Pods) < demand.Need {
		return Turn{Action: Park}
	}
	return Turn{Action: MakePlan, Demand: demand}
}

func (g *queuedPodGroup) demand() Demand {
	demand := Demand{Pods: g.waitingPods(), Need: g.quorum(), Retry: g.failure.count > 0}
	// Ordinary cycles may have found that the gang does not fit without them, where no plan could.
	if g.failure.count == 0 && g.failure.parked == 0 {
		demand.Avoid = g.requeue.avoidances()
	}
	// minResources describes the whole gang, not the rest of one that is partly done.
	if demand.Need == g.spec.MinMember {
		demand.MinResources = g.spec.MinResources
	}
	return demand
}

func (g *queuedPodGroup) waitingPods() []*v1.Pod {
	pods := make([]*v1.Pod, 0, g.waiting())
	for _, mem := range g.at(stage.waits) {
		pods = append(pods, mem.pod)
	}
	return pods
}

// awaitingPlan finds the gang that a plan was made for, unless it has changed since.
func (m *Manager) awaitingPlan(key Key) *queuedPodGroup {
	g := m.gangs[key]
	if g == nil || g.planned != g.revision || !g.state.awaitsPlan() {
		return nil
	}
	return g
}

// PassTurn is called when a member's cycle broke before it could plan. The gang tries again when that member does,
// and its line does not wait for it.
func (m *Manager) PassTurn(key Key, now time.Time) {
	if g := m.gangs[key]; g != nil && g.state == Unschedulable && g.line.scout == g {
		m.leaveLine(g)
		g.state = Queued
		m.settle(g, now)
	}
}

// StateOf is where a gang stands.
func (m *Manager) StateOf(key Key) State {
	if g := m.gangs[key]; g != nil {
		return g.state
	}
	return Missing
}
