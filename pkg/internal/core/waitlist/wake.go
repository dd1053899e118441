package waitlist

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// headStart is how long the open classes wait for a head that is ahead of them, and that has not left the scheduling queue.
// It may never have entered that, since any plugin can gate a pod.
const headStart = time.Second

// wokenHead is a head that is taken to be in the scheduling queue. The open classes behind it stay asleep, since it may
// take what they hope for.
type wokenHead struct {
	place plan.Order
	until time.Time
}

// Due reports whether Wake may have work to do.
func (l *List) Due() bool { return len(l.opened)+l.asleep.Len() > 0 }

// Wake goes through the open classes in the order of the queue, as far as the first head that is yet to have its cycle.
// Each is closed again if its refusal still stands, and else has its head woken.
func (l *List) Wake(cluster Cluster, now time.Time) {
	l.woken = slices.DeleteFunc(l.woken, func(head wokenHead) bool { return !now.Before(head.until) })
	for {
		l.placeOpened(cluster, now)
		c, found := l.asleep.Min()
		if !found || slices.ContainsFunc(l.woken, func(head wokenHead) bool { return head.place.Compare(c.place) < 0 }) {
			return
		}
		l.unplace(c)
		first, sleptAt := c.firstReady(), c.place
		if first == nil {
			continue
		}
		if c.place = cluster.Place(first.Order); c.place.Compare(sleptAt) > 0 {
			l.opened = append(l.opened, c)
		} else if !l.closeAgain(c, first, cluster, now) {
			l.wake(c, first, now)
		}
	}
}

// placeOpened gives the classes that need a head their places. A gang that has started waits for nobody.
func (l *List) placeOpened(cluster Cluster, now time.Time) {
	for _, c := range l.opened {
		l.unplace(c)
		first := c.firstReady()
		if !c.open || c.head != nil || first == nil {
			continue
		}
		if c.place = cluster.Place(first.Order); first.Started {
			l.wake(c, first, now)
		} else {
			c.placed = true
			l.asleep.ReplaceOrInsert(c)
		}
	}
	l.opened = nil
}

func (l *List) unplace(c *class) {
	if c.placed {
		c.placed = false
		l.asleep.Delete(c)
	}
}

func (l *List) wake(c *class, head *entry, now time.Time) {
	c.head = head
	if !head.Started {
		l.woken = append(l.woken, wokenHead{c.place, now.Add(headStart)})
	}
	if l.firstWoken == nil || head.Order.Compare(*l.firstWoken) < 0 {
		l.firstWoken = &head.Order
	}
	l.effects.Heads = append(l.effects.Heads, head.Order.Gang)
}

// wakeAlarm is when an open class stops waiting for a head, or zero.
func (l *List) wakeAlarm() (at time.Time) {
	for i := 0; i < len(l.woken) && l.asleep.Len() > 0; i++ {
		at = alarm.Earliest(at, l.woken[i].until)
	}
	return at
}

// NotQueued says that a gang is not in the scheduling queue, so that nobody is to wait for its cycle. It reports whether anybody may have.
func (l *List) NotQueued(key types.NamespacedName) bool {
	before := len(l.woken)
	l.woken = slices.DeleteFunc(l.woken, func(head wokenHead) bool { return head.place.Gang == key })
	return len(l.woken) < before
}

// NextCycle is called before each pod is taken from the queue: whoever was woken until now is in it.
func (l *List) NextCycle() { l.firstWoken = nil }

// Woke reports whether any gang was woken after the cycle's pod left the queue.
func (l *List) Woke() bool { return l.firstWoken != nil }

// WokeBefore reports whether a gang ahead of the given place was woken after the cycle's pod left the queue. The
// capacity that woke it is its own.
func (l *List) WokeBefore(order plan.Order) bool {
	return l.firstWoken != nil && l.firstWoken.Compare(order) < 0
}

// Cluster is how things stand while Wake runs.
type Cluster interface {
	// Place adds a gang's Share to its order.
	Place(plan.Order) plan.Order
	// Free is what no pod on a node has requested.
	Free(node string) capacity.Resources
	// Obstacles is the reservations that are in a gang's way.
	Obstacles(gang types.NamespacedName) Obstacles
	// Rivals lists the reservations on any of the nodes that are for gangs ahead of a place.
	Rivals(place plan.Order, nodes Nodes) []capacity.ReservationID
}
