package desk

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/room"
	"github.com/muster-scheduler/muster/pkg/internal/why"
)

// State is all that Muster knows.
type State struct {
	// Open is false until this process leads and has rebuilt the state.
	Open  bool
	Gangs *podgroup.Manager
	// CycleHolds are the holds that the current scheduling cycle respects.
	CycleHolds []podgroup.HoldID

	// parking holds the pods whose current cycle Muster has ended.
	parking sets.Set[types.UID]
	// missed lists the changes since the current cycle's snapshot, while inCycle.
	missed  []room.Change
	inCycle bool
}

type effects struct {
	wake    []*v1.Pod
	reject  []types.UID
	changes Changes
}

func (s *State) drain(time.Time) effects {
	gangs := s.Gangs.Drain()
	return effects{wake: gangs.Wake, reject: gangs.Reject, changes: Changes{Gangs: gangs.Changed}}
}

func (s *State) nextAlarm() time.Time { return s.Gangs.NextAlarm() }

func (s *State) tick(now time.Time) { s.Gangs.Tick(now) }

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
func (s *State) Missed() []room.Change { return s.missed }

// WatchesRoom reports whether RoomChanged needs to know what is free.
func (s *State) WatchesRoom() bool { return s.inCycle || s.Gangs.AnyShort() }

// RoomChanged takes a change in the cluster.
func (s *State) RoomChanged(change room.Change, now time.Time) {
	if s.inCycle {
		s.missed = append(s.missed, change)
	}
	s.Gangs.RoomChanged(change, now)
}

// Why says what a pod that Muster holds waits for. It is empty for any other pod.
func (s *State) Why(uid types.UID) why.Wait { return s.Gangs.Why(uid) }

// Describe fills in a record's status, and reports whether its subject should have a record.
func (s *State) Describe(namespace string, subject v1alpha1.Subject, status *v1alpha1.RunRecordStatus, now time.Time) bool {
	key := podgroup.Key{Namespace: namespace, Name: subject.Name}
	return s.Gangs.Describe(podgroup.Identity{Key: key, Subject: subject}, status, now)
}
