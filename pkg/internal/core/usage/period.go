package usage

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// Period is from Since up to Until, in whole seconds. With a zero Until it has no end, and so has the pods whose node's
// clock is ahead too.
type Period struct{ Since, Until time.Time }

// Overlaps reports whether some of a time, which may be an instant, lies in the period.
func (p Period) Overlaps(start, end time.Time) bool {
	return (p.Until.IsZero() || start.Before(p.Until)) && (end.After(p.Since) || !start.Before(p.Since))
}

// Share is what one pod set used in a period. Its pods are those that ran at any time in it.
type Share struct {
	v1alpha1.Accounts
	Task   string
	Origin v1alpha1.UsageOrigin
	// Estimated is true if an edge of the period cuts usage whose times are not known exactly.
	Estimated bool

	labels  map[string]string
	dropped []string
}

// Label is the value that the pods have for a key, which is empty if they have none. known is false if the record does not say.
func (s Share) Label(key string) (value string, known bool) {
	value, has := s.labels[key]
	return value, has || s.Origin != v1alpha1.OriginTotals && !slices.Contains(s.dropped, key) && !slices.Contains(s.dropped, v1alpha1.AnyKey)
}

// Shares is what a record's pods used in the period, the running ones until now.
func (p Period) Shares(record *v1alpha1.RunRecord, now time.Time) (shares []Share) {
	stored := record.Status.Breakdown
	// Most records ended long before.
	if stored != nil && !slices.ContainsFunc(stored.PodSets, p.mayHave) {
		return nil
	}
	for _, set := range podSetsOf(record, now) {
		share := Share{Task: set.Task, Origin: set.Origin, labels: set.Labels}
		if stored != nil {
			share.dropped = stored.DroppedLabels
		}
		for _, i := range intervalsOf(set, stored, now) {
			if within, estimated, overlaps := p.cut(i); overlaps {
				Add(&share.Accounts, accountsOf(within))
				share.Estimated = share.Estimated || estimated
			}
		}
		if share.Usage != nil {
			shares = append(shares, share)
		}
	}
	return shares
}

func (p Period) mayHave(set v1alpha1.UsagePodSet) bool {
	return set.Running != nil || slices.ContainsFunc(set.Ended, func(i interval) bool { return p.Overlaps(i.Start.Time, i.End.Time) })
}

func intervalsOf(set v1alpha1.UsagePodSet, stored *v1alpha1.UsageBreakdown, now time.Time) []interval {
	if set.Running == nil {
		return set.Ended
	}
	return slices.Concat(set.Ended, accrued(set.Running, accruesUntil(stored, now)))
}

// cut is the part of an interval that lies in the period.
func (p Period) cut(i interval) (within v1alpha1.UsageFigures, estimated, overlaps bool) {
	from, to := i.Start.Time, i.End.Time
	if !p.Overlaps(from, to) {
		return within, false, false
	}
	if from.Before(p.Since) {
		from = p.Since
	}
	if !p.Until.IsZero() && to.After(p.Until) {
		to = p.Until
	}
	within = part(i, from, to).UsageFigures
	// A pod that continues from an interval within the period is counted there.
	if from.Equal(p.Since) {
		within.Pods += within.Continued
	}
	return within, i.Uneven && (!from.Equal(i.Start.Time) || !to.Equal(i.End.Time)), true
}
