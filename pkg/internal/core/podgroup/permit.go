package podgroup

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Permit is the answer to a member that has a node.
type Permit struct {
	// Granted lets the member bind, and with it the members in Release.
	Granted bool
	Release []types.UID
	// Deadline, if not zero, has the member wait. With neither set it is refused.
	Deadline time.Time
}

// Permit is called when a member has been given a node. stillWaits vouches for each member that would be released:
// the caller may know of a deletion that has not reached the Manager.
func (m *Manager) Permit(key Key, uid types.UID, node string, stillWaits func(name string, uid types.UID) bool, now time.Time) Permit {
	mem := m.member(key, uid)
	if mem == nil || mem.stage != idle || !mem.gang.state.takesNodes() {
		return Permit{}
	}
	g := mem.gang
	mem.node = node
	m.useHold(mem, node)
	if g.state == Admitted {
		m.setStage(mem, binding)
		m.leaveLine(g)
		m.settle(g, now)
		return Permit{Granted: true}
	}
	m.setStage(mem, assumed)
	g.attempt.began, g.attempt.progress = true, true
	if g.counts[assumed] >= g.quorum() {
		m.dropStaleReservations(g, mem, stillWaits)
	}
	if g.counts[assumed] >= g.quorum() {
		return Permit{Granted: true, Release: m.admit(g, mem, now)}
	}
	deadline := g.attempt.deadline
	m.review(g, g.attempt.cause, now)
	m.settle(g, now)
	return Permit{Deadline: deadline}
}

func (m *Manager) dropStaleReservations(g *queuedPodGroup, last *member, stillWaits func(string, types.UID) bool) {
	for _, mem := range g.at(assumed.is) {
		if mem != last && !stillWaits(mem.pod.Name, mem.pod.UID) {
			m.setStage(mem, rejected)
			m.effects.Reject = append(m.effects.Reject, mem.pod.UID)
			g.attempt.cause = memberLeft(mem)
		}
	}
}

func (m *Manager) admit(g *queuedPodGroup, last *member, now time.Time) []types.UID {
	m.totals.Admitted++
	g.keepCredit()
	g.attempt, g.admittedAt, g.fixed = nil, now, true
	g.whole, g.readiness, g.reservedUntil, g.victimsDue = false, readiness{}, time.Time{}, time.Time{}
	m.changed(g, g.spec.Ready.timed())
	release := make([]types.UID, 0, g.counts[assumed])
	for _, mem := range g.at(stage.waits) {
		switch mem.stage {
		case assumed:
			m.setStage(mem, binding)
			if mem != last {
				release = append(release, mem.pod.UID)
			}
		case deferred, skipped:
			m.setStage(mem, idle)
		default:
		}
	}
	m.settle(g, now)
	return release
}

// Unreserve is called when a member gives up its node: it was rejected or preempted, or its binding failed.
// It reports whether the Manager had rejected it.
func (m *Manager) Unreserve(uid types.UID, now time.Time) bool {
	mem := m.members[uid]
	if mem == nil {
		return false
	}
	g, from := mem.gang, mem.stage
	switch {
	case from == rejected:
		m.setStage(mem, idle)
		if g.attempt != nil {
			m.setStage(mem, skipped)
			m.review(g, memberLeft(mem), now)
		}
	case from == assumed:
		m.setStage(mem, skipped)
		m.review(g, Failure{Message: fmt.Sprintf("member %s lost its node %s", mem.pod.Name, mem.node)}, now)
	case from == binding:
		m.bindingFailed(mem, now)
	case from == leftover && mem.pod.Spec.NodeName == "":
		mem.former = false
		m.setStage(mem, idle)
		m.arrive(mem, now)
	}
	m.settle(g, now)
	return from == rejected
}

// bindingFailed keeps the member's room if the gang has started, and fails the gang if no binding is left.
func (m *Manager) bindingFailed(mem *member, now time.Time) {
	g := mem.gang
	m.setStage(mem, idle)
	if g.placed() > 0 {
		m.holdFor(mem, mem.node, now)
	} else if !g.whole {
		g.admittedAt = time.Time{}
		m.failAsUnit(g, Failure{Message: fmt.Sprintf("binding %s to %s failed", mem.pod.Name, mem.node)}, now)
	}
}
