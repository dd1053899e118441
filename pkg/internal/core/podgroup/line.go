package podgroup

import (
	"slices"
	"time"

	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// How long after a fruitless plan the next may run, when room is only possible and when only the message is old.
// Without these, a busy cluster would keep old gangs planning at the head of the queue.
var (
	possiblePause = backoff.Exponential{Base: 50 * time.Millisecond, Max: 3 * time.Second}
	closerPause   = backoff.Exponential{Base: time.Second, Max: 5 * time.Minute}
)

// retellPause, for each other gang in a line, is how long its gangs keep their numbers. New ones cost a write a pod.
const retellPause = time.Second

// mostFruitless is where counting stops: every pause is at its longest by then.
const mostFruitless = 64

// line holds the gangs of one class that do not fit. They ask for the same, so one plan speaks for all: a change
// wakes only the first, and the next only when the first has gone ahead.
type line struct {
	class   string
	gangs   *btree.BTree[*queuedPodGroup]
	refusal Refusal
	// open is true when the refusal no longer stands. scout is then the gang that was woken to find out.
	open  bool
	scout *queuedPodGroup
	// refusedAt is when the last plan failed, and fruitless how many that a mere chance had prompted did.
	refusedAt time.Time
	fruitless int32
	wakeAt    time.Time
	// retellAt is when the gangs may next get the refusal's numbers.
	retellAt time.Time
}

// place is where a gang stands in its line, and what it says there.
type place struct {
	order   plan.Order
	message string
}

func newLine(class string) *line {
	const degree = 16
	return &line{class: class, gangs: btree.New(degree, func(a, b *queuedPodGroup) bool { return a.place.order.Compare(b.place.order) < 0 })}
}

// Refusal is a plan's finding that a gang does not fit.
type Refusal struct {
	Shortfall capacity.Shortfall
	// Holds are those that the plan had to respect, from HeldFrom.
	Holds []HoldID
	// TriedReserving is true when it was asked whether room could be held for the gang.
	TriedReserving bool
}

// Follow parks a gang without a plan if others of its class are known not to fit, and reports whether it did.
func (m *Manager) Follow(key Key, class string, now time.Time) bool {
	g, l := m.awaitingPlan(key), m.lines[class]
	if g == nil || l == nil || l.open || m.reserving(g, now) {
		return false
	}
	m.enter(g, l)
	m.settle(g, now)
	return true
}

// Refuse parks a gang that does not fit. Gangs of one class must fit or not fit alike. missed lists the changes
// that came too late for the plan. For an admitted gang it has the waiting members woken in their turn.
func (m *Manager) Refuse(key Key, class string, refusal Refusal, missed []capacity.Change, now time.Time) {
	g := m.awaitingPlan(key)
	if admitted := m.gangs[key]; admitted != nil && admitted.state == Admitted {
		g, class = admitted, key.String()
	}
	if g == nil {
		return
	}
	if m.reserving(g, now) {
		class = key.String()
	}
	l := m.joinLine(g, class, refusal, now)
	m.settle(g, now)
	if m.anyEnded(refusal.Holds) {
		m.wakeLine(l)
	}
	for _, change := range missed {
		m.consider(l, refusal.Shortfall.Observe(change), now)
	}
}

func (m *Manager) joinLine(g *queuedPodGroup, class string, refusal Refusal, now time.Time) *line {
	l := m.lines[class]
	if l == nil {
		l = newLine(class)
		m.lines[class], m.sortedLines = l, append(m.sortedLines, l)
	} else if l.refusal.Shortfall.Message() != refusal.Shortfall.Message() {
		m.retellAlarms.Set(l, slices.MaxFunc([]time.Time{now, l.retellAt}, time.Time.Compare))
	}
	l.refusal, l.refusedAt, l.open, l.scout = refusal, now, false, nil
	m.setLineAlarm(l, time.Time{})
	m.enter(g, l)
	return l
}

func (m *Manager) enter(g *queuedPodGroup, l *line) {
	if g.line != l {
		m.leaveLine(g)
		g.line, g.place.order = l, g.order()
		l.gangs.ReplaceOrInsert(g)
	}
	g.place.message = l.refusal.Shortfall.Message()
}

// retell gives all the gangs of a line its latest numbers.
func (m *Manager) retell(l *line, now time.Time) {
	l.retellAt = now.Add(time.Duration(l.gangs.Len()-1) * retellPause)
	l.gangs.Ascend(func(g *queuedPodGroup) bool {
		if message := l.refusal.Shortfall.Message(); g.place.message != message {
			g.place.message = message
			m.changed(g, false)
		}
		return true
	})
}

func (m *Manager) leaveLine(g *queuedPodGroup) {
	l := g.line
	if l == nil {
		return
	}
	l.gangs.Delete(g)
	m.dropScout(g)
	g.line = nil
	if l.gangs.Len() == 0 {
		m.retellAlarms.Set(l, time.Time{})
		m.setLineAlarm(l, time.Time{})
		delete(m.lines, l.class)
		m.sortedLines = slices.DeleteFunc(m.sortedLines, func(other *line) bool { return other == l })
	}
}

// dropScout passes the line's turn on, if the gang has it.
func (m *Manager) dropScout(g *queuedPodGroup) {
	if l := g.line; l != nil && l.scout == g {
		l.scout = nil
		m.ensureScout(l)
	}
}

// RoomChanged wakes the gangs that a change may let in.
func (m *Manager) RoomChanged(change capacity.Change, now time.Time) {
	if change.Cause != capacity.RolledBack {
		m.roomChanges++
	}
	for _, l := range m.sortedLines {
		m.consider(l, l.refusal.Shortfall.Observe(change), now)
	}
}

func (m *Manager) consider(l *line, hint capacity.Hint, now time.Time) {
	var at time.Time
	switch {
	case l.open || hint == capacity.Unchanged:
		return
	case hint == capacity.Likely:
		at = now
	case hint == capacity.Possible:
		at = l.refusedAt.Add(possiblePause.Delay(l.fruitless))
	default:
		at = now.Add(closerPause.Delay(l.fruitless + 1))
	}
	if hint != capacity.Likely && l.wakeAt.IsZero() {
		l.fruitless = min(l.fruitless+1, mostFruitless)
	}
	if !at.After(now) {
		m.wakeLine(l)
	} else if l.wakeAt.IsZero() || at.Before(l.wakeAt) {
		m.setLineAlarm(l, at)
	}
}

func (m *Manager) setLineAlarm(l *line, at time.Time) {
	l.wakeAt = at
	m.lineAlarms.Set(l, at)
}

func (m *Manager) wakeLine(l *line) {
	m.setLineAlarm(l, time.Time{})
	l.open = true
	m.ensureScout(l)
}

// ensureScout wakes the first gang of an open line that can use the turn.
func (m *Manager) ensureScout(l *line) {
	if !l.open || l.scout != nil {
		return
	}
	l.gangs.Ascend(func(g *queuedPodGroup) bool {
		if g.state == Unschedulable || g.state == Admitted {
			l.scout = g
		}
		return l.scout == nil
	})
	if l.scout == nil {
		return
	}
	if order := l.scout.order(); m.firstWoken == nil || order.Compare(*m.firstWoken) < 0 {
		m.firstWoken = &order
	}
	m.changed(l.scout, false)
	if l.scout.state == Admitted {
		m.wakeMembers(l.scout)
	} else {
		m.wakeScout(l.scout)
	}
}

// MayFollow reports whether Follow would park the gang.
func (m *Manager) MayFollow(key Key, class string, now time.Time) bool {
	g, l := m.awaitingPlan(key), m.lines[class]
	return g != nil && l != nil && !l.open && !m.reserving(g, now)
}

// AwaitsPlan reports whether the gang is as it was when it asked for a plan.
func (m *Manager) AwaitsPlan(key Key) bool { return m.awaitingPlan(key) != nil }
