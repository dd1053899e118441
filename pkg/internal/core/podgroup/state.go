package podgroup

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
)

// State is where a gang stands. It is derived, by settle, after every event.
type State string

// The states of a gang.
const (
	// Missing has pods and no PodGroup.
	Missing State = "Missing"
	// Invalid has a PodGroup that cannot be used.
	Invalid State = "Invalid"
	// Parked was parked by its user, or by passing its limit of requeues.
	Parked State = "Parked"
	// Requeueing was evicted for not getting ready, and waits out the backoff.
	Requeueing State = "Requeueing"
	// Incomplete has fewer waiting members than its quorum.
	Incomplete State = "Incomplete"
	// BackingOff has failed as a unit, and waits out the backoff.
	BackingOff State = "BackingOff"
	// Limited waits for slots.
	Limited State = "Limited"
	// Unschedulable is known not to fit.
	Unschedulable State = "Unschedulable"
	// Queued waits for its turn to be planned.
	Queued State = "Queued"
	// Placing is in an attempt.
	Placing State = "Placing"
	// Admitted has a member alive, so that further members need no quorum.
	Admitted State = "Admitted"
)

// mayRun is true when the members may have scheduling cycles.
func (s State) mayRun() bool { return s == Queued || s.TakesNodes() }

// TakesNodes is true when a member that finds a node may keep it.
func (s State) TakesNodes() bool { return s == Placing || s == Admitted }

// AwaitsPlan is true when only a plan stands between the gang and an attempt.
func (s State) AwaitsPlan() bool { return s == Unschedulable || s == Queued }

func (g *queuedPodGroup) deriveState(now time.Time) State {
	switch {
	case g.spec == nil:
		return Missing
	case g.spec.Problem != "":
		return Invalid
	case g.inactive || g.requeue.exhausted:
		return Parked
	case g.attempt != nil:
		return Placing
	case g.admitted:
		return Admitted
	case now.Before(g.requeue.at):
		return Requeueing
	case !g.hasQuorum((*headcount).waiting):
		return Incomplete
	case now.Before(g.failure.retryAt):
		return BackingOff
	case g.blocked.Slots.Reason != "":
		return Limited
	case g.blocked.Capacity.Reason != "":
		return Unschedulable
	default:
		return Queued
	}
}

// settle derives the gang's state and next alarm, and wakes whom a new state lets run.
func (m *Manager) settle(g *queuedPodGroup, now time.Time) {
	m.evictParked(g)
	before, wasAdmitted := g.state, g.admitted
	g.admitted = g.hasStarted()
	if wasAdmitted && !g.admitted {
		m.endAdmission(g)
	}
	if g.anyFailed && g.spec != nil && g.lacks(max(1, g.needed()), (*headcount).alive) == 0 {
		g.anyFailed = false
	}
	m.followReadiness(g, now)
	m.followPreference(g, now)
	g.state = g.deriveState(now)
	m.followGate(g)
	m.changed(g, false)
	if g.state != before {
		m.moved = append(m.moved, g)
		if before == Admitted {
			m.effects.NoLongerAdmitted = append(m.effects.NoLongerAdmitted, podsOf(g.at(func(s stage) bool { return !s.alive() }))...)
		}
		if g.state == Queued {
			m.wakeRepresentative(g)
		} else if g.state.TakesNodes() {
			m.wakeMembers(g)
		}
	}
	next := alarm.Earliest(g.readyBy(), g.requeue.storeBy, g.restarts.collectedBy)
	if g.attempt != nil {
		next = alarm.Earliest(next, g.attempt.deadline)
	}
	for _, end := range []time.Time{g.failure.retryAt, g.requeue.at, g.prefersUntil()} {
		if now.Before(end) {
			next = alarm.Earliest(next, end)
		}
	}
	if g.spec == nil && len(g.members) == 0 {
		delete(m.gangs, g.key)
		next = time.Time{}
	}
	m.alarms.Set(g, next)
}

// outdate forgets whatever a plan has found of the gang.
func (m *Manager) outdate(g *queuedPodGroup) {
	m.revision++
	g.revision, g.blocked, g.refused = m.revision, Blocked{Slots: g.blocked.Slots}, nil
}

// reconsider has the gang planned anew, because it has changed.
func (m *Manager) reconsider(g *queuedPodGroup, now time.Time) {
	m.outdate(g)
	g.failure.repeats = 0
	before := g.state
	m.settle(g, now)
	if before == Queued && g.state == Queued && g.representative != nil {
		m.wakeRepresentative(g)
	}
}

// endAdmission runs when the last live member has gone: the next pods are a new attempt.
func (m *Manager) endAdmission(g *queuedPodGroup) {
	m.outdate(g)
	m.effects.Ended = append(m.effects.Ended, g.key)
	g.whole, g.representative, g.readiness, g.warnedOfSplit = false, nil, readiness{}, false
}

// wakeRepresentative wakes one member to plan for all. A member that has never had a cycle may be gated by another plugin,
// so the first time all are woken.
func (m *Manager) wakeRepresentative(g *queuedPodGroup) {
	if g.representative != nil {
		m.wake(g.representative.pod)
	} else {
		m.wakeMembers(g)
	}
}

// MayRun reports whether a member may have a scheduling cycle now. A pod not yet seen may not; it is woken when it is.
func (m *Manager) MayRun(key Key, uid types.UID) bool {
	mem := m.member(key, uid)
	if mem == nil || mem.stage != idle {
		return false
	}
	g := mem.gang
	return g.mayRun() || g.state == Unschedulable && g.blocked.Head
}

func (m *Manager) member(key Key, uid types.UID) *member {
	if mem := m.members[uid]; mem != nil && mem.gang.key == key {
		return mem
	}
	return nil
}

// Transition is a change of a gang's state. From is empty for a new gang.
type Transition struct {
	Key      Key
	From, To State
	Cause    string
	// Notice has a reason for the changes that the gang's users should hear of.
	Notice Notice
}

// Transitions lists the gangs whose state differs from that at the last call.
func (m *Manager) Transitions() (list []Transition) {
	for _, g := range m.moved {
		if g.reported != g.state {
			list, g.reported = append(list, Transition{Key: g.key, From: g.reported, To: g.state, Cause: g.cause(), Notice: g.notice()}), g.state
		}
	}
	m.moved = nil
	return list
}
