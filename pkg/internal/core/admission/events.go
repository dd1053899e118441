package admission

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// Event is a fact about the cluster or the scheduler.
type Event interface {
	apply(*State, time.Time)
}

// Step takes an event.
func (s *State) Step(now time.Time, event Event) { event.apply(s, now) }

// Opened says that this process leads, and has sent an event for every object. Decisions start with it.
type Opened struct{ Nodes Nodes }

func (e Opened) apply(s *State, now time.Time) {
	s.openRecords(now)
	s.open, s.nodes, s.recovering = true, e.Nodes, s.gangs.Admitted()
	for _, pod := range s.usage.Unclaimed() {
		s.account(pod, now)
	}
	s.usage.Open(now)
}

// Tick ends whatever is due.
type Tick struct{}

func (Tick) apply(s *State, now time.Time) {
	s.gangs.Tick(now)
	for _, key := range s.reservations.Tick(now) {
		s.gangs.Reconsider(key, now)
	}
	for _, key := range s.overdue.Due(now) {
		s.sync(key, now)
	}
	for _, key := range s.mayPreempt.Due(now) {
		s.waitlist.Consider(key, capacity.Likely, now)
		s.sync(key, now)
		s.retrySoon(now)
	}
	for _, key := range s.estimateDue.Due(now) {
		s.waitlist.Consider(key, capacity.Likely, now)
	}
	s.letInAll(now)
	s.tickQuotas(now)
	s.waitlist.Tick(now)
	s.runs.Tick(now)
}

// NextCycle comes before each pod is taken from the queue: whoever was activated until now is in it.
type NextCycle struct{}

func (NextCycle) apply(s *State, now time.Time) {
	if s.waitlist.NotQueued(s.cycle.gang) {
		s.settle(now)
	}
	s.cycle = cycle{}
	s.waitlist.NextCycle()
}

// SnapshotTaken says that the cycle sees every CapacityChanged until now, and no later one.
type SnapshotTaken struct{}

func (SnapshotTaken) apply(s *State, _ time.Time) {
	s.cycle.missed, s.cycle.endChanged, s.cycle.rechecked, s.cycle.hasSnapshot = nil, false, false, true
}

// CapacityChanged is a change that may let a waiting gang in.
type CapacityChanged capacity.Change

func (e CapacityChanged) apply(s *State, now time.Time) {
	if s.cycle.hasSnapshot {
		s.cycle.missed = append(s.cycle.missed, capacity.Change(e))
	}
	if e.Ended {
		s.quotas.Ended(e.Pod.UID)
	}
	if e.Cause != capacity.RolledBack {
		s.gangs.Disturb()
	}
	if e.Cause == capacity.PodBound && s.gangs.IsMember(e.Pod.UID) || e.Cause == capacity.RolledBack {
		s.activate(s.behindAttempt)
	}
	s.waitlist.ReleaseUsersOfClaims(capacity.Change(e))
	s.waitlist.Observe(capacity.Change(e), now)
	s.releaseConfined(capacity.Change(e))
	s.followNode(capacity.Change(e), now)
	s.followEnds(capacity.Change(e), now)
	s.outdateOvertaken(capacity.Change(e), now)
	s.followGated(capacity.Change(e), now)
}

// EndChanged says that a pod of any scheduler will leave its node at another time.
type EndChanged struct{ Node string }

func (e EndChanged) apply(s *State, now time.Time) { s.endChanged(e.Node, now) }

// JobDeadlineChanged is when any Job's pods are stopped, in Unix seconds. It is 0 if they are not, or the Job is gone.
type JobDeadlineChanged struct {
	UID      types.UID
	Deadline int64
}

func (e JobDeadlineChanged) apply(s *State, now time.Time) {
	if s.jobDeadlines[e.UID] = time.Unix(e.Deadline, 0); e.Deadline == 0 {
		delete(s.jobDeadlines, e.UID)
	}
	s.endChanged("", now)
}

// DeletionRefused says that the API server will not delete a victim. Whoever waits for victims looks for others.
type DeletionRefused struct{ UID types.UID }

func (e DeletionRefused) apply(s *State, now time.Time) {
	if !s.gangs.SetUndeletable(e.UID, now) {
		return
	}
	s.activate(s.awaitingVictims)
	s.retrySoon(now)
	for _, r := range s.reservations.All() {
		if r.Kind == reservation.ForPreemption {
			s.waitlist.Consider(r.Order.Gang, capacity.Likely, now)
		}
	}
}

// JobChanged is a Job whose pods are a gang's members. Job is nil once it is gone.
type JobChanged struct {
	Gang podgroup.Key
	UID  types.UID
	Job  *workload.Job
}

func (e JobChanged) apply(s *State, now time.Time) {
	s.readGang(e.Gang, false, now)
	s.gangs.SetJob(e.Gang, e.UID, e.Job, now)
}

// PodChanged is a version of a pod that names one of our profiles.
type PodChanged struct{ Pod *v1.Pod }

func (e PodChanged) apply(s *State, now time.Time) {
	if key, member := s.gangOf(e.Pod); member {
		s.readGang(key, !podstate.Finished(e.Pod), now)
		s.gangs.SetPod(key, e.Pod, now)
	} else {
		s.gangs.SetPlainPod(e.Pod, now)
	}
	if !podstate.Waiting(e.Pod) {
		s.forget(e.Pod)
	}
	s.chargeQuota(e.Pod)
	name := e.Pod.Spec.SchedulerName
	s.runs.SetPod(e.Pod, pipeline.Profile{Gangs: s.config.GangProfiles.Has(name), Limits: s.config.LimitProfiles.Has(name)}, now)
	s.account(e.Pod, now)
}

// PodDeleted is the last version of a pod of any scheduler, since any can have been a victim.
type PodDeleted struct{ Pod *v1.Pod }

func (e PodDeleted) apply(s *State, now time.Time) {
	s.account(e.Pod, now)
	s.usage.DeletePod(e.Pod, now)
	s.forget(e.Pod)
	s.overrun.Delete(e.Pod.UID)
	s.quotas.DeletePod(e.Pod.UID)
	s.gangs.DeletePod(e.Pod.UID, now)
	s.runs.DeletePod(e.Pod, now)
}

// PodUnbound says that a live read, begun after UnknownBinding, found the pod without a node.
type PodUnbound struct {
	UID     types.UID
	Binding UnknownBinding
}

func (e PodUnbound) apply(s *State, _ time.Time) {
	s.runs.Slots.Unbound(e.UID, e.Binding.slots)
	s.quotas.Unbound(e.UID, e.Binding.quota)
}

// GangChanged is what a PodGroup or a workload asks for. Spec is nil once that is gone.
type GangChanged struct {
	Key  podgroup.Key
	Spec *podgroup.Spec
}

func (e GangChanged) apply(s *State, now time.Time) {
	if s.gangs.Expected(e.Key) != ptr.Deref(e.Spec, podgroup.Spec{}).Expected {
		s.endChanged("", now)
	}
	record, known := s.recordFor(e)
	if e.Spec == nil || !known {
		s.reservations.SetTerm(e.Key, reservation.Term{})
		s.gangs.DeleteSpec(e.Key, now)
		return
	}
	id := subject.ID{Namespace: e.Key.Namespace, Subject: e.Spec.Subject}
	if s.gangs.Get(e.Key).ID != id {
		s.reservations.SetTerm(e.Key, s.termIn(record))
	}
	s.gangs.SetSpec(e.Key, *e.Spec, record, now)
}

// LimitChanged is a limit object, which has no namespace if it is the cluster's. Limit is nil once it is gone.
type LimitChanged struct {
	Key   types.NamespacedName
	Limit *pipeline.LimitObject
}

func (e LimitChanged) apply(s *State, now time.Time) {
	if e.Limit == nil {
		s.runs.DeleteLimit(e.Key, now)
	} else {
		s.runs.SetLimit(e.Key, *e.Limit, now)
	}
}

// NamespaceChanged is a namespace's labels. They are nil once it is gone.
type NamespaceChanged struct {
	Name   string
	Labels labels.Set
}

func (e NamespaceChanged) apply(s *State, now time.Time) { s.runs.SetNamespace(e.Name, e.Labels, now) }

// RunChanged is a PipelineRun, a Workflow or the like. Object is nil once it is gone.
type RunChanged struct {
	Key    pipeline.ObjectKey
	Object *pipeline.Object
}

func (e RunChanged) apply(s *State, now time.Time) {
	before := s.runs.Deadlines(e.Key)
	if e.Object == nil {
		s.runs.DeleteObject(e.Key, now)
	} else {
		s.runs.SetObject(e.Key, e.Object, now)
	}
	if s.runs.Deadlines(e.Key) != before {
		s.endChanged("", now)
	}
	s.accountUnclaimed(e.Key, now)
}

// RunRead answers one of Questions from a live read. Details is nil if that did not find the UID.
type RunRead struct {
	pipeline.Question
	Details *pipeline.Details
}

func (e RunRead) apply(s *State, now time.Time) {
	if e.Details == nil {
		s.runs.ObjectAbsent(e.Key, e.UID, now)
	} else {
		s.runs.SetDetails(e.Question, *e.Details, now)
	}
	s.accountUnclaimed(e.Key, now)
}

// CancelRefused says that the API server will not let the scheduler cancel a run.
type CancelRefused struct {
	Run   subject.ID
	Cause string
}

func (e CancelRefused) apply(s *State, now time.Time) { s.runs.CancelRefused(e.Run, e.Cause, now) }

// RecordFound is a record of an earlier process. It must come after the limits, and before the pods unless
// it is one of Unread.
type RecordFound struct{ Record *v1alpha1.RunRecord }

func (e RecordFound) apply(s *State, now time.Time) {
	s.runs.Restore(e.Record, now)
	s.usage.Restore(e.Record, now)
}
