package usage

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// identifiers are the labels by which controllers tell their pods apart. Kept, they would give each pod figures of its own.
var identifiers = sets.New(
	batchv1.JobCompletionIndexAnnotation, batchv1.ControllerUidLabel, "controller-uid", appsv1.PodIndexLabel, appsv1.StatefulSetPodNameLabel,
	"tekton.dev/taskRun", "tekton.dev/taskRunUID", "training.kubeflow.org/replica-index", "leaderworkerset.sigs.k8s.io/worker-index",
)

// IsIdentifier reports whether a label is one that no record keeps.
func IsIdentifier(key string) bool { return identifiers.Has(key) }

// labelsOf are those of a pod that the account keeps.
func (a *account) labelsOf(pod *v1.Pod) map[string]string {
	labels := a.kept(pod.Labels)
	if len(labels) > mostKeys {
		for _, key := range slices.SortedFunc(maps.Keys(labels), func(x, y string) int { return cmp.Or(a.compareWorth(y, x), cmp.Compare(x, y)) })[mostKeys:] {
			delete(labels, key)
		}
		a.noteDropped(v1alpha1.AnyKey)
	}
	if a.plain && !slices.Contains(a.dropped, v1alpha1.OwnerKey) {
		labels[v1alpha1.OwnerKey] = ownerOf(pod)
	}
	return labels
}

func (a *account) kept(labels map[string]string) map[string]string {
	kept := make(map[string]string, len(labels))
	for key, value := range labels {
		if !identifiers.Has(key) && !slices.Contains(a.dropped, key) {
			kept[key] = value
		}
	}
	return kept
}

func (a *account) noteDropped(key string) {
	if len(a.dropped) >= mostKeys {
		key = v1alpha1.AnyKey
	}
	if !slices.Contains(a.dropped, key) {
		a.dropped = append(a.dropped, key)
	}
}

// dropLabel drops a label if the pod sets are too many or too large, and reports whether it did.
func (a *account) dropLabel(running map[setKey][]*runningPod) bool {
	all, size := map[setKey]map[string]string{}, 0
	for key, set := range a.ended {
		all[key] = set.Labels
	}
	for key, pods := range running {
		all[key] = pods[0].labels
	}
	for key := range all {
		size += len(key)
	}
	if len(all) <= mostPodSets && size <= mostLabelBytes {
		return false
	}
	chosen, found := a.labelToDrop(slices.Collect(maps.Values(all)), len(all) > mostPodSets)
	if !found {
		return false
	}
	a.noteDropped(chosen)
	without := func(labels map[string]string) map[string]string {
		labels = maps.Clone(labels)
		delete(labels, chosen)
		return labels
	}
	before := a.ended.sorted()
	a.ended = podSets{}
	for _, set := range before {
		set.Labels = without(set.Labels)
		a.ended.add(*set)
	}
	for _, pod := range a.running {
		pod.setLabels(without(pod.labels))
	}
	return true
}

// labelToDrop is the one with the most values if the sets are too many, and else the one with the most bytes in a set.
// One that all have alike is stored only once, and so is never chosen. It finds none if the sets are few enough, and the
// others take little room.
func (a *account) labelToDrop(all []map[string]string, tooMany bool) (chosen string, found bool) {
	values, uses := map[string]sets.Set[string]{}, map[string]int{}
	for _, labels := range all {
		for key, value := range labels {
			if uses[key]++; values[key] == nil {
				values[key] = sets.New[string]()
			}
			values[key].Insert(value)
		}
	}
	size, rank := 0, map[string]int{}
	for key, seen := range values {
		if len(seen) == 1 && uses[key] == len(all) {
			delete(values, key)
			continue
		}
		bytes := 0
		for value := range seen {
			bytes += len(key) + len(value)
		}
		size += bytes * uses[key] / len(seen)
		if rank[key] = bytes / len(seen); tooMany {
			rank[key] = len(seen)
		}
	}
	if len(values) == 0 || !tooMany && size <= mostLabelBytes {
		return "", false
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(values)), func(x, y string) int {
		return cmp.Or(a.compareWorth(y, x), cmp.Compare(rank[x], rank[y]), cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
	}), true
}

// compareWorth is positive if only the first label is one that the bill goes by.
func (a *account) compareWorth(x, y string) int {
	worth := map[bool]int{true: 1}
	return worth[a.billedBy.Has(x)] - worth[a.billedBy.Has(y)]
}

// hoistLabels stores the labels that all the pod sets have only once.
func hoistLabels(breakdown *v1alpha1.UsageBreakdown) {
	first := true
	for _, set := range breakdown.PodSets {
		if set.Origin == v1alpha1.OriginTotals {
			continue
		}
		if first {
			breakdown.Labels, first = maps.Clone(set.Labels), false
		}
		maps.DeleteFunc(breakdown.Labels, func(key, value string) bool {
			own, has := set.Labels[key]
			return !has || own != value
		})
	}
	for i := range breakdown.PodSets {
		set := &breakdown.PodSets[i]
		set.Labels = maps.Clone(set.Labels)
		for key := range breakdown.Labels {
			delete(set.Labels, key)
		}
	}
}
