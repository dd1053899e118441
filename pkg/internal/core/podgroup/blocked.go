package podgroup

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Blocked is all that the Manager knows of limits, the waitlist and reservations: whether they keep a gang waiting, and
// why. None of it costs the gang its place.
type Blocked struct {
	// Slots is set while the gang waits for slots, and Capacity while it is known not to fit.
	Slots, Capacity reason.Wait
	// Head is true while it may plan all the same, for its class.
	Head bool
}

// SetBlocked takes what keeps a gang waiting now.
func (m *Manager) SetBlocked(key Key, blocked Blocked, now time.Time) {
	g := m.gangs[key]
	if g == nil || g.blocked == blocked {
		return
	}
	before := g.blocked
	g.blocked = blocked
	if blocked.Slots == before.Slots {
		m.settle(g, now)
		return
	}
	if blocked.Slots.Reason != "" {
		m.abandonAttempt(g)
	}
	m.reconsider(g, now)
}

// Reconsider has a gang planned anew.
func (m *Manager) Reconsider(key Key, now time.Time) {
	if g := m.gangs[key]; g != nil {
		m.reconsider(g, now)
	}
}

// Wake activates the pods that the head of a class plans with.
func (m *Manager) Wake(key Key) {
	switch g := m.gangs[key]; {
	case g == nil || !g.blocked.Head:
	case g.state == Admitted:
		m.wakeMembers(g)
	default:
		m.wakeRepresentative(g)
	}
}
