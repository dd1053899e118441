package admitter

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// SetActive takes the spec of a record.
func (s *State) SetActive(ref subject.ID, record *v1alpha1.RunRecord, now time.Time) {
	if _, isGang := ref.Gang(); isGang {
		s.Gangs.SetActive(ref, record.IsActive(), record.Generation, now)
	} else {
		s.Runs.SetActive(ref, record.IsActive(), now)
	}
}

// Describe fills in a record's status, and reports whether its subject should get a record if it has none. One whose
// last pod ended before notBefore has had its record.
func (s *State) Describe(ref subject.ID, status *v1alpha1.RunRecordStatus, notBefore, now time.Time) bool {
	var wanted bool
	var lastEnd time.Time
	if _, isGang := ref.Gang(); isGang {
		wanted, lastEnd = s.Gangs.Describe(ref, status, now), s.Gangs.LastEnd(ref)
	} else {
		wanted, lastEnd = s.Runs.Describe(ref, status, now), s.Runs.LastEnd(ref)
	}
	expired := status.Phase == v1alpha1.PhaseFinished && !lastEnd.IsZero() && !lastEnd.After(notBefore)
	return s.Usage.Describe(ref, status) || wanted && !expired
}

// Stored says that a status from Describe is what the record holds now. It returns the usage that is new in it.
func (s *State) Stored(ref subject.ID, status *v1alpha1.RunRecordStatus, now time.Time) map[v1.ResourceName]v1alpha1.ResourceUsage {
	if _, isGang := ref.Gang(); isGang {
		s.Gangs.Stored(ref, status)
	} else {
		s.Runs.Stored(ref, status, now)
	}
	return s.Usage.Stored(ref, status)
}
