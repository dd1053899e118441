package workload

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// Identity keeps the UID of a gang, and so its RunRecord, to one workload: the same while that lasts, and another for
// the next of its name. The zero value has seen no gang.
type Identity struct {
	// workload is the last one seen. Its pods may outlast it, and early is true if they came before the first.
	workload types.UID
	early    bool
	// stored, if set, is the UID that the gang of a JobSet has from a record. suffix follows that of a LeaderWorkerSet's group.
	stored, suffix types.UID
}

// TakesUIDFromRecords is true of the kinds for which Identity reads records.
func TakesUIDFromRecords(kind string) bool { return kind == KindJobSet || kind == KindLWS }

// UID completes the UID that Read gives a gang. object may be nil, and records lists those of the gang's kind and name.
//
// A gang goes on with a record that it has under another UID. Earlier releases added the restart attempt to a JobSet's,
// and left the workload's own out of a group's, as is still done for pods that are seen before their workload.
func (i *Identity) UID(kind string, read types.UID, object *unstructured.Unstructured, records func() []*v1alpha1.RunRecord) types.UID {
	switch {
	case object == nil && i.workload == "" && !i.early && kind == KindLWS:
		if i.workload = lastWorkload(read, records()); i.workload != "" {
			i.suffix = "-" + i.workload
		}
		i.early = i.workload == ""
	case object == nil:
	case object.GetUID() == i.workload:
	case kind == KindJobSet:
		*i = Identity{workload: object.GetUID(), stored: lastAttempt(read, records())}
	case kind == KindLWS && (i.early || storedSince(object, read, records())):
		*i = Identity{workload: object.GetUID()}
	case kind == KindLWS:
		*i = Identity{workload: object.GetUID(), suffix: "-" + object.GetUID()}
	}
	if i.stored != "" {
		return i.stored
	}
	return read + i.suffix
}

// lastAttempt is empty if the JobSet has none, or goes on under its own UID.
func lastAttempt(jobSet types.UID, records []*v1alpha1.RunRecord) (last types.UID) {
	unfinished := sets.New[types.UID]()
	for _, record := range records {
		uid := record.Spec.Subject.UID
		if record.Status.Phase != v1alpha1.PhaseFinished {
			unfinished.Insert(uid)
		}
		if strings.HasPrefix(string(uid), string(jobSet)+"-") && (len(uid) > len(last) || len(uid) == len(last) && uid > last) {
			last = uid
		}
	}
	if unfinished.Has(jobSet) && !unfinished.Has(last) {
		return ""
	}
	return last
}

// lastWorkload is the LeaderWorkerSet of a group's unfinished record, or empty.
func lastWorkload(group types.UID, records []*v1alpha1.RunRecord) (last types.UID) {
	for _, record := range records {
		if uid, found := strings.CutPrefix(string(record.Spec.Subject.UID), string(group)+"-"); found && record.Status.Phase != v1alpha1.PhaseFinished {
			last = max(last, types.UID(uid))
		}
	}
	return last
}

// storedSince reports whether a record with the UID was made for the object, or went on under it.
func storedSince(object *unstructured.Unstructured, uid types.UID, records []*v1alpha1.RunRecord) bool {
	since := func(t time.Time) bool { return !t.Before(object.GetCreationTimestamp().Time) }
	return slices.ContainsFunc(records, func(record *v1alpha1.RunRecord) bool {
		status := record.Status
		wentOn := status.AdmittedAt != nil && since(status.AdmittedAt.Time) ||
			slices.ContainsFunc(status.Conditions, func(c metav1.Condition) bool { return since(c.LastTransitionTime.Time) })
		return record.Spec.Subject.UID == uid && (since(record.CreationTimestamp.Time) || wentOn && status.Phase != v1alpha1.PhaseFinished)
	})
}
