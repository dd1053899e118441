package podgroup

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// mostRepeats is how many attempts in a row may fail in an unchanged cluster before the gang waits for a change.
// More than one, since ordinary cycles break ties at random.
const mostRepeats = 3

// attempt is one try to find nodes for a quorum.
type attempt struct {
	deadline time.Time
	// claims lists those that are not settled yet. No member has a cycle meanwhile.
	claims []claim.Write
	// began is true once a member was assumed or a claim is written. Only then can the gang fail as a unit.
	began bool
	// progress is true when a member was assumed since the deferred ones last tried.
	progress bool
	// contended is true when another gang had assumed members at the start.
	contended    bool
	disturbances uint64
	// avoid holds the nodes that the attempt does without.
	avoid sets.Set[string]
	// sequence lists the members that have yet to go, if their order matters.
	sequence []types.UID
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
	Members sets.Set[types.UID]
	// Sequence, if set, lets each of them have its cycle only after the one before.
	Sequence []types.UID
	Avoid    sets.Set[string]
	Claims   []claim.Write
}

// Begin starts an attempt, and returns its deadline.
func (m *Manager) Begin(key Key, p Plan, now time.Time) time.Time {
	g := m.gangs[key]
	g.attempt = &attempt{deadline: now.Add(m.timeout(g)), disturbances: m.disturbances, avoid: p.Avoid, sequence: p.Sequence, contended: m.tentative > 0}
	g.attempt.claims, g.attempt.began = p.Claims, len(p.Claims) > 0
	m.outdate(g)
	for uid, mem := range g.members {
		switch {
		case mem.stage != idle:
		case !p.Members.Has(uid):
			m.setStage(mem, skipped)
		case p.Sequence != nil:
			m.setStage(mem, deferred)
		}
	}
	m.nextInSequence(g)
	m.settle(g, now)
	return g.attempt.deadline
}

// nextInSequence lets the next member of the attempt's sequence go, and reports whether there was one.
func (m *Manager) nextInSequence(g *queuedPodGroup) bool {
	for a := g.attempt; len(a.sequence) > 0; {
		mem := g.members[a.sequence[0]]
		if a.sequence = a.sequence[1:]; mem != nil && mem.stage == deferred {
			m.setStage(mem, idle)
			m.wake(mem.pod)
			return true
		}
	}
	return false
}

// Disturb is called for each change in the cluster after which an attempt could go another way.
func (m *Manager) Disturb() { m.disturbances++ }

// Rollback is a failed attempt after which the gang should not simply try again.
type Rollback struct {
	Key      Key
	Revision uint64
	Cause    reason.Wait
	// Count is how many such attempts it has had in a row. Retry is true if the next may go otherwise in an unchanged cluster.
	Count int32
	Retry bool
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

// PassOver is called when a member lacks its slots, and no limit holds its whole gang. That goes on with its other members,
// and is planned anew if its attempt has too few of them.
func (m *Manager) PassOver(key Key, uid types.UID, now time.Time) {
	if !m.MayRun(key, uid) || m.gangs[key].state == Admitted {
		return
	}
	g, mem := m.gangs[key], m.members[uid]
	represented := g.representative == mem
	if represented {
		g.representative = nil
	}
	if g.attempt == nil {
		if represented {
			m.wakeMembers(g)
		}
		return
	}
	if m.setStage(mem, skipped); g.hasQuorum((*headcount).inAttempt) {
		m.review(g, attemptFailed("member "+mem.pod.Name+" has no slot"), now)
	} else {
		m.abandonAttempt(g)
	}
	m.settle(g, now)
}

// review lets the deferred members try again, or rolls the attempt back once it cannot reach its quorum.
func (m *Manager) review(g *queuedPodGroup, cause reason.Wait, now time.Time) {
	a := g.attempt
	a.cause = cause
	switch {
	case !g.hasQuorum((*headcount).inAttempt):
		m.rollBack(g, now)
	case g.counts[idle] > 0, m.nextInSequence(g):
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
	if len(a.claims) == 0 {
		cause = cause.Prefixf("%d of %d fit: ", g.counts[assumed], g.quorum())
	}
	m.abandonAttempt(g)
	if g.failure.rollbacks++; a.began {
		m.failAsUnit(g, cause, now)
	}
	undisturbed := !a.contended && a.disturbances == m.disturbances
	if cause.Reason == v1alpha1.ReasonUnschedulable && undisturbed {
		g.failure.repeats++
	} else {
		g.failure.repeats = 0
	}
	if !a.began || g.failure.repeats >= mostRepeats {
		g.failure.waitlisted = max(g.failure.waitlisted, g.failure.waitlisted+1) // stays at the largest int32
		short := reason.Wait{Reason: v1alpha1.ReasonUnschedulable, Message: cause.Message, Facts: cause.Facts}
		m.effects.Rollbacks = append(m.effects.Rollbacks, Rollback{g.key, g.revision, short, g.failure.waitlisted, g.failure.repeats < mostRepeats})
	}
}

func (m *Manager) expireAttempt(g *queuedPodGroup, now time.Time) {
	if g.attempt != nil && !now.Before(g.attempt.deadline) {
		g.attempt.cause = attemptFailed(fmt.Sprintf("the rest found no node within %v", m.timeout(g)))
		if g.awaitsClaims() {
			g.attempt.cause = reason.Waitf(v1alpha1.ReasonWaitingForClaims, "%s was not ready within %v", g.attempt.claims[0], m.timeout(g))
		}
		m.rollBack(g, now)
	}
}

// Abandon ends a gang's attempt at no cost to it.
func (m *Manager) Abandon(key Key, now time.Time) {
	m.abandonAttempt(m.gangs[key])
	m.settle(m.gangs[key], now)
}

// abandonAttempt frees everything that an attempt holds, at no cost to the gang.
func (m *Manager) abandonAttempt(g *queuedPodGroup) {
	if g.attempt == nil {
		return
	}
	g.attempt = nil
	m.effects.Ended = append(m.effects.Ended, g.key)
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
	defer m.explain(mem)
	g, cause := mem.gang, attemptFailed(fmt.Sprintf("member %s: %s", mem.pod.Name, text))
	if m.MemberFailed(key, uid, cause, false, now) {
		return
	}
	if g.state == BackingOff && g.failure.cause.Reason == v1alpha1.ReasonAttemptFailed {
		g.failure.cause = cause
		m.changed(g, false)
	}
	// The class does not wait for a head that could not plan.
	if g.blocked.Head {
		m.outdate(g)
		m.settle(g, now)
	}
}
