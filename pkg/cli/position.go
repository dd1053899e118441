package cli

import (
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// line is a group of a limit that counts runs.
type line struct {
	// scope is a namespace, or empty for the cluster's limits. For an annotation it is the limit's ID.
	scope string
	limit v1alpha1.LimitReference
}

// linePositions gives each run that waits for a run slot its place in that line, from 1, by the UID of its record.
func (e *env) linePositions(namespace string, records []*v1alpha1.RunRecord) (map[types.UID]int, error) {
	waitsFor := func(kind string) bool {
		return slices.ContainsFunc(records, func(r *v1alpha1.RunRecord) bool {
			return r.Status.Run != nil && reason.Recorded(&r.Status).Limit.Kind == kind
		})
	}
	var objects []limitObject
	var err error
	if waitsFor(v1alpha1.KindConcurrencyLimit) || waitsFor(v1alpha1.KindClusterConcurrencyLimit) {
		objects, err = e.limitObjects(namespace)
	}
	if apierrors.IsForbidden(err) {
		err = nil // the records' own positions remain
	}
	lines, positions := map[line][]queueEntry{}, map[types.UID]int{}
	for _, record := range records {
		if l, waits := lineOf(record, objects); waits {
			lines[l] = append(lines[l], entryOf(record, e.now))
		}
	}
	for _, entries := range lines {
		slices.SortFunc(entries, queueEntry.compare)
		position := 0
		for _, entry := range entries {
			// The scheduler's own number also counts the runs that the user cannot see, and those that have no record.
			position = max(position+1, entry.LinePosition)
			positions[entry.uid] = position
		}
	}
	return positions, err
}

func lineOf(record *v1alpha1.RunRecord, objects []limitObject) (line, bool) {
	l := line{record.Namespace, reason.Recorded(&record.Status).Limit}
	switch {
	case record.Status.Run == nil || record.Status.Phase == v1alpha1.PhaseFinished:
		return l, false
	case l.limit.Kind == v1alpha1.KindMaxConcurrentRuns:
		l.scope, _ = runLimitOf(record)
		return l, true
	case l.limit.Kind == v1alpha1.KindClusterConcurrencyLimit:
		l.scope = ""
	}
	return l, record.Status.QueuePosition > 0 || slices.ContainsFunc(objects, func(o limitObject) bool {
		return o.Namespace == l.scope && o.name == name{l.limit.Kind, l.limit.Name} && o.Spec.Unit == v1alpha1.UnitRuns
	})
}
