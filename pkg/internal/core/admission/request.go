package admission

import (
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/core/waitlist"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// Goal is what a request is for.
type Goal string

// The goals.
const (
	// Start is for the quorum of a gang that has not started.
	Start Goal = "Start"
	// Place is for one pod whose own cycle found no node, and Replace for such a member that its admitted gang lacks.
	Place   Goal = "Place"
	Replace Goal = "Replace"
	// Join is for a further member of an admitted gang with a topology, which goes as near to the others as it can.
	Join Goal = "Join"
	// AwaitSlots is for the quorum of a gang that has long waited for slots. They are reserved only if it could fit.
	AwaitSlots Goal = "AwaitSlots"
	// Recover is for what an earlier process had reserved for an admitted gang.
	Recover Goal = "Recover"
)

// Request is a question for Decide, with the facts of the moment in which it was asked.
type Request struct {
	plan.Request
	Goal Goal
	// Pod is the one whose scheduling cycle this is.
	Pod *v1.Pod
	// Gang is empty for a plain pod. A decision is void once the gang has another Revision.
	Revision uint64
	Gang     podgroup.Key
	Order    plan.Order
	// Avoid lists sets of nodes to do without if the gang then fits, in the order to try them.
	Avoid []sets.Set[string]
	// Respects lists the reservations that make up Reserved.
	Respects []capacity.ReservationID
	// RespectsUnlent lists those that make up Unlent.
	RespectsUnlent []capacity.ReservationID
	// Overdue is true when the gang has waited long enough for a reservation. ReservingSince and ReservingUntil are set
	// while it has the right to one.
	Overdue                        bool
	ReservingSince, ReservingUntil time.Time
	// Now is the time of asking, and StartsAt the start that was last estimated, or zero.
	Now, StartsAt time.Time
	// Own holds the members that have nodes already. They do not end before the gang has run.
	Own sets.Set[types.UID]
	// Rivals lists the other gangs' reservations against starvation, if it is overdue.
	Rivals []Rival
	// HasPreempted is true while what its victims free is reserved for it.
	HasPreempted bool
	// WantsDevices is true for a single pod that has claims, for which kube-scheduler does not preempt.
	WantsDevices bool
	// AwaitsPreferred is true while the gang declines anything wider than the level that it prefers.
	AwaitsPreferred bool
	// BacksOff is true while its last preemption, which did not start it, is too recent for another.
	BacksOff bool
	// Until is how long what is recovered may be kept.
	Until time.Time
	// LowestMember is the lowest priority among the members of all gangs that have nodes.
	// While there are quotas it is that among all pods, since kube-scheduler's preemption knows none.
	LowestMember int64
	Quota        Quota
}

// scenarios does without each of the sets of nodes to avoid, and last without none.
func (r Request) scenarios() (list []plan.Scenario) {
	for _, nodes := range r.Avoid {
		list = append(list, plan.Scenario{Avoid: nodes})
	}
	return append(list, plan.Scenario{})
}

// obstacles is what a class has of the reservations in the request's way.
func (r Request) obstacles() string { return fmt.Sprint(r.Respects, r.RespectsUnlent) }

// Rival is another gang's reservation.
type Rival struct {
	ID    capacity.ReservationID
	Order plan.Order
	Nodes []string
}

func (r Rival) aheadOf(order plan.Order) bool { return r.Order.Compare(order) < 0 }

// newRequest has what is cheap to ask. request adds the rest.
func (s *State) newRequest(now time.Time, goal Goal, g podgroup.Gang, pods plan.Request) *Request {
	r := &Request{Request: pods, Now: now, Goal: goal, Gang: g.Order.Gang, Revision: g.Revision, Order: g.Order}
	r.LowestMember, _ = s.gangs.LowestPriority(anybody)
	return r
}

func (s *State) request(now time.Time, goal Goal, g podgroup.Gang, pods plan.Request) *Request {
	r := s.newRequest(now, goal, g, pods)
	r.TakenVolumes = s.takenVolumes()
	s.setQuota(r)
	s.setReserved(r)
	return r
}

// mayReserve adds what is needed to reserve for an overdue gang.
func (s *State) mayReserve(r *Request) {
	r.Overdue, r.Own, r.StartsAt = true, s.gangs.Placed(r.Gang), s.reservations.Get(r.Gang).StartsAt
	if term := s.reservations.Term(r.Gang); r.Now.Before(term.Starvation) {
		r.ReservingSince, r.ReservingUntil = term.Since, term.Starvation
	}
}

// quorumRequest asks for the members that have their slots. It is nil if they are too few.
func (s *State) quorumRequest(now time.Time, g podgroup.Gang, representative types.UID) *Request {
	pods, avoid := s.gangs.Represent(representative)
	for i := range pods.PodSets {
		set := &pods.PodSets[i]
		set.Pods = slices.DeleteFunc(set.Pods, func(pod *v1.Pod) bool { return !s.runs.Slots.HasSlots(pod.UID) })
		if len(set.Pods) < set.Min {
			return nil
		}
	}
	if len(pods.Pods()) < pods.Min() {
		return nil
	}
	r, term := s.request(now, Start, g, pods), s.reservations.Term(g.Order.Gang)
	if at := s.config.Policy.overdueAt(g.Order, term, now); !at.IsZero() && !now.Before(at) {
		s.mayReserve(r)
	}
	r.Avoid, r.BacksOff, r.Earlier = avoid, now.Before(term.PreemptAfter), maps.Clone(s.reservations.Get(r.Gang).Assignments)
	r.HasPreempted, r.AwaitsPreferred = s.reservations.Get(r.Gang).Kind == reservation.ForPreemption, g.AwaitsPreferred
	if r.Overdue {
		r.Rivals = slices.DeleteFunc(s.rivals(), func(rival Rival) bool { return rival.Order.Gang == r.Gang })
	}
	return r
}

// rivals lists the reservations against starvation.
func (s *State) rivals() (rivals []Rival) {
	for _, r := range s.reservations.All() {
		if r.Kind == reservation.AgainstStarvation {
			rivals = append(rivals, Rival{r.ID, r.Order, r.Nodes()})
		}
	}
	return rivals
}

func only(pod *v1.Pod) plan.Request {
	return plan.Request{PodSets: []plan.PodSet{{Pods: []*v1.Pod{pod}, Min: 1}}}
}

// nextRecovery asks for the capacity of the next gang that a crash left without it, or is nil.
func (s *State) nextRecovery(now time.Time) *Request {
	for len(s.recovering) > 0 {
		key := s.recovering[0]
		s.recovering = s.recovering[1:]
		if pods, until := s.gangs.Lost(key, now); !until.IsZero() {
			pods.Topology = s.gangs.Topology(key)
			r := s.request(now, Recover, s.gangs.Get(key), pods)
			r.Order.Priority, r.Until = corehelpers.PodPriority(pods.Pods()[0]), until
			return r
		}
	}
	return nil
}

// KnownNotToFit is for View.
func (s *State) KnownNotToFit(now time.Time, key podgroup.Key, class waitlist.Class) bool {
	return s.waitlist.Refuses(class) && !s.apart(key, now)
}
