// Package reservation keeps capacity for gangs, and wakes the pods that it kept out. Who must keep out is for the
// caller to say. The Book is a state machine, and not safe for concurrent use.
package reservation

import (
	"cmp"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// Change says that a reservation began, or with a cause that it ended.
type Change struct {
	Reservation
	Cause string
}

// Effects is what the caller must do after events.
type Effects struct {
	Changes []Change
	// Activate lists the pods that were kept out of reservations which have ended.
	Activate []*v1.Pod
}

// Book holds at most one reservation for each gang.
type Book struct {
	byGang      map[types.NamespacedName]*Reservation
	oldestFirst []*Reservation
	terms       map[types.NamespacedName]Term
	lastID      capacity.ReservationID
	alarms      alarm.Set[types.NamespacedName]
	effects     Effects
}

// NewBook returns an empty Book.
func NewBook() *Book {
	return &Book{byGang: map[types.NamespacedName]*Reservation{}, terms: map[types.NamespacedName]Term{}}
}

// Drain returns the effects of the events since the last call.
func (b *Book) Drain() Effects {
	effects := b.effects
	b.effects = Effects{}
	return effects
}

// NextAlarm is when Tick has work to do, or zero.
func (b *Book) NextAlarm() time.Time { return b.alarms.Next() }

// Tick ends the reservations whose time is up. It returns the gangs that were still waiting with one.
func (b *Book) Tick(now time.Time) (waiting []types.NamespacedName) {
	for _, gang := range b.alarms.Due(now) {
		if b.byGang[gang].Kind.Waiting() {
			waiting = append(waiting, gang)
		}
		b.End(gang, "its time is up")
	}
	return waiting
}

// Size counts the entries that the Book holds. It returns to zero when every gang is gone.
func (b *Book) Size() int { return len(b.byGang) + len(b.terms) }

// Get is a gang's reservation. Its ID is 0 if there is none.
func (b *Book) Get(gang types.NamespacedName) *Reservation { return cmp.Or(b.byGang[gang], none) }

var none = &Reservation{}

// All lists the reservations, oldest first.
func (b *Book) All() []*Reservation { return slices.Clone(b.oldestFirst) }

// Any reports whether there is one.
func (b *Book) Any() bool { return len(b.oldestFirst) > 0 }

// Has reports whether a reservation still stands.
func (b *Book) Has(id capacity.ReservationID) bool { return b.find(id) != nil }

func (b *Book) find(id capacity.ReservationID) *Reservation {
	if i, found := slices.BinarySearchFunc(b.oldestFirst, id, func(r *Reservation, id capacity.ReservationID) int { return cmp.Compare(r.ID, id) }); found {
		return b.oldestFirst[i]
	}
	return nil
}

// Term is a gang's.
func (b *Book) Term(gang types.NamespacedName) Term { return b.terms[gang] }

// SetTerm replaces a gang's term.
func (b *Book) SetTerm(gang types.NamespacedName, term Term) {
	b.terms[gang] = term
	if term == (Term{}) {
		delete(b.terms, gang)
	}
}

// Set replaces a gang's reservation. If it keeps the same capacity from the same pods, nobody is woken.
func (b *Book) Set(r Reservation) {
	gang := r.Order.Gang
	r.Assignments, r.totals = maps.Clone(r.Assignments), r.sum()
	for _, assignment := range r.Assignments {
		r.exclusive = r.exclusive || podstate.Exclusive(assignment.Pod)
	}
	old := b.Get(gang)
	sameRoom := old.exclusive == r.exclusive && old.Kind == r.Kind && maps.EqualFunc(old.totals, r.totals, maps.Equal)
	if sameRoom && old.Repeated == r.Repeated && old.Order == r.Order {
		old.Assignments, old.Headroom, old.Until, old.Since, old.StartsAt = r.Assignments, r.Headroom, r.Until, r.Since, r.StartsAt
		b.alarms.Set(gang, r.Until)
		return
	}
	b.End(gang, "a new plan replaces it")
	if len(r.totals) > 0 {
		b.lastID++
		r.ID, r.firstID, r.keptOut = b.lastID, b.lastID, map[types.UID]*v1.Pod{}
		if sameRoom {
			r.firstID = old.firstID
		}
		b.byGang[gang], b.oldestFirst = &r, append(b.oldestFirst, &r)
		b.alarms.Set(gang, r.Until)
		b.effects.Changes = append(b.effects.Changes, Change{Reservation: r})
	}
}

// End frees a gang's capacity, if it has any reserved.
func (b *Book) End(gang types.NamespacedName, cause string) {
	r := b.byGang[gang]
	if r == nil {
		return
	}
	delete(b.byGang, gang)
	b.oldestFirst = slices.DeleteFunc(b.oldestFirst, func(other *Reservation) bool { return other == r })
	b.alarms.Set(gang, time.Time{})
	b.effects.Changes = append(b.effects.Changes, Change{Reservation: *r, Cause: cause})
	b.effects.Activate = append(b.effects.Activate, slices.SortedFunc(maps.Values(r.keptOut), podstate.Compare)...)
}

// Keep adds a member's capacity to its gang's reservation, or makes one that lasts until the given time.
func (b *Book) Keep(order plan.Order, uid types.UID, assignment capacity.Assignment, until time.Time) {
	r := b.Get(order.Gang)
	if len(r.Assignments) == 0 {
		b.Set(Reservation{Kind: ForMembers, Order: order, Until: until, Assignments: capacity.Assignments{uid: assignment}, Headroom: r.Headroom})
		return
	}
	r.drop(uid)
	r.Assignments[uid], r.exclusive = assignment, r.exclusive || podstate.Exclusive(assignment.Pod)
	r.totals.Add(assignment.Node, assignment.Requests)
}

// Release gives up the capacity of one member.
func (b *Book) Release(gang types.NamespacedName, uid types.UID) {
	if r := b.byGang[gang]; r != nil && r.drop(uid) && len(r.Assignments)+len(r.Headroom) == 0 {
		b.End(gang, "no member needs it any more")
	}
}

func (r *Reservation) drop(uid types.UID) bool {
	assignment, found := r.Assignments[uid]
	if found {
		delete(r.Assignments, uid)
		r.totals.Take(assignment.Node, assignment.Requests)
	}
	return found
}

// UseHeadroom gives up a later pod's share. The pod may have gone elsewhere and left capacity free, so the rest is
// a new reservation.
func (b *Book) UseHeadroom(gang types.NamespacedName, node string, requests capacity.Resources) {
	if r := b.Get(gang); len(r.Headroom) > 0 {
		b.End(gang, "a later pod has taken its share")
		r.Headroom.Take(node, requests)
		b.Set(*r)
	}
}

// KeepOut has a pod activated when one of the reservations ends, or at once if one has.
func (b *Book) KeepOut(pod *v1.Pod, ids []capacity.ReservationID) {
	for _, id := range ids {
		if r := b.find(id); r != nil {
			r.keptOut[pod.UID] = pod
		} else {
			b.effects.Activate = append(b.effects.Activate, pod)
		}
	}
}

// LetIn activates those of the pods kept out of a gang's reservation that pass a test.
func (b *Book) LetIn(gang types.NamespacedName, test func(*v1.Pod) bool) {
	keptOut := b.Get(gang).keptOut
	var passed []*v1.Pod
	for uid, pod := range keptOut {
		if test(pod) {
			passed = append(passed, pod)
			delete(keptOut, uid)
		}
	}
	slices.SortFunc(passed, podstate.Compare)
	b.effects.Activate = append(b.effects.Activate, passed...)
}

// StopLending is for a gang whose start nobody works out any more.
func (b *Book) StopLending(gang types.NamespacedName) {
	if r := b.byGang[gang]; r != nil {
		r.StartsAt = time.Time{}
	}
}

// Forget is called for a pod that no longer waits.
func (b *Book) Forget(uid types.UID) {
	for _, r := range b.oldestFirst {
		delete(r.keptOut, uid)
	}
}
