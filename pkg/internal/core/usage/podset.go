package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
)

// setKey is the same for pods of one task, origin and labels.
type setKey string

func keyOf(set v1alpha1.UsagePodSet) setKey {
	parts := []string{set.Task, string(set.Origin)}
	for _, key := range slices.Sorted(maps.Keys(set.Labels)) {
		parts = append(parts, key, set.Labels[key])
	}
	return setKey(strings.Join(parts, "\x00"))
}

// podSets each have all their labels. No map in them is ever changed, so they share those with pods and records.
type podSets map[setKey]*v1alpha1.UsagePodSet

// add joins a set's ended pods with their like, and returns the result.
func (s podSets) add(set v1alpha1.UsagePodSet) *v1alpha1.UsagePodSet {
	key := keyOf(set)
	if s[key] == nil {
		s[key] = &v1alpha1.UsagePodSet{Task: set.Task, Labels: set.Labels, Origin: set.Origin}
	}
	s[key].Ended = append(s[key].Ended, set.Ended...)
	return s[key]
}

func (s podSets) sorted() (all []*v1alpha1.UsagePodSet) {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		all = append(all, s[key])
	}
	return all
}

// podSetsOf lists a record's pod sets, each with all its labels.
func podSetsOf(record *v1alpha1.RunRecord, now time.Time) []v1alpha1.UsagePodSet {
	stored := record.Status.Breakdown
	if stored == nil {
		return fromTotals(record, now)
	}
	all := slices.Clone(stored.PodSets)
	for i, set := range all {
		if len(stored.Labels) > 0 && set.Origin != v1alpha1.OriginTotals {
			all[i].Labels = maps.Clone(stored.Labels)
			maps.Copy(all[i].Labels, set.Labels)
		}
	}
	return all
}

// fromTotals spreads what an older release stored over the life of its gang or run. That release drops a breakdown
// when it writes a record, so one never covers just a part of the total.
func fromTotals(record *v1alpha1.RunRecord, now time.Time) (all []v1alpha1.UsagePodSet) {
	status := &record.Status
	if pods(status.Usage) == 0 {
		return nil
	}
	start, end := Lifetime(record, now)
	add := func(task string, figures v1alpha1.Accounts) {
		if pods(figures.Usage) > 0 {
			whole := intervalOf(start, end, figures)
			whole.Uneven = true
			all = append(all, v1alpha1.UsagePodSet{Task: task, Origin: v1alpha1.OriginTotals, Ended: []interval{whole}})
		}
	}
	rest := status.Accounts
	for _, task := range status.Tasks {
		add(task.Name, task.Accounts)
		rest = Less(rest, task.Accounts)
	}
	add("", rest)
	return all
}

// Lifetime is a time within which a record's pods ran, as far as its status tells.
func Lifetime(record *v1alpha1.RunRecord, now time.Time) (start, end time.Time) {
	status := &record.Status
	start, end = record.CreationTimestamp.Time, now
	if finished := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionFinished); finished != nil {
		end = finished.LastTransitionTime.Time
	}
	switch {
	case record.Spec.Subject.Kind == v1alpha1.KindPods:
		// The record may be much younger than its pods.
		if hour, err := time.Parse(plainName, record.Spec.Subject.Name); err == nil {
			start = hour
		}
	case status.AdmittedAt != nil && meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionEvicted) == nil:
		start = status.AdmittedAt.Time
	case status.QueueTimestamp != nil:
		start = alarm.Earliest(start, status.QueueTimestamp.Time)
	}
	return alarm.Earliest(cmp.Or(start, end), end), end
}
