package admission

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// endOf takes a pod of any scheduler, as it is in the snapshot or in the queue.
func (s *State) endOf(pod *v1.Pod, now time.Time) podstate.End {
	bounds := podstate.Bounds{Deadline: alarm.Earliest(s.jobDeadlines[podstate.Owner(pod)], s.runs.Deadline(pod))}
	if key, member := subject.GangOf(pod); member {
		bounds.Expected = s.gangs.Expected(key)
	}
	return podstate.EndOf(pod, pod.Spec.NodeName != "" && !s.runs.Unbound(pod.UID), bounds, now)
}

// Ends is for View.
func (s *State) Ends(now time.Time, pods []*v1.Pod) Ends {
	ends := Ends{Known: map[types.UID]time.Time{}, Late: map[types.UID]time.Time{}}
	for _, pod := range pods {
		end := s.endOf(pod, now)
		if !end.At.IsZero() {
			ends.Known[pod.UID] = end.At
		} else if until := end.Passed.Add(lateness); now.Before(until) {
			ends.Late[pod.UID] = until
		}
		if end.Overrun {
			ends.Overrun = append(ends.Overrun, pod)
		}
	}
	return ends
}

func lends(r *reservation.Reservation) bool { return !r.StartsAt.IsZero() }

// unlent lists those of the reservations that a pod with the given end may not use.
func unlent(all []*reservation.Reservation, end time.Time) []*reservation.Reservation {
	return slices.DeleteFunc(slices.Clone(all), func(r *reservation.Reservation) bool { return r.Lends(end) })
}

// letIn wakes the pods and gangs that a reservation kept out, and that now end in time.
func (s *State) letIn(r *reservation.Reservation, now time.Time) {
	inTime := func(pod *v1.Pod) bool { return r.Lends(s.endOf(pod, now).At) }
	s.reservations.LetIn(r.Order.Gang, inTime)
	for _, order := range s.waitlist.Respecting(r.ID) {
		if slices.ContainsFunc(s.gangs.Quorum(order.Gang).Pods(), inTime) {
			s.gangs.Reconsider(order.Gang, now)
		}
	}
}

// recheck is when the ends of the waiting pods were last looked at, and when that is due again, or zero.
type recheck struct{ at, due time.Time }

// recheckEnds has that done soon, but at most once a second, since it costs in proportion to those pods.
func (s *State) recheckEnds(now time.Time) {
	if slices.ContainsFunc(s.reservations.All(), lends) {
		s.recheck.due = slices.MaxFunc([]time.Time{now, s.recheck.at.Add(time.Second)}, time.Time.Compare)
	}
}

// letInAll is for a Tick.
func (s *State) letInAll(now time.Time) {
	if due := s.recheck.due; due.IsZero() || now.Before(due) {
		return
	}
	s.settle(now)
	s.recheck, s.cycle.rechecked = recheck{at: now}, true
	for _, r := range s.reservations.All() {
		if lends(r) {
			s.letIn(r, now)
		}
	}
}

// backfilledAt is when a pod of a gang or run was last lent capacity, or zero.
func (s *State) backfilledAt(id subject.ID) time.Time {
	if at, unstored := s.backfilled[id]; unstored {
		return at
	}
	if record, _ := s.records.Get(id); record != nil {
		return podgroup.TimeOf(record.Status.BackfilledAt)
	}
	return time.Time{}
}

// began corrects when a gang or run started, which is known only to the second, and after a restart perhaps only by its
// arrival. One that was lent capacity must not come to look older than the reservation, or all its pods could enter.
func (s *State) began(id subject.ID, at time.Time) time.Time {
	if !at.IsZero() && s.backfilledAt(id).After(at) {
		return s.backfilledAt(id)
	}
	return at
}

// markBackfilled takes a pod that is about to be bound. If it is in lent capacity, it reports whether the records of its
// gang and its run have yet to say so.
func (s *State) markBackfilled(now time.Time, pod *v1.Pod) (unstored bool) {
	held, lent := s.lentTo[pod.UID]
	if !lent {
		return false
	}
	s.lentTo[pod.UID] = nil // a record that cannot be made must not hold it up for ever
	var ids []subject.ID
	if run, inRun := s.runs.RunOf(pod.UID); inRun {
		ids = append(ids, run)
	}
	if key, member := s.gangOf(pod); member && s.gangs.Get(key).ID.Subject.UID != "" {
		ids = append(ids, s.gangs.Get(key).ID)
	}
	for _, r := range held {
		for _, id := range ids {
			if r.Covers(pod.Spec.NodeName) && !s.backfilledAt(id).After(r.Since) {
				s.backfilled[id] = now.Add(time.Microsecond).Truncate(time.Microsecond)
				s.effects.Records = append(s.effects.Records, subject.Change{ID: id, Durable: true})
			}
		}
	}
	return slices.ContainsFunc(ids, func(id subject.ID) bool { return !s.backfilled[id].IsZero() })
}
