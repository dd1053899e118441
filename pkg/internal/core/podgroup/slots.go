package podgroup

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

func (m *Manager) hasSlots(uid types.UID) bool {
	return m.config.HasSlots == nil || m.config.HasSlots(uid)
}

// SlotNeed is what a gang wants of the slot ledger. It asks only while nothing else keeps it from starting.
func (m *Manager) SlotNeed(key Key) limit.GangNeed {
	switch g := m.gangs[key]; {
	case g == nil:
	case g.state == Admitted:
		return limit.GangNeed{Phase: limit.Admitted}
	case g.state == Limited, g.state.mayRun(), g.state == Unschedulable && (g.line.scout == g || g.holds.kind == forPreemption):
		return limit.GangNeed{Phase: limit.Asking, Quorum: g.quorum(), Waiting: g.waiting()}
	}
	return limit.GangNeed{Phase: limit.Resting}
}

// SetLimited parks a gang until its slots are free, or with an empty wait lets it go on. Neither costs it its place.
func (m *Manager) SetLimited(key Key, wait reason.Wait, now time.Time) {
	g := m.gangs[key]
	if g == nil || g.limited == wait {
		return
	}
	g.limited = wait
	if wait.Reason != "" {
		m.abandonAttempt(g)
	}
	m.reconsider(g, now)
}
