package waitlist

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// Obstacles is the reservations that a gang must keep out of.
type Obstacles struct {
	// Respects lists those in the way of any member, and All those in the way of each, which add up to Reserved.
	Respects, All []capacity.ReservationID
	Reserved      capacity.Reservations
	// Name is what a Class has of them.
	Name string
	// Selective is true if any of All may give way to one gang of a class and not to another. That of an attempt does not.
	Selective bool
}

// closeAgain does that to an open class that needs no plan now, and reports whether it has. Often the capacity that opened it
// has gone to a gang ahead, or one reservation has taken the place of another.
func (l *List) closeAgain(c *class, first *entry, cluster Cluster, now time.Time) bool {
	if c.refusal.Apart && !c.refusal.Holds || c.mustPlan && c.headJoined == nil {
		return false
	}
	refusal, obstacles, joined := c.refusal, cluster.Obstacles(first.Order.Gang), c.headJoined
	name := Class{Request: c.name.Request, Obstacles: obstacles.Name}
	if refusal.Apart {
		name = c.name
	}
	if c.headJoined = nil; joined != nil && l.classes[name] == joined && !joined.open {
		l.dropPrivileged(c, first, obstacles, cluster)
		l.merge(c, joined, now)
		return true
	}
	if c.mustPlan {
		return false
	}
	hint := refusal.Shortfall.Recount(capacity.Present{Free: cluster.Free, Reserved: obstacles.Reserved, Released: c.released || !within(refusal.Respects, obstacles.All)})
	if refusal.Review != nil {
		hint = max(hint, refusal.Review())
	}
	if len(refusal.Rivals) > 0 && hint != capacity.Likely {
		if refusal.Rivals = cluster.Rivals(c.place, refusal.Usable); len(refusal.Rivals) == 0 {
			return false
		}
	}
	switch hint {
	case capacity.Likely:
		return false
	case capacity.Possible:
		if l.doubtful.ask(c, now) {
			return false
		}
	case capacity.Closer, capacity.Restated:
		if l.outdated.ask(c, now) {
			return false
		}
	default:
		l.outdated.cancel(c)
	}
	refusal.Respects = obstacles.Respects
	l.setRefusal(c, refusal)
	c.open, c.released = false, false
	l.dropPrivileged(c, first, obstacles, cluster)
	l.rename(c, name, now)
	return true
}

func within(some, all []capacity.ReservationID) bool {
	return !slices.ContainsFunc(some, func(id capacity.ReservationID) bool { return !slices.Contains(all, id) })
}

// dropPrivileged takes the gangs out of a class that may use more capacity than its first, so that they plan for themselves.
func (l *List) dropPrivileged(c *class, first *entry, obstacles Obstacles, cluster Cluster) {
	if !obstacles.Selective || c.entries.Len() == 1 {
		return
	}
	for _, e := range c.list() {
		if key := e.Order.Gang; e != first && !within(obstacles.All, cluster.Obstacles(key).All) {
			l.release(key)
		}
	}
}

// rename lets newcomers find a closed class by its present reservations. Of two with one name, the larger takes in the other.
func (l *List) rename(c *class, name Class, now time.Time) {
	other := l.classes[name]
	if other == c {
		return
	}
	if other != nil && (other.open || other.entries.Len() >= c.entries.Len()) {
		l.merge(c, other, now)
		return
	}
	if other != nil {
		l.merge(other, c, now)
	}
	delete(l.classes, c.name)
	c.name, l.classes[name] = name, c
}

func (l *List) merge(from, into *class, now time.Time) {
	for _, e := range from.list() {
		if l.enter(e.Gang, into); e.why != into.refusal.Shortfall.Why() {
			l.refreshSoon(into, now)
		}
	}
	l.needHead(into)
}
