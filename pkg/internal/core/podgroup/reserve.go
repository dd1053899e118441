package podgroup

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// reserveAt is when a waiting gang may next have room held for it, or zero if that is turned off. A hold that has
// run its time lapses for as long.
func (m *Manager) reserveAt(g *queuedPodGroup, now time.Time) time.Time {
	if m.config.ReserveAfter == 0 || m.config.ReserveFor == 0 {
		return time.Time{}
	}
	at := g.timestamp.Add(m.config.ReserveAfter)
	if lapsed := g.reservedUntil.Add(m.config.ReserveFor); !now.Before(g.reservedUntil) && lapsed.After(at) {
		return lapsed
	}
	return at
}

func (m *Manager) mayReserve(g *queuedPodGroup, now time.Time) bool {
	at := m.reserveAt(g, now)
	return !at.IsZero() && !now.Before(at)
}

// outlasts is the highest priority of the work that a gang waits out. Once room is held for it that is any: each
// pod that outranks it would otherwise end the hold, and let the rest in.
func (g *queuedPodGroup) outlasts(now time.Time) int32 {
	if now.Before(g.reservedUntil) {
		return math.MaxInt32
	}
	return g.priority()
}

// seekReservation has a gang that is short of room planned again when it has waited long enough, and returns when
// that will be.
func (m *Manager) seekReservation(g *queuedPodGroup, now time.Time) time.Time {
	if g.state != Unschedulable {
		return time.Time{}
	}
	if !m.mayReserve(g, now) {
		return m.reserveAt(g, now)
	}
	if l := g.line; !l.refusal.TriedReserving && !l.open {
		m.wakeLine(l)
	}
	return time.Time{}
}

// Reserve holds room for a gang that has just been refused, unless a gang ahead of it holds nodes that it could
// use. The holds of gangs behind it give way. A reservation without assignments ends the gang's hold. It returns
// the holds that the gang gave way to.
func (m *Manager) Reserve(key Key, reservation capacity.Reservation, now time.Time) (ahead []HoldID) {
	g := m.awaitingPlan(key)
	if g == nil {
		return nil
	}
	var behind []*queuedPodGroup
	for _, id := range slices.Sorted(maps.Keys(m.holders)) {
		other := m.holders[id]
		if other == g || other.holds.kind != againstStarvation || !slices.ContainsFunc(other.holds.nodes(), reservation.Usable.Has) {
			continue
		}
		behind = append(behind, other)
		if other.order().Compare(g.order()) < 0 {
			ahead = append(ahead, other.holds.id)
		}
	}
	if len(reservation.Assignments) == 0 || len(ahead) > 0 {
		m.endHolds(g)
		return ahead
	}
	if !now.Before(g.reservedUntil) {
		g.reservedUntil = now.Add(m.config.ReserveFor)
		m.changed(g, true)
	}
	m.setHolds(g, holds{kind: againstStarvation, assignments: reservation.Assignments, spare: reservation.Headroom, until: g.reservedUntil, priority: g.priority()})
	for _, other := range behind {
		other.reservedUntil = time.Time{}
		m.endHolds(other)
		m.reconsider(other, now)
	}
	return nil
}

// reserving reports whether the gang's hold or its lapse sets it apart from others that ask for the same.
func (m *Manager) reserving(g *queuedPodGroup, now time.Time) bool {
	return g.holds.id != 0 || now.Before(g.reservedUntil.Add(m.config.ReserveFor))
}
