package usage

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// Accrues reports whether a breakdown, which may be nil, has pods whose usage grows.
func Accrues(breakdown *v1alpha1.UsageBreakdown) bool {
	return HasRunning(breakdown) && breakdown.SuspendedAt == nil
}

// IdleSince is when a record's retention time began: when it had finished and its pods had ended. It is zero until then.
func IdleSince(status *v1alpha1.RunRecordStatus) time.Time {
	finished, stored := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionFinished), status.Breakdown
	switch {
	case finished == nil || Accrues(stored):
		return time.Time{}
	case stored != nil && stored.ObservedAt.After(finished.LastTransitionTime.Time):
		return stored.ObservedAt.Time
	default:
		return finished.LastTransitionTime.Time
	}
}
