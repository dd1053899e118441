package podgroup

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Permit is the answer to a member that has a node.
type Permit struct {
	// Granted lets the member bind, and with it the members in Release.
	Granted bool
	Release []types.UID
	// Timeout, if not zero, has the member wait until the attempt's deadline. With neither set it is refused.
	Timeout time.Duration
}

// Completes lists the members that wait in Permit, if the given one would complete their quorum.
func (m *Manager) Completes(uid types.UID) []*v1.Pod {
	mem := m.members[uid]
	if mem == nil || mem.gang.state != Placing || !mem.gang.hasQuorum(func(h *headcount) int {
		if h == &mem.gang.headcount || mem.role != nil && h == &mem.role.headcount {
			return h.inPermit() + 1
		}
		return h.inPermit()
	}) {
		return nil
	}
	return podsOf(mem.gang.at(assumed.is))
}

// Permit is called when a member has been given a node. gone holds those of Completes that no longer wait.
func (m *Manager) Permit(key Key, uid types.UID, node string, gone sets.Set[types.UID], now time.Time) Permit {
	mem := m.member(key, uid)
	if mem == nil || mem.stage != idle || !mem.gang.state.TakesNodes() {
		return Permit{}
	}
	g := mem.gang
	m.takeNode(mem, node)
	if g.state == Admitted {
		m.setStage(mem, binding)
		m.outdate(g)
		m.settle(g, now)
		return Permit{Granted: true}
	}
	m.setStage(mem, assumed)
	g.attempt.began, g.attempt.progress = true, true
	for _, other := range sets.List(gone) {
		m.setStage(g.members[other], rejected)
		m.effects.Reject, g.attempt.cause = append(m.effects.Reject, other), memberLeft(g.members[other])
	}
	if g.hasQuorum((*headcount).inPermit) {
		return Permit{Granted: true, Release: m.admit(g, mem, now)}
	}
	deadline := g.attempt.deadline
	m.review(g, g.attempt.cause, now)
	m.settle(g, now)
	return Permit{Timeout: max(deadline.Sub(now), time.Nanosecond)}
}

func (m *Manager) admit(g *queuedPodGroup, last *member, now time.Time) []types.UID {
	m.totals.Admitted++
	if g.startsAnew() {
		g.credit.byRole = nil
	}
	if !g.continues() {
		g.credit.forget()
	}
	g.attempt, g.admittedAt, g.fixed = nil, now, true
	g.whole, g.lostNode, g.anyFailed, g.credit.complete, g.readiness = false, false, false, true, readiness{}
	m.changed(g, g.spec.Ready.timed())
	release := make([]types.UID, 0, g.counts[assumed])
	for _, mem := range g.at(stage.waits) {
		switch mem.stage {
		case assumed:
			g.credit.join(mem)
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
		m.review(g, attemptFailed(fmt.Sprintf("member %s lost its node %s", mem.pod.Name, mem.node)), now)
	case from == binding:
		m.bindingFailed(mem, now)
	case from == leftover && mem.pod.Spec.NodeName == "":
		mem.former = false
		m.setStage(mem, idle)
		m.arrive(mem, from, now)
	}
	m.settle(g, now)
	m.explain(mem)
	return from == rejected
}

// bindingFailed keeps the member's capacity if the gang has started, and fails the gang if no binding is left.
func (m *Manager) bindingFailed(mem *member, now time.Time) {
	g := mem.gang
	m.setStage(mem, idle)
	if g.placed() > g.createdWithNode || g.whole {
		m.loseNode(mem, now)
	} else {
		g.admitted, g.admittedAt = false, time.Time{}
		m.endAdmission(g)
		m.failAsUnit(g, attemptFailed(fmt.Sprintf("binding %s to %s failed", mem.pod.Name, mem.node)), now)
	}
}
