package annotation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// gangKeys go on a PodGroup or a workload, or else on the members, which must then agree.
var gangKeys = []string{
	v1alpha1.AnnotationTopologyRequired, v1alpha1.AnnotationTopologyPreferred, v1alpha1.AnnotationTopologyWaitSeconds,
	v1alpha1.AnnotationTopologySlice, v1alpha1.AnnotationMinPerRole,
}

// OfGang returns the annotations that say where a gang goes and whom it needs, or nil if there are none.
func OfGang(annotations map[string]string) (found map[string]string) {
	for _, key := range gangKeys {
		if value, present := annotations[key]; present {
			if found == nil {
				found = map[string]string{}
			}
			found[key] = value
		}
	}
	return found
}

// Members counts the members of a gang that carry each of those annotations.
type Members map[entry]int

type entry struct{ key, value string }

// Add counts a member's annotations in, or with -1 out. It reports whether a value has come or gone.
func (m Members) Add(annotations map[string]string, delta int) (changed bool) {
	for key, value := range OfGang(annotations) {
		e := entry{key, value}
		changed = changed || m[e] == 0 || m[e]+delta == 0
		if m[e] += delta; m[e] == 0 {
			delete(m, e)
		}
	}
	return changed
}

// Under returns the annotations that hold: those of the PodGroup or workload, and for the other keys the members'.
func (m Members) Under(group map[string]string) (map[string]string, error) {
	all := map[string]string{}
	for _, e := range slices.SortedFunc(maps.Keys(m), func(a, b entry) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.value, b.value)) }) {
		_, overridden := group[e.key]
		if other, found := all[e.key]; found && !overridden && !slices.Equal(items(other), items(e.value)) {
			return nil, fmt.Errorf("annotation %s is %.100q on one member and %.100q on another, and must be the same", e.key, other, e.value)
		}
		all[e.key] = e.value
	}
	maps.Copy(all, group)
	return all, nil
}

// items disregards spaces, and the order of a list.
func items(value string) []string {
	return slices.Sorted(strings.SplitSeq(strings.Join(strings.Fields(value), ""), ","))
}
