// Package podgroup decides when a gang may try to start, and when an attempt has won or lost.
//
// The Manager is a state machine: events and the time go in, Effects come out. It is not safe for concurrent use.
package podgroup

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Key names a gang.
type Key = types.NamespacedName

// Config holds the settings that apply to every gang.
type Config struct {
	// AttemptTimeout is the deadline of an attempt whose PodGroup sets none.
	AttemptTimeout time.Duration
	// Backoff is the wait after a failed attempt.
	Backoff backoff.Exponential
	// ReserveAfter is how long a gang waits before room is held for it, and ReserveFor how long that lasts.
	ReserveAfter, ReserveFor time.Duration
	// HasSlots, if set, says which members their limits let take part in an attempt.
	HasSlots func(types.UID) bool
}

// Effects is what the caller must do after an event.
type Effects struct {
	// Wake lists parked pods to put in the active queue.
	Wake []*v1.Pod
	// Reject lists pods to turn away from Permit.
	Reject []types.UID
	// Evict lists gangs whose pods to delete.
	Evict []Eviction
	// Changed lists gangs whose status may differ from what was last written.
	Changed []Change
}

// Change says that a gang's status may have changed.
type Change struct {
	Key Key
	subject.Change
}

// Manager is the PodGroupManager: it holds a queuedPodGroup for each namespace/name that has a PodGroup or a pod.
type Manager struct {
	config  Config
	gangs   map[Key]*queuedPodGroup
	members map[types.UID]*member
	lines   map[string]*line
	// sortedLines holds the lines, oldest first.
	sortedLines []*line
	holders     map[HoldID]*queuedPodGroup
	lastHold    HoldID
	// doomed holds the pods that are being preempted on their own, and placed counts the placed members by priority.
	beingPreempted sets.Set[types.UID]
	placed         map[int32]int
	// roomChanges counts the changes in the cluster, rollbacks aside.
	roomChanges uint64
	// reserved counts the members of all gangs that have a node that they may yet give up.
	reserved int
	// firstWoken is the foremost gang that room has woken since NextCycle.
	firstWoken *plan.Order

	gangAlarms               alarm.Set[*queuedPodGroup]
	lineAlarms, retellAlarms alarm.Set[*line]
	effects                  Effects
	// moved lists the gangs whose state has changed since Transitions.
	moved  []*queuedPodGroup
	totals Totals
}

// NewManager returns a Manager that knows no gang.
func NewManager(config Config) *Manager {
	return &Manager{
		config:         config,
		gangs:          map[Key]*queuedPodGroup{},
		members:        map[types.UID]*member{},
		lines:          map[string]*line{},
		holders:        map[HoldID]*queuedPodGroup{},
		beingPreempted: sets.New[types.UID](),
		placed:         map[int32]int{},
	}
}

// Drain returns the effects of the events since the last call.
func (m *Manager) Drain() Effects {
	effects := m.effects
	m.effects = Effects{}
	return effects
}

// NextAlarm is when Tick has work to do, or zero.
func (m *Manager) NextAlarm() time.Time {
	return alarm.Earliest(m.gangAlarms.Next(), m.lineAlarms.Next(), m.retellAlarms.Next())
}

// Tick ends the attempts, backoffs and holds whose time is up.
func (m *Manager) Tick(now time.Time) {
	for _, g := range m.gangAlarms.Due(now) {
		m.expireAttempt(g, now)
		m.expireHolds(g, now)
		m.expireReadiness(g, now)
		m.settle(g, now)
	}
	for _, l := range m.lineAlarms.Due(now) {
		m.wakeLine(l)
	}
	for _, l := range m.retellAlarms.Due(now) {
		m.retell(l, now)
	}
}

// Size counts the entries that the Manager holds. It returns to zero when every pod and PodGroup is gone.
func (m *Manager) Size() int {
	return len(m.gangs) + len(m.members) + len(m.lines) + len(m.holders) + len(m.beingPreempted) + len(m.placed) + m.reserved
}

func (m *Manager) gang(key Key) *queuedPodGroup {
	g := m.gangs[key]
	if g == nil {
		g = newQueuedPodGroup(key)
		m.gangs[key] = g
	}
	return g
}

func (m *Manager) changed(g *queuedPodGroup, durable bool) {
	change := Change{g.key, subject.Change{ID: g.id(), Durable: durable}}
	if n := len(m.effects.Changed); n == 0 || m.effects.Changed[n-1] != change {
		m.effects.Changed = append(m.effects.Changed, change)
	}
}

func (m *Manager) wake(pod *v1.Pod) { m.effects.Wake = append(m.effects.Wake, pod) }

func (m *Manager) wakeMembers(g *queuedPodGroup) {
	if g.counts[idle] == 0 {
		return
	}
	for _, mem := range g.at(idle.is) {
		m.wake(mem.pod)
	}
}

func (m *Manager) find(id subject.ID) *queuedPodGroup {
	key, _ := id.Gang()
	if g := m.gangs[key]; g != nil && g.spec != nil && g.spec.Subject == id.Subject {
		return g
	}
	return nil
}
