package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// cycle is what is known of the scheduling cycle under way.
type cycle struct {
	// gang is that of the pod which has left the queue, if it has one.
	gang podgroup.Key
	// missed lists the changes since its snapshot, if it has taken one.
	missed      []capacity.Change
	hasSnapshot bool
	// endChanged is true if a pod's end has since moved, and rechecked if those of the waiting pods were looked at.
	endChanged, rechecked bool
	// planned is true when its pod is steered to a node, and respects lists the reservations against the pod.
	planned  bool
	respects []capacity.ReservationID
	// joined is true once a Join was decided for the pod, and nearest is the node that it found, if any. refusal
	// is set if the pod may have none.
	joined           bool
	nearest, refusal string
	// quotaChecked is true once the pod's quota has let the cycle go on.
	quotaChecked bool
}

// Verdict tells a pod what to do with its scheduling cycle. The zero value leaves it to kube-scheduler.
type Verdict struct {
	// Request, if set, must be decided first. Commit then gives the next verdict.
	Request *Request
	// Gated ends the cycle. Muster explains the wait, and activates the pod when that is worth it.
	Gated bool
	// Node is the planned node, if there is one. Avoid and Reserved are the nodes and the capacity to keep out of.
	Node     string
	Avoid    sets.Set[string]
	Reserved capacity.Reservations
	// Topology, if set, confines a member that has no planned node.
	Topology *topology.Request
	// Refusal, if set, is why it may have no node.
	Refusal string
	// Nominated is the node on which the pod has preempted.
	// AwaitsVictims is true if a reservation stands for that.
	Nominated     string
	AwaitsVictims bool
	// Deallocate lists claims to free before the next cycle, which must not count on them.
	Deallocate []*resourceapi.ResourceClaim
}

func (s *State) gate(pod *v1.Pod) Verdict {
	s.gated.Insert(pod.UID)
	return Verdict{Gated: true}
}

// ask gates the pod if there is nothing to ask.
func (s *State) ask(r *Request, pod *v1.Pod) Verdict {
	if r == nil {
		return s.gate(pod)
	}
	r.Pod = pod
	return Verdict{Request: r}
}

// Begin starts a pod's cycle. The first member of a gang has the whole gang decided.
func (s *State) Begin(now time.Time, pod *v1.Pod) Verdict {
	s.teams.cycleBegan(pod)
	if r := s.nextRecovery(now); r != nil {
		return s.ask(r, pod)
	}
	if r := s.nextCheck(now); r != nil {
		return s.ask(r, pod)
	}
	v, within := s.checkQuota(now, pod)
	if !within {
		return v
	}
	if key, member := s.gangOf(pod); member {
		g := s.gangs.Get(key)
		// A gang that has lost its slots in the queue must not preempt without them.
		if g.State.AwaitsPlan() && !s.KeepSlots(now, pod) {
			return s.gate(pod)
		}
		if !s.gangs.MayRun(key, pod.UID) || !g.State.TakesNodes() && s.overtook(g) {
			return s.gate(pod)
		}
		if !g.State.TakesNodes() {
			s.runs.Slots.AskForGang(key, now)
			return s.ask(s.quorumRequest(now, g, pod.UID), pod)
		}
		if v = s.steer(now, pod, g); v.Request != nil {
			return v
		}
	}
	against := s.reservedAgainst(now, pod)
	v.Reserved, s.cycle.respects = reservation.Combine(against, len(against) > 0 && podstate.Exclusive(pod)), reservation.IDs(against)
	s.cycle.planned = v.Node != ""
	return v
}

// overtook reports whether a gang may be behind one that was woken after it left the queue. The waitlist knows no Shares.
func (s *State) overtook(g podgroup.Gang) bool {
	return s.waitlist.WokeBefore(g.Order) || s.quotas.Any() && s.waitlist.Woke()
}

// steer is for a member that may take a node.
func (s *State) steer(now time.Time, pod *v1.Pod, g podgroup.Gang) Verdict {
	v := Verdict{Node: s.cycle.nearest, Refusal: s.cycle.refusal, Avoid: g.Avoid}
	if r := s.reservations.Get(g.Order.Gang); r.Kind == reservation.ForAttempt {
		v.Node = cmp.Or(v.Node, r.Assignments[pod.UID].Node)
	}
	if v.Node == "" {
		v.Topology = s.topologyOf(g.Order.Gang, pod.UID)
	}
	if g.State == podgroup.Admitted && v.Topology.Covers(pod).Any() {
		if r := s.join(now, pod, g); r != nil {
			return s.ask(r, pod)
		}
	}
	return v
}

// NoNode is called when a pod's cycle has found no node. That may roll its gang's attempt back. Any other pod may ask
// for a decision of its own.
func (s *State) NoNode(now time.Time, pod *v1.Pod, cause reason.Wait, wantsDevices bool) Verdict {
	key, member := s.gangOf(pod)
	switch g := s.gangs.Get(key); {
	case s.gated.Has(pod.UID):
	case s.cycle.nearest != "":
		s.refusedNearest.Insert(pod.UID)
	case s.cycle.planned:
		s.reservations.Release(key, pod.UID) // the plan has gone stale, so the next cycle is an ordinary one
	case member && g.State != podgroup.Admitted:
		s.gangs.MemberFailed(key, pod.UID, cause, podstate.Follows(pod), now)
	default:
		return s.placeAlone(now, pod, g, wantsDevices)
	}
	return s.gate(pod)
}

func (s *State) placeAlone(now time.Time, pod *v1.Pod, g podgroup.Gang, wantsDevices bool) Verdict {
	_, inAttempts := s.gangs.LowestPriority(anybody)
	if int64(corehelpers.PodPriority(pod)) > inAttempts {
		s.behindAttempt[pod.UID] = pod
	}
	goal, pods := Place, s.alone(pod, g)
	if pods.Topology != nil {
		s.confined[pod.UID] = pod
		delete(s.awaitingVictims, pod.UID) // its nomination fixes a domain only while it preempts
	}
	if s.gangs.Replaces(pod.UID) {
		goal = Replace
	}
	r := s.newRequest(now, goal, g, pods)
	r.Pod, r.WantsDevices, r.HasPreempted = pod, wantsDevices, s.reservations.Get(holderOf(pod)).ID != 0
	r.BacksOff = now.Before(s.reservations.Term(holderOf(pod)).PreemptAfter)
	s.setQuota(r)
	s.noteUnfit(pod, r.Quota)
	preempts := s.config.Policy.preemptsBelow(*r) != nobody
	if r.Quota.InForce && (preempts || r.Quota.Blocked()) && s.quotas.Knows(pod.UID) {
		s.hopeful[pod.UID] = pod
	}
	if goal == Place && !preempts && !r.Quota.Blocked() && s.claimedNode(pod) == "" {
		return Verdict{}
	}
	r.TakenVolumes = s.takenVolumes()
	s.setReserved(r)
	return s.ask(r, pod)
}

// activate empties a set of single pods into the queue.
func (s *State) activate(pods map[types.UID]*v1.Pod) {
	if len(pods) > 0 {
		s.effects.Activate = append(s.effects.Activate, slices.SortedFunc(maps.Values(pods), podstate.Compare)...)
		clear(pods)
	}
}

// forget is called for a pod that no longer waits.
func (s *State) forget(pod *v1.Pod) {
	s.reservations.Forget(pod.UID)
	holder := holderOf(pod)
	s.reservations.End(holder, "its pod waits no more")
	s.reservations.SetTerm(holder, reservation.Term{})
	s.mayPreempt.Set(holder, time.Time{})
	delete(s.behindAttempt, pod.UID)
	delete(s.confined, pod.UID)
	delete(s.awaitingVictims, pod.UID)
	delete(s.lentTo, pod.UID)
	delete(s.hopeful, pod.UID)
	delete(s.teams.entered, pod.UID)
	s.teams.leave(pod)
	s.refusedNearest.Delete(pod.UID)
}

// Failure is how a pod's scheduling or binding cycle failed.
type Failure struct {
	Message string
	// Unschedulable is false for an error. KeptOut is true when a verdict refused the pod a node, and Nominated when it
	// waits for victims to exit.
	Unschedulable, KeptOut, Nominated bool
}

// Handling is what must be done with a pod whose cycle has failed.
type Handling int

// The answers of Failed.
const (
	// AsUsual leaves it to kube-scheduler.
	AsUsual Handling = iota
	// Gate is for a cycle that Muster ended. The pod is queued without a backoff or a word, unless it is gated.
	Gate
	// Withhold has it wait for nodes as usual, and leaves its condition to Muster: its limit would not let it run on a new
	// node, or room is reserved for it.
	Withhold
)

// Failed is called last for every cycle that does not bind its pod.
func (s *State) Failed(now time.Time, pod *v1.Pod, failure Failure) Handling {
	s.teams.cycleEnded(pod)
	known := s.runs.Knows(pod.UID)
	if !known {
		s.forget(pod) // what its cycle has noted since its deletion
	}
	if s.gated.Has(pod.UID) {
		s.gated.Delete(pod.UID)
		return Gate
	}
	if !known {
		return AsUsual
	}
	if key, member := s.gangOf(pod); member && s.gangs.Get(key).State != podgroup.Admitted {
		s.gangs.MemberErred(key, pod.UID, failure.Message, now)
	} else if failure.KeptOut {
		s.reservations.KeepOut(pod, s.cycle.respects)
		if s.cycle.rechecked {
			s.recheckEnds(now)
		}
	}
	s.settle(now)
	outcome, claims := limit.Erred, failure.Unschedulable && s.claimedNode(pod) != ""
	if failure.Nominated || claims {
		outcome = limit.Preempting
	} else if failure.Unschedulable {
		outcome = limit.Unfit
	}
	if s.runs.Slots.NoNode(pod.UID, outcome, now); claims || failure.Unschedulable && s.runs.Slots.Why(pod.UID).Reason != "" {
		return Withhold
	}
	return AsUsual
}
