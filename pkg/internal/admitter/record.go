package admitter

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
)

// Ref identifies a record by its subject.
type Ref struct {
	Namespace string
	Subject   v1alpha1.Subject
}

func (r Ref) gang() (podgroup.Identity, bool) { return podgroup.IdentityOf(r.Namespace, r.Subject) }

// SetActive takes the spec of a record.
func (s *State) SetActive(ref Ref, record *v1alpha1.RunRecord, now time.Time) {
	if id, isGang := ref.gang(); isGang {
		s.Gangs.SetActive(id, record.IsActive(), record.Generation, now)
	} else {
		s.Runs.SetActive(pipeline.ID(ref), record.IsActive(), now)
	}
}

// Describe fills in a record's status, and reports whether its subject should get a record if it has none. One whose
// last pod ended before notBefore has had its record.
func (s *State) Describe(ref Ref, status *v1alpha1.RunRecordStatus, notBefore, now time.Time) bool {
	var wanted bool
	var lastEnd time.Time
	if id, isGang := ref.gang(); isGang {
		wanted, lastEnd = s.Gangs.Describe(id, status, now), s.Gangs.LastEnd(id)
	} else {
		wanted, lastEnd = s.Runs.Describe(pipeline.ID(ref), status, now), s.Runs.LastEnd(pipeline.ID(ref))
	}
	expired := status.Phase == v1alpha1.PhaseFinished && !lastEnd.IsZero() && !lastEnd.After(notBefore)
	return s.Usage.Describe(usage.Payer(ref), status) || wanted && !expired
}

// Stored says that a status from Describe is what the record holds now. It returns the usage that is new in it.
func (s *State) Stored(ref Ref, status *v1alpha1.RunRecordStatus, now time.Time) map[v1.ResourceName]v1alpha1.ResourceUsage {
	if id, isGang := ref.gang(); isGang {
		s.Gangs.Stored(id, status)
	} else {
		s.Runs.Stored(pipeline.ID(ref), status, now)
	}
	return s.Usage.Stored(usage.Payer(ref), status)
}
