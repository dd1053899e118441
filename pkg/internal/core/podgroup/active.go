package podgroup

import (
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// recordSpec is what users have written in a gang's record.
type recordSpec struct {
	inactive, evicts bool
	promotion        int64
}

// SetRecord takes a record's spec.
func (m *Manager) SetRecord(record *v1alpha1.RunRecord, now time.Time) {
	if g := m.find(subject.Of(record)); g != nil && g.follow(record) {
		if g.inactive {
			m.abandonAttempt(g)
		}
		m.changed(g, true)
		m.reconsider(g, now)
	}
}

// follow resets the counts of a gang that was resumed. Its pause may not have been seen, and then only a later generation tells.
func (g *queuedPodGroup) follow(record *v1alpha1.RunRecord) (changed bool) {
	next := recordSpec{inactive: !record.IsActive(), evicts: !record.IsActive() && record.Spec.Evict, promotion: record.Spec.Promotion}
	edited := record.Generation > max(g.generation, 1) && (next.promotion == g.promotion || g.requeue.exhausted)
	resumed := !next.inactive && (g.inactive || edited)
	if resumed {
		g.requeue.count, g.requeue.at, g.requeue.exhausted, g.failure = 0, time.Time{}, false, failure{}
	}
	changed = resumed || next != g.recordSpec
	g.recordSpec, g.generation = next, record.Generation
	return changed
}

// evictParked gives the room of a parked gang back, if that is asked for.
func (m *Manager) evictParked(g *queuedPodGroup) {
	if g.evicts && g.placed() > 0 {
		m.adoptLeftovers(g)
		m.totals.Parked++
		m.evict(g, reason.Waitf(v1alpha1.ReasonDeactivated, "gang %s was paused, and gives its room back until it is resumed", g.key.Name))
	}
}
