package waitlist

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// How long after a failed plan the next may run, when a fit is only possible and when only the message is old.
// Without these, a busy cluster would keep old gangs planning at the head of the queue.
var (
	possiblePause = backoff.Exponential{Base: 50 * time.Millisecond, Max: 3 * time.Second}
	closerPause   = backoff.Exponential{Base: time.Second, Max: 5 * time.Minute}
)

// refreshPause, for each other gang in a class, is how long its gangs keep their numbers. New ones cost a write a pod.
const refreshPause = time.Second

// mostFailedPlans is where counting stops: every pause is at its longest by then.
const mostFailedPlans = 64

// class is the gangs that ask for the same, in the order of the queue.
type class struct {
	name    string
	entries *btree.BTree[*entry]
	refusal Refusal
	// refusedGang is the one whose plan that is.
	refusedGang types.NamespacedName
	// open is true when the refusal no longer stands. head is then the gang that was woken to find out.
	open bool
	head *entry
	// refusedAt is when the last plan failed, and failedPlans how many that a mere chance had prompted did.
	refusedAt   time.Time
	failedPlans int32
	// reopenAt is when a pause ends, and refreshAt when the gangs may next get the refusal's numbers.
	reopenAt, refreshAt time.Time
}

// refuse closes a class, which it creates if need be.
func (l *List) refuse(name string, refusal Refusal, now time.Time) *class {
	c := l.classes[name]
	if c == nil {
		const degree = 16
		c = &class{name: name, entries: btree.New(degree, func(a, b *entry) bool { return a.Order.Compare(b.Order) < 0 })}
		l.classes[name], l.oldestFirst = c, append(l.oldestFirst, c)
	} else if c.refusal.Shortfall.Why() != refusal.Shortfall.Why() {
		l.refreshSoon(c, now)
	}
	if c.head != nil {
		l.effects.Changed = append(l.effects.Changed, c.head.Order.Gang)
	}
	l.setRefusal(c, refusal)
	c.refusedAt, c.open, c.head = now, false, nil
	return c
}

func (l *List) setRefusal(c *class, refusal Refusal) {
	for _, id := range slices.Concat(c.refusal.Respects, c.refusal.Rivals) {
		if len(l.respecting[id].Delete(c)) == 0 {
			delete(l.respecting, id)
		}
	}
	for _, id := range slices.Concat(refusal.Respects, refusal.Rivals) {
		if l.respecting[id] == nil {
			l.respecting[id] = sets.New[*class]()
		}
		l.respecting[id].Insert(c)
	}
	if len(l.underQuota[c.refusal.Namespace].Delete(c)) == 0 {
		delete(l.underQuota, c.refusal.Namespace)
	}
	if refusal.Review != nil && l.underQuota[refusal.Namespace] == nil {
		l.underQuota[refusal.Namespace] = sets.New[*class]()
	}
	if refusal.Review != nil {
		l.underQuota[refusal.Namespace].Insert(c)
	}
	c.refusal = refusal
	l.setReopenAlarm(c, time.Time{})
}

func (l *List) dropClass(c *class) {
	l.setRefusal(c, Refusal{})
	l.refreshAlarms.Set(c, time.Time{})
	delete(l.classes, c.name)
	l.oldestFirst = slices.DeleteFunc(l.oldestFirst, func(other *class) bool { return other == c })
}

func (l *List) refreshSoon(c *class, now time.Time) {
	l.refreshAlarms.Set(c, slices.MaxFunc([]time.Time{now, c.refreshAt}, time.Time.Compare))
}

// refreshMessages gives all the gangs of a class its latest numbers.
func (l *List) refreshMessages(c *class, now time.Time) {
	c.refreshAt = now.Add(time.Duration(c.entries.Len()-1) * refreshPause)
	c.entries.Ascend(func(e *entry) bool {
		if why := c.refusal.Shortfall.Why(); e.why != why {
			e.why, l.effects.Changed = why, append(l.effects.Changed, e.Order.Gang)
		}
		return true
	})
}

// consider reopens a class at once or after a pause, by how much a change promises.
func (l *List) consider(c *class, hint capacity.Hint, now time.Time) {
	var at time.Time
	switch {
	case c.open || hint == capacity.Unchanged:
		return
	case hint == capacity.Recounted:
		l.refreshSoon(c, now)
		return
	case hint == capacity.Likely:
		at = now
	case hint == capacity.Possible:
		at = c.refusedAt.Add(possiblePause.Delay(c.failedPlans))
	default:
		at = now.Add(closerPause.Delay(c.failedPlans + 1))
	}
	if hint != capacity.Likely && c.reopenAt.IsZero() {
		c.failedPlans = min(c.failedPlans+1, mostFailedPlans)
	}
	if !at.After(now) {
		l.reopen(c)
	} else if c.reopenAt.IsZero() || at.Before(c.reopenAt) {
		l.setReopenAlarm(c, at)
	}
}

func (l *List) setReopenAlarm(c *class, at time.Time) {
	c.reopenAt = at
	l.reopenAlarms.Set(c, at)
}

func (l *List) reopen(c *class) {
	l.setReopenAlarm(c, time.Time{})
	c.open = true
	l.ensureHead(c)
}

// passOn has another gang plan for the class, if this one was to.
func (l *List) passOn(e *entry) {
	if e.class.head == e {
		e.class.head = nil
		l.ensureHead(e.class)
	}
}

// ensureHead wakes the first gang of an open class that is ready.
func (l *List) ensureHead(c *class) {
	if !c.open || c.head != nil {
		return
	}
	c.entries.Ascend(func(e *entry) bool {
		if e.Ready {
			c.head = e
		}
		return c.head == nil
	})
	if c.head == nil {
		return
	}
	if l.firstWoken == nil || c.head.Order.Compare(*l.firstWoken) < 0 {
		l.firstWoken = &c.head.Order
	}
	l.effects.Heads = append(l.effects.Heads, c.head.Order.Gang)
}
