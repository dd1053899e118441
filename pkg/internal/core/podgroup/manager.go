// Package podgroup holds the gangs: their members, quorum, attempt, timestamp and requeues.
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
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// Key names a gang.
type Key = types.NamespacedName

// Config holds the settings that apply to every gang.
type Config struct {
	// AttemptTimeout is the deadline of an attempt whose PodGroup sets none.
	AttemptTimeout time.Duration
	// Backoff is the wait after a failed attempt.
	Backoff backoff.Exponential
	Levels  topology.Levels
}

// Effects is what the caller must do after an event.
type Effects struct {
	// MoreVictims is true when a pod that was passed over may be preempted again.
	MoreVictims bool
	// Activate lists gated pods to put in the active queue, and Reject those to turn away from Permit.
	Activate []*v1.Pod
	Reject   []types.UID
	// Explain lists single members of gangs that may not run, which may not say why.
	Explain []*v1.Pod
	Surplus []Surplus
	// Evict lists gangs whose pods to delete.
	Evict []Eviction
	// NoLongerAdmitted lists the members that are not alive, of the gangs that have left that state.
	NoLongerAdmitted []*v1.Pod
	// Changed lists gangs of which anything may differ.
	Changed []Change
	// Moves, Ended and Rollbacks are to be taken in this order. Ended lists the gangs whose attempt was given up, or
	// whose last live member has gone.
	Moves     []Move
	Ended     []Key
	Rollbacks []Rollback
}

// Move says that a member has taken a node, or lost one that its admitted gang cannot do without.
type Move struct {
	Order plan.Order
	Pod   *v1.Pod
	Node  string
	// Further is true for a member that takes a node after its gang has started.
	Further bool
	// KeepUntil is set for a node that was lost: until then its capacity is the gang's.
	KeepUntil time.Time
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
	jobs    map[Key]jobs
	// beingPreempted holds the pods that are preempted on their own, and placed counts the placed members by priority.
	beingPreempted sets.Set[types.UID]
	placed         map[int32]int
	// undeletable holds the victims whose deletion was lately refused, and inAttempts counts by priority the members that have a
	// node and no quorum.
	undeletable alarm.Set[types.UID]
	inAttempts  map[int32]int
	// tentative counts the members of all gangs that have a node that they may yet give up.
	tentative int
	// revision is the latest of any gang, and disturbances counts the calls of Disturb.
	revision, disturbances uint64

	alarms  alarm.Set[*queuedPodGroup]
	effects Effects
	// moved lists the gangs whose state has changed since Transitions.
	moved  []*queuedPodGroup
	totals Totals
}

// NewManager returns a Manager that knows no gang.
func NewManager(config Config) *Manager {
	return &Manager{
		config: config, gangs: map[Key]*queuedPodGroup{}, members: map[types.UID]*member{}, jobs: map[Key]jobs{},
		beingPreempted: sets.New[types.UID](), placed: map[int32]int{}, inAttempts: map[int32]int{},
	}
}

// Drain returns the effects of the events since the last call.
func (m *Manager) Drain() Effects {
	effects := m.effects
	m.effects = Effects{}
	return effects
}

// NextAlarm is when Tick has work to do, or zero.
func (m *Manager) NextAlarm() time.Time { return alarm.Earliest(m.alarms.Next(), m.undeletable.Next()) }

// Tick ends the attempts, backoffs and readiness timeouts whose time is up.
func (m *Manager) Tick(now time.Time) {
	m.effects.MoreVictims = len(m.undeletable.Due(now)) > 0 || m.effects.MoreVictims
	for _, g := range m.alarms.Due(now) {
		m.expireAttempt(g, now)
		m.expireReadiness(g, now)
		m.expireStoring(g, now)
		m.expireRestart(g, now)
		m.settle(g, now)
	}
}

// Size counts the entries that the Manager holds. It returns to zero when every pod and PodGroup is gone.
func (m *Manager) Size() int {
	return len(m.gangs) + len(m.members) + len(m.beingPreempted) + m.undeletable.Len() + len(m.jobs) + len(m.placed) + len(m.inAttempts) + m.tentative
}

func (m *Manager) gang(key Key) *queuedPodGroup {
	g := m.gangs[key]
	if g == nil {
		g = newQueuedPodGroup(key)
		m.gangs[key], g.jobs = g, m.jobs[key]
	}
	return g
}

func (m *Manager) changed(g *queuedPodGroup, durable bool) {
	change := Change{g.key, subject.Change{ID: g.id(), Durable: durable}}
	if n := len(m.effects.Changed); n == 0 || m.effects.Changed[n-1] != change {
		m.effects.Changed = append(m.effects.Changed, change)
	}
}

func (m *Manager) wake(pod *v1.Pod) { m.effects.Activate = append(m.effects.Activate, pod) }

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
