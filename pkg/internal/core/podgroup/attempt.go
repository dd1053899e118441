package podgroup

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// triesInVain is how many attempts in a row may fail in an unchanged cluster before the gang waits for a change.
// More than one, since ordinary cycles break ties at random.
const mostRepeats = 3

// attempt is one try to reserve nodes for a quorum.
type attempt struct {
	deadline time.Time
	// began is true once a member was reserved. Only then can the gang fail as a unit.
	began bool
	// progress is true when a member was reserved since the deferred ones last tried.
	progress bool
	// contended is true when another gang had reservations or holds at the start, and roomChanges is the count then.
	contended   bool
	roomChanges uint64
	// avoid holds the nodes that the attempt does without.
	avoid sets.Set[string]
	// cause is why the last member that failed did.
	cause reason.Wait
}

// attemptFailed is a cause of failure that more nodes would not help.
func attemptFailed(message string) reason.Wait {
	return reason.Wait{Reason: v1alpha1.ReasonAttemptFailed, Message: reason.Clip(message)}
}

func memberLeft(mem *member) reason.Wait {
	return attemptFailed("member " + mem.pod.Name + " went away")
}

// Plan says how an attempt goes.
type Plan struct {
	// Assignments has the room of each member that takes part. Nil lets all take part, in ordinary cycles.
	Assignments capacity.Assignments
	// Headroom is kept for later pods, and Avoid holds the nodes to do without.
	Headroom capacity.ByNode
	Avoid    sets.Set[string]
}

// Begin starts an attempt. It does nothing if the gang has changed since it asked for a plan.
func (m *Manager) Begin(key Key, p Plan, now time.Time) {
	g := m.awaitingPlan(key)
	if g == nil {
		return
	}
	g.attempt = &attempt{deadline: now.Add(m.timeout(g)), roomChanges: m.roomChanges, avoid: p.Avoid}
	m.leaveLine(g)
	m.endHolds(g)
	g.attempt.contended = m.reserved > 0 || len(m.holders) > 0
	for uid, mem := range g.members {
		if _, planned := p.Assignments[uid]; mem.stage == idle && (p.Assignments != nil && !planned || !m.hasSlots(uid)) {
			m.setStage(mem, skipped)
		}
	}
	m.setHolds(g, holds{kind: forPlan, assignments: p.Assignments, spare: p.Headroom, until: g.attempt.deadline, priority: g.priority()})
	m.settle(g, now)
}

// MemberFailed is called when a member's cycle ends without a node. mayFollow says that it could still fit once a
// sibling is placed, as with pod affinity. It reports whether the member was part of an attempt.
func (m *Manager) MemberFailed(key Key, uid types.UID, cause reason.Wait, mayFollow bool, now time.Time) bool {
	mem := m.member(key, uid)
	if mem == nil || mem.stage != idle || mem.gang.attempt == nil {
		return false
	}
	if mayFollow {
		m.setStage(mem, deferred)
	} else {
		m.setStage(mem, skipped)
	}
	m.review(mem.gang, cause, now)
	m.settle(mem.gang, now)
	return true
}

// review lets the deferred members try again, or rolls the attempt back once it cannot reach its quorum.
func (m *Manager) review(g *queuedPodGroup, cause reason.Wait, now time.Time) {
	a := g.attempt
	a.cause = cause
	switch {
	case g.counts[assumed]+g.counts[idle]+g.counts[deferred] < g.quorum():
		m.rollBack(g, now)
	case g.counts[idle] > 0:
	case a.progress && g.counts[deferred] > 0:
		a.progress = false
		for _, mem := range g.at(deferred.is) {
			m.setStage(mem, idle)
			m.wake(mem.pod)
		}
	default:
		m.rollBack(g, now)
	}
}

func (m *Manager) rollBack(g *queuedPodGroup, now time.Time) {
	a, cause := g.attempt, g.attempt.cause
	cause.Message = fmt.Sprintf("%d of %d fit: %s", g.counts[assumed], g.quorum(), cause.Message)
	m.abandonAttempt(g)
	if a.began {
		m.failAsUnit(g, cause, now)
	}
	undisturbed := !a.contended && a.roomChanges == m.roomChanges
	if cause.Reason == v1alpha1.ReasonUnschedulable && undisturbed {
		g.failure.repeats++
	} else {
		g.failure.repeats = 0
	}
	if !a.began || g.failure.repeats >= mostRepeats {
		l := m.joinLine(g, g.key.String(), Refusal{Shortfall: capacity.Unproven(cause.Message), Holds: slices.Sorted(maps.Keys(m.holders)), TriedReserving: true}, now)
		g.failure.parked = min(g.failure.parked+1, mostFruitless)
		l.fruitless = g.failure.parked
		if g.failure.repeats < mostRepeats {
			m.consider(l, capacity.Possible, now)
		}
	}
}

func (m *Manager) expireAttempt(g *queuedPodGroup, now time.Time) {
	if g.attempt != nil && !now.Before(g.attempt.deadline) {
		g.attempt.cause = attemptFailed(fmt.Sprintf("the rest found no node within %v", m.timeout(g)))
		m.rollBack(g, now)
	}
}

// abandonAttempt frees everything that an attempt holds, at no cost to the gang.
func (m *Manager) abandonAttempt(g *queuedPodGroup) {
	if g.attempt == nil {
		return
	}
	g.attempt = nil
	m.endHolds(g)
	for _, mem := range g.at(stage.waits) {
		switch mem.stage {
		case assumed:
			m.setStage(mem, rejected)
			m.effects.Reject = append(m.effects.Reject, mem.pod.UID)
		case deferred, skipped:
			m.setStage(mem, idle)
		default:
		}
	}
}

// MemberErred is called when a member's cycle ends in an error, or a refusal by another plugin. The member leaves its
// attempt. If its error has just failed the gang, the text explains that.
func (m *Manager) MemberErred(key Key, uid types.UID, text string, now time.Time) {
	mem := m.member(key, uid)
	if mem == nil {
		return
	}
	g, cause := mem.gang, attemptFailed(fmt.Sprintf("member %s: %s", mem.pod.Name, text))
	if m.MemberFailed(key, uid, cause, false, now) {
		return
	}
	if g.state == BackingOff && g.failure.cause.Reason == v1alpha1.ReasonAttemptFailed {
		g.failure.cause = cause
		m.changed(g, false)
	}
	m.PassTurn(key, now)
}
