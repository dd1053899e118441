// Package waitlist holds the gangs that do not fit, by class.
//
// Gangs of one class ask for the same, so one plan speaks for all: a change wakes only the head, and the next only when
// the head has gone ahead. Classes take their turns in the same way, and one whose capacity is gone by then needs no plan.
// The List is a state machine, and not safe for concurrent use.
package waitlist

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Gang is what the List needs to know of one.
type Gang struct {
	Order plan.Order
	// Revision changes when the gang does, which ends what a plan has found.
	Revision uint64
	// Ready is true while the gang could use a plan, and so may be its class's head.
	Ready bool
	// Started is true if it waits only for replacements.
	Started bool
	// Claims lists the claims and volumes that its class describes and does not name. Update does not read it.
	Claims []claim.Ref
}

// Class names the gangs that fit or do not fit alike.
type Class struct {
	// Request stands for what they ask, and Obstacles for the reservations in their way.
	Request, Obstacles string
}

// Own is a class that no other gang is in.
func Own(gang types.NamespacedName) Class { return Class{Request: gang.String()} }

// Nodes holds names.
type Nodes = sets.Set[string]

// Refusal is a plan's finding that a gang does not fit.
type Refusal struct {
	Shortfall capacity.Shortfall
	// Respects lists the reservations that were in its way, and Rivals those that kept it from having one on the Usable nodes.
	Respects, Rivals []capacity.ReservationID
	Usable           Nodes
	// Apart is true if more is at stake than whether it fits, such as a reservation of its own. Only a plan then renews the refusal,
	// unless it Holds room against starvation, which has its own causes for a plan.
	Apart, Holds bool
	// TriedReserving is true when it was asked whether capacity could be reserved for the gang.
	TriedReserving bool
	// Review, if set, says what a change of the use under Namespace's quota means for it.
	Review    func() capacity.Hint
	Namespace string
	// Took is for how long the plan kept all other pods waiting.
	Took time.Duration
}

// Effects is what the caller must do after events.
type Effects struct {
	// Changed lists the gangs whose Place may have, and Heads those that must be woken to plan.
	Changed, Heads []types.NamespacedName
}

// List is the waitlist.
type List struct {
	entries map[types.NamespacedName]*entry
	classes map[Class]*class
	// oldestFirst lists the classes, and respecting indexes them by the reservations in their way.
	oldestFirst []observer
	respecting  map[capacity.ReservationID]sets.Set[*class]
	// underQuota indexes by namespace those that have a Review.
	underQuota map[string]sets.Set[*class]
	claimUsers claimUsers
	// made counts the classes that there have been.
	made uint64

	// opened lists the classes that may need a head, until they are asleep in the order of the queue. woken lists the heads that they wait for.
	opened []*class
	asleep *btree.BTree[*class]
	woken  []wokenHead
	// doubtful paces the plans that a mere chance prompts, and outdated the work that only brings messages up to date.
	doubtful, outdated pace
	// firstWoken is the foremost head that was woken since NextCycle.
	firstWoken *plan.Order

	reopenAlarms, refreshAlarms alarm.Set[*class]
	effects                     Effects
}

// observer has the causes of a class's shortfall beside it, so that a change of another cause touches no class.
type observer struct {
	class  *class
	causes capacity.Causes
}

type entry struct {
	Gang
	class *class
	// why can be older than the class's. Its numbers stay until keptUntil.
	why       reason.Wait
	keptUntil time.Time
}

// New returns an empty List.
func New() *List {
	return &List{
		claimUsers: claimUsers{}, entries: map[types.NamespacedName]*entry{}, classes: map[Class]*class{},
		respecting: map[capacity.ReservationID]sets.Set[*class]{}, underQuota: map[string]sets.Set[*class]{},
		asleep:   btree.New(degree, func(a, b *class) bool { return byPlace(a, b) < 0 }),
		doubtful: pace{every: 100 * time.Millisecond}, outdated: pace{every: time.Second},
	}
}

// Drain returns the effects of the events since the last call.
func (l *List) Drain() Effects {
	effects := l.effects
	l.effects = Effects{}
	return effects
}

// NextAlarm is when Tick has work to do, or zero.
func (l *List) NextAlarm() time.Time {
	return alarm.Earliest(l.reopenAlarms.Next(), l.refreshAlarms.Next(), l.doubtful.next(), l.outdated.next(), l.wakeAlarm())
}

// Tick reopens the classes whose pause is over, and refreshes messages.
func (l *List) Tick(now time.Time) {
	for _, c := range l.reopenAlarms.Due(now) {
		l.reopen(c)
	}
	for _, c := range slices.Concat(l.doubtful.due(now), l.outdated.due(now)) {
		l.replan(c)
	}
	for _, c := range l.refreshAlarms.Due(now) {
		l.refreshMessages(c, now)
	}
}

// Size counts the entries that the List holds. It returns to zero when no gang waits.
func (l *List) Size() int {
	return len(l.entries) + len(l.classes) + len(l.respecting) + len(l.underQuota) + len(l.claimUsers) + l.asleep.Len() + len(l.woken) + l.doubtful.waiting.Len() + l.outdated.waiting.Len()
}

// Place is what a gang in the List says, and whether it is to plan. It is empty for any other.
func (l *List) Place(key types.NamespacedName) (why reason.Wait, head bool) {
	if e := l.entries[key]; e != nil {
		return e.why, e.class.head == e
	}
	return why, false
}

// Refuses reports whether gangs of a class are known not to fit.
func (l *List) Refuses(name Class) bool { return l.classes[name] != nil && !l.classes[name].open }

// Follow adds a gang to its class without a plan of its own, if Refuses is true of that.
func (l *List) Follow(gang Gang, name Class, now time.Time) {
	l.tell(l.enter(gang, l.classes[name]), now)
}

// Refuse adds a gang that does not fit, and makes its refusal that of its class. missed lists the changes that came
// too late for the plan.
func (l *List) Refuse(gang Gang, name Class, refusal Refusal, missed []capacity.Change, now time.Time) {
	c := l.refuse(name, refusal, now)
	if e := l.entries[gang.Order.Gang]; e != nil && e.class != c && e.class.head == e {
		e.class.headJoined = c
	}
	l.tell(l.enter(gang, c), now)
	for _, change := range missed {
		l.consider(c, refusal.Shortfall.Observe(change), now)
	}
	if refusal.Review != nil && refusal.Review() == capacity.Likely {
		l.reopen(c)
	}
}

// RefuseAttempt adds a gang, in a class of its own, whose latest attempts have failed without a plan to say why. With
// retry it is woken after a pause, and otherwise by a change.
func (l *List) RefuseAttempt(gang Gang, refusal Refusal, attempts int32, retry bool, now time.Time) {
	refusal.Apart = true
	c := l.refuse(Own(gang.Order.Gang), refusal, now)
	l.tell(l.enter(gang, c), now)
	c.failedPlans = min(attempts, mostFailedPlans)
	if retry {
		l.consider(c, capacity.Possible, now)
	}
}

// enter leaves a gang the message that it has.
func (l *List) enter(gang Gang, c *class) *entry {
	key := gang.Order.Gang
	e, old := &entry{Gang: gang, class: c}, l.entries[key]
	if old != nil {
		e.why, e.keptUntil = old.why, old.keptUntil
	}
	if old != nil && old.class == c {
		c.entries.Delete(old)
		l.claimUsers.remove(old.Gang)
		l.passOn(old)
	} else {
		l.leave(key)
	}
	l.entries[key], l.effects.Changed = e, append(l.effects.Changed, key)
	c.entries.ReplaceOrInsert(e)
	l.claimUsers.add(gang)
	return e
}

// Update takes a gang as it is now. One that has changed leaves the List.
func (l *List) Update(gang Gang) {
	switch e := l.entries[gang.Order.Gang]; {
	case e == nil:
	case e.Revision != gang.Revision:
		l.leave(gang.Order.Gang)
	case e.Ready == gang.Ready:
	case gang.Ready:
		e.Ready = true
		l.needHead(e.class)
	default:
		e.Ready = false
		l.passOn(e)
	}
}

// release has a gang plan for itself.
func (l *List) release(key types.NamespacedName) {
	l.leave(key)
	l.effects.Changed = append(l.effects.Changed, key)
}

func (l *List) leave(key types.NamespacedName) {
	if e := l.entries[key]; e != nil {
		delete(l.entries, key)
		l.claimUsers.remove(e.Gang)
		e.class.entries.Delete(e)
		l.passOn(e)
		if e.class.entries.Len() == 0 {
			l.dropClass(e.class)
		}
	}
}

// Observe wakes the gangs that a change may let in.
func (l *List) Observe(change capacity.Change, now time.Time) {
	for _, o := range l.oldestFirst {
		if o.causes.Has(change.Cause) {
			l.consider(o.class, o.class.refusal.Shortfall.Observe(change), now)
		}
	}
}

// ReservationEnded wakes the gangs that it was in the way of.
func (l *List) ReservationEnded(id capacity.ReservationID) {
	for _, c := range oldestFirst(l.respecting[id]) {
		c.released = c.released || slices.Contains(c.refusal.Respects, id)
		l.reopen(c)
	}
}

func oldestFirst(classes sets.Set[*class]) []*class {
	return slices.SortedFunc(maps.Keys(classes), func(a, b *class) int { return cmp.Compare(a.serial, b.serial) })
}

// Review wakes the gangs for which a change of the use under a namespace's quota may matter.
func (l *List) Review(namespace string, now time.Time) {
	for _, c := range oldestFirst(l.underQuota[namespace]) {
		if !c.open {
			l.consider(c, c.refusal.Review(), now)
		}
	}
}

// ReopenAll has every class planned again.
func (l *List) ReopenAll() {
	for _, o := range l.oldestFirst {
		l.replan(o.class)
	}
}

// Respects lists the reservations that are in the way of a gang's class.
func (l *List) Respects(key types.NamespacedName) []capacity.ReservationID {
	if e := l.entries[key]; e != nil {
		return e.class.refusal.Respects
	}
	return nil
}

// Respecting lists the gangs that a reservation is in the way of, in the order of the queue.
func (l *List) Respecting(id capacity.ReservationID) (gangs []plan.Order) {
	for c := range l.respecting[id] {
		if !slices.Contains(c.refusal.Respects, id) {
			continue
		}
		c.entries.Ascend(func(e *entry) bool {
			gangs = append(gangs, e.Order)
			return true
		})
	}
	slices.SortFunc(gangs, plan.Order.Compare)
	return gangs
}

// Overdue has a gang's class planned again, unless its last plan has looked for a reservation.
func (l *List) Overdue(key types.NamespacedName) {
	if e := l.entries[key]; e != nil && !e.class.refusal.TriedReserving {
		l.replan(e.class)
	}
}

// Consider takes a change that concerns one gang more than its shortfall shows.
func (l *List) Consider(key types.NamespacedName, hint capacity.Hint, now time.Time) {
	if e := l.entries[key]; e != nil {
		e.class.mustPlan = true
		l.consider(e.class, hint, now)
	}
}
