package admission

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// slotNeed is what a gang wants of its limits. It asks only while nothing else keeps it from starting.
func (s *State) slotNeed(g podgroup.Gang, now time.Time) limit.GangNeed {
	key := g.Order.Gang
	_, head := s.waitlist.Place(key)
	preempting := s.reservations.Get(key).Kind == reservation.ForPreemption
	need := limit.GangNeed{Phase: limit.Resting, Quorum: g.Quorum, Waiting: g.Waiting, Roles: g.Roles, Promotion: g.Order.Promotion, Unfit: g.Unfit}
	switch {
	case g.State == podgroup.Admitted:
		return limit.GangNeed{Phase: limit.Admitted}
	case g.State == podgroup.Limited, g.State == podgroup.Queued, g.State == podgroup.Placing, g.State == podgroup.Unschedulable && (head || preempting):
		o := s.overtaken[key]
		need.Phase, need.Due = limit.Asking, g.State != podgroup.Placing && !preempting
		need.Reserve = o != nil && o.fits && now.Before(s.reservations.Term(key).Starvation)
	}
	return need
}

// recheckPause is how long the answer for an overtaken gang stands, whatever changes.
const recheckPause = 3 * time.Second

// overtaken is an overdue gang that waits for slots. It has no cycle of its own, so it is decided in that of the next
// pod, which is one that would overtake it.
type overtaken struct {
	// fits is true if it would once running work has ended, as decided at checked.
	fits    bool
	checked time.Time
	// stale is true when that may have changed, and asked while the gang is in State.unchecked.
	stale, asked bool
}

// syncOvertaken has a gang checked if it needs that, and returns when to look again.
func (s *State) syncOvertaken(g podgroup.Gang, due bool, now time.Time) time.Time {
	key := g.Order.Gang
	if g.State != podgroup.Limited && !g.State.AwaitsPlan() {
		delete(s.overtaken, key)
	}
	if !due {
		return time.Time{}
	}
	if s.overtaken[key] == nil {
		s.overtaken[key] = &overtaken{stale: true}
	}
	switch o, end := s.overtaken[key], s.reservations.Term(key).Starvation; {
	case !o.stale && now.Before(end):
		return end
	case o.asked, !o.stale && !o.fits:
	case now.Before(o.checked.Add(recheckPause)):
		return o.checked.Add(recheckPause)
	default:
		o.asked, s.unchecked = true, append(s.unchecked, key)
	}
	return time.Time{}
}

// outdateOvertaken takes a change that may decide whether such a gang could fit.
func (s *State) outdateOvertaken(change capacity.Change, now time.Time) {
	var keys []podgroup.Key
	for key, o := range s.overtaken {
		if !o.stale && (change.Cause == capacity.NodeChanged || (change.Cause == capacity.PodLeft || change.Cause.OfObject()) && !o.fits) {
			o.stale, keys = true, append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b podgroup.Key) int { return cmp.Compare(a.String(), b.String()) })
	for _, key := range keys {
		s.sync(key, now)
	}
}

// nextCheck asks whether the next such gang could fit, or is nil.
func (s *State) nextCheck(now time.Time) *Request {
	for len(s.unchecked) > 0 {
		key := s.unchecked[0]
		s.unchecked = s.unchecked[1:]
		o, g := s.overtaken[key], s.gangs.Get(key)
		if o == nil || !o.asked {
			continue
		}
		if o.asked = false; g.State == podgroup.Limited {
			o.stale, o.checked = false, now
			r := s.request(now, AwaitSlots, g, s.gangs.Quorum(key))
			s.mayReserve(r)
			return r
		}
	}
	return nil
}

// commitCheck also ends a reservation of capacity that the gang has kept, if its nodes are of no use any more.
func (s *State) commitCheck(now time.Time, d Decision, g podgroup.Gang) {
	o := s.overtaken[d.Gang]
	if o == nil {
		return
	}
	if o.fits = d.Action == Reserve; o.fits {
		s.starvationTerm(now, g)
	}
	if !o.fits || !d.Plan.Usable.HasAll(s.reservations.Get(d.Gang).Nodes()...) {
		s.reservations.End(d.Gang, "it would not fit there")
	}
	s.sync(d.Gang, now)
}
