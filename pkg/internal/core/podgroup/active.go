package podgroup

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// SetActive takes a record's spec.active. A later generation that is active has been resumed, which resets the count.
func (m *Manager) SetActive(id subject.ID, active bool, generation int64, now time.Time) {
	if g := m.find(id); g != nil && g.setActive(active, generation) {
		if !active {
			m.abandonAttempt(g)
		}
		m.changed(g, true)
		m.reconsider(g, now)
	}
}

func (g *queuedPodGroup) setActive(active bool, generation int64) (changed bool) {
	if active && generation > max(g.generation, 1) || active && g.inactive {
		g.requeue.count, g.requeue.at, g.requeue.exhausted = 0, time.Time{}, false
		g.failure, changed = failure{}, true
	}
	changed = changed || g.inactive == active
	g.inactive, g.generation = !active, generation
	return changed
}
