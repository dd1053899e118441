package usage

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// mostClockSkew is how long after its record fell idle a pod may have ended, by the clock of its node.
const mostClockSkew = 24 * time.Hour

// IdleSince is when a record's retention time began: when it had finished and its pods had ended. It is zero until then.
func IdleSince(status *v1alpha1.RunRecordStatus) time.Time {
	finished, stored := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionFinished), status.Breakdown
	switch {
	case finished == nil || HasRunning(stored) && stored.SuspendedAt == nil:
		return time.Time{}
	case stored != nil && stored.ObservedAt.After(finished.LastTransitionTime.Time):
		return stored.ObservedAt.Time
	default:
		return finished.LastTransitionTime.Time
	}
}

// WithoutIdle removes, in place, the records that have no running pods and fell idle well before a time. It reads
// none of their intervals.
func WithoutIdle(records []*v1alpha1.RunRecord, before time.Time) []*v1alpha1.RunRecord {
	before = before.Add(-mostClockSkew)
	return slices.DeleteFunc(records, func(record *v1alpha1.RunRecord) bool {
		idle := IdleSince(&record.Status)
		return !idle.IsZero() && idle.Before(before) && !HasRunning(record.Status.Breakdown)
	})
}
