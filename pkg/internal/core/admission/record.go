package admission

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Describe is the status that a subject's record should have now. It first takes the record's spec. record is nil only if
// there is none, and wanted then says whether to create it.
func (s *State) Describe(now time.Time, id subject.ID, record *v1alpha1.RunRecord) (status *v1alpha1.RunRecordStatus, wanted bool) {
	s.read(id, record, now)
	status = &v1alpha1.RunRecordStatus{ObservedGeneration: 1}
	if record != nil {
		record.Status.DeepCopyInto(status)
		status.ObservedGeneration = record.Generation
	}
	if id.Subject.Kind == v1alpha1.KindPods {
		return status, s.usage.DescribePlain(id, status, now)
	}
	key, isGang := id.Gang()
	if record != nil && isGang {
		s.gangs.SetRecord(record, now)
	} else if record != nil {
		s.runs.SetRecord(record, now)
	}
	var lastEnd time.Time
	if isGang {
		wanted, lastEnd = s.gangs.Describe(id, status, now), s.gangs.LastEnd(id)
	} else {
		wanted, lastEnd = s.runs.Describe(id, status, now), s.runs.LastEnd(id)
	}
	if isGang && s.gangs.Get(key).ID == id {
		term := s.reservations.Term(key)
		status.Gang.ReservedUntil, status.Gang.Preemptions, status.Gang.PreemptAfter = podgroup.MicroTime(term.Starvation), term.Preemptions, podgroup.MicroTime(term.PreemptAfter)
		status.Gang.ReservedSince, status.Gang.Reserved = podgroup.MicroTime(term.Since), s.reservations.Get(key).Room()
	} else if status.Gang != nil {
		status.Gang.Reserved = nil
	}
	if isGang {
		s.describeEstimate(id, status)
	}
	if at, unstored := s.backfilled[id]; unstored {
		status.BackfilledAt, wanted = podgroup.MicroTime(at), true
	}
	// A subject whose last pod ended a retention time ago has had its record.
	expired := status.Phase == v1alpha1.PhaseFinished && !lastEnd.IsZero() && now.Sub(lastEnd) >= s.config.Usage.Retention
	return status, s.usage.Describe(id, status) || wanted && !expired
}

// SpecFor is a record's spec once it has a status. A gang that has used up its requeues is parked, and a promotion ends
// with the work, so that a PodGroup which is used again does not inherit it.
func SpecFor(record *v1alpha1.RunRecord, status *v1alpha1.RunRecordStatus) (spec v1alpha1.RunRecordSpec, differs bool) {
	spec = record.Spec
	if status.Phase == v1alpha1.PhaseFinished {
		spec.Promotion = 0
	} else if status.Gang != nil && status.Gang.RequeuesExhausted && record.IsActive() {
		spec.Active = new(false)
	}
	return spec, spec != record.Spec
}

func (s *State) termIn(record *v1alpha1.RunRecord) reservation.Term {
	if record == nil || record.Status.Gang == nil {
		return reservation.Term{}
	}
	gang := record.Status.Gang
	term := reservation.Term{
		Since: podgroup.TimeOf(gang.ReservedSince), Starvation: podgroup.TimeOf(gang.ReservedUntil),
		Preemptions: gang.Preemptions, PreemptAfter: podgroup.TimeOf(gang.PreemptAfter),
	}
	// A record from before reservedSince has a term that was never extended.
	if term.Since.IsZero() && !term.Starvation.IsZero() {
		term.Since = term.Starvation.Add(-s.config.Policy.ReserveFor)
	}
	return term
}

// Stored says that a status from Describe is what the record holds now. It returns the usage that is new in it.
func (s *State) Stored(now time.Time, id subject.ID, status *v1alpha1.RunRecordStatus) map[v1.ResourceName]v1alpha1.ResourceUsage {
	if s.backfilled[id].Equal(podgroup.TimeOf(status.BackfilledAt)) {
		delete(s.backfilled, id)
	}
	if _, isGang := id.Gang(); isGang {
		s.gangs.Stored(id, status)
	} else {
		s.runs.Stored(id, status, now)
	}
	return s.usage.Stored(id, status)
}
