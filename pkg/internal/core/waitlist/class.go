package waitlist

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// How long after a failed plan the next may run, when a fit is only possible and when only the message is old.
// Without these, a busy cluster would keep old gangs planning at the head of the queue.
var (
	possiblePause = backoff.Exponential{Base: 50 * time.Millisecond, Max: 3 * time.Second}
	closerPause   = backoff.Exponential{Base: time.Second, Max: 5 * time.Minute}
)

// mostFailedPlans is where counting stops: every pause is at its longest by then.
const mostFailedPlans = 64

// degree is that of the B-trees.
const degree = 16

// class is the gangs that ask for the same, in the order of the queue.
type class struct {
	name    Class
	serial  uint64
	entries *btree.BTree[*entry]
	refusal Refusal
	// open is true when the refusal may no longer stand. head is then the gang that was woken to find out, if one was.
	open bool
	head *entry
	// headJoined is the class that its last head's refusal is in, if that is another.
	headJoined *class
	// mustPlan is true if counting again cannot tell, and released if a reservation in its way has ended.
	mustPlan, released bool
	// place is that of its first gang in the scheduling queue, and placed is true while the class is asleep there.
	place  plan.Order
	placed bool
	// refusedAt is when the last plan failed, and failedPlans how many that a mere chance had prompted did.
	refusedAt   time.Time
	failedPlans int32
	// reopenAt is when a pause ends, and refreshAt when the gangs may next get the refusal's numbers.
	reopenAt, refreshAt time.Time
}

func byPlace(a, b *class) int {
	return cmp.Or(a.place.Compare(b.place), cmp.Compare(a.serial, b.serial))
}

func (c *class) list() (entries []*entry) {
	c.entries.Ascend(func(e *entry) bool {
		entries = append(entries, e)
		return true
	})
	return entries
}

// firstReady is the first gang that could use a plan, or nil.
func (c *class) firstReady() (first *entry) {
	c.entries.Ascend(func(e *entry) bool {
		if e.Ready {
			first = e
		}
		return first == nil
	})
	return first
}

// refuse closes a class, which it creates if need be.
func (l *List) refuse(name Class, refusal Refusal, now time.Time) *class {
	c := l.classes[name]
	if c == nil {
		l.made++
		c = &class{name: name, serial: l.made, entries: btree.New(degree, func(a, b *entry) bool { return a.Order.Compare(b.Order) < 0 })}
		l.classes[name], l.oldestFirst = c, append(l.oldestFirst, observer{class: c})
	} else if c.refusal.Shortfall.Why() != refusal.Shortfall.Why() {
		l.refreshSoon(c, now)
	}
	if c.head != nil {
		l.effects.Changed = append(l.effects.Changed, c.head.Order.Gang)
		l.NotQueued(c.head.Order.Gang)
	}
	l.close(c, refusal)
	c.refusedAt, l.oldestFirst[l.indexOf(c)].causes = now, refusal.Shortfall.Causes()
	return c
}

// close ends whatever a class was waiting to do.
func (l *List) close(c *class, refusal Refusal) {
	l.setRefusal(c, refusal)
	l.unplace(c)
	l.doubtful.cancel(c)
	l.outdated.cancel(c)
	c.open, c.head, c.headJoined, c.mustPlan, c.released = false, nil, nil, false, false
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
	l.close(c, Refusal{})
	l.refreshAlarms.Set(c, time.Time{})
	delete(l.classes, c.name)
	i := l.indexOf(c)
	l.oldestFirst = slices.Delete(l.oldestFirst, i, i+1)
}

func (l *List) indexOf(c *class) int {
	i, _ := slices.BinarySearchFunc(l.oldestFirst, c.serial, func(o observer, serial uint64) int { return cmp.Compare(o.class.serial, serial) })
	return i
}

// consider reopens a class at once or after a pause, by how much a change promises.
func (l *List) consider(c *class, hint capacity.Hint, now time.Time) {
	var at time.Time
	switch {
	case c.open || hint == capacity.Unchanged:
		return
	case hint == capacity.Restated:
		if l.outdated.ask(c, now) {
			l.refreshSoon(c, now)
		}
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
	l.needHead(c)
}

// replan reopens a class for a cause that its shortfall knows nothing of.
func (l *List) replan(c *class) {
	c.mustPlan = true
	l.reopen(c)
}

// passOn has another gang plan for the class, if this one was to.
func (l *List) passOn(e *entry) {
	if e.class.head == e {
		e.class.head = nil
		l.NotQueued(e.Order.Gang)
		l.needHead(e.class)
	}
}

// needHead has Wake look at a class, if it is open and has none.
func (l *List) needHead(c *class) {
	if c.open && c.head == nil {
		l.opened = append(l.opened, c)
	}
}
