package reservation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// Kind is what capacity is reserved for.
type Kind string

// The kinds.
const (
	// ForAttempt is the plan of an attempt, to which its members are steered.
	ForAttempt Kind = "Attempt"
	// ForMembers is for the members that an admitted gang lacks, or for a driver's later pods.
	ForMembers Kind = "Members"
	// ForPreemption is what victims free.
	ForPreemption Kind = "Preemption"
	// AgainstStarvation is what running work will free.
	AgainstStarvation Kind = "Starvation"
)

// Waiting is true for the kinds that are for a gang which does not fit yet.
func (k Kind) Waiting() bool { return k == ForPreemption || k == AgainstStarvation }

// Reservation is capacity that is kept for a gang until a deadline. Only the Book may change one.
type Reservation struct {
	ID   capacity.ReservationID
	Kind Kind
	// Order names the gang, and its place when the reservation was made.
	Order plan.Order
	Until time.Time
	// Since is when the gang's right to a reservation against starvation began, and StartsAt, if not zero, is when it
	// will fit. Until then the capacity is lent to pods that end in time.
	Since, StartsAt time.Time
	// Assignments are by member. One whose member is gone is kept for a replacement.
	Assignments capacity.Assignments
	// Repeated is true if it is for a preemption, and the holder's Term is Repeated.
	Repeated bool
	// Headroom is what minResources keeps for a driver's later pods.
	Headroom capacity.ByNode

	// firstID is the ID under which the gang first had this room. A new place in the queue changes only ID.
	firstID capacity.ReservationID
	// totals is the two together, and keptOut holds the pods that were refused a node meanwhile.
	totals  capacity.ByNode
	keptOut map[types.UID]*v1.Pod
	// exclusive is true when more than amounts can keep a member out.
	exclusive bool
}

// Lends reports whether the capacity may be used by a pod with the given end, which is zero if it is not known.
func (r *Reservation) Lends(end time.Time) bool { return !end.IsZero() && !end.After(r.StartsAt) }

// NodeCount is how many nodes have reserved capacity.
func (r *Reservation) NodeCount() int { return len(r.totals) }

// Nodes lists those that have reserved capacity.
func (r *Reservation) Nodes() []string { return slices.Sorted(maps.Keys(r.totals)) }

// Room is how a record lists the capacity. That of an attempt is gone too soon to be listed.
func (r *Reservation) Room() (room []v1alpha1.ReservedRoom) {
	if r.Kind == ForAttempt {
		return nil
	}
	alike := map[string]int{}
	for _, node := range r.Nodes() {
		amounts := fmt.Sprint(r.totals[node])
		if _, found := alike[amounts]; !found {
			alike[amounts], room = len(room), append(room, v1alpha1.ReservedRoom{Resources: r.totals[node].List()})
		}
		room[alike[amounts]].Nodes = append(room[alike[amounts]].Nodes, node)
	}
	return room
}

// Covers reports whether a node has reserved capacity.
func (r *Reservation) Covers(node string) bool { return r.totals[node] != nil }

// MayBeHinderedBy reports whether a bound pod can be in a member's way. A term reaches beyond its node.
func (r *Reservation) MayBeHinderedBy(pod *v1.Pod) bool {
	return r.Covers(pod.Spec.NodeName) || r.exclusive || podstate.Exclusive(pod)
}

func (r *Reservation) sum() capacity.ByNode {
	totals := capacity.ByNode{}
	for _, assignment := range r.Assignments {
		totals.Add(assignment.Node, assignment.Requests)
	}
	for node, resources := range r.Headroom {
		totals.Add(node, resources)
	}
	return totals
}

// Combine adds reservations up by node. The result shares nothing that changes with them. It lists the members where
// more than amounts can matter: to them or, as exclusive says, to the pods to be kept out.
func Combine(reservations []*Reservation, exclusive bool) (combined capacity.Reservations) {
	if len(reservations) > 0 {
		combined = capacity.Reservations{}
	}
	for _, r := range reservations {
		for node, resources := range r.totals {
			if earlier, found := combined[node]; found {
				earlier.Resources.Add(resources)
			} else {
				combined[node] = capacity.Reserved{Resources: maps.Clone(resources), For: r.Order.Gang.String()}
			}
		}
		if !exclusive && !r.exclusive {
			continue
		}
		for _, uid := range slices.Sorted(maps.Keys(r.Assignments)) {
			node := combined[r.Assignments[uid].Node]
			node.Members = append(node.Members, capacity.Member{Assignment: r.Assignments[uid], Of: r.Order.Gang.String()})
			combined[r.Assignments[uid].Node] = node
		}
	}
	return combined
}

// IDs lists those of the reservations.
func IDs(reservations []*Reservation) (ids []capacity.ReservationID) {
	for _, r := range reservations {
		ids = append(ids, r.ID)
	}
	return ids
}

// KeptBy reports whether a plan has at least as many pods on each node, be they others.
func (r *Reservation) KeptBy(assignments capacity.Assignments) bool {
	planned := map[string]int{}
	for _, assignment := range assignments {
		planned[assignment.Node]++
	}
	for _, assignment := range r.Assignments {
		if planned[assignment.Node]--; planned[assignment.Node] < 0 {
			return false
		}
	}
	return true
}

// Term is how long a waiting gang has, or had, the right to a reservation. It outlasts any one of them.
type Term struct {
	// Starvation and Preemption are when the latest such right ends or ended, and Since is when the former began.
	Starvation, Preemption, Since time.Time
	// Preemptions counts those since the gang last started, and PreemptAfter is when the backoff after the last ends.
	Preemptions  int32
	PreemptAfter time.Time
	// Respected is the LatestHold of those that did not give way when the holder last preempted.
	Respected capacity.ReservationID
	// Displaced is true once the holder has lost its room, or its place within min, while it waited for victims. It is not stored.
	Displaced bool
}

// Repeated reports whether a preemption of the holder has already come to nothing, or been set back.
func (t Term) Repeated() bool { return t.Preemptions > 1 || t.Displaced }

// LatestHold tells which of some reservations against starvation was the last to begin or move, or is 0.
func LatestHold(reservations []*Reservation) (latest capacity.ReservationID) {
	for _, r := range reservations {
		if r.Kind == AgainstStarvation {
			latest = max(latest, r.firstID)
		}
	}
	return latest
}

// Passes reports whether a hold gives way to the term's holder, which waits for victims. One that came later, or gave
// way then, may be on the very room that they free.
func (t Term) Passes(hold *Reservation, now time.Time) bool {
	return now.Before(t.Preemption) && hold.firstID > t.Respected
}
