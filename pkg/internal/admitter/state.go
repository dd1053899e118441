package admitter

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// State is all that Muster knows.
type State struct {
	// Open is false until this process leads and has rebuilt the state.
	Open  bool
	Gangs *podgroup.Manager
	Runs  *pipeline.Registry
	Usage *usage.Book
	// CycleHolds are the holds that the current scheduling cycle respects.
	CycleHolds []podgroup.HoldID

	// parking holds the pods whose current cycle Muster has ended.
	parking sets.Set[types.UID]
	// missed lists the changes since the current cycle's snapshot, while inCycle.
	missed  []capacity.Change
	inCycle bool
}

// NewState joins the two state machines, each of which asks the other about gangs.
func NewState(gangs podgroup.Config, runs pipeline.Config, book *usage.Book) State {
	s := State{Usage: book}
	s.Runs = pipeline.NewRegistry(runs, func(key podgroup.Key) limit.GangNeed { return s.Gangs.SlotNeed(key) })
	gangs.HasSlots = s.Runs.Slots.HasSlots
	s.Gangs = podgroup.NewManager(gangs)
	return s
}

type effects struct {
	wake    []*v1.Pod
	reject  []types.UID
	changes Changes
}

// drain passes each machine's decisions about gangs to the other, until neither has more.
func (s *State) drain(now time.Time) effects {
	out := effects{changes: Changes{Usage: s.Usage.Drain()}}
	for {
		gangs := s.Gangs.Drain()
		for _, change := range gangs.Changed {
			s.Runs.Slots.GangChanged(change.Key)
		}
		runs := s.Runs.Drain(now)
		out.wake, out.reject = slices.Concat(out.wake, gangs.Wake, runs.Wake), append(out.reject, gangs.Reject...)
		out.changes.Gangs = append(out.changes.Gangs, gangs.Changed...)
		out.changes.Evictions = append(out.changes.Evictions, gangs.Evict...)
		out.changes.Runs = append(out.changes.Runs, runs)
		if len(runs.Gangs) == 0 {
			return out
		}
		for _, gang := range runs.Gangs {
			s.Gangs.SetLimited(gang.Key, gang.Wait, now)
		}
	}
}

func (s *State) nextAlarm() time.Time { return alarm.Earliest(s.Gangs.NextAlarm(), s.Runs.NextAlarm()) }

func (s *State) tick(now time.Time) {
	s.Gangs.Tick(now)
	s.Runs.Tick(now)
}

// Sizes counts the entries of each part.
func (s *State) Sizes() map[string]int {
	return map[string]int{"gangs": s.Gangs.Size(), "runs": s.Runs.Size(), "usage": s.Usage.Size(), "cycles": len(s.parking)}
}

// SetPod takes a version of a pod that names one of our profiles.
func (s *State) SetPod(pod *v1.Pod, profile pipeline.Profile, now time.Time) {
	if key, member := subject.GangOf(pod); member && profile.Gangs {
		s.Gangs.SetPod(key, pod, now)
	} else {
		s.Gangs.SetPlainPod(pod, now)
	}
	s.Runs.SetPod(pod, profile, now)
	s.account(pod, now)
}

// DeletePod takes a pod's deletion, with its last version.
func (s *State) DeletePod(pod *v1.Pod, now time.Time) {
	s.account(pod, now)
	s.Usage.DeletePod(pod, now)
	s.Gangs.DeletePod(pod.UID, now)
	s.Runs.DeletePod(pod, now)
}

// account charges a pod that is in both a run and a gang to the run alone.
func (s *State) account(pod *v1.Pod, now time.Time) {
	s.Usage.SetPod(pod, func() (usage.Charge, bool) {
		if charge, inRun := s.Runs.ChargeOf(pod.UID); inRun {
			return charge, charge.Payer.Namespace != ""
		}
		gang, inGang := s.Gangs.PayerOf(pod.UID)
		return usage.Charge{Payer: subject.ID{Namespace: pod.Namespace, Subject: gang}}, inGang
	}, now)
}

// Park marks a pod's cycle as ended by Muster, which will explain the wait and wake the pod.
func (s *State) Park(uid types.UID) { s.parking.Insert(uid) }

// IsParked reports whether Muster has ended a pod's cycle.
func (s *State) IsParked(uid types.UID) bool { return s.parking.Has(uid) }

// TakeParked reports whether a pod's cycle was ended by Muster, and clears the mark.
func (s *State) TakeParked(uid types.UID) bool {
	parked := s.parking.Has(uid)
	s.parking.Delete(uid)
	return parked
}

// BeginCycle is called with each snapshot.
func (s *State) BeginCycle() { s.missed, s.inCycle = nil, true }

// EndCycle is called before the next pod is taken from the queue.
func (s *State) EndCycle() {
	s.missed, s.inCycle = nil, false
	s.Gangs.NextCycle()
}

// Missed lists the changes that the current cycle's snapshot lacks.
func (s *State) Missed() []capacity.Change { return s.missed }

// WatchesRoom reports whether RoomChanged needs to know what is free.
func (s *State) WatchesRoom() bool { return s.inCycle || s.Gangs.AnyShort() }

// RoomChanged takes a change in the cluster.
func (s *State) RoomChanged(change capacity.Change, now time.Time) {
	if s.inCycle {
		s.missed = append(s.missed, change)
	}
	s.Gangs.RoomChanged(change, now)
}

// HeldFrom is the room that a pod may not take, and the holds that make it up.
func (s *State) HeldFrom(pod *v1.Pod) (capacity.Reservations, []podgroup.HoldID) {
	return s.Gangs.HeldFrom(pod, s.Runs.UnderWay(pod.UID))
}

// Why says what a pod that Muster holds waits for. It is empty for any other pod.
func (s *State) Why(uid types.UID) reason.Wait {
	return cmp.Or(s.Gangs.Why(uid), s.Runs.Slots.Why(uid))
}
